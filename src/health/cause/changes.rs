//! What else changed at about the time that the trouble began. It may or may not be the reason.

use super::case::Case;
use crate::model::{Diagnosis, EventKind, LagCause, PastEvent, unix};
use crate::text::human;

const NEAR_SECONDS: f64 = 90.0;

/// A sentence on the nearest event of each kind that the diagnosis does not rest on already.
pub fn near_the_start(case: &Case, diagnosis: &Diagnosis) -> Vec<String> {
    let (Some(history), Some(since)) = (&case.report.history, diagnosis.since.get()) else {
        return vec![];
    };
    let is_told = |kind| match diagnosis.cause {
        LagCause::Rewind => {
            matches!(kind, EventKind::Rewind | EventKind::Write | EventKind::Rebalance)
        }
        LagCause::Rebalancing | LagCause::ConsumerStopped => kind == EventKind::Rebalance,
        LagCause::PoisonMessage => kind == EventKind::Schema,
        _ => false,
    };
    let distance = |event: &PastEvent| (unix(event.at) - unix(since)).abs();
    let kinds = [
        EventKind::Write,
        EventKind::Schema,
        EventKind::Rewind,
        EventKind::Rebalance,
        EventKind::Leader,
    ];
    let nearest = kinds.into_iter().filter(|kind| !is_told(*kind)).filter_map(|kind| {
        let near =
            history.events.iter().filter(|it| it.kind == kind && distance(it) <= NEAR_SECONDS);
        near.min_by(|a, b| distance(a).total_cmp(&distance(b)))
    });
    let sentence = |event: &PastEvent| {
        let apart = human::duration(event.at.duration_since(since).unsigned_abs());
        match distance(event) {
            ..3.0 => format!("At the start: {}", event.text),
            _ if event.at < since => format!("{apart} before the start: {}", event.text),
            _ => format!("{apart} after the start: {}", event.text),
        }
    };
    nearest.map(sentence).collect()
}
