//! Adds partitions, and places keys in them as each family of producers does.

use std::ffi::c_void;
use std::ptr;
use std::time::Instant;

use rdkafka::bindings as sys;

use super::error::{Code, Error};
use super::handle::Handle;
use super::raw::{Owned, c_string, items, milliseconds_until, text};

unsafe extern "C" {
    fn rd_kafka_topic_result_error(result: *const sys::rd_kafka_topic_result_t) -> Code;
}

impl Handle {
    /// `total` counts the present partitions too. With `dry_run` the broker only validates.
    pub async fn add_partitions(
        &self,
        topic: &str,
        total: usize,
        dry_run: bool,
        deadline: Instant,
    ) -> Result<(), Error> {
        let topic = c_string(topic)?;
        // SAFETY: the name is live, no message is written into an empty buffer, and the request
        // is ours to free.
        let request = unsafe {
            let request =
                sys::rd_kafka_NewPartitions_new(topic.as_ptr(), total, ptr::null_mut(), 0);
            Owned::new(request, sys::rd_kafka_NewPartitions_destroy)
        };
        let request = request.ok_or_else(|| Error::local("that is too many partitions"))?;
        // SAFETY: the arguments are live for the call, which copies them.
        let answer = self.call(None, deadline, |call| unsafe {
            let (options, wait) = (call.options, milliseconds_until(deadline) / 2);
            sys::rd_kafka_AdminOptions_set_validate_only(
                options,
                dry_run.into(),
                ptr::null_mut(),
                0,
            );
            sys::rd_kafka_AdminOptions_set_operation_timeout(options, wait, ptr::null_mut(), 0);
            sys::rd_kafka_CreatePartitions(call.client, &mut request.get(), 1, options, call.queue);
        });
        let event = answer.await?;
        // SAFETY: the event is this call's result, and owns everything read from it.
        unsafe {
            let result = sys::rd_kafka_event_CreatePartitions_result(event.get());
            let topics = items(sys::rd_kafka_CreatePartitions_result_topics, result);
            let topic = *topics.first().ok_or_else(|| Error::local("the answer was empty"))?;
            let reason = text(sys::rd_kafka_topic_result_error_string(topic));
            rd_kafka_topic_result_error(topic).check().map_err(|error| error.explained(&reason))
        }
    }
}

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
