//! `rebalancing`: members keep leaving and joining.

use super::case::Case;
use super::shift::Side;
use crate::health::history::median;
use crate::model::{Diagnosis, LagCause, Origin, Precision, Reading, Rebalance, unix};
use crate::text::human::{self, counted};

/// Some protocols take two rounds for one change.
const ONE_CHANGE: f64 = 4.0;
/// Rebalances belong together while no gap is this many times the usual one.
const GAP_FACTOR: f64 = 4.0;
/// Those that are usually further apart than this do no harm.
const LONGEST_GAP: f64 = 120.0;
const SHORTEST_SILENCE: f64 = 20.0;
const FEWEST: usize = 4;

pub fn keeps_on(case: &Case) -> Option<Diagnosis> {
    let consumer = &case.report.consumer;
    // A consumer that works in batches leaves altogether between its runs.
    let all = case.past()?.rebalances.rsplit(|it| it.members == 0).next()?;
    let (run, usual_gap) = latest_run(all, case.now())?;
    let members = run.iter().map(|it| it.members).max()?;
    let (first, shift) = (run[0].at, case.is_in_trouble().then(|| case.shift()).flatten());
    // A rolling restart takes each member out and in again, once.
    let outlasts_a_restart = run.len() > 2 * members + 2;
    let began_with_the_lag =
        shift.is_some_and(|it| (it.onset - unix(first)).abs() <= 60.0 + usual_gap);
    let follows_a_spike = shift.is_some_and(|it| it.side == Side::Writing);
    if follows_a_spike || !(outlasts_a_restart || began_with_the_lag) {
        return None;
    }
    let span = human::roughly(case.report.at.duration_since(first).unsigned_abs());
    let is_whole = case
        .past()?
        .complete_since
        .is_some_and(|at| unix(at) < unix(first) - GAP_FACTOR * usual_gap);
    let (count, member) = (counted(run.len(), "rebalance"), consumer.words.member);
    let fewest = run.iter().map(|it| it.members).min()?;
    let sizes = if fewest < members {
        format!("{fewest} to {members} {member}s")
    } else {
        counted(members, member)
    };
    let bound = if is_whole { "" } else { "at least " };
    Some(Diagnosis {
        since: Reading::Known(first, if is_whole { Precision::Exact } else { Precision::AtMost }),
        evidence: vec![format!(
            "It has had {bound}{count} in {span}, with {sizes}. The last was {}.",
            case.ago(run.last()?.at)
        )],
        next_step: format!(
            "Look for a {member} that crashes, or takes longer than max.poll.interval.ms for a batch."
        ),
        origin: Some(Origin::Consumer(consumer.name.clone())),
        ..Diagnosis::new(LagCause::Rebalancing, format!("{bound}{count} in {span}"))
    })
}

/// The rebalances that follow each other closely up to now, and the usual seconds between them.
fn latest_run(all: &[Rebalance], now: f64) -> Option<(Vec<Rebalance>, f64)> {
    let gap = |earlier: &Rebalance, later: &Rebalance| unix(later.at) - unix(earlier.at);
    let mut changes = all.to_vec();
    changes.dedup_by(|later, earlier| {
        later.members == earlier.members && gap(earlier, later) < ONE_CHANGE
    });
    // A member may be away for a moment and back for long, so gaps are measured over two changes.
    let gaps = changes.windows(3).rev().take(2 * FEWEST).map(|it| gap(&it[0], &it[2]) / 2.0);
    let usual = median(gaps).filter(|usual| *usual <= LONGEST_GAP)?;
    let longest = SHORTEST_SILENCE.max(GAP_FACTOR * usual);
    let run = changes.chunk_by(|a, b| gap(a, b) <= longest).next_back()?;
    (run.len() >= FEWEST && now - unix(run.last()?.at) <= longest).then(|| (run.to_vec(), usual))
}
