//! Places keys in partitions as each family of producers does.

use std::ffi::c_void;
use std::ptr;

use rdkafka::bindings as sys;

type Hash = unsafe extern "C" fn(
    *const sys::rd_kafka_topic_t,
    *const c_void,
    usize,
    i32,
    *mut c_void,
    *mut c_void,
) -> i32;

fn place(hash: Hash, key: &[u8], partitions: usize) -> usize {
    let count = i32::try_from(partitions.max(1)).unwrap_or(i32::MAX);
    let null = ptr::null_mut();
    // SAFETY: the partitioners that never choose at random read only the key and the count.
    unsafe { hash(ptr::null(), key.as_ptr().cast(), key.len(), count, null, null) as usize }
}

pub fn murmur2(key: &[u8], partitions: usize) -> usize {
    place(sys::rd_kafka_msg_partitioner_murmur2, key, partitions)
}

pub fn crc32(key: &[u8], partitions: usize) -> usize {
    place(sys::rd_kafka_msg_partitioner_consistent, key, partitions)
}

pub fn fnv1a(key: &[u8], partitions: usize) -> usize {
    place(sys::rd_kafka_msg_partitioner_fnv1a, key, partitions)
}
