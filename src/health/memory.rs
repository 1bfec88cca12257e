//! What is remembered of a consumer on a stream: movement, membership and past verdicts.

use std::collections::{HashSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::meter::Meter;
use super::slot::Replies;
use super::{EVENT_SHOWN, elapsed};
use crate::model::{
    Backlog, Consumer, Member, Name, Pace, PartitionId, Point, Position, Precision, QuickMap,
    Reading, Shape, Unit, Verdict,
};
use crate::text::human;

/// For each row, as far as a connection's rows can share [`POINTS_IN_ALL`].
const POINTS_KEPT: RangeInclusive<usize> = 16..=160;
const POINTS_IN_ALL: usize = 60_000;
const HISTORY: Duration = Duration::from_secs(3600);
const INTERVALS_KEPT: usize = 5;

pub struct ConsumerMemory {
    /// The consumer without its partitions, to show if it vanishes.
    pub outline: Consumer,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub seen_active: bool,
    /// How often its positions have moved while it had no members, as those of Flink and Spark do.
    /// Once may have been a seek.
    pub outside_commits: u32,
    pub rewind: Option<Rewind>,
    /// When the recent ones began.
    pub rebalances: Vec<Timestamp>,
    /// Its verdict as the timeline has it.
    pub noted: Option<Verdict>,
    pub pace: Pace,
    pub points: Vec<Point>,
    was_rebalancing: bool,
    pub past: Past,
    pub replies: Replies,
    /// How many times new members have appeared.
    joins: u32,
    /// How long backlogs have recently waited for a commit.
    waits: VecDeque<Duration>,
    partitions: QuickMap<PartitionId, PartitionMemory>,
}

/// What keeps a verdict from flapping.
#[derive(Clone, Copy, Default)]
pub struct Past {
    pub verdict: Option<Verdict>,
    /// The verdict rested on a trend, and not on a first impression.
    pub had_trend: bool,
    pub was_over_budget: bool,
    pub easing_since: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub struct Rewind {
    pub at: Timestamp,
    /// `None` where positions count nothing.
    pub distance: Option<u64>,
}

impl Rewind {
    /// To follow a verb, as in " by 9,600 messages".
    pub fn extent(self, unit: Unit) -> String {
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
    consumed: Meter<20>,
}

/// What has been seen of a backlog that is not moving.
#[derive(Clone, Copy, Default)]
pub struct Wait {
    pub duration: Duration,
    pub rejoins: u32,
}

fn has_no_members(consumer: &Consumer) -> bool {
    consumer.members.value().is_some_and(|members| members.is_empty())
}

fn outline(consumer: &Consumer) -> Consumer {
    let Consumer { name, stream, words, members, facts, role, .. } = consumer;
    Consumer {
        name: name.clone(),
        stream: stream.clone(),
        words,
        members: members.clone(),
        rebalancing: false,
        facts: facts.clone(),
        partitions: vec![],
        problem: None,
        caveat: None,
        holding: None,
        role: role.clone(),
    }
}

impl ConsumerMemory {
    pub fn new(consumer: &Consumer, now: Timestamp) -> Self {
        Self {
            outline: outline(consumer),
            first_seen: now,
            last_seen: now,
            seen_active: false,
            outside_commits: 0,
            rewind: None,
            rebalances: vec![],
            noted: None,
            pace: Pace::default(),
            points: vec![],
            was_rebalancing: false,
            past: Past::default(),
            replies: Replies::default(),
            joins: 0,
            waits: VecDeque::new(),
            partitions: QuickMap::default(),
        }
    }

    /// Forgets everything about the positions, which were in a stream that no longer exists.
    pub fn restart(&mut self) {
        *self = Self { seen_active: self.seen_active, ..Self::new(&self.outline, self.last_seen) };
    }

    pub fn track(&mut self, consumer: &Consumer, now: Timestamp) {
        self.track_members(consumer, now);
        let mut shortest_wait: Option<Duration> = None;
        let (mut moved, mut went_back, mut rewound) = (false, false, 0);
        if self.partitions.len() > consumer.partitions.len() && !consumer.partitions.is_empty() {
            let present: HashSet<_> = consumer.partitions.iter().map(|b| &b.partition).collect();
            self.partitions.retain(|id, _| present.contains(id));
        }
        for backlog in &consumer.partitions {
            let memory = self.partitions.entry(backlog.partition.clone()).or_default();
            let settled = backlog.flow.as_ref().map(|flow| Position::spelled(flow.settled, None));
            let Some(position) = backlog.position.value().or(settled.as_ref()) else { continue };
            let rank_before = std::mem::replace(&mut memory.rank, backlog.rank.clone());
            went_back |= backlog.rank.is_some() && backlog.rank < rank_before;
            if let Some(before) = memory.position.replace(position.clone())
                && before != *position
            {
                moved = true;
                rewound +=
                    before.count().zip(position.count()).map_or(0, |(a, b)| a.saturating_sub(b));
                if let Some((since, _)) = memory.waiting_since.take() {
                    let wait = elapsed(since, now);
                    shortest_wait = Some(shortest_wait.map_or(wait, |other| other.min(wait)));
                }
            }
            match backlog.is_waiting() {
                Some(true) if !backlog.blocked => {
                    memory.waiting_since.get_or_insert((now, self.joins));
                }
                Some(_) => memory.waiting_since = None,
                None => {}
            }
            if let Some(count) = position.count() {
                memory.consumed.record(now, count);
            }
        }
        let had_members = consumer.members.value().is_some_and(|members| !members.is_empty());
        let are_proven = consumer.members.precision() == Some(Precision::Exact);
        self.seen_active |= moved || had_members && are_proven;
        self.rewind.take_if(|rewind| elapsed(rewind.at, now) > EVENT_SHOWN);
        if had_members {
            self.outside_commits = 0;
        }
        if went_back || rewound > 0 {
            self.rewind = Some(Rewind { at: now, distance: Some(rewound).filter(|it| *it > 0) });
        } else if moved {
            let is_outsider = has_no_members(consumer) && has_no_members(&self.outline);
            self.outside_commits += u32::from(is_outsider && consumer.words.shape == Shape::Log);
            self.waits.extend(shortest_wait);
            if self.waits.len() > INTERVALS_KEPT {
                self.waits.pop_front();
            }
        }
        self.outline = outline(consumer);
        self.last_seen = now;
    }

    fn track_members(&mut self, consumer: &Consumer, now: Timestamp) {
        let mut has_changed = false;
        if let (Some(before), Some(members)) =
            (self.outline.members.value(), consumer.members.value())
        {
            let has_grown = has_newcomer(before, members);
            self.joins += u32::from(has_grown);
            has_changed = has_grown || before.len() != members.len();
        }
        self.rebalances.retain(|at| elapsed(*at, now) < EVENT_SHOWN);
        let was_under_way = std::mem::replace(&mut self.was_rebalancing, consumer.rebalancing);
        if consumer.shares_partitions() && !was_under_way && (has_changed || consumer.rebalancing) {
            self.rebalances.push(now);
        }
    }

    /// The lower median, so that one long stall does not pass for a habit.
    pub fn commit_interval(&self) -> Option<Duration> {
        let needed = if self.outside_commits > 0 { 1 } else { 2 };
        let mut waits = Vec::from(self.waits.clone());
        waits.sort();
        (waits.len() >= needed).then(|| waits[(waits.len() - 1) / 2])
    }

    pub fn wait(&self, backlog: &Backlog, now: Timestamp) -> Wait {
        if let Some(metered) = &backlog.metered {
            return Wait { duration: metered.standstill, rejoins: 0 };
        }
        let since = self.partitions.get(&backlog.partition).and_then(|memory| memory.waiting_since);
        match since {
            Some((since, joins)) if backlog.is_waiting() == Some(true) => {
                Wait { duration: elapsed(since, now), rejoins: self.joins - joins }
            }
            _ => Wait::default(),
        }
    }

    pub fn consume_rate(&self, backlog: &Backlog) -> Reading<f64> {
        match (&backlog.position, self.partitions.get(&backlog.partition)) {
            _ if let Some(metered) = &backlog.metered => metered.consume_rate.clone(),
            _ if let Some(flow) = &backlog.flow => flow.consume_rate.clone(),
            (Reading::Known(position, _), Some(memory)) if position.count().is_some() => {
                memory.consumed.rate()
            }
            // Without a position or a backlog there is nothing that could have been read.
            (Reading::Unknown(_), _) if backlog.is_waiting() == Some(false) => Reading::Absent,
            (Reading::Unknown(reason), _) => Reading::Unknown(reason.clone()),
            _ => Reading::Absent,
        }
    }

    /// Recent points are all kept; older ones are thinned as room is needed.
    pub fn add_point(&mut self, point: Point, rows: usize) {
        let most = (POINTS_IN_ALL / rows.max(1)).clamp(*POINTS_KEPT.start(), *POINTS_KEPT.end());
        self.points.retain(|old| old.at < point.at && elapsed(old.at, point.at) < HISTORY);
        while self.points.len() >= most {
            let gap = |index: &usize| elapsed(self.points[index - 1].at, self.points[index + 1].at);
            let densest = (1..most / 2).min_by_key(gap).unwrap_or(0);
            self.points.remove(densest);
        }
        self.points.push(point);
    }

    /// The points that a trend may be drawn through: since the last rewind or change of coverage.
    pub fn comparable_points(&self) -> &[Point] {
        let Some(last) = self.points.last() else { return &[] };
        let breaks = |point: &Point| {
            point.measured != last.measured
                || self.rewind.is_some_and(|rewind| point.at < rewind.at)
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
