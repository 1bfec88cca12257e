//! The client that a read fetches with.
//!
//! Its partitions share one allowance for fetches and one for queued records, so memory does not
//! depend on the length of the topic.
//!
//! librdkafka unpacks a fetch whole, and what arrives as one megabyte may hold two thousand. So a
//! read starts with small fetches, and takes large ones once it has seen that its records do not
//! compress that far. The size is fixed when a client is made, so that takes a second client.

use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use parking_lot::Mutex;

use super::ffi::{CONSUMER, Isolation, Topic};
use super::settings::Settings;
use super::timeouts::socket_timeout;
use super::traffic::Traffic;
use crate::broker::{ReadSettings, Visibility};
use crate::model::{Failure, Name, Record};

/// Sizes in bytes, which the partitions that are read at once share.
struct Buffers {
    /// A larger batch still comes whole.
    fetch: usize,
    min_fetch: usize,
    queue: usize,
}

const SMALL: Buffers = Buffers { fetch: 8 << 10, min_fetch: 1 << 10, queue: 2 << 20 };
const LARGE: Buffers = Buffers { fetch: 4 << 20, min_fetch: 32 << 10, queue: 16 << 20 };
const MAX_FETCH_BYTES: usize = 1 << 20;
/// librdkafka spends a few hundred bytes on each queued record, however small.
const QUEUED_RECORDS: usize = 50_000;

/// Records that compress by more than this ratio are not given large fetches.
const MAX_RATIO: usize = 16;
/// A read that ends within this many chunks is not worth a second connection.
const CHUNKS_SAMPLED: usize = 12;
const SAMPLE_BYTES: usize = 32 << 10;
/// After this many bytes, the records that are still queued no longer distort the measured ratio.
const BYTES_TO_MEASURE: usize = 2 << 20;

pub struct FetchClient {
    pub name: Name,
    pub settings: Arc<Settings>,
    pub options: ReadSettings,
    fetch_wait: &'static str,
    traffic: Arc<Traffic>,
    topic: Mutex<Arc<Topic>>,
    /// `None` once the size of fetches is settled.
    sample: Mutex<Option<Sample>>,
}

#[derive(Default)]
struct Sample {
    chunks: usize,
    compresses_far: bool,
    fetched_bytes: usize,
    unpacked_bytes: usize,
}

impl FetchClient {
    pub fn open(
        name: Name,
        settings: Arc<Settings>,
        options: ReadSettings,
        fetch_wait: &'static str,
    ) -> Result<Self, Failure> {
        let traffic = Arc::<Traffic>::default();
        let topic = open_topic(&name, &settings, &options, fetch_wait, &SMALL, &traffic)?.into();
        let sample = Some(Sample::default()).into();
        Ok(Self { name, settings, options, fetch_wait, traffic, topic, sample })
    }

    /// The topic handle to fetch from now.
    pub fn topic(&self) -> Arc<Topic> {
        self.topic.lock().clone()
    }

    /// Learns from a chunk of records. `unpacked_bytes` includes those that were passed over.
    pub fn observe(&self, records: &[Record], unpacked_bytes: usize) {
        let mut slot = self.sample.lock();
        let Some(sample) = slot.as_mut() else { return };
        sample.chunks += 1;
        sample.unpacked_bytes += unpacked_bytes;
        sample.fetched_bytes += self.traffic.take_fetched_bytes() as usize;
        sample.compresses_far = sample.compresses_far || compresses_far(records);
        // Their producer may not have compressed them at all.
        let arrived_uncompressed = sample.fetched_bytes >= BYTES_TO_MEASURE
            && sample.unpacked_bytes / sample.fetched_bytes < MAX_RATIO;
        if sample.chunks < CHUNKS_SAMPLED || (sample.compresses_far && !arrived_uncompressed) {
            return;
        }
        *slot = None;
        let Self { name, settings, options, fetch_wait, traffic, .. } = self;
        // The first client is only slower, so it serves if a second cannot be opened.
        if let Ok(topic) = open_topic(name, settings, options, fetch_wait, &LARGE, traffic) {
            tracing::debug!(topic = %name, "moving to large fetches");
            *self.topic.lock() = topic;
        }
    }
}

fn compresses_far(records: &[Record]) -> bool {
    let parts = records.iter().flat_map(|record| {
        let headers = record.headers.iter().map(|header| &header.value);
        [&record.key, &record.value].into_iter().chain(headers).flatten()
    });
    let (mut encoder, mut size) = (DeflateEncoder::new(vec![], Compression::fast()), 0);
    for part in parts {
        let part = &part[..part.len().min(SAMPLE_BYTES - size)];
        size += encoder.write_all(part).map_or(0, |()| part.len());
    }
    encoder.finish().is_ok_and(|packed| size > packed.len() * MAX_RATIO)
}

fn open_topic(
    name: &Name,
    settings: &Settings,
    options: &ReadSettings,
    fetch_wait: &str,
    buffers: &Buffers,
    traffic: &Arc<Traffic>,
) -> Result<Arc<Topic>, Failure> {
    let is_committed = options.visibility == Visibility::Committed;
    let isolation = if is_committed { Isolation::Committed } else { Isolation::Uncommitted };
    let share = |total: usize, min| (total / options.partitions_at_once.max(1)).max(min);
    let fetch_bytes = share(buffers.fetch, buffers.min_fetch).min(MAX_FETCH_BYTES);
    let queue_bytes = share(buffers.queue, 16 << 10);
    let tuning = [
        ("socket.timeout.ms", &*socket_timeout(options.timeout)),
        ("isolation.level", isolation.level()),
        ("enable.partition.eof", "true"),
        ("max.partition.fetch.bytes", &fetch_bytes.to_string()),
        ("queued.max.messages.kbytes", &(queue_bytes >> 10).to_string()),
        ("queued.min.messages", &share(QUEUED_RECORDS, 100).to_string()),
        // By default a full queue stops its partition for a whole second.
        ("fetch.queue.backoff.ms", "2"),
        ("fetch.wait.max.ms", fetch_wait),
    ];
    let handle = settings.open_handle(CONSUMER, &tuning, traffic.clone())?;
    Topic::open(&handle, name)
        .map_err(|error| Failure::other(format!("cannot read {name}: {error}")).caused_by(&error))
}
