//! What is remembered of a consumer on a stream: movement, membership and past verdicts.

use std::collections::{HashSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::clock::{EVENT_SHOWN, elapsed};
use super::commits::Commits;
use super::history::Recalled;
use super::partition_map::PartitionMap;
use super::replies::Replies;
use crate::model::{
    Backlog, Consumer, Loss, Member, Name, PartitionId, PeakRates, Point, Position, Precision,
    Reading, RecordsWanted, RowKind, Shape, Unit, Verdict, Vocabulary,
};
use crate::text::human;

/// How many points each row keeps, as far as a connection's rows can share [`POINTS_IN_ALL`].
const POINTS_KEPT: RangeInclusive<usize> = 16..=160;
const POINTS_IN_ALL: usize = 60_000;
/// With polls this far apart, half as many points still cover the time of a trend.
const SELDOM: Duration = Duration::from_secs(30);
const HISTORY: Duration = Duration::from_secs(3600);
const INTERVALS_KEPT: usize = 5;

pub struct ConsumerMemory {
    pub last_known: LastKnown,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The time between the last two polls of it.
    pub between_polls: Duration,
    /// When it last had members, or its position moved.
    pub last_active: Option<Timestamp>,
    pub loss: Option<Loss>,
    /// At the last poll, the broker was about to delete its commits.
    pub commits_were_expiring: bool,
    /// How often its positions have moved while it had no members, as those of Flink and Spark do.
    /// Once may have been a seek.
    pub outside_commits: u32,
    pub rewind: Option<Rewind>,
    /// When the recent rebalances began.
    pub rebalances: Vec<Timestamp>,
    /// Its verdict as the timeline has it.
    pub timeline_verdict: Option<Verdict>,
    pub peak_rates: PeakRates,
    pub points: Arc<[Point]>,
    /// The records that may explain its trouble.
    pub records_wanted: Option<Box<RecordsWanted>>,
    past: Option<Box<PastRhythm>>,
    was_rebalancing: bool,
    has_had_members: bool,
    /// The latest of weir's own seeks that has been taken into account.
    sought_at: Option<Timestamp>,
    /// When a position last jumped, by a seek or over lost records.
    jumped_at: Option<Timestamp>,
    pub verdicts: VerdictHistory,
    /// The same, before the last poll was judged.
    earlier_verdicts: VerdictHistory,
    pub replies: Replies,
    /// How many times new members have appeared.
    joins: u32,
    /// How long backlogs have recently waited for a commit.
    waits: VecDeque<Duration>,
    partitions: PartitionMap<PartitionMemory>,
}

/// What its history tells beyond what has been watched.
struct PastRhythm {
    commit_interval: Option<Duration>,
    pause: Option<Duration>,
    /// For how long a backlog without a position or a counter has not been read.
    standstill: Duration,
}

/// What is shown of a consumer if it vanishes.
#[derive(Clone)]
pub struct LastKnown {
    pub words: &'static Vocabulary,
    pub facts: Arc<[(&'static str, Name)]>,
    pub role: RowKind,
    members: Reading<Arc<[Member]>>,
    is_unattended: bool,
}

/// What keeps a verdict from flapping.
#[derive(Clone, Copy, Default)]
pub struct VerdictHistory {
    pub verdict: Option<Verdict>,
    /// The verdict rested on a trend, and not on a first impression.
    pub had_trend: bool,
    pub was_over_budget: bool,
    pub easing_since: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct Rewind {
    pub at: Timestamp,
    /// How far it went back. `None` where positions are not numbers.
    pub distance: Option<u64>,
    /// `at` is when it went back, and not only when that was first seen.
    pub is_timed: bool,
}

impl Rewind {
    /// The distance as words to follow a verb, as in " by 9,600 messages".
    pub fn describe_distance(self, unit: Unit) -> String {
        let by = |distance| format!(" by {}", human::amount_in_words(distance, unit));
        self.distance.map(by).unwrap_or_default()
    }
}

#[derive(Default)]
struct PartitionMemory {
    position: Option<Position>,
    rank: Option<Name>,
    /// When it was first seen at this position with a backlog, and `joins` at that time.
    waiting_since: Option<(Timestamp, u32)>,
    /// The wait began at a commit or with nothing unread, so none of it was missed.
    saw_wait_begin: bool,
    had_lost_data: bool,
    /// The stream was seen to end at or before the position at this time.
    written_after: Option<Timestamp>,
    commits: Commits,
}

/// What has been seen of a backlog that is not moving.
#[derive(Clone, Copy, Default)]
pub struct Wait {
    pub duration: Duration,
    pub rejoins: u32,
}

impl LastKnown {
    fn of(consumer: &Consumer) -> Self {
        Self {
            words: consumer.words,
            facts: consumer.facts.clone(),
            role: consumer.role.clone(),
            members: consumer.members.clone(),
            is_unattended: consumer.has_no_members() || consumer.is_being_polled(),
        }
    }
}

impl ConsumerMemory {
    pub fn new(consumer: &Consumer, now: Timestamp) -> Box<Self> {
        Box::new(Self::blank(LastKnown::of(consumer), now))
    }

    fn blank(last_known: LastKnown, now: Timestamp) -> Self {
        Self {
            last_known,
            first_seen: now,
            last_seen: now,
            between_polls: Duration::ZERO,
            last_active: None,
            loss: None,
            commits_were_expiring: false,
            outside_commits: 0,
            rewind: None,
            rebalances: vec![],
            timeline_verdict: None,
            peak_rates: PeakRates::default(),
            points: Arc::default(),
            records_wanted: None,
            past: None,
            was_rebalancing: false,
            has_had_members: false,
            sought_at: None,
            jumped_at: None,
            verdicts: VerdictHistory::default(),
            earlier_verdicts: VerdictHistory::default(),
            replies: Replies::default(),
            joins: 0,
            waits: VecDeque::new(),
            partitions: PartitionMap::default(),
        }
    }

    /// Forgets everything about the positions, which were in a stream that no longer exists.
    pub fn restart(&mut self) {
        *self = Self {
            last_active: self.last_active,
            ..Self::blank(self.last_known.clone(), self.last_seen)
        };
    }

    pub fn track(&mut self, consumer: &Consumer, now: Timestamp) {
        self.earlier_verdicts = self.verdicts;
        self.track_members(consumer, now);
        let before = std::mem::replace(&mut self.last_known, LastKnown::of(consumer));
        let is_from_outside = self.last_known.is_unattended && before.is_unattended;
        // A move without members is a seek, unless it keeps happening.
        let may_be_a_seek =
            is_from_outside && self.outside_commits <= u32::from(self.has_had_members);
        let mut longest_wait = None;
        let (mut moved, mut went_back, mut rewound) = (false, false, 0);
        if !consumer.partitions.is_empty() {
            self.partitions.align(consumer.partitions.iter().map(|backlog| &backlog.partition));
        }
        for backlog in &consumer.partitions {
            let Some(memory) = self.partitions.get_mut(&backlog.partition) else { continue };
            let settled =
                backlog.counters().map(|counters| Position::with_text(counters.settled, None));
            let Some(position) = backlog.position().value().or(settled.as_ref()) else { continue };
            let rank_before = std::mem::replace(&mut memory.rank, backlog.rank().cloned());
            let had_lost_data =
                std::mem::replace(&mut memory.had_lost_data, backlog.has_lost_data());
            let before = memory.position.replace(position.clone());
            // A count may become known later, which is no move.
            let before = before.filter(|before| before.as_str() != position.as_str());
            if let Some(before) = &before {
                let counts = before.count().zip(position.count());
                let distance = counts.map_or(0, |(from, to)| from.saturating_sub(to));
                let is_rewind = distance > 0
                    || (backlog.rank().is_some() && backlog.rank() < rank_before.as_ref());
                let skipped_a_loss = had_lost_data && !backlog.has_lost_data();
                let waited = memory.waiting_since.take().filter(|_| memory.saw_wait_begin);
                if is_rewind || may_be_a_seek || skipped_a_loss {
                    memory.commits.clear();
                    memory.written_after = None;
                    self.jumped_at = Some(now);
                } else {
                    longest_wait = longest_wait.max(waited.map(|(since, _)| elapsed(since, now)));
                }
                moved = true;
                went_back |= is_rewind;
                rewound += distance;
            }
            if before.is_some() || backlog.is_waiting() == Some(false) {
                memory.commits.record(backlog, now);
                memory.saw_wait_begin = true;
            }
            match backlog.is_waiting() {
                Some(true) if !backlog.blocked => {
                    memory.waiting_since.get_or_insert((now, self.joins));
                }
                Some(_) => memory.waiting_since = None,
                None => {}
            }
        }
        let has_members = consumer.members.value().is_some_and(|members| !members.is_empty());
        let are_proven = consumer.members.precision() == Some(Precision::Exact);
        if moved || (has_members && are_proven) {
            self.last_active = Some(now);
        }
        self.rewind.take_if(|rewind| elapsed(rewind.at, now) > EVENT_SHOWN);
        if has_members && !consumer.is_being_polled() {
            self.has_had_members = true;
            self.outside_commits = 0;
        }
        if went_back {
            let distance = Some(rewound).filter(|it| *it > 0);
            self.rewind = Some(Rewind { at: now, distance, is_timed: true });
        } else if moved {
            self.outside_commits +=
                u32::from(is_from_outside && consumer.words.shape == Shape::Log);
            self.waits.extend(longest_wait);
            if self.waits.len() > INTERVALS_KEPT {
                self.waits.pop_front();
            }
        }
        self.between_polls = elapsed(self.last_seen, now);
        self.last_seen = now;
    }

    /// Forgets the verdict on the last poll, which is about to be judged again.
    pub fn take_back_verdict(&mut self) {
        self.verdicts = self.earlier_verdicts;
    }

    /// Takes in what happened before weir looked. What it has seen for itself stands.
    pub fn recall(&mut self, past: Recalled, consumer: &Consumer, rows: usize) {
        let mut standstill = Duration::ZERO;
        for (backlog, past) in consumer.partitions.iter().zip(past.partitions) {
            let Some(memory) = self.partitions.get_mut(&backlog.partition) else { continue };
            if self.jumped_at.is_none() {
                memory.commits.recall(past.commits);
            }
            match (&mut memory.waiting_since, past.waiting_since) {
                (Some((since, _)), Some(earlier)) if !memory.saw_wait_begin => {
                    *since = earlier.min(*since)
                }
                (None, Some(since)) if memory.position.is_none() => {
                    standstill = elapsed(since, self.last_seen)
                }
                _ => {}
            }
        }
        let Recalled { commit_interval, pause, .. } = past;
        self.past = Some(Box::new(PastRhythm { commit_interval, pause, standstill }));
        if past.commits_without_members {
            self.outside_commits = self.outside_commits.max(2);
        }
        self.last_active = self.last_active.max(past.last_active);
        if let Some(rewind) =
            past.rewind.filter(|it| it.at < self.first_seen && self.rewind.is_none())
        {
            self.jumped_at = self.jumped_at.max(Some(rewind.at + Duration::from_secs(1)));
            self.rewind = Some(rewind);
        }
        let watched = self.points.iter().copied().filter(|point| point.at >= self.first_seen);
        let earlier = Vec::from_iter(past.points.into_iter().filter(|it| it.at < self.first_seen));
        let has_less = |own: &Point| own.at >= self.first_seen || own.at > earlier[0].at + SELDOM;
        if !earlier.is_empty() && self.points.first().is_none_or(has_less) {
            let all = Vec::from_iter(earlier.into_iter().chain(watched));
            self.points = Arc::default();
            all.into_iter().for_each(|point| self.add_point(point, rows));
        }
    }

    /// Its history shows it to pause between runs, or to commit that seldom.
    pub fn pauses_regularly(&self) -> bool {
        self.past.as_ref().is_some_and(|past| past.pause.is_some())
    }

    /// Notes one of weir's own seeks. It is not progress, and whoever made it knows of the loss.
    pub fn note_seek(&mut self, at: Timestamp) {
        if self.sought_at.replace(at) == Some(at) {
            return;
        }
        self.loss.take_if(|loss| loss.seen_at <= at);
        self.last_active = self.last_active.max(Some(at));
        if at >= self.first_seen {
            self.jumped_at = Some(self.last_seen);
            self.outside_commits = 0;
            self.partitions.values_mut().for_each(|memory| memory.commits.clear());
        }
    }

    pub fn note_ages(&mut self, consumer: &Consumer, now: Timestamp) {
        for backlog in &consumer.partitions {
            if let Some(memory) = self.partitions.get_mut(&backlog.partition)
                && let Some(age) = backlog.age.get()
            {
                memory.commits.note_age(age, now);
            }
        }
    }

    /// The latest time at which the partition's unread records are known not to have been there.
    pub fn written_after(
        &mut self,
        partition: &PartitionId,
        seen: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let memory = self.partitions.get_mut(partition)?;
        memory.written_after = memory.written_after.max(seen);
        memory.written_after
    }

    fn track_members(&mut self, consumer: &Consumer, now: Timestamp) {
        let mut has_changed = false;
        if let (Some(before), Some(members)) =
            (self.last_known.members.value(), consumer.members.value())
        {
            let has_grown = has_newcomer(before, members);
            self.joins += u32::from(has_grown);
            has_changed = has_grown || before.len() != members.len();
        }
        self.rebalances.retain(|at| elapsed(*at, now) < EVENT_SHOWN);
        let was_under_way = std::mem::replace(&mut self.was_rebalancing, consumer.rebalancing);
        if consumer.words.parts.divide_records()
            && !was_under_way
            && (has_changed || consumer.rebalancing)
        {
            self.rebalances.push(now);
        }
    }

    /// The usual time between commits: the lower median, so that one long stall does not skew it.
    pub fn commit_interval(&self) -> Option<Duration> {
        let mut waits = Vec::from(self.waits.clone());
        waits.sort();
        let seen = waits.get(waits.len().saturating_sub(1) / 2).copied();
        self.past.as_ref().map_or(seen, |past| seen.or(past.commit_interval).max(past.pause))
    }

    pub fn commits(&self, backlog: &Backlog) -> Option<&Commits> {
        self.partitions.get(&backlog.partition).map(|memory| &memory.commits)
    }

    pub fn wait(&self, backlog: &Backlog, now: Timestamp) -> Wait {
        if let Some(metrics) = backlog.metrics() {
            return Wait { duration: metrics.standstill, rejoins: 0 };
        }
        let since = self.partitions.get(&backlog.partition).and_then(|memory| memory.waiting_since);
        match since {
            Some((since, joins)) if backlog.is_waiting() == Some(true) => {
                Wait { duration: elapsed(since, now), rejoins: self.joins - joins }
            }
            None if backlog.is_waiting() == Some(true) => Wait {
                duration: self.past.as_ref().map_or(Duration::ZERO, |it| it.standstill),
                rejoins: 0,
            },
            _ => Wait::default(),
        }
    }

    /// Recent points are all kept; older ones are thinned as room is needed.
    pub fn add_point(&mut self, point: Point, rows: usize) {
        let least = POINTS_KEPT.start() / if self.between_polls < SELDOM { 1 } else { 2 };
        let most = (POINTS_IN_ALL / rows.max(1)).clamp(least, *POINTS_KEPT.end());
        let is_kept = |old: &Point| old.at < point.at && elapsed(old.at, point.at) < HISTORY;
        let mut points = Vec::from_iter(self.points.iter().copied().filter(is_kept));
        while points.len() >= most {
            let gap = |index: &usize| elapsed(points[index - 1].at, points[index + 1].at);
            points.remove((1..most / 2).min_by_key(gap).unwrap_or(0));
        }
        self.points = points.into_iter().chain([point]).collect();
    }

    /// The points that a trend may be drawn through: since the last jump or change of coverage.
    pub fn comparable_points(&self) -> &[Point] {
        let Some(last) = self.points.last() else { return &[] };
        let breaks = |point: &Point| {
            point.measured != last.measured || self.jumped_at.is_some_and(|at| point.at < at)
        };
        &self.points[self.points.iter().rposition(breaks).map_or(0, |index| index + 1)..]
    }
}

fn has_newcomer(before: &Arc<[Member]>, members: &Arc<[Member]>) -> bool {
    before != members && {
        let known: HashSet<_> = before.iter().map(|member| &member.id).collect();
        members.iter().any(|member| !known.contains(&member.id))
    }
}
