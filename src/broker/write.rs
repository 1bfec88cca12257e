//! The capabilities that change a broker. Each call that writes takes an [`Approved`] plan.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use jiff::Timestamp;

use crate::guard::Approved;
use crate::model::{
    CommitMetadata, Failure, Header, Member, Move, Name, PartitionId, PlanFinding, Position,
    Record, Remedy, Risk, SeekOperation, SeekTarget, Stream,
};

#[async_trait]
pub trait Seek: Send + Sync {
    /// Every position, from no cache, or else a failure. `NotFound` if there is no such consumer.
    /// `stream` is one that it is said to read, for a broker that does not record that.
    async fn consumer_positions(
        &self,
        consumer: &Name,
        stream: Option<&Name>,
        deadline: Instant,
    ) -> Result<ConsumerPositions, Failure>;

    async fn resolve(
        &self,
        target: &SeekTarget,
        current: &ConsumerPositions,
        deadline: Instant,
    ) -> Result<Resolution, Failure>;

    /// One result for each move. `Refused` means that the consumer is in use, and that move was not made.
    async fn commit(
        &self,
        approved: &Approved,
        deadline: Instant,
    ) -> Result<Vec<Result<(), Failure>>, Failure>;

    /// Whether the name gives away a framework that ignores the broker's positions.
    fn keeps_own_checkpoints(&self, _consumer: &str) -> bool {
        false
    }

    /// The times of its recent commits, oldest first. There are none if members make them.
    async fn commits_without_joining(
        &self,
        _consumer: &Name,
        _deadline: Instant,
    ) -> Result<Vec<Timestamp>, Failure> {
        Ok(vec![])
    }

    /// What the consumer has stored with its positions, which a seek replaces.
    async fn commit_metadata(
        &self,
        _operation: &SeekOperation,
        _deadline: Instant,
    ) -> Result<CommitMetadata, Failure> {
        Ok(CommitMetadata::new())
    }

    /// The user has been asked to stop the consumer. In the demo, that is done for them.
    fn on_wait(&self, _approved: &Approved, _consumer: &str) {}
}

/// Where a consumer is, and who is running it.
#[derive(Clone, Debug, Default)]
pub struct ConsumerPositions {
    pub consumer: Name,
    pub members: Vec<Member>,
    /// Its positions were all committed without joining.
    pub never_joined: bool,
    /// Those that it has a position in, or is assigned.
    pub streams: BTreeSet<Name>,
    pub positions: BTreeMap<(Name, PartitionId), Position>,
    /// Where it may have finished records past its position, as a share group does: how many it
    /// has not, if that is known.
    pub unfinished: BTreeMap<(Name, PartitionId), Option<u64>>,
}

impl ConsumerPositions {
    pub fn position(&self, stream: &Name, partition: &PartitionId) -> Option<&Position> {
        self.positions.get(&(stream.clone(), partition.clone()))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Resolution {
    pub moves: Vec<Move>,
    /// What is worth knowing about single partitions, each with its `stream/partition`.
    pub remarks: Vec<(Remark, String)>,
    /// What is worth knowing about the seek as a whole.
    pub findings: Vec<PlanFinding>,
    /// The moves' positions are not in the form that [`Destination::Position`] takes.
    pub has_opaque_positions: bool,
}

/// A clause on what a seek does to one partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Remark {
    pub text: &'static str,
    pub remedy: Option<Remedy>,
}

impl Remark {
    pub const fn new(text: &'static str) -> Self {
        Self { text, remedy: None }
    }
}

#[async_trait]
pub trait Publish: Send + Sync {
    /// The rules by which producers place keys, the commonest first. None if the broker does it.
    fn partitioners(&self, stream: &Stream) -> &'static [Partitioner];

    /// Whether a stream is one sequence, so that a key decides nothing about where a record lands.
    fn appends_in_one_place(&self) -> bool {
        false
    }

    fn keeps_headers(&self) -> bool {
        true
    }

    /// False where the broker dates each record itself.
    fn keeps_times(&self, _stream: &Stream) -> bool {
        true
    }

    /// The time before which nothing can have been copied into it, as when the demo opened.
    fn writable_since(&self) -> Option<Timestamp> {
        None
    }

    /// Clauses on what this broker cannot take of a record as it is.
    fn lossy_conversions(&self, _record: &Record) -> Vec<&'static str> {
        vec![]
    }

    /// A clause on how a copy of this record would harm the target's consumers, if it would.
    fn harm(&self, _record: &Record) -> Option<(Risk, &'static str)> {
        None
    }

    /// What to say in the plan of any copy into this broker.
    fn findings(&self) -> Vec<PlanFinding> {
        vec![]
    }

    /// The findings that need a call about the target.
    async fn preflight(
        &self,
        _stream: &Stream,
        _deadline: Instant,
    ) -> Result<Vec<PlanFinding>, Failure> {
        Ok(vec![])
    }

    /// `timeout` is how long a record may wait for its confirmation.
    async fn open(
        &self,
        approved: &Approved,
        stream: &Stream,
        timeout: Duration,
    ) -> Result<Box<dyn Publisher>, Failure>;
}

#[derive(Debug)]
pub struct Partitioner {
    pub name: &'static str,
    pub used_by: &'static str,
    /// A key and the number of partitions give the index of one.
    pub place: fn(&[u8], usize) -> usize,
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub partition: Option<PartitionId>,
    /// `None` is now.
    pub time: Option<Timestamp>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    Confirmed,
    /// The record itself is the problem, so sending it again would not help.
    Rejected(String),
    /// It may or may not have been written.
    Failed(Failure),
}

pub trait Publisher: Send + Sync {
    /// Why the target is sure to reject this record. Asking first lets a copy stop before
    /// anything that follows the record has been sent.
    fn validate(&self, record: &Outgoing) -> Option<String>;

    /// Queues at most [`LARGEST_BATCH`] records, in order within a key across calls. The future
    /// gives one result for each.
    fn send(&self, records: Vec<Outgoing>) -> BoxFuture<'static, Vec<Delivery>>;
}

pub const LARGEST_BATCH: usize = 500;

#[async_trait]
pub trait Reshard: Send + Sync {
    /// Whether the broker would accept this many partitions. Changes nothing.
    async fn dry_run(&self, stream: &Stream, to: usize, deadline: Instant) -> Result<(), Failure>;

    async fn apply(&self, approved: &Approved, deadline: Instant) -> Result<(), Failure>;
}
