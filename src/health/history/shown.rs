//! A history as points at even steps, and the events between them.

use std::time::Duration;

use jiff::Timestamp;

use super::flow::Flow;
use super::recall::rewinds;
use super::{LONGEST_SPAN, RowHistory, USUAL_SPAN};
use crate::model::{
    Consumer, Difference, EventKind, HistoryPoint, HistoryReport, PastEvent, Reading, Source,
    from_unix, unix,
};
use crate::text::human::counted;

const POINTS: u32 = 120;
const SHORTEST_SPAN: f64 = 60.0;
/// Samples that are further apart than this, and than two steps, are not joined up.
const LONGEST_JOIN: f64 = 300.0;

pub fn report(
    history: &RowHistory,
    consumer: &Consumer,
    flow: &Flow,
    span: Option<Duration>,
    at: Timestamp,
) -> HistoryReport {
    let now = unix(at);
    let from = match span {
        Some(span) => now - span.as_secs_f64(),
        None => {
            let asked = history
                .fetched
                .map_or(USUAL_SPAN, |it| it.at.duration_since(it.from).unsigned_abs());
            let totals = &history.past.totals;
            let firsts =
                [&totals.backlog, &totals.age_seconds].map(|it| Some(it.samples().first()?.at));
            let writes = flow.first_write().or(flow.writing().map(|(from, _)| from));
            let reads = flow.reading().map(|(from, _)| from).filter(|_| writes.is_none());
            let known = firsts.into_iter().chain([writes, reads]).flatten().fold(now, f64::min);
            // How far back a slot's lag goes was not known when its history was asked for.
            let mut span = asked.as_secs_f64();
            let is_behind = |ago| {
                flow.backlog(now - ago)
                    .zip(flow.backlog(now))
                    .is_some_and(|(then, now)| then > now / 10.0)
            };
            while consumer.role.slot().is_some()
                && span < LONGEST_SPAN.as_secs_f64()
                && is_behind(0.9 * span)
            {
                span *= 1.25;
            }
            known.max(now - span).min(now - SHORTEST_SPAN)
        }
    };
    let step = (now - from) / f64::from(POINTS);
    let join = LONGEST_JOIN.max((now - from) / 12.0);
    let has_size = consumer.partitions.iter().any(|it| *it.size() != Reading::Absent);
    let point = |steps_ago: u32| {
        let to = now - f64::from(steps_ago) * step;
        let from = to - step;
        let is_joined = flow.resolution(from, to) <= join;
        HistoryPoint {
            at: from_unix(to),
            backlog: flow.backlog(to).filter(|_| has_size && is_joined),
            written: flow.write_rate(from, to).filter(|_| flow.write_resolution(from, to) <= join),
            read: flow.read_rate(from, to).filter(|_| is_joined),
            age_seconds: flow.age_seconds(to).filter(|_| is_joined),
        }
    };
    let mut events = events(history, consumer);
    events.retain(|event| unix(event.at) >= from);
    events.sort_by_key(|event| event.at);
    let own = Source::new("weir's own samples", "what it has seen on this machine", None);
    let ends = history.past.partitions.iter().map(|it| it.end.last().filter(|it| it.held() > 0.0));
    let last_write = ends.map(|end| Some(end?.at)).reduce(|a, b| Some(a?.max(b?))).flatten();
    let is_within = |at: &f64| flow.writing().is_some_and(|(from, _)| *at > from);
    HistoryReport {
        points: (0..POINTS).rev().map(point).collect(),
        events,
        sources: history.past.sources.iter().cloned().chain([own]).collect(),
        silent_since: last_write.filter(is_within).map(from_unix),
    }
}

fn events(history: &RowHistory, consumer: &Consumer) -> Vec<PastEvent> {
    let words = consumer.words;
    let rebalances = history.past.rebalances.iter().map(|it| PastEvent {
        at: it.at,
        kind: EventKind::Rebalance,
        text: match it.members {
            0 => format!("Its last {} left.", words.member),
            count => format!("It rebalanced, to {}.", counted(count, words.member)),
        },
    });
    let rewinds = rewinds(&history.past, consumer).into_iter().map(|it| PastEvent {
        at: it.at,
        kind: EventKind::Rewind,
        text: format!("It went back{}.", it.describe_distance(words.unit)),
    });
    let odd = history.records.as_ref().and_then(|it| it.findings.odd.as_ref());
    let schema = odd.and_then(|odd| {
        let Difference::Schema(before, after) = &odd.difference else { return None };
        let text = format!("Its records went from schema {before} to {after}.");
        Some(PastEvent { at: odd.time?, kind: EventKind::Schema, text })
    });
    let schema = schema.or_else(|| history.records.as_ref()?.findings.schema_change.clone());
    history.past.events.iter().cloned().chain(rebalances).chain(rewinds).chain(schema).collect()
}
