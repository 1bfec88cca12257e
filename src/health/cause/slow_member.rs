//! `slow-member`: a few members fall behind or hang, while the others keep up with as much.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::case::Case;
use super::poison;
use super::shift::{NOTABLE_RISE, Side};
use crate::model::{Diagnosis, LagCause, Origin, Reading};
use crate::text::human::{self, counted};

/// The members that lag, if they are no more than half and all of their partitions do.
fn laggards(case: &Case) -> Option<(BTreeSet<usize>, BTreeSet<usize>, Vec<usize>)> {
    let lagging = case.lagging();
    let slow = case.owners(&lagging)?;
    let current = &case.owners(&case.indexes(|_| true))? - &slow;
    let has_writes = |index: &usize| case.write_rate(*index) != Some(0.0);
    let is_whole =
        case.owned_by(&slow).iter().filter(|it| has_writes(it)).all(|it| lagging.contains(it));
    let are_working = case.is_moving(&case.owned_by(&current));
    (!slow.is_empty() && slow.len() <= current.len() && is_whole && are_working)
        .then_some((slow, current, lagging))
}

/// With one partition, a member that hangs looks the same as a record that it cannot get past.
pub fn has_hung(case: &Case) -> Option<Diagnosis> {
    let (slow, current, lagging) = laggards(case)?;
    let stuck = case.stuck();
    let has_hung = lagging.len() > slow.len() && lagging.iter().all(|index| stuck.contains(index));
    (has_hung && !poison::awaits_records(case)).then(|| {
        let first =
            format!("{} have not moved.", human::capitalised(&case.name_partitions(&lagging)));
        named(case, &slow, &current, "reads nothing", case.first_stall(&lagging), first)
    })
}

pub fn lags_the_others(case: &Case) -> Option<Diagnosis> {
    let (slow, current, lagging) = laggards(case)?;
    let load = |member: &usize| -> Option<f64> {
        case.owned_by(&BTreeSet::from([*member])).into_iter().map(|it| case.write_rate(it)).sum()
    };
    let most = |members: &BTreeSet<usize>| {
        members.iter().map(load).try_fold(0.0, |a, b| Some(f64::max(a, b?)))
    };
    let (own, others) = (most(&slow)?, most(&current)?);
    let read: f64 =
        lagging.iter().filter_map(|it| case.report.statuses[*it].consume_rate.get()).sum();
    let read = read / slow.len() as f64;
    // One that reads as much as the others do is overloaded, and not slow.
    if !case.is_moving(&lagging) || read * NOTABLE_RISE > others || read >= own {
        return None;
    }
    if case.shift().is_some_and(|shift| shift.side == Side::Writing) {
        return None;
    }
    let first = format!(
        "It reads {} of the {} written to {}.",
        case.rate(read * slow.len() as f64),
        case.rate(slow.iter().filter_map(load).sum()),
        case.name_partitions(&lagging)
    );
    Some(named(
        case,
        &slow,
        &current,
        &format!("reads only {}", case.rate(read)),
        case.behind_since(),
        first,
    ))
}

fn named(
    case: &Case,
    slow: &BTreeSet<usize>,
    current: &BTreeSet<usize>,
    state: &str,
    since: Reading<Timestamp>,
    first: String,
) -> Diagnosis {
    let (members, noun) = (case.members(), case.report.consumer.words.member);
    let hosts = |indexes: &BTreeSet<usize>| {
        BTreeSet::from_iter(indexes.iter().map(|it| &members[*it].host))
    };
    let (own, others) = (hosts(slow), hosts(current));
    let host = own.first().filter(|_| own.len() == 1 && own.is_disjoint(&others));
    let labels = human::list(slow.iter().map(|index| &members[*index].label), 2);
    let place = host.map(|host| format!(" on {host}")).unwrap_or_default();
    let summary = match slow.len() {
        1 => format!("{noun} {labels} {state}"),
        count => format!("each of {} {state}", counted(count, noun)),
    };
    let keep_up = match current.len() {
        1 => format!("The other {noun} keeps up."),
        count => format!("The other {count} {noun}s keep up."),
    };
    Diagnosis {
        since,
        evidence: vec![
            format!("Only {labels}{place} {} behind.", if slow.len() == 1 { "is" } else { "are" }),
            first,
            keep_up,
        ],
        next_step: format!(
            "Look at {labels}{place}: its CPU, pauses and log. Restarting it hands its work to the others."
        ),
        origin: host.map(|host| Origin::Host((*host).clone())),
        ..Diagnosis::new(LagCause::SlowMember, summary)
    }
}
