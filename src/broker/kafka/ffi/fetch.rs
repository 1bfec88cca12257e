//! Fetching from a partition without a group.
//!
//! This is librdkafka's simple consumer. Its `assign` needs a group id and looks up that group's
//! coordinator, which takes a permission that a watcher may lack.

use std::ffi::CString;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use rdkafka::bindings as sys;
use sys::rd_kafka_timestamp_type_t as TimestampType;

use super::error::{Code, Error, rd_kafka_last_error, rd_kafka_metadata};
use super::handle::{ConnectionErrors, Handle};
use super::raw::{Owned, milliseconds_until};
use crate::model::Clock;

/// Each call takes several locks and reads the clock, which a batch shares.
const MESSAGES_PER_CALL: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

impl Isolation {
    /// The value of `isolation.level`.
    pub fn level(self) -> &'static str {
        match self {
            Self::Committed => "read_committed",
            Self::Uncommitted => "read_uncommitted",
        }
    }
}

pub struct Topic {
    // Before `handle`, since a topic must be released before its client.
    pub(super) topic: Owned<sys::rd_kafka_topic_t>,
    pub(super) handle: Arc<Handle>,
}

impl Topic {
    pub fn open(handle: &Arc<Handle>, name: &str) -> Result<Arc<Self>, Error> {
        let name = CString::new(name)?;
        // SAFETY: the client is live, and the topic is ours to release.
        let topic = unsafe {
            let topic = sys::rd_kafka_topic_new(handle.client(), name.as_ptr(), ptr::null_mut());
            Owned::new(topic, sys::rd_kafka_topic_destroy)
        };
        let topic = topic.ok_or_else(|| Error::from(rd_kafka_last_error()))?;
        Ok(Arc::new(Self { topic, handle: handle.clone() }))
    }

    /// Blocks. Asks a broker, which also tells this client of partitions that have been added.
    pub fn partition_count(&self, deadline: Instant) -> Result<i32, Error> {
        let (mut answer, timeout) = (ptr::null(), milliseconds_until(deadline));
        // SAFETY: the client and the topic are live. On success the answer is ours, and holds as
        // many topics as its count says.
        unsafe {
            rd_kafka_metadata(self.handle.client(), 0, self.topic.get(), &mut answer, timeout)
                .check()?;
            let count = if (*answer).topic_cnt > 0 { (*(*answer).topics).partition_cnt } else { 0 };
            sys::rd_kafka_metadata_destroy(answer);
            Ok(count)
        }
    }

    pub fn lasting_errors(&self) -> ConnectionErrors {
        self.handle.lasting_errors()
    }
}

/// Fetches until dropped. A handle can run one of these for each partition at a time.
pub struct PartitionFetch {
    topic: Arc<Topic>,
    partition: i32,
}

pub enum Fetched<'a> {
    Record(Message<'a>),
    /// Nothing can be read from this offset on, for now.
    End(u64),
    Failed(Error),
}

impl PartitionFetch {
    pub fn start(topic: &Arc<Topic>, partition: i32, offset: u64) -> Result<Self, Error> {
        let offset = i64::try_from(offset).map_err(|_| Error::local("the offset is too large"))?;
        // SAFETY: the topic is live.
        match unsafe { sys::rd_kafka_consume_start(topic.topic.get(), partition, offset) } {
            0 => Ok(Self { topic: topic.clone(), partition }),
            _ => Err(rd_kafka_last_error().into()),
        }
    }

    pub fn topic(&self) -> &Arc<Topic> {
        &self.topic
    }

    /// Up to `most` of what has already arrived, and at least one if any has. It does not wait.
    pub fn arrived(&self, most: usize) -> Vec<Fetched<'_>> {
        let most = most.clamp(1, MESSAGES_PER_CALL);
        let mut messages = [ptr::null_mut(); MESSAGES_PER_CALL];
        // SAFETY: the partition is started, and the messages are ours to free.
        unsafe {
            let (topic, first) = (self.topic.topic.get(), messages.as_mut_ptr());
            let count = sys::rd_kafka_consume_batch(topic, self.partition, 0, first, most);
            let messages = messages[..count.max(0) as usize].iter();
            let owned = messages.filter_map(|it| Owned::new(*it, sys::rd_kafka_message_destroy));
            let fetched = |message: Owned<sys::rd_kafka_message_t>| {
                let code = Code::read(&raw const (*message.get()).err);
                let message = Message { message, _fetch: PhantomData };
                match code {
                    Code::NONE => Fetched::Record(message),
                    Code::PARTITION_EOF => Fetched::End(message.offset()),
                    code => Fetched::Failed(code.into()),
                }
            };
            owned.map(fetched).collect()
        }
    }
}

impl Drop for PartitionFetch {
    /// Waits for librdkafka's main thread, not for a broker.  Only then can it be restarted.
    fn drop(&mut self) {
        // SAFETY: the partition was started on this topic, and is stopped once.
        unsafe { sys::rd_kafka_consume_stop(self.topic.topic.get(), self.partition) };
    }
}

pub struct Message<'a> {
    pub(super) message: Owned<sys::rd_kafka_message_t>,
    _fetch: PhantomData<&'a PartitionFetch>,
}

/// Without this, the borrow of the fetch could end first, and the client go before its message.
impl Drop for Message<'_> {
    fn drop(&mut self) {}
}

impl Message<'_> {
    pub fn offset(&self) -> u64 {
        // SAFETY: the message is live.
        unsafe { (*self.message.get()).offset }.max(0) as u64
    }

    /// The bytes of its key and value.
    pub fn size(&self) -> usize {
        // SAFETY: the message is live.
        unsafe { (*self.message.get()).key_len + (*self.message.get()).len }
    }

    /// Starts to load the value into this core's cache. Another thread has received it.
    pub fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the message is live, and a prefetch may name any address.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            const CACHE_LINE: usize = 64;
            const PREFETCHED_BYTES: usize = 2048;
            let (value, length) = ((*self.message.get()).payload, (*self.message.get()).len);
            // The headers follow the value.
            for offset in (0..length.min(PREFETCHED_BYTES) + CACHE_LINE).step_by(CACHE_LINE) {
                _mm_prefetch::<_MM_HINT_T0>(value.cast::<i8>().wrapping_add(offset));
            }
        }
    }

    pub fn time(&self) -> Option<(Timestamp, Clock)> {
        let mut kind = TimestampType::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: the message is live.
        let milliseconds =
            unsafe { sys::rd_kafka_message_timestamp(self.message.get(), &mut kind) };
        let clock = match kind {
            _ if milliseconds < 0 => return None,
            TimestampType::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE => return None,
            TimestampType::RD_KAFKA_TIMESTAMP_CREATE_TIME => Clock::Producer,
            TimestampType::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME => Clock::Broker,
        };
        Some((Timestamp::from_millisecond(milliseconds).ok()?, clock))
    }
}
