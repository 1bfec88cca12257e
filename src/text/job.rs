//! Words about a job, for either front end.

use super::human::{self, brief, duration, roughly};
use super::pipeline;
use crate::model::{
    Bottleneck, Checkpoint, Checkpoints, ConsumerReport, Job, JobFailure, JobState, Reading, Unit,
};

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// `12s ago, 1.2 MB in 3s`
pub fn checkpoint(job: &Job, checkpoint: &Checkpoint) -> String {
    format!(
        "{} ago, {} in {}",
        duration(job.time_since(checkpoint.at)),
        human::bytes(checkpoint.bytes),
        duration(checkpoint.took)
    )
}

/// For a narrow column.
pub fn checkpoint_age(job: &Job) -> String {
    brief(&job.checkpoints, |it| match &it.last {
        Some(last) => duration(job.time_since(last.at)),
        None if it.interval.is_none() => "off".to_owned(),
        None => "none".to_owned(),
    })
}

/// What is unusual about it. Empty while all is well.
pub fn outlook(job: &Job) -> String {
    match (job.state, job.bottleneck.value(), job.checkpoints.value()) {
        (JobState::Running, Some(slow), _) => format!("{} is slow", slow.operator),
        (JobState::Running, _, Some(Checkpoints { failed_in_a_row: 2.., .. })) => {
            "checkpoints fail".to_owned()
        }
        (JobState::Running, ..) => String::new(),
        (state, ..) => state.word().to_owned(),
    }
}

fn bottleneck(slow: &Bottleneck) -> String {
    let busy = slow.busiest.map(|share| format!(", {} busy", percent(share)));
    format!("{}{}", slow.operator, busy.unwrap_or_default())
}

pub fn facts(job: &Job, report: &ConsumerReport) -> Vec<(&'static str, Option<String>)> {
    let checkpoints = job.checkpoints.value();
    let last = match &job.checkpoints {
        Reading::Known(Checkpoints { last: Some(last), .. }, _) => checkpoint(job, last),
        _ => checkpoint_age(job),
    };
    let failed = checkpoints.filter(|it| it.failed > 0).map(|it| match it.failed_in_a_row {
        0 => human::grouped(it.failed),
        latest => {
            format!("{}, the last {} in a row", human::grouped(it.failed), human::grouped(latest))
        }
    });
    let watermark = match job.watermark_lag() {
        Reading::Unknown(reason) => format!("unknown: {reason}"),
        lag => brief(&lag, |lag| duration(*lag)),
    };
    let held = job.sources.iter().filter_map(|it| it.held.as_ref()).flat_map(|it| &it.partitions);
    vec![
        (
            "state",
            Some(format!("{} for {}", job.state.word(), roughly(job.time_since(job.state_since)))),
        ),
        ("restarts", Some(brief(&job.restarts, |count| human::grouped(*count)))),
        ("pending", Some(brief(&report.messages, |count| human::grouped(*count)))),
        ("read", job.read_per_second.map(|rate| human::rate(rate, Unit::Messages))),
        ("slowest", job.bottleneck.value().map(bottleneck)),
        ("last checkpoint", Some(last)),
        ("failed checkpoints", failed),
        ("watermark lag", Some(watermark)),
        ("held by", Some(human::list(held, 3))),
        ("checkpoints every", checkpoints.and_then(|it| it.interval).map(human::setting)),
        (
            "tasks",
            Some(format!("{} of {} running", job.running_tasks, job.tasks))
                .filter(|_| !job.state.has_ended()),
        ),
        ("reads", Some(human::list(job.streams().map(|it| &it.name), 4))),
        ("id", Some(job.id.to_string())),
    ]
}

/// Headings with their lines: what it could be started from, and the trace of its last failure.
pub fn sections(job: &Job) -> Vec<(String, Vec<String>)> {
    let failure = |it: &JobFailure| {
        let place =
            it.operator.as_ref().map(|operator| format!(", in {operator}")).unwrap_or_default();
        let heading = format!(
            "Its last failure, {} ago{place}: {}",
            duration(job.time_since(it.at)),
            it.root_cause()
        );
        (heading, pipeline::trace(Some(&it.trace)).collect())
    };
    restorable(job).into_iter().chain(job.last_failure().map(failure)).collect()
}

fn restorable(job: &Job) -> Option<(String, Vec<String>)> {
    let all = &job.checkpoints.value().filter(|it| !it.restorable.is_empty())?.restorable;
    let line = |it: &Checkpoint| {
        format!(
            "{}, {}: {}",
            it.kind(),
            checkpoint(job, it),
            it.path.as_deref().unwrap_or_default()
        )
    };
    Some(("It could be started from:".to_owned(), all.iter().map(line).collect()))
}
