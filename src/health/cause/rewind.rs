//! `rewind`: its positions went back, and it reads records again.

use super::case::Case;
use crate::health::history::rewinds;
use crate::model::{Diagnosis, EventKind, LagCause, Precision, Reading, unix};

/// A journalled write this close to the rewind made it.
const SAME_MOMENT: f64 = 60.0;

pub fn left_this_backlog(case: &Case) -> Option<Diagnosis> {
    let (consumer, past) = (&case.report.consumer, case.past()?);
    let size = case.report.size().get()?;
    // A rebalance may take a position back a little, which explains no large backlog.
    let mut all = rewinds(past, consumer).into_iter();
    let rewind = all.rfind(|it| it.distance.is_some_and(|distance| distance >= size / 2))?;
    let (at, flow) = (unix(rewind.at), case.flow(|_| true)?);
    let distance = rewind.distance? as f64;
    let mut since =
        (1..=40).filter_map(|step| flow.backlog(at + (case.now() - at) * f64::from(step) / 40.0));
    if since.any(|backlog| backlog < distance.min(size as f64) / 5.0) {
        return None;
    }
    let went_back = format!("went back{}", rewind.describe_distance(consumer.words.unit));
    let is_its_write =
        |kind, time| kind == EventKind::Write && (unix(time) - at).abs() <= SAME_MOMENT;
    let write = past.events.iter().rfind(|event| is_its_write(event.kind, event.at));
    let next_step = match write {
        Some(_) => "If that was a mistake, `weir journal` has the run and `weir undo` undoes it.",
        None => {
            "If nobody intended that, look for a reset of its offsets, or for auto.offset.reset after a lost commit."
        }
    };
    let first = format!("Its positions {went_back} {}.", case.ago(rewind.at));
    Some(Diagnosis {
        since: Reading::Known(
            rewind.at,
            if rewind.is_timed { Precision::Exact } else { Precision::AtMost },
        ),
        evidence: [first].into_iter().chain(write.map(|it| it.text.clone())).collect(),
        next_step: next_step.to_owned(),
        ..Diagnosis::new(LagCause::Rewind, went_back)
    })
}
