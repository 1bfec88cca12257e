//! Small helpers for C strings, arrays and ownership.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::time::Instant;

use rdkafka::bindings as sys;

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

pub type Event = Owned<sys::rd_kafka_event_t>;
pub type Queue = Owned<sys::rd_kafka_queue_t>;

/// A type of librdkafka's that one thread may make, and another use and free.
pub trait Movable {}
impl Movable for sys::rd_kafka_queue_t {}
impl Movable for sys::rd_kafka_topic_t {}
impl Movable for sys::rd_kafka_event_t {}

// SAFETY: none of these is tied to the thread that made it.
unsafe impl<T: Movable> Send for Owned<T> {}
// SAFETY: a queue has its own lock. A message has none, and reading its headers writes to it.
unsafe impl Sync for Queue {}
// SAFETY: a topic has its own lock.
unsafe impl Sync for Owned<sys::rd_kafka_topic_t> {}

/// # Safety
/// `pointer` is null or a C string that lives for `'a`.
pub unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    if pointer.is_null() {
        return Cow::Borrowed("");
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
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

/// At least 1, since librdkafka gives 0 and -1 other meanings, and at most its limit of an hour.
pub fn milliseconds_until(deadline: Instant) -> i32 {
    deadline.saturating_duration_since(Instant::now()).as_millis().clamp(1, 3_600_000) as i32
}
