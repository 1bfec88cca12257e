//! `consumer-stopped`: it reads nothing, with or without members.

use std::time::Duration;

use jiff::Timestamp;

use super::case::Case;
use super::poison;
use crate::health::clock::elapsed;
use crate::model::{Diagnosis, LagCause, Origin, Precision, Reading, RowKind, from_unix};
use crate::text::human::{self, counted};

/// No consumer that works commits this seldom.
const LONGEST_COMMIT_INTERVAL: Duration = Duration::from_mins(30);
const CRASH_LOOP: usize = 3;

pub fn altogether(case: &Case) -> Option<Diagnosis> {
    let (consumer, stuck) = (&case.report.consumer, case.stuck());
    if !case.is_wholly_stuck() {
        return None;
    }
    let (since, member) = (last_stall(case, &stuck), consumer.words.member);
    let has_positions = stuck.iter().any(|it| case.backlogs()[*it].position().value().is_some());
    let later = since.get().map_or(&[][..], |at| case.rebalances_since(at));
    let joins = later.windows(2).filter(|it| it[1].members > it[0].members).count();
    let (summary, first, next_step) = if joins >= CRASH_LOOP {
        (
            "restarts, and commits nothing".to_owned(),
            format!("Its {member}s have joined {} since it last moved.", counted(joins, "time")),
            "Its log should say why it fails at the start.".to_owned(),
        )
    } else if consumer.has_no_members() && case.memory.outside_commits == 0 {
        let left = case
            .past()
            .and_then(|past| past.rebalances.last())
            .filter(|it| it.members == 0)
            .map(|it| format!(" The last left {}.", case.ago(it.at)));
        (
            format!("no {member}s"),
            format!("It has no {member}s.{}", left.unwrap_or_default()),
            "Start it, or find out why it ended.".to_owned(),
        )
    } else {
        let unmoved = stuck.iter().map(|it| case.report.statuses[*it].unmoved).max()?;
        let may_be_due =
            has_positions && case.commit_interval().is_none() && unmoved < LONGEST_COMMIT_INTERVAL;
        if may_be_due || poison::awaits_records(case) {
            return None;
        }
        let verb = match consumer.role {
            RowKind::Outbox => "sends",
            RowKind::Mirror(_) => "copies",
            _ if has_positions => "commits",
            _ => "acknowledges",
        };
        let present = consumer.members.value().filter(|it| !it.is_empty());
        let present = present.map(|it| format!(", though it has {}", counted(it.len(), member)));
        let usually = case.commit_interval().map(|it| {
            format!(
                " It used to do so about every {}.",
                human::roughly(it.max(Duration::from_secs(1)))
            )
        });
        (
            format!("{verb} nothing"),
            format!(
                "It {verb} nothing{}.{}",
                present.unwrap_or_default(),
                usually.unwrap_or_default()
            ),
            "Look at its log and at what it calls, or restart it.".to_owned(),
        )
    };
    let waited = since.get().map(|at| human::duration(elapsed(at, case.report.at)));
    let waited = waited.map(|time| match since.precision() {
        Some(Precision::AtLeast) => format!("Its backlog has waited for up to {time}."),
        Some(Precision::AtMost) => format!("It has not moved for at least {time}."),
        _ => format!("It has not moved for {time}."),
    });
    Some(Diagnosis {
        since,
        evidence: [first].into_iter().chain(waited).collect(),
        next_step,
        origin: Some(Origin::Consumer(consumer.name.clone())),
        ..Diagnosis::new(LagCause::ConsumerStopped, summary)
    })
}

/// A quiet partition stalls only with its next record, and a poisoned one may have long before. So
/// the consumer stopped with the first stall after its last move.
fn last_stall(case: &Case, stuck: &[usize]) -> Reading<Timestamp> {
    let pasts = case.past().into_iter().flat_map(|past| &past.partitions);
    let moves = pasts.filter_map(|it| Some(it.position.samples().windows(2).last()?[0].at));
    let still_read = moves.reduce(f64::max).map(from_unix);
    let times = || stuck.iter().map(|index| case.stalled_since(*index));
    let after = times().filter(|since| since.get() >= still_read).min_by_key(Reading::get);
    after.or_else(|| times().max_by_key(Reading::get)).unwrap_or_default()
}
