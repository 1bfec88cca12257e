//! Whether a consumer that has been moved is getting on.

use crate::model::{ConsumerReport, Move, SeekOperation};
use crate::text::human;

#[derive(Debug, PartialEq, Eq)]
pub struct FollowUp {
    pub is_past: bool,
    pub text: String,
}

/// `reports` are the consumer's, one for each stream, measured after the seek.
pub fn follow_up(operation: &SeekOperation, reports: &[&ConsumerReport]) -> FollowUp {
    let is_past = |step: &&Move| {
        let report = reports.iter().find(|r| r.consumer.stream.as_ref() == Some(&step.stream));
        let mut backlogs = report.into_iter().flat_map(|report| &report.consumer.partitions);
        let Some(backlog) = backlogs.find(|b| b.partition == step.partition) else {
            // A shard that has been finished is cleaned up.
            return report.is_some() && step.repeated.is_none();
        };
        let Some(position) = backlog.position().value() else { return false };
        let goal = step.after.as_deref();
        match position.count().zip(goal.and_then(|goal| goal.parse::<u64>().ok())) {
            _ if goal == Some(position.as_str()) => backlog.is_waiting() == Some(false),
            Some((count, goal)) => count > goal,
            None => true,
        }
    };
    let held: Vec<_> =
        operation.moves.iter().filter(|step| !is_past(step)).map(Move::place).collect();
    let members =
        reports.iter().filter_map(|report| Some(report.consumer.members.value()?.len())).max();
    let consumer = &operation.consumer;
    let text = match (members, held.is_empty()) {
        (None, _) => format!("Whether {consumer} is running again is not known yet."),
        (Some(0), _) => format!("No member is back yet. Scale {consumer} up again."),
        (Some(count), true) => {
            format!(
                "{consumer} is back with {}, and has passed every target.",
                human::counted(count, "member")
            )
        }
        (Some(count), false) => format!(
            "{consumer} is back with {}, and has not passed the target in {}.",
            human::counted(count, "member"),
            human::list(&held, 4)
        ),
    };
    FollowUp { is_past: held.is_empty() && members > Some(0), text }
}
