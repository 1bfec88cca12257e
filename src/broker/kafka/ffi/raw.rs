//! Small helpers for C strings, arrays and ownership.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::time::Instant;

use super::Error;

/// A pointer from librdkafka with the function that frees it.
pub struct Owned<T> {
    pointer: *mut T,
    free: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null or is the caller's to free with `free`.
    pub unsafe fn new(pointer: *mut T, free: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!pointer.is_null()).then(|| Self { pointer, free })
    }

    pub fn get(&self) -> *mut T {
        self.pointer
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` took ownership of the pointer, and this runs once.
        unsafe { (self.free)(self.pointer) }
    }
}

// SAFETY: librdkafka's objects are not tied to a thread, and those that weir shares between
// threads (queues and topics) lock internally.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

/// # Safety
/// `pointer` is null or a C string that lives for `'a`.
pub unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    match pointer.is_null() {
        true => Cow::Borrowed(""),
        // SAFETY: the caller's promise.
        false => unsafe { CStr::from_ptr(pointer) }.to_string_lossy(),
    }
}

/// # Safety
/// `pointer` is null or points at `length` items that live for `'a`.
pub unsafe fn slice<'a, T>(pointer: *const T, length: impl TryInto<usize>) -> &'a [T] {
    match length.try_into() {
        // SAFETY: the caller's promise.
        Ok(length) if !pointer.is_null() => unsafe { std::slice::from_raw_parts(pointer, length) },
        _ => &[],
    }
}

/// Calls one of librdkafka's accessors that return an array and write its length.
///
/// # Safety
/// `parent` is what `accessor` expects, and lives for `'a`.
pub unsafe fn items<'a, P, T>(
    accessor: unsafe extern "C" fn(*const P, *mut usize) -> *mut *const T,
    parent: *const P,
) -> &'a [*const T] {
    let mut length = 0;
    // SAFETY: the caller's promise.
    unsafe {
        let first = accessor(parent, &mut length);
        slice(first, length)
    }
}

pub fn c_string(name: &str) -> Result<CString, Error> {
    CString::new(name).map_err(|_| Error::local("the name holds a NUL character"))
}

/// At least 1, since librdkafka gives 0 and -1 other meanings, and at most its limit of an hour.
pub fn milliseconds_until(deadline: Instant) -> i32 {
    deadline.saturating_duration_since(Instant::now()).as_millis().clamp(1, 3_600_000) as i32
}
