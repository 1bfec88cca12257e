//! How fast a consumer reads and which way its backlog is going, however seldom it commits.

use std::collections::HashMap;
use std::time::Duration;

use super::clock::elapsed;
use super::commits::{Commit, Commits};
use super::context::Context;
use super::memory::ConsumerMemory;
use super::meter;
use super::trend::{self, Slope};
use super::verdict::IDLE_AFTER;
use crate::model::{Backlog, Consumer, ConsumerReport, Point, Reading, Trend};

/// Metrics come once a minute, and a trend needs several.
const METRICS_WINDOW: Duration = Duration::from_secs(300);
/// A history has a point every five seconds, and fewer than nine may rise by chance.
const SHORTEST_PAST_GROWTH: Duration = Duration::from_secs(45);
/// With commits this close together, a minute of polls has enough troughs for a trend.
const FREQUENT_COMMITS: Duration = Duration::from_secs(8);

/// One consumer's past, as it bears on the present poll.
pub struct Movement<'a> {
    memory: &'a ConsumerMemory,
    context: &'a Context<'a>,
    /// The commit interval from the config, or else the one that has been seen.
    interval: Option<Duration>,
    /// It has no members, and has not been seen to commit without them.
    is_absent: bool,
}

pub struct BacklogTrend {
    pub slope: Option<Slope>,
    /// How many seconds the oldest unread record ages in each second.
    pub ageing: Option<f64>,
    pub grows_steadily: bool,
}

impl<'a> Movement<'a> {
    pub fn new(consumer: &Consumer, memory: &'a ConsumerMemory, context: &'a Context) -> Self {
        let interval = context.limits.commit_interval.or_else(|| memory.commit_interval());
        let is_absent = consumer.has_no_members()
            && memory.outside_commits == 0
            && !memory.pauses_regularly()
            && context.limits.commit_interval.is_none();
        Self { memory, context, interval, is_absent }
    }

    /// Whether it has waited too long for the next commit to be merely due.
    pub fn stands_still(&self, backlog: &Backlog) -> bool {
        let waited = self.memory.wait(backlog, self.context.now).duration;
        let limits = self.context.limits;
        let is_over_budget = limits.is_too_old(backlog) == Some(true);
        match self.interval {
            _ if self.is_absent => !waited.is_zero(),
            Some(interval) if waited >= IDLE_AFTER.max(interval.saturating_mul(2)) => true,
            interval => waited >= limits.stall_after(is_over_budget, interval),
        }
    }

    pub fn consume_rate(&self, backlog: &Backlog) -> Reading<f64> {
        match (backlog.position(), self.memory.commits(backlog)) {
            _ if let Some(metrics) = backlog.metrics() => metrics.consume_rate.clone(),
            _ if let Some(counters) = backlog.counters() => counters.consume_rate.clone(),
            (Reading::Known(position, _), Some(commits)) if position.count().is_some() => {
                if self.stands_still(backlog) {
                    Reading::exact(0.0)
                } else {
                    commits.rate(self.memory.between_polls)
                }
            }
            // Without a position or a backlog there is nothing that could have been read.
            (Reading::Unknown(_), _) if backlog.is_waiting() == Some(false) => Reading::Absent,
            (Reading::Unknown(reason), _) => Reading::Unknown(reason.clone()),
            _ => Reading::Absent,
        }
    }

    /// For each member that reads a backlog, by its index: the age of the oldest that it reads.
    pub fn members_at_work(&self, backlogs: &[Backlog]) -> HashMap<usize, Duration> {
        let mut members = HashMap::new();
        for backlog in backlogs.iter().filter(|it| it.age.get() >= Some(IDLE_AFTER)) {
            if let Some((owner, age)) = backlog.owner.zip(backlog.age.get())
                && self.consume_rate(backlog).get() > Some(0.0)
            {
                members.entry(owner).and_modify(|oldest| *oldest = age.max(*oldest)).or_insert(age);
            }
        }
        members
    }

    /// The age of the oldest backlog that has been seen to move, and has not stopped since.
    pub fn oldest_being_read(&self, backlogs: &[Backlog]) -> Duration {
        let is_being_read = |it: &&Backlog| {
            it.position().value().is_none()
                || (self.memory.commits(it).and_then(Commits::latest).is_some()
                    && !self.stands_still(it))
        };
        backlogs
            .iter()
            .filter(is_being_read)
            .filter_map(|it| it.age.get())
            .max()
            .unwrap_or_default()
    }

    /// The figures by which a consumer that seldom commits is judged, until its next is overdue.
    pub fn last_commit(&self, backlog: &Backlog) -> Option<Commit> {
        let interval = self.interval.filter(|it| *it > FREQUENT_COMMITS && !self.is_absent)?;
        let (at, commit) = self.memory.commits(backlog)?.latest()?;
        let is_current = elapsed(at, self.context.now) <= interval.saturating_mul(2);
        (is_current && backlog.position().value().is_some()).then_some(commit)
    }

    pub fn direction(&self, report: &ConsumerReport) -> BacklogTrend {
        let backlogs = &report.consumer.partitions;
        let has_positions = backlogs.iter().any(|it| it.position().value().is_some());
        let awaits_a_commit =
            |it: &Backlog| it.is_waiting() == Some(true) && !it.blocked && !self.stands_still(it);
        let commits_often = self.interval.is_some_and(|interval| interval <= FREQUENT_COMMITS);
        let mut direction = self.by_troughs(report);
        if has_positions
            && !commits_often
            && !self.has_past_ages(report)
            && backlogs.iter().any(awaits_a_commit)
        {
            let (slope, ageing) = self.by_commits(report).unzip();
            let is_growing = slope.is_some_and(|slope| slope.trend == Trend::Growing);
            let grows_steadily = direction.grows_steadily && is_growing;
            direction = BacklogTrend { slope, ageing: ageing.flatten(), grows_steadily };
        }
        if let Some(slope) = &mut direction.slope
            && has_positions
            && rates_contradict(slope.trend, report)
        {
            slope.trend = Trend::Steady;
        }
        direction
    }

    /// Its lag is only an age, and has been watched for too short a time to do without its history.
    fn has_past_ages(&self, report: &ConsumerReport) -> bool {
        let reaches_back = |first: &Point| first.at + METRICS_WINDOW <= self.memory.first_seen;
        *report.size() == Reading::Absent
            && report.observed < METRICS_WINDOW
            && self.memory.comparable_points().first().is_some_and(reaches_back)
    }

    fn by_troughs(&self, report: &ConsumerReport) -> BacklogTrend {
        let (memory, context) = (self.memory, self.context);
        let has_metrics = report.consumer.partitions.iter().any(|it| it.metrics().is_some());
        let is_current =
            has_metrics || memory.points.last().is_some_and(|point| point.at == context.now);
        let points = if is_current { memory.comparable_points() } else { &[] };
        let (shortest, steady_for) = if has_metrics || self.has_past_ages(report) {
            (METRICS_WINDOW, 2 * METRICS_WINDOW)
        } else {
            (meter::WINDOW, Duration::ZERO)
        };
        // Each half of the window must hold a commit, or it has no trough.
        let commits = self.interval.unwrap_or_default().saturating_mul(4);
        let window = trend::recent(points, shortest.max(commits));
        let write_rate = report.write_rate.get().unwrap_or_default();
        let mut steady_for = steady_for.max(context.limits.stall_after(false, self.interval));
        if elapsed(memory.first_seen, context.now) < steady_for {
            steady_for = steady_for.max(SHORTEST_PAST_GROWTH);
        }
        BacklogTrend {
            slope: trend::slope(window, write_rate),
            ageing: trend::ageing(window),
            grows_steadily: trend::grows_steadily(points, steady_for, write_rate),
        }
    }

    /// The slope and the ageing, once every partition has shown two commits or stands still.
    fn by_commits(&self, report: &ConsumerReport) -> Option<(Slope, Option<f64>)> {
        let is_counted = *report.size() != Reading::Absent;
        let (mut growth, mut shortest_span) = (0.0, Duration::MAX);
        let mut oldest = (None, None);
        for backlog in &report.consumer.partitions {
            if backlog.blocked
                || backlog.is_waiting().is_none()
                || backlog.position().value().is_none()
            {
                continue;
            }
            let (size, ageing) = if self.stands_still(backlog) {
                (self.context.write_rate(backlog).get(), Some(1.0))
            } else {
                let change = self.memory.commits(backlog)?.change()?;
                shortest_span = shortest_span.min(change.span);
                (change.size, change.age)
            };
            if is_counted {
                growth += size?;
            }
            if backlog.age.get() > oldest.0 {
                oldest = (backlog.age.get(), ageing);
            }
        }
        let (_, ageing) = oldest;
        let (per_second, traffic) =
            if is_counted { (growth, report.write_rate.get()?) } else { (ageing?, 1.0) };
        let slope = trend::over(shortest_span, per_second, traffic, self.memory.between_polls)?;
        Some((slope, ageing))
    }
}

/// A trend looks further back than the rates, and must not say the opposite of them.
fn rates_contradict(trend: Trend, report: &ConsumerReport) -> bool {
    let whole = |rate: &Reading<f64>| rate.get().filter(|_| !rate.has_gap());
    match (trend, whole(&report.consume_rate).zip(whole(&report.write_rate))) {
        (Trend::Shrinking, Some((read, written))) => read <= written,
        (Trend::Growing, Some((read, written))) => read >= written,
        _ => false,
    }
}
