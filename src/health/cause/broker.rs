//! `broker-down` and `under-min-isr`: partitions are offline or refuse writes for want of a broker.

use jiff::Timestamp;

use super::case::Case;
use crate::model::{
    Backlog, BrokerNode, BrokerState, ConsumerKey, Diagnosis, LagCause, Name, Origin, Precision,
    Reading, Sample, Series, from_unix,
};
use crate::text::broker;
use crate::text::human::counted;

/// On a partition that was this busy, the last sign of life dates the fault.
const BUSY_SECONDS: f64 = 30.0;
/// A consumer whose own trouble began this much earlier keeps its own cause.
const EARLIER_SECONDS: i64 = 60;

fn of_node(case: &Case, node: &BrokerNode) -> Diagnosis {
    let (cause, harm) = match (node.offline.len(), node.below_min_isr.len()) {
        (0, 0) => (LagCause::Unknown, broker::outlook(node)),
        (0, count) => {
            (LagCause::UnderMinIsr, format!("{} below min ISR", counted(count, "partition")))
        }
        (count, _) => (LagCause::BrokerDown, format!("{} offline", counted(count, "partition"))),
    };
    let state = match node.state {
        BrokerState::Down => "down",
        BrokerState::Silent => "does not answer",
        BrokerState::Up if node.harms_partitions() => "not in sync",
        BrokerState::Up => "disk nearly full",
    };
    let (evidence, next_step) = broker::trouble_and_next_step(node);
    let key =
        ConsumerKey { name: node.name(), stream: None, connection: case.report.connection.clone() };
    Diagnosis {
        since: Reading::unknown("no consumer's history shows when it began"),
        evidence,
        next_step: next_step.to_owned(),
        origin: Some(Origin::Row(key)),
        ..Diagnosis::new(
            cause,
            if harm.is_empty() { state.to_owned() } else { format!("{state}; {harm}") },
        )
    }
}

/// A broker has a row only in trouble, so one that appears while weir watches is dated by that.
pub fn itself(case: &Case, node: &BrokerNode) -> Diagnosis {
    let diagnosis = of_node(case, node);
    let first_seen = case.memory.first_seen;
    if first_seen > case.context.watching_since {
        return Diagnosis {
            since: Reading::Known(first_seen, Precision::Approximate),
            ..diagnosis
        };
    }
    diagnosis
}

/// `own` is the cause that the row would have if no broker were in trouble.
pub fn holds_it_up(case: &Case, own: Option<&Diagnosis>) -> Option<Diagnosis> {
    let consumer = &case.report.consumer;
    let brokers = case.context.brokers?.brokers.iter();
    let mut brokers =
        brokers.filter(|node| node.harms_partitions() && node.held_up.contains(&consumer.name));
    let (node, harmed) = brokers.find_map(|node| {
        let lists = [&node.offline, &node.below_min_isr];
        let is_it = |backlog: &Backlog, (topic, id): &(Name, i32)| {
            Some(topic) == consumer.stream.as_ref() && backlog.partition.as_str().parse() == Ok(*id)
        };
        let harmed = case.indexes(|index| {
            lists.iter().copied().flatten().any(|it| is_it(&case.backlogs()[index], it))
        });
        (!harmed.is_empty() || node.blocks_commits).then_some((node, harmed))
    })?;
    let all = case.indexes(|_| true);
    let since = last_sign_of_life(case, if harmed.is_empty() { &all } else { &harmed });
    let began_earlier = |own: &Diagnosis| {
        let times = own.since.get().zip(since.get());
        times.is_none_or(|(own, fault)| fault.duration_since(own).as_secs() > EARLIER_SECONDS)
    };
    let is_its_own = |own: &Diagnosis| match own.cause {
        LagCause::Unknown => false,
        LagCause::ConsumerStopped if consumer.has_no_members() => true,
        _ => since.get().is_some() && began_earlier(own),
    };
    if own.is_some_and(is_its_own) {
        return None;
    }
    let (diagnosis, name) = (of_node(case, node), node.name());
    let effect = match (&harmed[..], diagnosis.cause) {
        ([], _) => "it cannot commit".to_owned(),
        (_, LagCause::BrokerDown) => format!("{} cannot be read", case.name_partitions(&harmed)),
        _ => format!("{} cannot be written to", case.name_partitions(&harmed)),
    };
    let first = format!("Without {name}, {effect}.");
    Some(Diagnosis {
        summary: format!(
            "{name} is {}",
            if node.state == BrokerState::Down { "down" } else { "not in sync" }
        ),
        since,
        evidence: vec![first],
        next_step: format!("`weir brokers` shows what {name} lacks."),
        ..diagnosis
    })
}

/// The last write or commit on any of these partitions, before which the fault cannot have begun.
fn last_sign_of_life(case: &Case, indexes: &[usize]) -> Reading<Timestamp> {
    let last_change = |series: &Series| match series.samples() {
        [.., before, last] if busy(before, last) => Some((last.at, true)),
        // The last value may have been there long before it was seen.
        [.., before, _] => Some((before.until, false)),
        _ => None,
    };
    let pasts =
        indexes.iter().filter_map(|it| case.past()?.partition(&case.backlogs()[*it].partition));
    // A consumer that was behind reads on after the last write, so that comes first where it is known.
    let changes = pasts.filter_map(|it| {
        last_change(&it.position)
            .into_iter()
            .chain(last_change(&it.end))
            .min_by(|a, b| a.0.total_cmp(&b.0))
    });
    match changes.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((at, true)) => Reading::Known(from_unix(at), Precision::Approximate),
        Some((at, false)) => Reading::Known(from_unix(at), Precision::AtLeast),
        None => Reading::unknown("its history does not show when it began"),
    }
}

fn busy(before: &Sample, last: &Sample) -> bool {
    last.at - before.at <= BUSY_SECONDS + 1.0
}
