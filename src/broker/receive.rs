//! The capability to take messages from a queue for a while. That raises their delivery counts, so
//! it needs an [`Approved`] plan and never runs on a timer.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use compact_str::CompactString;
use jiff::Timestamp;

use super::Delivery;
use crate::guard::Approved;
use crate::model::{
    Failure, Header, Name, PlanFinding, QueueScan, Reading, Record, Shape, SubscriptionSource,
    provenance,
};
use crate::payload::dead_letter::has_queue_name;

/// A test on a run's id.
pub type RunTest<'a> = dyn Fn(&str) -> bool + Sync + 'a;

#[async_trait]
pub trait Receive: Send + Sync {
    /// A broker that has logs too answers `Log` for those.
    fn shape(&self, stream: &str) -> Shape;

    fn wording(&self) -> &'static ReceiveWording {
        &ReceiveWording::DEFAULT
    }

    /// Every queue, and what could not be found out. Receives no message.
    async fn queues(&self, deadline: Instant) -> Result<(Vec<QueueFacts>, Vec<Failure>), Failure>;

    /// One queue, and what could not be found out, from no cache.
    async fn find(
        &self,
        wanted: &QueueRequest,
        deadline: Instant,
    ) -> Result<(QueueFacts, Vec<Failure>), Failure>;

    /// What only this broker can say about a scan. Receives no message.
    async fn preflight(&self, _scan: &QueueScan, _deadline: Instant) -> Result<Preflight, Failure> {
        Ok(Preflight::default())
    }

    /// What the plan of a redrive should say of the queue's sources.
    fn source_findings(&self, _queue: &QueueFacts) -> Vec<PlanFinding> {
        vec![]
    }

    /// `timeout` is how long each call of the session may take.
    async fn open(
        &self,
        approved: &Approved,
        timeout: Duration,
    ) -> Result<Box<dyn ReceiveSession>, Failure>;

    /// Removes and names the temporary resources of the runs whose ids `is_over` accepts.
    async fn remove_leftovers(
        &self,
        _approved: &Approved,
        _is_over: &RunTest<'_>,
        _deadline: Instant,
    ) -> Vec<Name> {
        vec![]
    }
}

/// What a scan does to a message, in the words of a plan.
pub struct ReceiveWording {
    pub holding: &'static str,
    pub release: &'static str,
    /// What a redrive does. It follows "each message".
    pub forwarding: &'static str,
    /// Whether a copy keeps the time of its original.
    pub times: &'static str,
    /// What it means if they could not be given back.
    pub unreleased: &'static str,
    /// The broker's word for a queue that keeps order.
    pub ordered: &'static str,
    /// How a copy into such a queue avoids being dropped as a repeat.
    pub deduplication: &'static str,
    /// Whether a message that is put back into its dead-letter queue still names its origin.
    pub keeps_origin: bool,
}

impl ReceiveWording {
    /// For a broker that hides a received message until a timeout ends.
    pub const DEFAULT: Self = Self {
        holding: "Each message that is seen is hidden from others meanwhile, and its receive count goes up.",
        release: "Every message is released at the end, or within a minute if weir is killed. The higher receive counts remain.",
        forwarding: "is sent with its body, attributes and key, and deleted once that is confirmed",
        times: "not kept: each copy gets the time at which it is sent",
        unreleased: "Some messages stay hidden for up to a minute",
        ordered: "ordered",
        deduplication: "each gets a new id",
        keeps_origin: false,
    };
}

#[derive(Default)]
pub struct Preflight {
    pub facts: Vec<(&'static str, String)>,
    pub findings: Vec<PlanFinding>,
}

pub struct QueueRequest {
    pub name: Name,
    pub consumer: Option<Name>,
    /// It is asked for as a dead-letter queue.
    pub holds_failures: bool,
}

impl QueueRequest {
    pub fn queue(name: &Name) -> Self {
        Self { name: name.clone(), consumer: None, holds_failures: true }
    }
}

#[derive(Clone, Debug)]
pub struct QueueFacts {
    pub name: Name,
    pub unique_id: Option<Name>,
    pub messages: Reading<u64>,
    pub in_flight: Reading<u64>,
    pub age: Reading<Duration>,
    /// What sends its failures here.
    pub sources: Vec<DlqSource>,
    /// The other queues that its messages may name as their origin. Only [`Receive::find`] gives them.
    pub other_origins: Vec<Name>,
    /// Messages come in order within a key, and holding one hides those behind it.
    pub ordered: bool,
    /// The queue that a message is moved to after so many deliveries.
    pub overflow: Option<(Name, u64)>,
    /// Set for a topic or a subscription.
    pub subscription_facts: Option<SubscriptionFacts>,
}

impl QueueFacts {
    pub fn new(name: Name) -> Self {
        Self {
            name,
            unique_id: None,
            messages: Reading::Absent,
            in_flight: Reading::Absent,
            age: Reading::Absent,
            sources: vec![],
            other_origins: vec![],
            ordered: false,
            overflow: None,
            subscription_facts: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct SubscriptionFacts {
    /// How it is read through a temporary subscription.
    pub source: SubscriptionSource,
    pub retention: Duration,
    /// A clause on why no temporary subscription would work.
    pub why_no_temporary: Option<String>,
    /// A sentence on why it cannot be pulled itself.
    pub no_pull: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DlqSource {
    pub name: Name,
    /// What it is, unless it is of the broker's own kind.
    pub kind: Option<&'static str>,
    /// Where its failures can be sent back to.
    pub target: Option<Name>,
}

impl std::fmt::Display for DlqSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{kind} "))?;
        self.name.fmt(f)
    }
}

/// Where the failures in `queue` may have come from, if a framework or a person put them there.
/// That is the queue that it is named after, or else, for one that `may_be_shared`, any of `all`.
/// This only bounds a plan: a message goes nowhere without evidence of its own.
pub fn other_origins<'a>(
    queue: &str,
    may_be_shared: bool,
    all: impl Iterator<Item = &'a Name>,
) -> Vec<Name> {
    let others: Vec<_> = all.filter(|name| ***name != *queue).collect();
    match others.iter().find(|name| is_named_after(queue, name)) {
        Some(name) => vec![(*name).clone()],
        None if may_be_shared => others.into_iter().cloned().collect(),
        None => vec![],
    }
}

/// As `orders_error` and `orders.parking-lot` are after `orders`.
fn is_named_after(queue: &str, other: &str) -> bool {
    let [queue, other] = [queue, other].map(|name| name.trim_end_matches(".fifo"));
    let Some(suffix) = queue.strip_prefix(other).filter(|it| it.starts_with(['-', '_', '.']))
    else {
        return false;
    };
    let is_one_word = !suffix[1..].contains(['-', '_', '.']);
    let joined = suffix.replace(['-', '_', '.'], "").to_ascii_lowercase();
    is_one_word && has_queue_name(&format!("x{suffix}"))
        || matches!(&*joined, "deadletter" | "deadletters" | "parkinglot")
}

/// The latest ids, in bounded memory. A broker that delivers a message twice does so soon.
#[derive(Default)]
pub struct RecentIds {
    newer: HashSet<CompactString>,
    older: HashSet<CompactString>,
}

impl RecentIds {
    const GENERATION: usize = 100_000;

    pub fn contains(&self, id: &str) -> bool {
        self.newer.contains(id) || self.older.contains(id)
    }

    /// Whether it is new.
    pub fn insert(&mut self, id: &str) -> bool {
        let is_new = !self.contains(id);
        if self.newer.len() >= Self::GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(id.into());
        is_new
    }
}

/// Now, by the clock of a broker that has just answered with this `Date` header.
///
/// The header has whole seconds. If this machine's clock does not agree with it, that second is
/// waited out, so that all that exists now is earlier and all that weir sends is later.
pub async fn broker_time(date: Option<&str>, asked: Timestamp) -> Timestamp {
    const SECOND: Duration = Duration::from_secs(1);
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    let now = Timestamp::now();
    match date.and_then(|date| parser.parse_timestamp(date).ok()) {
        Some(date) if date > now || date < asked - SECOND => {
            tokio::time::sleep(SECOND).await;
            date.checked_add(SECOND).unwrap_or(date)
        }
        _ => now,
    }
}

/// A held message that is to be sent.
pub struct HeldMessage<'a> {
    pub record: &'a Record,
    /// It is from a file that a drop wrote, and is not held.
    pub is_saved: bool,
    /// The key and value of its copy, which differ for an envelope or a mend.
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// The headers that its copy gains.
    pub added: Vec<Header>,
    /// Where it failed, if that is known.
    pub origin: Option<Name>,
    /// The names of the headers that its copy goes without.
    pub dropped: Vec<Bytes>,
}

impl HeldMessage<'_> {
    pub fn keeps(&self, header: &[u8]) -> bool {
        self.dropped.iter().all(|name| name != header)
    }

    /// What [`ReceiveSession::to_save`] gave for it, if it is from a file.
    pub fn saved(&self) -> Option<&[u8]> {
        let header =
            self.record.headers.iter().rfind(|it| self.is_saved && it.name == provenance::SAVED)?;
        Some(header.value.as_deref().unwrap_or_default())
    }
}

/// Messages are named by their records. Whatever is not released comes back when its hold ends.
#[async_trait]
pub trait ReceiveSession: Send + Sync {
    /// How many messages were waiting when it was opened, where the broker counts exactly.
    fn waiting(&self) -> Option<u64> {
        None
    }

    /// Receives up to `most` more messages that this session has not seen, which may be none for now.
    /// `None` once no more come. Those of earlier calls can no longer be forwarded.
    async fn receive(&self, most: usize) -> Result<Option<Vec<Record>>, Failure>;

    /// How many messages came and were not given, since they lie outside the window.
    fn passed_over(&self) -> u64 {
        0
    }

    /// Whether it was sent after the start, and so may be this session's own copy that failed again.
    fn is_late(&self, record: &Record) -> bool;

    /// weir's name for a queue beside this one, which a message calls `name`.
    fn qualified(&self, name: &str) -> Name {
        name.into()
    }

    /// Extends the holds that would soon end. Call it every few seconds.
    async fn renew(&self) -> Result<(), Failure>;

    /// A sentence on why the session must end now, if a hold that cannot be extended is running out.
    fn must_release(&self) -> Option<String> {
        None
    }

    /// Sends copies to another queue. No two records may have the same key.
    async fn forward(&self, messages: &[&HeldMessage<'_>], target: &Name) -> Vec<Delivery>;

    /// What else is needed to send a held message as it was, once only its record is left.
    fn to_save(&self, _record: &Record) -> Result<Bytes, Failure> {
        Ok(Bytes::new())
    }

    async fn delete(&self, records: &[&Record]) -> Vec<Delivery>;

    /// Fails unless the source, and each target that was written to, is the one that it began with.
    async fn verify(&self) -> Result<(), Failure>;

    /// Gives back all that is still held.
    async fn release(&self) -> Result<(), Failure>;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_ids_are_remembered() {
        let mut ids = RecentIds::default();
        let count = 3 * RecentIds::GENERATION;
        assert!((0..count).all(|id| ids.insert(&id.to_string())));
        assert!(ids.newer.len() + ids.older.len() <= 2 * RecentIds::GENERATION);
        assert!(!ids.insert(&(count - RecentIds::GENERATION).to_string()));
    }

    #[test]
    fn a_queue_is_named_after_another_only_by_a_word_for_failures() {
        for (queue, other, expected) in [
            ("orders_error", "orders", true),
            ("orders.billing.dlq", "orders.billing", true),
            ("orders-dlq.fifo", "orders.fifo", true),
            ("orders.parking-lot", "orders", true),
            ("orders.billing.dlq", "orders", false),
            ("orders.dlq.copy", "orders", false),
            ("orders.eu", "orders", false),
        ] {
            assert_eq!(is_named_after(queue, other), expected, "{queue} after {other}");
        }
    }
}
