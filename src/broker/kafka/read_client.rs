//! The client that a reading fetches with.
//!
//! librdkafka unpacks a fetch whole, and what arrives as one megabyte may hold two thousand. So a
//! reading starts with small fetches, and takes large ones once its records have proved ordinary.
//! The size is fixed when a client is made, so that takes a second client.

use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use parking_lot::Mutex;

use super::ffi::{Role, Topic, Traffic};
use super::settings::Settings;
use super::{open_handle, socket_timeout};
use crate::broker::{Manner, Visibility};
use crate::model::{Failure, Name, Record};

/// In bytes, shared by the partitions that are read at once.
struct Buffers {
    /// A larger batch still comes whole.
    fetch: usize,
    least_fetch: usize,
    queue: usize,
}

const SMALL: Buffers = Buffers { fetch: 8 << 10, least_fetch: 1 << 10, queue: 2 << 20 };
const LARGE: Buffers = Buffers { fetch: 4 << 20, least_fetch: 32 << 10, queue: 16 << 20 };
const LARGEST_FETCH_BYTES: usize = 1 << 20;
/// librdkafka spends a few hundred bytes on each queued record, however small.
const QUEUED_RECORDS: usize = 50_000;

/// Records that shrink by more than this are not ordinary.
const HIGHEST_RATIO: usize = 16;
/// A read that ends within this many chunks is not worth a second connection.
const CHUNKS_SAMPLED: usize = 12;
const SAMPLE_BYTES: usize = 32 << 10;
/// By now, what still waits in the queues no longer hides how the records were packed.
const TELLING_TRAFFIC: usize = 2 << 20;

pub struct Client {
    pub name: Name,
    pub settings: Arc<Settings>,
    pub manner: Manner,
    fetch_wait: &'static str,
    traffic: Arc<Traffic>,
    topic: Mutex<Arc<Topic>>,
    /// `None` once the size of fetches is settled.
    trial: Mutex<Option<Trial>>,
}

#[derive(Default)]
struct Trial {
    chunks: usize,
    could_shrink_far: bool,
    fetched_bytes: usize,
    unpacked_bytes: usize,
}

impl Client {
    pub fn open(
        name: Name,
        settings: Arc<Settings>,
        manner: Manner,
        fetch_wait: &'static str,
    ) -> Result<Self, Failure> {
        let traffic = Arc::<Traffic>::default();
        let topic = open_topic(&name, &settings, &manner, fetch_wait, &SMALL, &traffic)?.into();
        let trial = Some(Trial::default()).into();
        Ok(Self { name, settings, manner, fetch_wait, traffic, topic, trial })
    }

    /// The one to fetch from now.
    pub fn topic(&self) -> Arc<Topic> {
        self.topic.lock().clone()
    }

    /// Learns from a chunk of records. `unpacked_bytes` includes those that were passed over.
    pub fn observe(&self, records: &[Record], unpacked_bytes: usize) {
        let mut state = self.trial.lock();
        let Some(trial) = state.as_mut() else { return };
        trial.chunks += 1;
        trial.unpacked_bytes += unpacked_bytes;
        trial.fetched_bytes += self.traffic.take_fetched_bytes() as usize;
        trial.could_shrink_far = trial.could_shrink_far || could_shrink_far(records);
        // Their producer may not have compressed them at all.
        let came_loosely_packed = trial.fetched_bytes >= TELLING_TRAFFIC
            && trial.unpacked_bytes / trial.fetched_bytes < HIGHEST_RATIO;
        if trial.chunks < CHUNKS_SAMPLED || trial.could_shrink_far && !came_loosely_packed {
            return;
        }
        *state = None;
        let Self { name, settings, manner, fetch_wait, traffic, .. } = self;
        // The first client is only slower, so it serves if a second cannot be had.
        if let Ok(topic) = open_topic(name, settings, manner, fetch_wait, &LARGE, traffic) {
            *self.topic.lock() = topic;
        }
    }
}

fn could_shrink_far(records: &[Record]) -> bool {
    let parts = records.iter().flat_map(|record| {
        let headers = record.headers.iter().map(|header| &header.value);
        [&record.key, &record.value].into_iter().chain(headers).flatten()
    });
    let (mut packer, mut size) = (DeflateEncoder::new(vec![], Compression::fast()), 0);
    for part in parts {
        let part = &part[..part.len().min(SAMPLE_BYTES - size)];
        size += packer.write_all(part).map_or(0, |()| part.len());
    }
    packer.finish().is_ok_and(|packed| size > packed.len() * HIGHEST_RATIO)
}

fn share(manner: &Manner, total: usize, least: usize) -> usize {
    (total / manner.partitions_at_once.max(1)).max(least)
}

fn open_topic(
    name: &Name,
    settings: &Settings,
    manner: &Manner,
    fetch_wait: &str,
    buffers: &Buffers,
    traffic: &Arc<Traffic>,
) -> Result<Arc<Topic>, Failure> {
    let isolation = match manner.visibility {
        Visibility::Committed => "read_committed",
        Visibility::Everything => "read_uncommitted",
    };
    let fetch_bytes = share(manner, buffers.fetch, buffers.least_fetch).min(LARGEST_FETCH_BYTES);
    let tuning = [
        ("socket.timeout.ms", &*socket_timeout(manner.timeout)),
        ("isolation.level", isolation),
        ("enable.partition.eof", "true"),
        ("max.partition.fetch.bytes", &fetch_bytes.to_string()),
        ("queued.max.messages.kbytes", &(share(manner, buffers.queue, 16 << 10) >> 10).to_string()),
        ("queued.min.messages", &share(manner, QUEUED_RECORDS, 100).to_string()),
        // By default a full queue stops its partition for a whole second.
        ("fetch.queue.backoff.ms", "2"),
        ("fetch.wait.max.ms", fetch_wait),
    ];
    let handle = open_handle(Role::Watcher, settings, &tuning, traffic.clone())?;
    Topic::open(&handle, name)
        .map_err(|error| Failure::other(format!("cannot read {name}: {error}")))
}
