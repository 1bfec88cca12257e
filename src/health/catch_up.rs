//! Whether consumers have done all that was waiting for them at a given poll. A busy stream's
//! backlog is never empty, and `ok` alone allows minutes of lag.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::clock::elapsed;
use crate::model::{
    Backlog, ConsumerKey, ConsumerReport, PartitionId, Parts, Position, Precision, Verdict,
};

/// A broker's estimate of a queue is some seconds old, and may be from before the line was drawn.
const ESTIMATE_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct CatchUpGoals(HashMap<ConsumerKey, Goal>);

struct Goal {
    at: Timestamp,
    ends: HashMap<PartitionId, u64>,
}

impl CatchUpGoals {
    /// Whether a row has read all that was waiting when it was first seen here.
    pub fn is_passed_by(&mut self, report: &ConsumerReport) -> bool {
        let backlogs = &report.consumer.partitions;
        let goal = self.0.entry(report.key()).or_insert_with(|| {
            let end = |it: &Backlog| Some((it.partition.clone(), it.end().value()?.count()?));
            Goal { at: report.at, ends: backlogs.iter().filter_map(end).collect() }
        });
        let has_passed = |backlog: &Backlog| {
            let position = backlog.position().value().and_then(Position::count);
            let counted = position.zip(goal.ends.get(&backlog.partition));
            let age = backlog.age.get().filter(|_| {
                matches!(backlog.age.precision(), Some(Precision::Exact | Precision::AtMost))
            });
            match (counted, backlog.metrics()) {
                // A metric tells of a time some minutes ago, which may lie before the line.
                (_, Some(metrics)) => metrics.points.last().is_some_and(|point| {
                    point.at >= goal.at
                        && (point.extent == 0.0
                            || point.age.is_some_and(|age| age <= elapsed(goal.at, point.at)))
                }),
                _ if backlog.is_waiting() == Some(false) => {
                    backlog.size().precision() != Some(Precision::Approximate)
                        || elapsed(goal.at, report.at) >= ESTIMATE_DELAY
                }
                // Redis counts what is pending, which lies before its position.
                (Some((position, end)), _)
                    if report.consumer.words.parts != Parts::Whole || age.is_none() =>
                {
                    position >= *end
                }
                _ => age.is_some_and(|age| !age.is_zero() && age <= elapsed(goal.at, report.at)),
            }
        };
        // A loss that is only remembered is no reason to wait, and a mute is no reason not to.
        let is_ok = if report.has_past_loss() {
            report.statuses.iter().all(|status| status.verdict == Verdict::Ok)
        } else {
            report.state == Verdict::Ok
        };
        is_ok && !report.is_partial() && backlogs.iter().all(has_passed)
    }
}
