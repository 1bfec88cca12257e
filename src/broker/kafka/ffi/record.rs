//! A fetched message's bytes, in place or copied out of librdkafka.
//!
//! rdkafka's own header accessors panic on a name that is not UTF-8.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use rdkafka::bindings as sys;

use super::error::Code;
use super::fetch::Message;
use super::raw::slice;
use crate::model::{Arena, Header, Name, PartitionId, Position, Received, Record};

unsafe extern "C" {
    fn rd_kafka_message_headers(
        message: *const sys::rd_kafka_message_t,
        headers: *mut *mut sys::rd_kafka_headers_t,
    ) -> Code;
    fn rd_kafka_header_get_all(
        headers: *const sys::rd_kafka_headers_t,
        index: usize,
        name: *mut *const c_char,
        value: *mut *const c_void,
        size: *mut usize,
    ) -> Code;
}

impl Message<'_> {
    pub fn look<T>(&self, at: impl FnOnce(&Received) -> T) -> T {
        let message = self.message.get();
        // SAFETY: the message is live, and its key and value have these lengths.
        let (key, value) = unsafe {
            (bytes((*message).key, (*message).key_len), bytes((*message).payload, (*message).len))
        };
        at(&Received { key, value, headers: &self.headers() })
    }

    /// A copy, since one message would otherwise keep its whole fetch response in memory.
    pub fn to_record(&self, stream: &Name, partition: &PartitionId, arena: &mut Arena) -> Record {
        self.look(|Received { key, value, headers }| Record {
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
        let mut headers = ptr::null_mut();
        // SAFETY: the message is live, and owns the headers.
        if unsafe { rd_kafka_message_headers(self.message.get(), &mut headers) } != Code::NONE {
            return vec![];
        }
        let header = |index| {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            // SAFETY: on success `name` is a C string and `value` has `size` bytes or is null.
            unsafe {
                let code =
                    rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size);
                (code == Code::NONE).then(|| (CStr::from_ptr(name).to_bytes(), bytes(value, size)))
            }
        };
        (0..).map_while(header).collect()
    }
}

/// # Safety
/// `pointer` is null, which is not the same as empty, or points at `length` bytes that live for `'a`.
unsafe fn bytes<'a>(pointer: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { slice(pointer.cast(), length) })
}
