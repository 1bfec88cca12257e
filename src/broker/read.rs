//! The capability to read a range of a log and disturb nobody.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;

use crate::model::{
    Failure, Name, PartitionId, Position, Reading, Received, Record, ShardLoad, Vocabulary,
};
use crate::text::time::Window;

#[async_trait]
pub trait Read: Send + Sync {
    fn words(&self, stream: &str) -> &'static Vocabulary;

    async fn stream_names(&self, deadline: Instant) -> Result<Vec<Name>, Failure>;

    /// Every partition of these streams, parents before their children. A stream that has just
    /// been deleted may be left out, but not all of them.
    async fn watermarks(
        &self,
        streams: &[Name],
        window: Window,
        visibility: Visibility,
        deadline: Instant,
    ) -> Result<Vec<PartitionWatermarks>, Failure>;

    fn positions(&self) -> &dyn Positions;

    fn open(&self, stream: &Name, settings: ReadSettings)
    -> Result<Box<dyn StreamReader>, Failure>;

    /// Whether producers set the records' times, which may then be in any order. Such a log's
    /// positions are [`Offsets`].
    fn has_producer_times(&self) -> bool {
        false
    }

    /// Whether the broker dates the stream's records and removes them by age alone, so that the
    /// retention time tells what has gone.
    fn expires_by_age(&self, _stream: &str) -> bool {
        false
    }

    /// How many partitions a scan reads at once. Each holds a batch of records in memory.
    fn partitions_at_once(&self) -> usize {
        8
    }

    /// The stream whose dead letters this one holds, where the adapter has been told.
    fn failures_in(&self, _stream: &str) -> Option<Name> {
        None
    }

    /// What the newest records of these partitions show, by stream.
    async fn newest(
        &self,
        _watermarks: &[PartitionWatermarks],
        _deadline: Instant,
    ) -> HashMap<Name, Newest> {
        HashMap::new()
    }

    /// Measures how fast a shard is written to, by reading what it took in the last `period`, or as
    /// much of that as a few reads give.
    async fn sample(
        &self,
        stream: &Name,
        _shard: &PartitionId,
        _period: Duration,
    ) -> Result<ShardLoad, Failure> {
        Err(Failure::usage(format!("{stream} has no shards to sample")))
    }

    /// For a stream of one partition whose positions count nothing: the records from `from` on.
    async fn count_from(
        &self,
        _stream: &Name,
        _from: &Position,
        _deadline: Instant,
    ) -> Reading<u64> {
        Reading::Absent
    }
}

/// What the newest records of a stream show.
#[derive(Default)]
pub struct Newest {
    pub time: Reading<Timestamp>,
    /// The names of those records' headers.
    pub headers: Vec<Name>,
    /// Some positions hold no record, so the distance between two is only an upper bound.
    pub has_unused_positions: bool,
}

/// What only the adapter knows about its positions.
pub trait Positions: Send + Sync {
    fn parse(&self, text: &str) -> Option<Position>;

    fn compare(&self, a: &Position, b: &Position) -> Ordering;

    /// Where reading goes on after the record at `position`.
    fn after(&self, position: &Position) -> Position;

    /// Where the unread records of a consumer at `committed` begin, if that can be told.
    fn unread_from(&self, committed: &str) -> Option<Position> {
        self.parse(committed)
    }

    /// How many records there are in an unbroken run, each of which is [`Self::after`] the last.
    fn run_length(&self, first: &Position, last: &Position) -> Option<u64> {
        Some((last.count()? + 1).saturating_sub(first.count()?))
    }
}

/// Positions that count records, such as Kafka's offsets.
pub struct Offsets;

impl Offsets {
    pub fn of(position: &Position) -> u64 {
        position.count().unwrap_or_default()
    }

    /// The place `records` before `position`, and no earlier than `floor`.
    pub fn before(position: &Position, records: u64, floor: &Position) -> Position {
        Position::counted(Self::of(position).saturating_sub(records).max(Self::of(floor)))
    }
}

impl Positions for Offsets {
    fn parse(&self, text: &str) -> Option<Position> {
        // Screens group the digits, and people copy from screens.
        let offset = text.replace(',', "").parse::<i64>().ok()?;
        offset.try_into().ok().map(Position::counted)
    }

    fn compare(&self, a: &Position, b: &Position) -> Ordering {
        a.count().cmp(&b.count())
    }

    fn after(&self, position: &Position) -> Position {
        Position::counted(Self::of(position) + 1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Visibility {
    #[default]
    Committed,
    /// Also the records of aborted and open transactions.
    Everything,
}

pub struct PartitionWatermarks {
    pub stream: Name,
    pub partition: PartitionId,
    /// The watermarks, or why they are unknown.
    pub bounds: Result<Watermarks, Name>,
}

/// The ends of a partition, and of a time window within it, in rising order.
#[derive(Clone, Debug)]
pub struct Watermarks {
    pub start: Position,
    /// The first record that is not older than the window's start.
    pub window_start: Position,
    /// The first record that is not older than the window's end.
    pub window_end: Position,
    pub end: Position,
    /// Records beyond `end` wait for a transaction to finish.
    pub held_back: bool,
}

/// How a stream is about to be read, so that the adapter can size its buffers.
#[derive(Clone)]
pub struct ReadSettings {
    pub visibility: Visibility,
    pub partitions_at_once: usize,
    pub following: bool,
    /// How long one request may take.
    pub timeout: Duration,
    /// How long a partition with records left to give may stay silent.
    pub stall_timeout: Duration,
    pub rules_out: Option<Prefilter>,
}

impl ReadSettings {
    /// The settings for a short read of a range, with no filter.
    pub fn brief(visibility: Visibility, partitions_at_once: usize, timeout: Duration) -> Self {
        Self {
            visibility,
            partitions_at_once,
            following: false,
            timeout,
            stall_timeout: timeout,
            rules_out: None,
        }
    }
}

/// True of a record that is certain not to be wanted, which an adapter may then pass over. It must
/// still give the first and the last record of what it has looked at.
pub type Prefilter = Arc<dyn Fn(&Received) -> bool + Send + Sync>;

#[async_trait]
pub trait StreamReader: Send + Sync {
    /// Reads `[from, to)`, or for ever. A partition has one reader at a time.
    fn partition(
        &self,
        id: &PartitionId,
        from: &Position,
        to: Option<&Position>,
    ) -> Result<Box<dyn PartitionReader>, Failure>;

    /// The partitions as things stand, where they can be added without a parent.
    async fn partitions(&self) -> Result<Vec<PartitionId>, Failure> {
        Ok(vec![])
    }

    /// The partitions that came of a split or a merge, as things stand.
    async fn children(&self) -> Result<Vec<Child>, Failure> {
        Ok(vec![])
    }

    /// A step backwards where positions cannot be subtracted: the last records of `[floor, to)` in
    /// order, and a place before which all the others lie.
    async fn last(
        &self,
        id: &PartitionId,
        _floor: &Position,
        _to: &Position,
    ) -> Result<(Position, Vec<Record>), Failure> {
        Err(Failure::other(format!("{id} cannot be read backwards")))
    }
}

pub struct Child {
    pub id: PartitionId,
    pub parents: Vec<PartitionId>,
    pub start: Position,
}

#[async_trait]
pub trait PartitionReader: Send {
    /// The next records in order, a bounded number of bytes of them; none once the range is read
    /// or a closed partition has ended.
    /// Fails as `NotFound` when the position is no longer in the log. Safe to cancel.
    async fn next(&mut self) -> Result<Vec<Record>, Failure>;

    /// How many records were passed over just before each of those that `next` last gave.
    fn passed_over(&self) -> &[u32] {
        &[]
    }
}
