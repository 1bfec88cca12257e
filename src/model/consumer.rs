//! Consumers as an adapter measures them, before any judgement.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Expiry, Name, PartitionId, Position, Reading, RowKind, Transaction, Vocabulary};

/// One consumer's progress on one stream.
#[derive(Clone, Debug)]
pub struct Consumer {
    pub name: Name,
    /// `None` for a consumer that has no position anywhere.
    pub stream: Option<Name>,
    pub words: &'static Vocabulary,
    /// Its members, which are an upper bound while some of them may be dead.
    pub members: Reading<Arc<[Member]>>,
    /// Nothing reads for it but its members, so without them it has stopped, however young its
    /// backlog. A Kafka group is not so: Flink and Spark commit without joining.
    pub needs_members: bool,
    /// Its positions were all committed without joining, as a Flink job does it.
    pub never_joined: bool,
    /// The members are in the middle of handing partitions over.
    pub rebalancing: bool,
    /// Facts in the broker's own terms, such as a group's state and protocol.
    pub facts: Arc<[(&'static str, Name)]>,
    /// Its backlogs, in id order. A consumer without partitions has one entry for the whole stream.
    pub partitions: Vec<Backlog>,
    /// Why there is nothing to measure, when `partitions` is empty.
    pub problem: Option<Name>,
    /// What every verdict on it must add, as a clause.
    pub caveat: Option<Name>,
    /// Why it may be meant to hold its messages, as a dead-letter or delay queue is, as a clause.
    /// This is a guess, so it only ranks the row below live trouble.
    pub holding: Option<Name>,
    /// How long after it has stopped the broker deletes its commits.
    pub commit_retention: Option<Duration>,
    pub role: RowKind,
}

impl Consumer {
    /// A consumer of which nothing is known yet, for an adapter to fill in.
    pub fn new(name: Name, stream: Option<Name>, words: &'static Vocabulary) -> Self {
        Self {
            name,
            stream,
            words,
            members: Reading::Absent,
            needs_members: false,
            never_joined: false,
            rebalancing: false,
            facts: Arc::new([]),
            partitions: vec![],
            problem: None,
            caveat: None,
            holding: None,
            commit_retention: None,
            role: RowKind::Reader,
        }
    }

    /// Whether it is known to have no members.
    pub fn has_no_members(&self) -> bool {
        self.members.value().is_some_and(|members| members.is_empty())
    }

    pub fn is_held_by_transaction(&self) -> bool {
        self.partitions.iter().any(Backlog::is_held_by_transaction)
    }

    /// Its one member is a session that holds a slot for the length of an SQL call.
    pub fn is_being_polled(&self) -> bool {
        self.role.slot().and_then(|slot| slot.client.as_ref()).is_some_and(|client| client.polls)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: Name,
    /// What people know it by, such as the client id.
    pub label: Name,
    pub host: Name,
}

/// What a consumer has still to read in one partition.
#[derive(Clone, Debug)]
pub struct Backlog {
    pub partition: PartitionId,
    pub progress: Progress,
    /// What can still be read.
    pub messages: Reading<u64>,
    pub bytes: Reading<u64>,
    /// Delivered and not yet acknowledged, beside `messages`.
    pub in_flight: Reading<u64>,
    /// Since the oldest unread record was written; zero when caught up.
    pub age: Reading<Duration>,
    pub clock: Clock,
    /// The mean bytes of the unread records that were sampled, before compression.
    pub record_size: Option<u32>,
    /// How much was removed before it was read. Anything above zero is a loss.
    pub expired: Reading<u64>,
    /// How unread messages were removed, as a clause, where `expired` and the position do not tell.
    /// It makes the row `lost`, with or without a count.
    pub loss: Option<Name>,
    /// A coming loss that only the adapter can foresee, such as by a TTL or a full queue.
    pub expiry: Option<Expiry>,
    /// An index into the consumer's members.
    pub owner: Option<usize>,
    /// What the adapter knows about why the figures are as they are, as a clause.
    pub cause: Option<Name>,
    /// The open transaction at which a reader of committed records must wait, if there is one.
    pub transaction: Reading<Arc<Transaction>>,
    /// It cannot move until another partition has been finished, so standing still is no stall.
    pub blocked: bool,
}

/// How a broker tells that a consumer is getting on.
#[derive(Clone, Debug)]
pub enum Progress {
    Unmeasured,
    Position {
        at: Reading<Position>,
        /// For a position that counts nothing: a text that sorts as positions do, so that a rewind shows.
        rank: Option<Name>,
        start: Option<Position>,
        end: Reading<Position>,
    },
    Counters(Box<QueueCounters>),
    Metrics(Arc<BacklogMetrics>),
}

impl Progress {
    /// A position in a partition whose start and end are not known.
    pub fn at(position: Position) -> Self {
        Self::between(Reading::exact(position), None, Reading::Absent)
    }

    pub fn between(at: Reading<Position>, start: Option<Position>, end: Reading<Position>) -> Self {
        Self::Position { at, rank: None, start, end }
    }
}

/// What a queue counts as it goes, in place of a position.
#[derive(Clone, Debug)]
pub struct QueueCounters {
    /// How many messages its consumers have finished with. Only a change means anything.
    pub settled: u64,
    pub write_rate: Reading<f64>,
    pub consume_rate: Reading<f64>,
}

/// What a broker's own metrics say of a backlog that has no position to be watched.
#[derive(Debug)]
pub struct BacklogMetrics {
    /// About one a minute, oldest first, and at least one.
    pub points: Vec<Point>,
    pub write_rate: Reading<f64>,
    pub consume_rate: Reading<f64>,
    /// For how long the same message has been the oldest.
    pub standstill: Duration,
    /// The retention that applies in place of the stream's.
    pub retention: Duration,
    /// The soonest that the consumer may be deleted, with its backlog, for being idle.
    pub deleted_in: Option<Duration>,
}

impl Backlog {
    /// A backlog of which nothing is known yet, for an adapter to fill in.
    pub fn new(partition: PartitionId) -> Self {
        Self {
            partition,
            progress: Progress::Unmeasured,
            messages: Reading::Absent,
            bytes: Reading::Absent,
            in_flight: Reading::Absent,
            age: Reading::Absent,
            clock: Clock::Producer,
            record_size: None,
            expired: Reading::Absent,
            loss: None,
            expiry: None,
            owner: None,
            cause: None,
            transaction: Reading::Absent,
            blocked: false,
        }
    }

    pub fn position(&self) -> &Reading<Position> {
        if let Progress::Position { at, .. } = &self.progress { at } else { &Reading::Absent }
    }

    pub fn start(&self) -> Option<&Position> {
        if let Progress::Position { start, .. } = &self.progress { start.as_ref() } else { None }
    }

    pub fn end(&self) -> &Reading<Position> {
        if let Progress::Position { end, .. } = &self.progress { end } else { &Reading::Absent }
    }

    pub fn rank(&self) -> Option<&Name> {
        if let Progress::Position { rank, .. } = &self.progress { rank.as_ref() } else { None }
    }

    pub fn counters(&self) -> Option<&QueueCounters> {
        if let Progress::Counters(counters) = &self.progress { Some(counters) } else { None }
    }

    pub fn metrics(&self) -> Option<&Arc<BacklogMetrics>> {
        if let Progress::Metrics(metrics) = &self.progress { Some(metrics) } else { None }
    }

    /// The size in whichever unit the broker counts.
    pub fn size(&self) -> &Reading<u64> {
        match self.messages {
            Reading::Absent => &self.bytes,
            _ => &self.messages,
        }
    }

    /// Whether anything waits to be read; `None` where that could not be measured.
    pub fn is_waiting(&self) -> Option<bool> {
        match self.size() {
            Reading::Absent => self.age.get().map(|age| !age.is_zero()),
            size => size.get().map(|size| size > 0 || self.in_flight.get() > Some(0)),
        }
    }

    pub fn is_held_by_transaction(&self) -> bool {
        !matches!(self.transaction, Reading::Absent)
    }

    pub fn has_lost_data(&self) -> bool {
        self.loss.is_some() || self.expired.get() > Some(0)
    }

    /// How long a queue needs for what is waiting, at its present rate. Infinite if it takes none.
    pub fn seconds_to_drain(&self) -> Option<f64> {
        match self.messages.get()? {
            0 => Some(0.0),
            waiting => Some(waiting as f64 / self.counters()?.consume_rate.get()?),
        }
    }

    /// Why the backlog could not be measured.
    pub fn error(&self) -> Option<&Name> {
        match self.size() {
            Reading::Absent => self.age.reason(),
            size => size.reason(),
        }
    }
}

/// Whose clock dated a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    /// A producer may set any time it likes.
    Producer,
    Broker,
    /// weir saw the stream end before the record at a known time.
    Observed,
}

/// The size of a backlog at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub at: Timestamp,
    /// The backlog in the broker's unit, its age in seconds where nothing is counted, or the WAL
    /// that a slot retains.
    pub extent: f64,
    pub age: Option<Duration>,
    /// How many partitions went into it. Points that differ in this cannot be compared.
    pub measured: usize,
}
