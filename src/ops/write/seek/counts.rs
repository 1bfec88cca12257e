//! How many records a seek repeats and skips, and how many of them are in its window.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::broker::Visibility;
use crate::model::{Failure, FailureKind, Move, Plan, SeekIntent};
use crate::ops::Client;
use crate::text::human;
use crate::text::time::{self, Window};

pub fn describe(
    moves: &[Move],
    timezone: &TimeZone,
    window_counts: Option<[u64; 2]>,
    intent: &SeekIntent,
    plan: &mut Plan,
) {
    let unknown =
        |part: fn(&Move) -> Option<u64>| moves.iter().filter(|step| part(step).is_none()).count();
    let total = |part| match (moves.iter().filter_map(part).sum::<u64>(), unknown(part)) {
        (0, 0) => "none".to_owned(),
        (sum, 0) => at_most(sum),
        (0, unknown) if unknown == moves.len() => "unknown".to_owned(),
        (0, unknown) => format!(
            "an unknown number, in {unknown} of {}",
            human::counted(moves.len(), "position")
        ),
        (sum, unknown) => format!("{}, and an unknown number in {unknown} more", at_most(sum)),
    };
    plan.fact("repeated", total(|step| step.repeated));
    let end = intent.count_until.map(|until| time::show(until, timezone));
    if let (Some(end), Some([inside, beyond])) = (&end, window_counts) {
        plan.fact("in the window", format!("{}, up to {end}", at_most(inside)));
        plan.fact(
            "after it",
            at_most(beyond)
                + if intent.returns { "" } else { "; a rewind does not stop at the window's end" },
        );
    }
    let is_uncounted = unknown(|step| step.repeated) > 0
        || (window_counts.is_none() && moves.iter().any(Move::repeats));
    if let Some(end) = end.filter(|_| !intent.returns && is_uncounted) {
        plan.warn("past-the-window", format!("A rewind does not stop at {end}: all later records are repeated too. Only republishing keeps to a window."));
    }
    plan.fact("skipped", total(|step| step.skipped));
    if moves.iter().any(Move::skips) {
        plan.warn(
            "skips-records",
            format!("{} will never read the records that are skipped.", intent.consumer),
        );
    }
}

fn at_most(records: u64) -> String {
    format!("at most {}", human::counted(records, "record"))
}

/// How many of the repeated records lie before `until`, and how many from then on. `None` where
/// positions are not counts.
pub async fn split_at(
    client: &Client,
    moves: &[Move],
    until: Timestamp,
) -> Result<Option<[u64; 2]>, Failure> {
    let read = client.broker().await?.read()?;
    let streams = Vec::from_iter(BTreeSet::from_iter(moves.iter().map(|step| step.stream.clone())));
    let window = Window { from: None, to: Some(until) };
    let watermarks =
        read.watermarks(&streams, window, Visibility::Everything, client.deadline()).await?;
    let ends: BTreeMap<_, _> =
        watermarks.iter().map(|e| ((&e.stream, &e.partition), &e.bounds)).collect();
    let mut counts = [0, 0];
    for step in moves {
        let bounds =
            ends.get(&(&step.stream, &step.partition)).and_then(|bounds| bounds.as_ref().ok());
        let bounds = bounds.ok_or_else(|| {
            Failure::new(FailureKind::Unreachable, format!("{} cannot be measured", step.place()))
        })?;
        let after = step.after.as_deref().and_then(|text| read.positions().parse(text)?.count());
        let (Some(end), Some(after)) = (bounds.window_end.count(), after) else { return Ok(None) };
        let Some(repeated) = step.repeated else { continue };
        let inside = end.saturating_sub(after).min(repeated);
        counts = [counts[0] + inside, counts[1] + repeated - inside];
    }
    Ok(Some(counts))
}
