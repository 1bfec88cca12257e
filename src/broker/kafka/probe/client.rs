//! The clients that probes fetch through, and what one fetch brings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::state::{ProbeTarget, Shared};
use crate::broker::kafka::ffi::{CONSUMER, Fetched, Handle, Isolation, PartitionFetch, Topic};
use crate::broker::kafka::timeouts::REMOTE_FETCH_WAIT_MS;
use crate::model::{Clock, Name};

/// librdkafka doubles this for a partition whose batches do not fit.
pub const FETCH_BYTES: i64 = 8192;
/// The most in one broker's answer, unless a single batch is larger. It bounds an overrun.
const ANSWER_BYTES: &str = "2097152";
/// What a record takes in the log beside its key, value and headers.
const RECORD_OVERHEAD: usize = 10;

/// How a client fetches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FetchMode {
    pub isolation: Isolation,
    /// Whether to give the broker time for a read from tiered storage.
    pub waits_long: bool,
}

pub struct ProbeClient {
    handle: Arc<Handle>,
    topics: HashMap<Name, (Option<Name>, Arc<Topic>)>,
}

/// What one fetch brought.
#[derive(Default)]
pub struct FetchOutcome {
    pub records: Vec<(u64, Option<(Timestamp, Clock)>)>,
    pub typical_size: u32,
    /// The names of the first record's headers.
    pub headers: Vec<Name>,
    pub end: Option<u64>,
    pub failure: Option<Name>,
}

impl ProbeClient {
    pub fn open(
        Shared { settings, traffic, .. }: &Shared,
        mode: FetchMode,
    ) -> Result<Self, String> {
        let fetch_bytes = FETCH_BYTES.to_string();

        let tuning = [
            ("isolation.level", mode.isolation.level()),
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
        let handle = settings
            .open_handle(CONSUMER, &tuning, traffic.clone())
            .map_err(|failure| failure.cause)?;
        // One request here saves one for each topic. Without it they are looked up as needed.
        handle.learn_topics(Instant::now() + Duration::from_secs(2));
        Ok(Self { handle, topics: HashMap::new() })
    }

    /// A client goes on asking for a recreated topic by its old id.
    pub fn knows_an_older_topic(&self, target: &ProbeTarget) -> bool {
        self.topics.get(&target.topic).is_some_and(|(known, _)| *known != target.unique_id)
    }

    pub fn fetch(&mut self, target: &ProbeTarget) -> Result<PartitionFetch, String> {
        let topic = match self.topics.get(&target.topic) {
            Some((_, topic)) => topic.clone(),
            None => Topic::open(&self.handle, &target.topic).map_err(|error| error.to_string())?,
        };
        self.topics.insert(target.topic.clone(), (target.unique_id.clone(), topic.clone()));
        PartitionFetch::start(&topic, target.partition, target.offset)
            .map_err(|error| error.to_string())
    }
}

/// Takes all that has arrived. `None` while nothing has.
pub fn drain(fetch: &PartitionFetch) -> Option<FetchOutcome> {
    let arrivals =
        std::iter::repeat_with(|| fetch.arrived(usize::MAX)).take_while(|some| !some.is_empty());
    let mut arrived = arrivals.flatten().peekable();
    arrived.peek()?;
    let (mut outcome, mut bytes, mut header_bytes) = (FetchOutcome::default(), 0, 0);
    for fetched in arrived {
        match fetched {
            Fetched::Record(message) => {
                if outcome.records.is_empty() {
                    message.inspect(|record| {
                        for (name, value) in record.headers {
                            header_bytes += name.len() + value.map_or(0, <[u8]>::len);
                            outcome.headers.push(String::from_utf8_lossy(name).into());
                        }
                    });
                }
                bytes += message.size();
                outcome.records.push((message.offset(), message.time()));
            }
            Fetched::End(offset) => outcome.end = Some(offset),
            Fetched::Failed(error) if error.is_denial() => {
                outcome.failure = Some("an age needs the Read permission on the topic".into());
            }
            Fetched::Failed(error) => {
                outcome.failure = Some(format!("the fetch failed: {error}").into())
            }
        }
    }
    let size = bytes / outcome.records.len().max(1) + header_bytes + RECORD_OVERHEAD;
    Some(FetchOutcome { typical_size: size.try_into().unwrap_or(u32::MAX), ..outcome })
}
