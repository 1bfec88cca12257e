//! Consumers as an adapter measures them, before any judgement.

use std::sync::Arc;
use std::time::Duration;

use super::{Expiry, Name, PartitionId, Point, Position, Reading, Role, Shape, Vocabulary};

/// One consumer's standing on one stream.
#[derive(Clone, Debug)]
pub struct Consumer {
    pub name: Name,
    /// `None` for a consumer that has no position anywhere.
    pub stream: Option<Name>,
    pub words: &'static Vocabulary,
    /// An upper bound while some of them may be dead.
    pub members: Reading<Arc<[Member]>>,
    /// Nothing reads for it but its members, so without them it has stopped, however young its
    /// backlog. A Kafka group is not so: Flink and Spark commit without joining.
    pub needs_members: bool,
    /// The members are in the middle of handing partitions over.
    pub rebalancing: bool,
    /// Facts in the broker's own terms, such as a group's state and protocol.
    pub facts: Arc<[(&'static str, Name)]>,
    /// In id order. A consumer without partitions has one entry for the whole stream.
    pub partitions: Vec<Backlog>,
    /// Why there is nothing to measure, when `partitions` is empty.
    pub problem: Option<Arc<str>>,
    /// What every verdict on it must add, as a clause.
    pub caveat: Option<Arc<str>>,
    /// Why it may be meant to hold its messages, as a dead-letter or delay queue is, as a clause.
    /// This is a guess, so it only ranks the row below live trouble.
    pub holding: Option<Arc<str>>,
    /// How long after it has stopped the broker deletes its commits.
    pub commit_retention: Option<Duration>,
    pub role: Role,
}

impl Consumer {
    /// One of which nothing is known yet, for an adapter to fill in.
    pub fn new(name: Name, stream: Option<Name>, words: &'static Vocabulary) -> Self {
        Self {
            name,
            stream,
            words,
            members: Reading::Absent,
            needs_members: false,
            rebalancing: false,
            facts: Arc::new([]),
            partitions: vec![],
            problem: None,
            caveat: None,
            holding: None,
            commit_retention: None,
            role: Role::Reader,
        }
    }

    /// False also where its members are not known.
    pub fn has_no_members(&self) -> bool {
        self.members.value().is_some_and(|members| members.is_empty())
    }

    /// Its one member is a session that holds a slot for the length of an SQL call.
    pub fn is_being_polled(&self) -> bool {
        self.role.slot().and_then(|slot| slot.client.as_ref()).is_some_and(|client| client.polls)
    }

    /// Each partition goes to one member, as in a Kafka group.
    pub fn shares_partitions(&self) -> bool {
        self.words.shape == Shape::Log && !self.words.partition.is_empty()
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
    pub position: Reading<Position>,
    /// For a position that counts nothing: a text that sorts as positions do, so that a rewind shows.
    pub rank: Option<Name>,
    pub start: Option<Position>,
    pub end: Reading<Position>,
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
    pub loss: Option<Arc<str>>,
    /// A coming loss that only the adapter can foresee, such as by a TTL or a full queue.
    pub expiry: Option<Expiry>,
    /// An index into the consumer's members.
    pub owner: Option<usize>,
    /// What the adapter knows about why the figures are as they are, as a clause.
    pub cause: Option<Arc<str>>,
    /// It cannot move until another partition has been finished, so standing still is no stall.
    pub blocked: bool,
    pub metered: Option<Arc<Metered>>,
    pub flow: Option<Box<Flow>>,
}

/// What a queue counts as it goes, in place of a position.
#[derive(Clone, Debug)]
pub struct Flow {
    /// How many messages its consumers have finished with. Only a change means anything.
    pub settled: u64,
    pub write_rate: Reading<f64>,
    pub consume_rate: Reading<f64>,
}

/// What a broker's own metrics say of a backlog that has no position to be watched.
#[derive(Debug)]
pub struct Metered {
    /// About one a minute, oldest first, and at least one.
    pub points: Vec<Point>,
    pub write_rate: Reading<f64>,
    pub consume_rate: Reading<f64>,
    /// For how long the same message has been the oldest.
    pub standstill: Duration,
    /// In place of the stream's.
    pub retention: Duration,
    /// The soonest that the consumer may be deleted, with its backlog, for being idle.
    pub deleted_in: Option<Duration>,
}

impl Backlog {
    /// A backlog of which nothing is known yet, for an adapter to fill in.
    pub fn new(partition: PartitionId) -> Self {
        Self {
            partition,
            position: Reading::Absent,
            rank: None,
            start: None,
            end: Reading::Absent,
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
            blocked: false,
            metered: None,
            flow: None,
        }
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

    pub fn has_lost_data(&self) -> bool {
        self.loss.is_some() || self.expired.get() > Some(0)
    }

    /// How long a queue needs for what is waiting, at its present rate. Infinite if it takes none.
    pub fn seconds_to_drain(&self) -> Option<f64> {
        match self.messages.get()? {
            0 => Some(0.0),
            waiting => Some(waiting as f64 / self.flow.as_ref()?.consume_rate.get()?),
        }
    }

    /// Why the backlog could not be measured.
    pub fn error(&self) -> Option<&Arc<str>> {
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
