//! Turns a row's history into what watching it all that time would have left in its memory, so that
//! the same rules judge both.

use std::time::Duration;

use jiff::Timestamp;

use super::flow::Flow;
use super::line::Line;
use super::rhythm::{self, is_well_timed, median};
use super::{is_counted, progress};
use crate::health::clock::EVENT_SHOWN;
use crate::health::commits::Commit;
use crate::health::limits::Limits;
use crate::health::memory::Rewind;
use crate::model::{
    Backlog, Consumer, History, PartitionHistory, Point, Precision, Reading, Sample, from_unix,
    unix,
};

/// A trend is not drawn through samples that are further apart than metrics are.
const COARSEST_STEP: f64 = 65.0;
/// A metric that has not reported for this long says nothing about the present.
const STALE_METRIC: f64 = 600.0;

#[derive(Default)]
pub struct Recalled {
    /// One for each of the consumer's partitions.
    pub partitions: Vec<RecalledPartition>,
    pub commit_interval: Option<Duration>,
    /// The time between its runs, if it works in batches or commits that seldom.
    pub pause: Option<Duration>,
    pub commits_without_members: bool,
    pub last_active: Option<Timestamp>,
    pub rewind: Option<Rewind>,
    pub points: Vec<Point>,
}

#[derive(Default)]
pub struct RecalledPartition {
    /// Its backlog has stood still since this time, or for longer.
    pub waiting_since: Option<Timestamp>,
    pub commits: Vec<(Timestamp, Commit)>,
}

impl Recalled {
    pub fn of(
        history: &History,
        consumer: &Consumer,
        flow: &Flow,
        limits: &Limits,
        sought_at: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        let (is_counted, sought_at) = (is_counted(consumer), sought_at.map_or(0.0, unix));
        let pasts = consumer.partitions.iter().map(|it| history.partition(&it.partition));
        let pasts = Vec::from_iter(pasts.map(|past| past.map(|it| (it, Line::of(&it.end)))));
        let known = || pasts.iter().flatten();
        let waits = known().map(|(past, written)| (*past, rhythm::waits(&past.position, written)));
        let waits = Vec::from_iter(waits.filter(|(_, waits)| !waits.is_empty()));
        let pauses = waits
            .iter()
            .filter_map(|(past, waits)| rhythm::regular_pause(waits, past.position.last()?.at));
        let pauses = Vec::from_iter(pauses);
        let pause = median(pauses.iter().copied()).filter(|_| pauses.len() * 2 > waits.len());
        let interval = median(waits.iter().filter_map(|(_, waits)| rhythm::commit_interval(waits)));

        let mut moves = Vec::from_iter(known().flat_map(|(past, _)| moves(past, sought_at)));
        moves.sort();
        let left_at = history.rebalances.last().map(|it| it.at);
        let alone = &moves[moves.partition_point(|at| Some(*at) <= left_at)..];
        let commits_without_members = consumer.has_no_members()
            && history.complete_since.is_some()
            && rhythm::checkpoint_interval(alone, now).is_some();
        // What moved without members and without a rhythm may have been a seek.
        let were_commits = !consumer.has_no_members() || commits_without_members || pause.is_some();

        let first_known = known().filter_map(|(it, _)| it.position.samples().first());
        let first_known = first_known.map(|it| it.at).reduce(f64::min);
        let partition = |(backlog, past): (&Backlog, &Option<(&PartitionHistory, Line)>)| {
            let since = waiting_since(backlog, history, is_counted, unix(now));
            // Within its budget, it may be between two commits unless its past shows otherwise.
            let is_telling = |since: &f64| {
                let stall_after = limits.thresholds.stall_after.as_secs_f64();
                limits.is_too_old(backlog) == Some(true)
                    || backlog.position().value().is_none()
                    || moves.last().is_some_and(|at| unix(*at) > since + stall_after / 2.0)
                    || (interval.is_some()
                        && first_known.is_some_and(|at| at + stall_after <= *since))
                    || past.as_ref().is_some_and(|(it, _)| {
                        history.complete_since.is_none()
                            && it.position.last().is_some_and(|it| it.held() > 0.0)
                    })
            };
            let is_fresh =
                |at: f64| unix(now) - at <= 60_f64.max(2.0 * pause.or(interval).unwrap_or(0.0));
            let commits = past.as_ref().filter(|(past, _)| {
                is_counted && were_commits && past.position.last().is_some_and(|it| is_fresh(it.at))
            });
            RecalledPartition {
                waiting_since: since.filter(is_telling).map(|at| from_unix(at.max(sought_at))),
                commits: commits.map_or(vec![], |it| self::commits(it, pause, sought_at)),
            }
        };
        Self {
            partitions: consumer.partitions.iter().zip(&pasts).map(partition).collect(),
            commit_interval: interval.filter(|_| were_commits).map(Duration::from_secs_f64),
            pause: pause.map(Duration::from_secs_f64),
            commits_without_members,
            last_active: moves.last().copied().filter(|_| waits.iter().any(|it| it.1.len() > 2)),
            rewind: rewinds(history, consumer).pop().filter(|it| it.at + EVENT_SHOWN > now),
            points: points(consumer, flow, unix(now), sought_at, pause.or(interval)),
        }
    }
}

/// When its position went forward, where the time is known.
fn moves(past: &PartitionHistory, sought_at: f64) -> impl Iterator<Item = Timestamp> {
    let pairs = past.position.samples().windows(2);
    let timed = pairs.filter(move |it| is_well_timed(&it[0], &it[1]) && it[1].at > sought_at);
    timed.filter(|it| it[1].value > it[0].value).map(|it| from_unix(it[1].at))
}

fn waiting_since(backlog: &Backlog, history: &History, is_counted: bool, now: f64) -> Option<f64> {
    let (past, totals) = (history.partition(&backlog.partition), &history.totals);
    let unmoved = progress(history, backlog)?.last().filter(|it| now - it.until < STALE_METRIC)?;
    // Without a position, nothing tells whether it has read since the metric's last sample.
    let held = past.and_then(|past| past.position.last());
    let unmoved_since = if held.is_some() { unmoved.at } else { now - unmoved.held() };
    let filled_at = match backlog.age {
        Reading::Known(age, Precision::Exact | Precision::AtLeast) => now - age.as_secs_f64(),
        _ if is_counted => {
            let mut ends = past?.end.samples().iter();
            ends.find(|end| held.is_some_and(|held| end.value > held.value))?.at
        }
        _ => totals.backlog.samples().iter().rev().take_while(|it| it.value > 0).last()?.at,
    };
    Some(unmoved_since.max(filled_at))
}

/// The commits since the position last jumped. Of a consumer that pauses, the last of each run.
fn commits(
    (past, written): &(&PartitionHistory, Line),
    pause: Option<f64>,
    sought_at: f64,
) -> Vec<(Timestamp, Commit)> {
    let samples = past.position.samples();
    let is_commit = |it: &&[Sample]| it[1].value > it[0].value && it[1].at > sought_at;
    let pairs = samples.windows(2).rev().take_while(is_commit).enumerate();
    let ends_a_run = |sample: &Sample| pause.is_none_or(|pause| sample.held() >= pause / 2.0);
    let chosen = pairs
        .filter(|(newer, it)| is_well_timed(&it[0], &it[1]) && (*newer == 0 || ends_a_run(&it[1])));
    let commit = |Sample { at, value, .. }: Sample| {
        let size = written.at(at).map(|end| (end - value as f64).max(0.0));
        let age = written.time_past(value as f64).map(|written| (at - written).max(0.0));
        (from_unix(at), Commit::new(value, size, age))
    };
    let mut commits = Vec::from_iter(chosen.map(|(_, it)| commit(it[1])));
    commits.reverse();
    commits
}

/// Each time that positions went back, oldest first, with the distance over all partitions.
pub fn rewinds(history: &History, consumer: &Consumer) -> Vec<Rewind> {
    let partitions = history.partitions.iter().filter(|_| is_counted(consumer));
    let steps = partitions.flat_map(|past| past.position.samples().windows(2));
    let back = steps.filter(|it| it[1].value < it[0].value);
    let mut back = Vec::from_iter(
        back.map(|it| (it[1].at, it[0].value - it[1].value, is_well_timed(&it[0], &it[1]))),
    );
    back.sort_by(|a, b| a.0.total_cmp(&b.0));
    let rewind = |steps: &[(f64, u64, bool)]| Rewind {
        at: from_unix(steps[0].0),
        distance: Some(steps.iter().map(|(_, distance, _)| distance).sum()),
        is_timed: steps[0].2,
    };
    back.chunk_by(|a, b| b.0 - a.0 < 30.0).map(rewind).collect()
}

/// The backlog over the last ten minutes, as far back as it is known in some detail.
fn points(
    consumer: &Consumer,
    flow: &Flow,
    now: f64,
    sought_at: f64,
    interval: Option<f64>,
) -> Vec<Point> {
    let backlogs = || consumer.partitions.iter();
    // A slot's trend is that of the WAL that it retains, which reaches back beyond its lag.
    let retained = consumer.role.slot().and_then(|slot| slot.retained.get());
    let lag = backlogs().filter_map(|it| it.size().get()).sum();
    let beyond = retained.map_or(0, |retained| retained.saturating_sub(lag)) as f64;
    let measured = backlogs().filter(|it| it.is_waiting().is_some()).count();
    let has_size = backlogs().any(|it| *it.size() != Reading::Absent);
    let coarsest = COARSEST_STEP.max(2.5 * interval.unwrap_or_default());
    let times = (5..150).step_by(5).chain((150..=600).step_by(30)).map(|ago| now - f64::from(ago));
    let times =
        times.take_while(|at| *at > sought_at && flow.resolution(*at, at + 1.0) <= coarsest);
    let point = |at| {
        let age = flow.age_seconds(at);
        let extent = if has_size { flow.backlog(at)? + beyond } else { age? };
        Some(Point { at: from_unix(at), extent, age: age.map(Duration::from_secs_f64), measured })
    };
    let mut points = Vec::from_iter(times.filter_map(point));
    points.reverse();
    points
}
