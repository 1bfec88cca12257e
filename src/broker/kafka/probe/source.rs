//! The clients that probes fetch through, and what one fetch brings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Spot;
use crate::broker::kafka::ffi::{Fetched, Handle, Isolation, PartitionFetch, Role, Topic, Traffic};
use crate::broker::kafka::settings::Settings;
use crate::broker::kafka::{REMOTE_FETCH_WAIT_MS, open_handle};
use crate::model::{Clock, Name};

/// librdkafka doubles this for a partition whose batches do not fit.
pub const FETCH_BYTES: i64 = 8192;
/// Of one broker's answer, unless a single batch is larger. It bounds an overrun of the budget.
const ANSWER_BYTES: &str = "2097152";
/// What a record takes in the log beside its key, value and headers.
const RECORD_OVERHEAD: usize = 10;

/// How a client fetches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mode {
    pub isolation: Isolation,
    /// It gives the broker time for a read from tiered storage.
    pub waits_long: bool,
}

pub struct Source {
    handle: Arc<Handle>,
    topics: HashMap<Name, (Option<Name>, Arc<Topic>)>,
}

/// What one fetch brought.
#[derive(Default)]
pub struct Haul {
    pub records: Vec<(u64, Option<(Timestamp, Clock)>)>,
    pub typical_size: u32,
    /// Of the first record.
    pub headers: Vec<Name>,
    pub end: Option<u64>,
    pub failure: Option<Name>,
}

impl Source {
    pub fn open(settings: &Settings, traffic: &Arc<Traffic>, mode: Mode) -> Result<Self, String> {
        let fetch_bytes = FETCH_BYTES.to_string();
        let level = match mode.isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        let tuning = [
            ("isolation.level", level),
            ("enable.partition.eof", "true"),
            ("max.partition.fetch.bytes", &fetch_bytes),
            ("fetch.max.bytes", ANSWER_BYTES),
            // librdkafka refuses to start if this is the larger.
            ("message.max.bytes", ANSWER_BYTES),
            ("receive.message.max.bytes", "1000000000"),
            ("fetch.min.bytes", "1"),
            ("fetch.wait.max.ms", if mode.waits_long { REMOTE_FETCH_WAIT_MS } else { "10" }),
            // One fetch fills the queue, and nothing more is fetched while it is full.
            ("queued.min.messages", "1"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.error.backoff.ms", "100"),
        ];
        let handle = open_handle(Role::Watcher, settings, &tuning, traffic.clone())
            .map_err(|failure| failure.cause)?;
        // One request here saves one for each topic. Without it they are looked up as needed.
        let _ = handle.metadata(Instant::now() + Duration::from_secs(2));
        Ok(Self { handle, topics: HashMap::new() })
    }

    /// A client goes on asking for a recreated topic by its old id.
    pub fn knows_an_older_topic(&self, spot: &Spot) -> bool {
        self.topics.get(&spot.topic).is_some_and(|(known, _)| *known != spot.incarnation)
    }

    pub fn fetch(&mut self, spot: &Spot) -> Result<PartitionFetch, String> {
        let topic = match self.topics.get(&spot.topic) {
            Some((_, topic)) => topic.clone(),
            None => Topic::open(&self.handle, &spot.topic).map_err(|error| error.to_string())?,
        };
        self.topics.insert(spot.topic.clone(), (spot.incarnation.clone(), topic.clone()));
        PartitionFetch::start(&topic, spot.partition, spot.offset)
            .map_err(|error| error.to_string())
    }
}

/// `None` while nothing has arrived.
pub fn drain(fetch: &PartitionFetch) -> Option<Haul> {
    let arrivals = std::iter::repeat_with(|| fetch.arrived()).take_while(|some| !some.is_empty());
    let mut arrived = arrivals.flatten().peekable();
    arrived.peek()?;
    let (mut haul, mut bytes, mut header_bytes) = (Haul::default(), 0, 0);
    for fetched in arrived {
        match fetched {
            Fetched::Record(message) => {
                if haul.records.is_empty() {
                    message.look(|record| {
                        for (name, value) in record.headers {
                            header_bytes += name.len() + value.map_or(0, <[u8]>::len);
                            haul.headers.push(String::from_utf8_lossy(name).into());
                        }
                    });
                }
                bytes += message.size();
                haul.records.push((message.offset(), message.time()));
            }
            Fetched::End(offset) => haul.end = Some(offset),
            Fetched::Failed(error) if error.is_denial() => {
                haul.failure = Some("an age needs the Read permission on the topic".into());
            }
            Fetched::Failed(error) => {
                haul.failure = Some(format!("the fetch failed: {error}").into())
            }
        }
    }
    let size = bytes / haul.records.len().max(1) + header_bytes + RECORD_OVERHEAD;
    Some(Haul { typical_size: size.try_into().unwrap_or(u32::MAX), ..haul })
}
