//! A consumer's past on one stream, as the broker, the cache and earlier polls tell it.

use std::sync::Arc;

use jiff::Timestamp;

use super::{ConsumerReport, EventKind, Name, PartitionId, Position, Series};

#[derive(Clone, Debug, Default)]
pub struct History {
    /// The stream's unique id, by which a new one of the same name is told from it.
    pub stream_id: Option<Name>,
    /// The partitions, in id order.
    pub partitions: Vec<PartitionHistory>,
    pub totals: Totals,
    /// The rebalances, oldest first.
    pub rebalances: Vec<Rebalance>,
    /// From this time on, no commit and no rebalance is missing.
    pub complete_since: Option<Timestamp>,
    pub events: Vec<PastEvent>,
    pub sources: Vec<Source>,
    /// A record that the broker itself shows to fail again and again.
    pub failing: Option<OddRecord>,
    /// Polls cannot keep it current, or the time ran out, so it is worth asking for again.
    pub is_provisional: bool,
}

#[derive(Clone, Debug)]
pub struct PartitionHistory {
    pub id: PartitionId,
    pub end: Series,
    /// On the scale of `end`. Where positions count nothing, only a change has a meaning.
    pub position: Series,
}

/// What metrics or counters tell of a consumer whose positions cannot be subtracted.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// This and `read` are running totals, from any start.
    pub written: Series,
    pub read: Series,
    pub backlog: Series,
    pub age_seconds: Series,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rebalance {
    pub at: Timestamp,
    /// How many members it left.
    pub members: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PastEvent {
    pub at: Timestamp,
    pub kind: EventKind,
    /// What happened, as a sentence without any data from a record.
    pub text: String,
}

/// Where a part of a history comes from.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub name: &'static str,
    /// What it tells, such as "writes".
    pub gives: &'static str,
    /// Why it gave less than that, or nothing, as a clause.
    pub problem: Option<Name>,
}

impl Source {
    pub fn new(name: &'static str, gives: &'static str, problem: Option<Name>) -> Self {
        Self { name, gives, problem }
    }
}

impl PartitionHistory {
    pub fn new(id: PartitionId) -> Self {
        Self { id, end: Series::default(), position: Series::default() }
    }
}

impl History {
    pub fn partition(&self, id: &PartitionId) -> Option<&PartitionHistory> {
        Some(&self.partitions[id.index_in(&self.partitions, |it| &it.id)?])
    }

    pub fn partition_mut(&mut self, id: &PartitionId) -> &mut PartitionHistory {
        let index = self.partitions.binary_search_by(|it| it.id.cmp(id)).unwrap_or_else(|index| {
            self.partitions.insert(index, PartitionHistory::new(id.clone()));
            index
        });
        &mut self.partitions[index]
    }

    pub fn series_mut(&mut self) -> impl Iterator<Item = &mut Series> {
        let Totals { written, read, backlog, age_seconds } = &mut self.totals;
        let partitions = self.partitions.iter_mut().flat_map(|it| [&mut it.end, &mut it.position]);
        partitions.chain([written, read, backlog, age_seconds])
    }
}

/// The past of one row, up to the time at which it was polled.
#[derive(Clone, Debug)]
pub struct HistoryRequest {
    pub row: Arc<ConsumerReport>,
    pub from: Timestamp,
    pub urgency: Urgency,
}

/// How much a row's history is worth, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    #[default]
    Healthy,
    /// It has had a backlog for long enough to have stalled, or has just rebalanced.
    Waiting,
    /// It is in trouble or in view.
    Needed,
}

impl HistoryRequest {
    /// It is worth more bytes than a healthy row.
    pub fn is_urgent(&self) -> bool {
        self.urgency > Urgency::Healthy
    }
}

#[derive(Default)]
pub struct Histories {
    /// One for each request, or none from a broker that keeps no history.
    pub each: Vec<History>,
    /// What they have cost, in requests.
    pub requests: usize,
}

/// The records that may explain a row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordsWanted {
    /// Those around these positions, from which it does not move.
    pub stuck: Vec<(PartitionId, Position)>,
    /// The newest of this partition, which takes far more writes than the others.
    pub hot: Option<PartitionId>,
    /// Those of a partition from before and after the time at which reading slowed.
    pub slowed: Option<(PartitionId, Timestamp)>,
}

/// What those records have shown.
#[derive(Clone, Debug, Default)]
pub struct RecordFindings {
    pub odd: Option<OddRecord>,
    pub top_key: Option<TopKey>,
    pub schema_change: Option<PastEvent>,
    /// Why some could not be read, as a clause.
    pub problem: Option<Name>,
    /// Another try may find more.
    pub ran_out_of_time: bool,
}

/// The first record that is unlike those around it.
#[derive(Clone, Debug, PartialEq)]
pub struct OddRecord {
    pub partition: PartitionId,
    pub position: Position,
    pub time: Option<Timestamp>,
    pub difference: Difference,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    /// It is not what the others are, such as "JSON".
    Undecodable(String),
    NoValue,
    /// It is the first with the second of these schema ids.
    Schema(String, String),
    /// It has been delivered this many times.
    Redelivered(u64),
}

#[derive(Clone, Debug)]
pub struct TopKey {
    pub key: String,
    pub share: f64,
    pub sampled: u64,
}

/// A history as it is shown.
#[derive(Debug)]
pub struct HistoryReport {
    /// At even steps, oldest first.
    pub points: Vec<HistoryPoint>,
    /// The events, oldest first.
    pub events: Vec<PastEvent>,
    pub sources: Vec<Source>,
    /// When its stream was last written to, if it has been silent since.
    pub silent_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HistoryPoint {
    pub at: Timestamp,
    /// In the row's unit, as the rates are. They cover the step up to this point.
    pub backlog: Option<f64>,
    pub written: Option<f64>,
    pub read: Option<f64>,
    pub age_seconds: Option<f64>,
}
