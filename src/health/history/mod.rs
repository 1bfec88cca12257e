//! One row's past: what the broker and the cache have given, and each poll since.

mod flow;
mod line;
mod recall;
mod rhythm;
mod shown;
mod wanted;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::clock::elapsed;
use crate::model::{
    Backlog, Consumer, History, HistoryReport, Parts, Position, Precision, Reading, Rebalance,
    RecordFindings, RecordsWanted, Series, Stream, Urgency, unix,
};

pub use self::flow::Flow;
pub use self::recall::{Recalled, rewinds};
pub use self::rhythm::{checkpoint_interval, is_well_timed, median};
pub use self::wanted::Reach;

/// See [`Series::thin`]. Ten minutes back, this leaves a sample every 20 seconds.
const DETAIL: f64 = 30.0;
const METRIC_DELAY: f64 = 65.0;
const THIN_ABOVE: usize = 256;
const REBALANCES_KEPT: usize = 200;
/// Unless it is asked for more, a row's history reaches back an hour, or further as its lag needs.
pub const USUAL_SPAN: Duration = Duration::from_hours(1);
pub const LONGEST_SPAN: Duration = Duration::from_hours(24);

#[derive(Default)]
pub struct RowHistory {
    pub past: History,
    /// The latest request to the broker that has been answered.
    pub fetched: Option<Fetched>,
    pub records: Option<RecordsRead>,
    pub report: Option<Arc<HistoryReport>>,
    /// When `report` was made, and the row's memory last took in the past.
    reviewed_at: Option<Timestamp>,
    /// When it is dropped, if there is no room for it. `None` for what an earlier run has left.
    kept_until: Option<Timestamp>,
    urgency: Urgency,
}

#[derive(Clone, Copy)]
pub struct Fetched {
    pub at: Timestamp,
    pub from: Timestamp,
    urgency: Urgency,
    was_in_trouble: bool,
}

pub struct RecordsRead {
    pub wanted: RecordsWanted,
    pub findings: RecordFindings,
    pub at: Timestamp,
}

/// Whether its ends and positions can be subtracted.
fn is_counted(consumer: &Consumer) -> bool {
    let places = |it: &Backlog| [it.end(), it.position()].map(count);
    consumer.partitions.iter().flat_map(places).any(|count| count.is_some())
}

fn count(position: &Reading<Position>) -> Option<u64> {
    position.value()?.count()
}

/// A number that changes whenever the backlog's consumer gets on.
fn mark(backlog: &Backlog, is_counted: bool) -> Option<u64> {
    match backlog.position().value() {
        Some(position) if is_counted => position.count(),
        Some(position) => Some(foldhash::fast::FixedState::default().hash_one(position.as_str())),
        None => backlog.counters().map(|counters| counters.settled),
    }
}

/// The series that best tells when a partition last moved. Totals reach further back than polls,
/// unless those have seen it move since.
pub fn progress<'a>(history: &'a History, backlog: &Backlog) -> Option<&'a Series> {
    let positions =
        history.partition(&backlog.partition).map(|it| &it.position).filter(|it| !it.is_empty());
    let moved_at = positions.and_then(|it| it.samples().get(1..)?.last()).map(|it| it.at);
    let totals = history.totals.read.last().filter(|it| moved_at < Some(it.at + METRIC_DELAY));
    totals.map(|_| &history.totals.read).or(positions)
}

impl RowHistory {
    pub fn new(past: History) -> Self {
        Self { past, ..Self::default() }
    }

    /// Adds a poll's figures.
    pub fn record(&mut self, consumer: &Consumer, stream: Option<&Stream>, at: Timestamp) {
        let (id, now) = (stream.and_then(|it| it.unique_id.as_ref()), unix(at));
        let has_shrunk = |backlog: &Backlog| {
            let before = self.past.partition(&backlog.partition).and_then(|it| it.end.last());
            before
                .zip(count(backlog.end()))
                .is_some_and(|(it, end)| it.until < now && end < it.value)
        };
        let is_another_stream = self.past.stream_id.as_ref().zip(id).is_some_and(|(a, b)| a != b);
        if is_another_stream || consumer.partitions.iter().any(has_shrunk) {
            *self = Self::default();
        }
        self.past.stream_id = id.cloned().or(self.past.stream_id.take());
        let is_counted = is_counted(consumer);
        for backlog in &consumer.partitions {
            let partition = self.past.partition_mut(&backlog.partition);
            count(backlog.end()).inspect(|end| partition.end.record(now, *end));
            mark(backlog, is_counted).inspect(|mark| partition.position.record(now, *mark));
        }
        // A share group's offset trails what it has finished, and a metric has a time of its own.
        if (!is_counted || consumer.words.parts == Parts::SharedPartitions)
            && consumer.partitions.iter().all(|it| it.metrics().is_none())
        {
            let backlogs = || consumer.partitions.iter();
            let size = Reading::total(backlogs().map(|it| it.size().clone()));
            let age = Reading::greatest(backlogs().map(|it| it.age.clone()));
            if let Some(size) = size.get().filter(|_| !size.has_gap()) {
                self.past.totals.backlog.record(now, size);
            }
            if let Reading::Known(age, Precision::Exact) = age {
                self.past.totals.age_seconds.record(now, age.as_secs());
            }
        }
        let long = self.past.series_mut().filter(|it| it.samples().len() > THIN_ABOVE);
        long.for_each(|series| series.thin(DETAIL));
    }

    /// Notes a rebalance that a poll has seen, unless the broker has told of it.
    pub fn record_rebalance(&mut self, rebalance: Rebalance) {
        let is_new = |last: &Rebalance| last.at < rebalance.at;
        let is_covered =
            self.past.complete_since.and(self.fetched).is_some_and(|it| it.at >= rebalance.at);
        if !is_covered && self.past.rebalances.last().is_none_or(is_new) {
            self.past.rebalances.push(rebalance);
        }
    }

    /// Takes the broker's word for the time that it covers.
    fn merge(&mut self, mut new: History, fetched: Fetched) {
        new.series_mut().for_each(|series| series.thin(DETAIL));
        let old = &mut self.past;
        for partition in &new.partitions {
            let own = old.partition_mut(&partition.id);
            own.end.splice(&partition.end);
            own.position.splice(&partition.position);
        }
        old.totals.backlog.splice(&new.totals.backlog);
        old.totals.age_seconds.splice(&new.totals.age_seconds);
        // Each answer's running totals have a start of their own.
        let replace = |old: &mut Series, new: Series| {
            if !new.is_empty() {
                *old = new;
            }
        };
        replace(&mut old.totals.written, new.totals.written);
        replace(&mut old.totals.read, new.totals.read);
        let first = new.rebalances.first().map(|it| it.at);
        if let Some(from) = first.into_iter().chain(new.complete_since).min() {
            old.rebalances.retain(|it| it.at < from || it.at > fetched.at);
            old.rebalances.extend(new.rebalances);
            old.rebalances.sort_by_key(|it| it.at);
        }
        (old.complete_since, old.events, old.sources) =
            (new.complete_since, new.events, new.sources);
        (old.failing, old.is_provisional) = (new.failing, new.is_provisional);
        self.fetched = Some(fetched);
        self.reviewed_at = None;
    }

    /// Whether to take stock again, which costs too much to do for every row at every poll.
    pub fn is_due_for_review(&self, now: Timestamp) -> bool {
        let every = Duration::from_secs(if self.urgency == Urgency::Healthy { 60 } else { 4 });
        self.reviewed_at.is_none_or(|at| elapsed(at, now) >= every)
    }

    /// Forgets what is too old, and makes the report again. `span` is what the user has asked for.
    pub fn review(
        &mut self,
        consumer: &Consumer,
        flow: &Flow,
        span: Option<Duration>,
        now: Timestamp,
    ) {
        let oldest = now - span.unwrap_or_default().max(LONGEST_SPAN);
        self.past.series_mut().for_each(|series| series.forget_before(unix(oldest)));
        let rebalances = &mut self.past.rebalances;
        rebalances.drain(..rebalances.len().saturating_sub(REBALANCES_KEPT));
        self.report = Some(Arc::new(shown::report(self, consumer, flow, span, now)));
        self.reviewed_at = Some(now);
    }

    /// A partition's writes over the last minute or so, for a row that has been polled only once.
    pub fn write_rate(&self, backlog: &Backlog) -> Option<f64> {
        let samples = self.past.partition(&backlog.partition)?.end.samples();
        let last = samples.last()?;
        let earlier = samples.iter().rev().flat_map(|it| [(it.until, it.value), (it.at, it.value)]);
        let mut earlier = earlier.map(|(at, value)| (last.until - at, value)).peekable();
        let mut chosen = None;
        while let Some((ago, value)) =
            earlier.next_if(|(ago, value)| *ago <= 120.0 || *value == last.value)
        {
            chosen = Some((ago, value));
            if ago >= 59.0 {
                break;
            }
        }
        let (ago, value) = chosen.filter(|(ago, _)| *ago >= 5.0)?;
        Some(last.value.checked_sub(value)? as f64 / ago)
    }
}
