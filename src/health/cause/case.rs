//! The evidence on one row, as the rules for causes look at it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::shift::{Shift, Side};
use crate::health::clock::elapsed;
use crate::health::context::Context;
use crate::health::history::{Flow, RecordsRead, is_well_timed, progress};
use crate::health::memory::ConsumerMemory;
use crate::model::{
    Backlog, ConsumerReport, History, Member, Parts, Precision, Reading, Rebalance, RecordFindings,
    RecordsWanted, Series, Verdict, from_unix, unix,
};
use crate::text::human;

/// A partition lags with the worst one if it is behind by more than this share of that one's lag.
const LAGGING_SHARE: f64 = 0.25;
/// A time that is known to within this many seconds is given as one.
const CLOSE_ENOUGH: f64 = 30.0;

/// How one partition is doing, whatever may expire.
#[derive(Clone, Copy)]
pub struct Standing {
    pub progress: Verdict,
    /// It has waited too long for its next commit to be merely due.
    pub is_still: bool,
}

pub struct Case<'a> {
    pub report: &'a ConsumerReport,
    /// One for each of the consumer's partitions, unless it is a slot.
    pub standings: &'a [Standing],
    pub memory: &'a ConsumerMemory,
    pub context: &'a Context<'a>,
    lagging: OnceCell<Vec<bool>>,
    shift: OnceCell<Option<Shift>>,
}

impl<'a> Case<'a> {
    pub fn new(
        report: &'a ConsumerReport,
        standings: &'a [Standing],
        memory: &'a ConsumerMemory,
        context: &'a Context<'a>,
    ) -> Self {
        let (lagging, shift) = Default::default();
        Self { report, standings, memory, context, lagging, shift }
    }

    pub fn is_in_trouble(&self) -> bool {
        self.report.verdict <= Verdict::Behind
    }

    pub fn now(&self) -> f64 {
        unix(self.report.at)
    }

    pub fn backlogs(&self) -> &'a [Backlog] {
        &self.report.consumer.partitions
    }

    pub fn past(&self) -> Option<&'a History> {
        self.context.history.map(|history| &history.past)
    }

    /// The broker has been asked for the row's history, whatever came of it.
    pub fn has_history(&self) -> bool {
        self.context.history.is_some_and(|history| history.fetched.is_some())
    }

    pub fn records_read(&self) -> Option<&'a RecordsRead> {
        self.context.history?.records.as_ref()
    }

    pub fn findings(&self) -> Option<&'a RecordFindings> {
        self.records_read().map(|read| &read.findings)
    }

    /// Whether records have been read, to the end, for a request that `asked` for them.
    pub fn has_read(&self, asked: impl Fn(&RecordsWanted) -> bool) -> bool {
        self.records_read().is_some_and(|it| asked(&it.wanted) && !it.findings.ran_out_of_time)
    }

    pub fn flow(&self, is_included: impl Fn(usize) -> bool) -> Option<Flow> {
        let sought_at = self.context.note.and_then(|note| note.sought_at).map(unix);
        Some(Flow::of(self.past()?, &self.report.consumer, sought_at, is_included))
    }

    /// How the rates have changed on the partitions that lag.
    pub fn shift(&self) -> Option<&Shift> {
        let shift = || Shift::of(&self.flow(|index| self.is_lagging(index))?);
        self.shift.get_or_init(shift).as_ref()
    }

    pub fn is_lagging(&self, index: usize) -> bool {
        let lagging = self.lagging.get_or_init(|| {
            let share =
                |own: Option<f64>, worst: Option<f64>| Some(own? / worst.filter(|it| *it > 0.0)?);
            let age = |it: &Backlog| it.age.get().map(|age| age.as_secs_f64());
            let size = |it: &Backlog| it.size().get().map(|size| size as f64);
            let worst =
                [age, size].map(|of| self.backlogs().iter().filter_map(of).reduce(f64::max));
            let lags =
                |it| share(age(it), worst[0]).or(share(size(it), worst[1])) > Some(LAGGING_SHARE);
            self.backlogs().iter().map(lags).collect()
        });
        lagging[index]
    }

    pub fn indexes(&self, holds: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.backlogs().len()).filter(|index| holds(*index)).collect()
    }

    pub fn lagging(&self) -> Vec<usize> {
        self.indexes(|index| self.is_lagging(index))
    }

    /// The partitions that stand still in front of a backlog, if one has for long enough to stall.
    pub fn stuck(&self) -> Vec<usize> {
        let has_stalled = |it: &Standing| it.progress <= Verdict::Stopped;
        let any = self.standings.iter().any(has_stalled);
        let is_stuck = |it: &Standing| any && (it.is_still || has_stalled(it));
        self.indexes(|index| self.standings.get(index).is_some_and(is_stuck))
    }

    /// Whether no partition that has something to read is being read.
    pub fn is_wholly_stuck(&self) -> bool {
        let stuck = self.stuck();
        let stalled_at = stuck.iter().filter_map(|it| self.stalled_since(*it).get()).min();
        let has_moved = |index: usize| {
            let past = self.past().and_then(|it| it.partition(&self.backlogs()[index].partition));
            let moved_at = past.and_then(|it| it.position.samples().get(1..)?.last());
            let has_read = self.report.statuses[index].consume_rate.get() > Some(0.0);
            has_read
                || moved_at.is_some_and(|it| Some(from_unix(it.at - CLOSE_ENOUGH)) > stalled_at)
        };
        let is_read = |index| !stuck.contains(&index) && has_moved(index);
        !stuck.is_empty()
            && (self.report.consumer.has_no_members() || self.indexes(is_read).is_empty())
    }

    pub fn is_moving(&self, indexes: &[usize]) -> bool {
        indexes.iter().any(|index| self.report.statuses[*index].consume_rate.get() > Some(0.0))
    }

    /// The members that own these partitions, by index. `None` if one has no known owner.
    pub fn owners(&self, indexes: &[usize]) -> Option<BTreeSet<usize>> {
        indexes.iter().map(|index| self.backlogs()[*index].owner).collect()
    }

    pub fn owned_by(&self, owners: &BTreeSet<usize>) -> Vec<usize> {
        self.indexes(|index| self.backlogs()[index].owner.is_some_and(|it| owners.contains(&it)))
    }

    pub fn members(&self) -> &'a [Member] {
        self.report.consumer.members.value().map_or(&[], |members| members)
    }

    pub fn write_rate(&self, index: usize) -> Option<f64> {
        self.context.write_rate(&self.backlogs()[index]).get()
    }

    pub fn commit_interval(&self) -> Option<Duration> {
        self.context.limits.commit_interval.or_else(|| self.memory.commit_interval())
    }

    pub fn rebalances_since(&self, time: Timestamp) -> &'a [Rebalance] {
        let all = self.past().map_or(&[][..], |past| &past.rebalances);
        &all[all.partition_point(|it| it.at <= time)..]
    }

    /// When a partition that does not move began to stand in front of a backlog: at its last move,
    /// or when the record at its position came, whichever was later.
    pub fn stalled_since(&self, index: usize) -> Reading<Timestamp> {
        let (backlog, now) = (&self.backlogs()[index], self.now());
        let written = |is_wanted: fn(Precision) -> bool| match backlog.age {
            Reading::Known(age, precision) if is_wanted(precision) => Some(now - age.as_secs_f64()),
            _ => None,
        };
        let seen_still =
            now - self.report.statuses.get(index).map_or(0.0, |it| it.unmoved.as_secs_f64());
        // The times between which it last moved.
        let (after, by) =
            match self.past().and_then(|past| progress(past, backlog)).map(Series::samples) {
                Some([.., before, last]) if is_well_timed(before, last) => (Some(last.at), last.at),
                Some([.., before, last]) => (Some(before.until), last.at),
                Some([only]) => (None, only.at),
                _ => (None, seen_still),
            };
        let earliest =
            after.into_iter().chain(written(|it| it != Precision::AtLeast)).reduce(f64::max);
        let latest =
            written(|it| it != Precision::AtMost).map_or(seen_still, |written| by.max(written));
        let latest = latest.min(seen_still.max(earliest.unwrap_or(0.0)));
        let is_estimate = backlog.age.precision() == Some(Precision::Approximate);
        let slack = CLOSE_ENOUGH.max(if backlog.position().value().is_none() { 65.0 } else { 0.0 });
        match earliest {
            Some(earliest) if latest - earliest < 1.0 && !is_estimate => {
                Reading::exact(from_unix(earliest))
            }
            Some(earliest) if latest - earliest <= slack => {
                Reading::Known(from_unix((earliest + latest) / 2.0), Precision::Approximate)
            }
            Some(earliest) => Reading::Known(from_unix(earliest), Precision::AtLeast),
            None => Reading::Known(from_unix(latest), Precision::AtMost),
        }
    }

    /// When the first of these partitions stalled.
    pub fn first_stall(&self, indexes: &[usize]) -> Reading<Timestamp> {
        let times = indexes.iter().map(|index| self.stalled_since(*index));
        times.min_by_key(Reading::get).unwrap_or_default()
    }

    /// When a backlog that moves began to grow.
    pub fn behind_since(&self) -> Reading<Timestamp> {
        match self.shift() {
            // A small error in the read rate would be a large one in the time. What is sure is that
            // it was behind when its oldest unread record came.
            Some(shift) if shift.is_extrapolated && shift.side != Side::Writing => {
                match self.report.age {
                    Reading::Known(age, Precision::Exact | Precision::AtLeast) => {
                        Reading::Known(self.report.at - age, Precision::AtMost)
                    }
                    _ => Reading::unknown("its earlier positions are not known"),
                }
            }
            Some(shift) => Reading::Known(from_unix(shift.onset), Precision::Approximate),
            None => Reading::unknown("its history does not show when it fell behind"),
        }
    }

    /// Its records are dated long ago, but each backlog is one that it reads in a moment.
    pub fn only_looks_behind(&self) -> bool {
        let (limits, lagging) = (&self.context.limits, self.lagging());
        let is_brief = |index: &usize| {
            let (backlog, status) = (&self.backlogs()[*index], &self.report.statuses[*index]);
            let figures = backlog.size().get().zip(status.consume_rate.get());
            limits.is_too_old(backlog) == Some(true)
                && figures.is_some_and(|(size, read)| {
                    (size as f64) < read * limits.max_age.as_secs_f64() / 2.0
                })
        };
        self.report.verdict == Verdict::Behind
            && !lagging.is_empty()
            && lagging.iter().all(is_brief)
    }

    /// `12m 04s ago`
    pub fn ago(&self, time: Timestamp) -> String {
        format!("{} ago", human::duration(elapsed(time, self.report.at)))
    }

    pub fn rate(&self, per_second: f64) -> String {
        human::rate(per_second, self.report.consumer.words.unit)
    }

    /// `partition 3`, `partitions 1, 4 and 7`, or `it` for a consumer without partitions.
    pub fn name_partitions(&self, indexes: &[usize]) -> String {
        let ids = human::list(indexes.iter().map(|index| &self.backlogs()[*index].partition), 3);
        match (self.report.consumer.words.parts, indexes.len()) {
            (Parts::Whole, _) => "it".to_owned(),
            (parts, 1) => format!("{} {ids}", parts.noun()),
            (parts, _) => format!("{}s {ids}", parts.noun()),
        }
    }
}
