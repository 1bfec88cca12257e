//! How often a consumer commits, by its past positions.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::line::Line;
use crate::model::{Sample, Series};

/// A change that was seen this soon after the value before it has a known time.
const WELL_TIMED: f64 = 6.0;
/// Kafka's clients commit this often by default.
const DEFAULT_STEP: f64 = 5.0;
const RECENT_COMMITS: usize = 9;
/// A pause that is shorter than this could not pass for a stall anyway.
const SHORTEST_PAUSE: f64 = 8.0;
/// Commits that are closer together than this are one checkpoint, from several tasks.
const ONE_CHECKPOINT: SignedDuration = SignedDuration::from_secs(2);
/// How much the intervals of a regular consumer may differ, as a share of the longer.
const JITTER: f64 = 0.3;

pub fn is_well_timed(before: &Sample, sample: &Sample) -> bool {
    sample.at - before.until <= WELL_TIMED
}

/// The lower median, so that one long stall does not skew it.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}

/// The usual time from one position to the next.
pub fn usual_step(positions: &Series) -> f64 {
    let pairs = positions.samples().windows(2).rev().filter(|it| is_well_timed(&it[0], &it[1]));
    median(pairs.take(RECENT_COMMITS).map(|it| it[1].at - it[0].at)).unwrap_or(DEFAULT_STEP)
}

/// When each backlog began to wait for a commit, and for how long it did. Oldest first.
pub fn waits(positions: &Series, written: &Line) -> Vec<(f64, f64)> {
    let wait = |pair: &[Sample]| {
        let (held, next) = (&pair[0], &pair[1]);
        let was_waiting = written.at(held.at).is_some_and(|end| end > held.value as f64);
        let from =
            if was_waiting { held.at } else { written.time_past(held.value as f64)?.max(held.at) };
        (next.value > held.value && is_well_timed(held, next) && next.at > from)
            .then_some((from, next.at - from))
    };
    positions.samples().windows(2).filter_map(wait).collect()
}

pub fn commit_interval(waits: &[(f64, f64)]) -> Option<f64> {
    median(waits.iter().rev().take(RECENT_COMMITS).map(|(_, wait)| *wait))
}

/// The time between the runs of a consumer that works in batches: the last two long waits, if they
/// are alike and take up most of the time up to `last_commit`.
pub fn regular_pause(waits: &[(f64, f64)], last_commit: f64) -> Option<f64> {
    let longest = waits.iter().map(|(_, wait)| *wait).fold(0.0, f64::max);
    let mut long =
        waits.iter().rev().filter(|(_, wait)| *wait >= SHORTEST_PAUSE.max(longest / 2.0));
    let ((_, later), (from, earlier)) = (*long.next()?, *long.next()?);
    let pause = earlier.max(later);
    let is_alike = (earlier - later).abs() <= JITTER * pause;
    (is_alike && earlier + later >= (last_commit - from) / 2.0).then_some(pause)
}

/// The interval of the last three of `times`, if it is regular and the next is not overdue.
pub fn checkpoint_interval(times: &[Timestamp], now: Timestamp) -> Option<Duration> {
    let checkpoints = times.chunk_by(|a, b| b.duration_since(*a) < ONE_CHECKPOINT);
    let [first, second, third] = *checkpoints.map(|all| all[0]).collect::<Vec<_>>().last_chunk()?;
    let [earlier, later] = [second.duration_since(first), third.duration_since(second)];
    let longer = earlier.max(later);
    let is_regular = (earlier - later).abs() <= longer.mul_f64(JITTER);
    (is_regular && now.duration_since(third) <= longer * 2).then(|| later.unsigned_abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_regular_commits_that_still_go_on_are_checkpoints() {
        let at = |second: i64| Timestamp::from_second(second).unwrap();
        for (seconds, now, expected) in [
            (&[0, 60, 61, 120, 121][..], 170, Some(60)),
            (&[0, 500, 560, 625], 630, Some(65)),
            (&[0, 60, 120], 400, None),
            (&[0, 20, 300], 310, None),
            (&[0, 60], 70, None),
        ] {
            let times: Vec<_> = seconds.iter().copied().map(at).collect();
            let interval = checkpoint_interval(&times, at(now));
            assert_eq!(interval, expected.map(Duration::from_secs), "{seconds:?}");
        }
    }

    #[test]
    fn earlier_stalls_are_no_rhythm() {
        for (waits, last_commit, expected) in [
            (&[(0.0, 170.0), (170.0, 1.0), (180.0, 175.0)][..], 360.0, Some(175.0)),
            (&[(0.0, 170.0), (170.0, 1.0)], 180.0, None),
            (&[(0.0, 170.0), (180.0, 100.0)], 290.0, None),
            (&[(0.0, 170.0), (2000.0, 175.0)], 3000.0, None),
            (&[(0.0, 5.0), (5.0, 5.0)], 10.0, None),
        ] {
            assert_eq!(regular_pause(waits, last_commit), expected, "{waits:?}");
        }
    }
}
