//! A fetched message's bytes, in place or copied out of librdkafka.
//!
//! rdkafka's own header accessors panic on a name that is not UTF-8.

use std::ffi::{CStr, c_void};
use std::ptr;

use rdkafka::bindings as sys;

use super::error::SUCCESS;
use super::fetch::Message;
use super::raw::slice;
use crate::model::{Arena, Header, Name, PartitionId, Position, Received, Record};

impl Message<'_> {
    /// Shows the bytes in place to `visit`.
    pub fn inspect<T>(&self, visit: impl FnOnce(&Received) -> T) -> T {
        let message = self.message.get();
        // SAFETY: the message is live, and its key and value have these lengths.
        let (key, value) = unsafe {
            (bytes((*message).key, (*message).key_len), bytes((*message).payload, (*message).len))
        };
        visit(&Received { key, value, headers: &self.headers() })
    }

    /// A copy, since one message would otherwise keep its whole fetch response in memory.
    pub fn to_record(&self, stream: &Name, partition: &PartitionId, arena: &mut Arena) -> Record {
        self.inspect(|Received { key, value, headers }| Record {
            stream: stream.clone(),
            partition: partition.clone(),
            position: Position::counted(self.offset()),
            time: self.time().map(|(time, _)| time),
            key: key.map(|key| arena.copy(key)),
            value: value.map(|value| arena.copy(value)),
            headers: Vec::from_iter(headers.iter().map(|(name, value)| Header {
                name: arena.copy(name),
                value: value.map(|value| arena.copy(value)),
            })),
        })
    }

    fn headers(&self) -> Vec<(&[u8], Option<&[u8]>)> {
        let mut list = ptr::null_mut();
        // SAFETY: the message is live, and owns the headers.
        if unsafe { sys::rd_kafka_message_headers(self.message.get(), &mut list) } != SUCCESS {
            return vec![];
        }
        let header = |index| {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            // SAFETY: on success `name` is a C string. `value` is null, or has `size` bytes and
            // follows the name's closing NUL in the same allocation.
            unsafe {
                if sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut size)
                    != SUCCESS
                {
                    return None;
                }
                // A name may hold a NUL, and only the place of the value tells its real length.
                let name = if value.is_null() {
                    CStr::from_ptr(name).to_bytes()
                } else {
                    slice(name.cast(), value.byte_offset_from(name) - 1)
                };
                Some((name, bytes(value, size)))
            }
        };
        (0..).map_while(header).collect()
    }
}

/// Null is `None`, which is not the same as empty.
///
/// # Safety
/// `pointer` is null or points at `length` bytes that live for `'a`.
unsafe fn bytes<'a>(pointer: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { slice(pointer.cast(), length) })
}
