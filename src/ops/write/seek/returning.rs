//! Follows consumers that have been rewound, and puts each back once it has read its window.

use std::collections::BTreeSet;
use std::time::Instant;

use jiff::Timestamp;

use super::commit::{POLL, commit, locate};
use super::hooks::HookRunner;
use super::target::target_of;
use crate::broker::{ConsumerPositions, Seek};
use crate::model::{
    Destination, Failure, FailureKind, Move, Plan, Receipt, RunStatus, SeekOperation, SeekTarget,
};
use crate::ops::write::job::Job;
use crate::text::human::{self, counted};

/// A slow broker is asked less often, so that asking takes at most a fifth of the time.
const REST_FACTOR: u32 = 4;

pub fn describe(operation: &SeekOperation, until: &str, plan: &mut Plan) {
    let consumer = &operation.consumer;
    if operation.moves.iter().any(|step| step.before.is_none() || step.after.is_none()) {
        return plan.rule_out("cannot-return", format!(
            "The rewind adds or removes positions of {consumer}, so it cannot be restored. Republish the window instead."
        ));
    }
    let who = if operation.hooks.is_some() { "weir stops it" } else { "you are asked to stop it" };
    plan.fact(
        "then",
        format!("once it has read up to {until}, {who}, and it is put back where it was"),
    );
    plan.warn(
        "reads-past-the-window",
        "A consumer cannot be moved while it runs. It reads past \
        the window until it has stopped, and so repeats some later records. A fast consumer may \
        repeat them all. The receipt says how many.",
    );
}

/// How far a consumer has got.
struct Progress {
    current: ConsumerPositions,
    /// The moves that would put it back.
    back: Vec<Move>,
    /// The moves to the window's end, of the partitions that have not reached it.
    in_window: Vec<Move>,
    /// At most how many records it has read again after the window.
    overrun: Option<u64>,
}

async fn measure(
    job: &Job,
    seek: &dyn Seek,
    made: &SeekOperation,
    until: Timestamp,
) -> Result<Progress, Failure> {
    let current = locate(job, seek, made).await?;
    let reversed = |step: &Move| Move { after: step.before.clone(), ..step.clone() };
    let start = target_of(&Vec::from_iter(made.moves.iter().map(reversed)));
    let end = SeekTarget {
        destination: Destination::Time { at: until, allow_skip: true },
        ..start.clone()
    };
    let to_start = seek.resolve(&start, &current, job.target.deadline()).await?.moves;
    let mut to_end = seek.resolve(&end, &current, job.target.deadline()).await?.moves;

    let rewound = BTreeSet::from_iter(made.moves.iter().map(Move::place));
    to_end.retain(|step| rewound.contains(&step.place()));
    let overrun = to_end.iter().map(|step| {
        let new =
            to_start.iter().find(|it| it.place() == step.place()).map_or(Some(0), |it| it.repeated);
        Some(step.repeated?.saturating_sub(new?))
    });
    let overrun = overrun.sum();
    let back = Vec::from_iter(to_start.into_iter().filter(Move::skips));
    to_end.retain(|step| step.skips() && back.iter().any(|it| it.place() == step.place()));
    Ok(Progress { current, back, in_window: to_end, overrun })
}

/// What has come of one look at a consumer.
enum Step {
    /// A sentence on what it waits for.
    Waiting(String),
    /// Sentences on how it ended, and whether it kept to the window as far as it could.
    Ended(String, bool),
}

async fn step(
    job: &Job,
    seek: &dyn Seek,
    made: &SeekOperation,
    hooks: &mut HookRunner<'_>,
) -> Result<Step, Failure> {
    let (consumer, until) = (&made.consumer, made.return_after.unwrap_or_default());
    let Progress { current, back, in_window, overrun } = measure(job, seek, made, until).await?;
    let repeated = match overrun {
        Some(0) => "nothing".to_owned(),
        Some(count) => format!("at most {}", counted(count, "record")),
        None => "an unknown number of records".to_owned(),
    };
    if back.is_empty() {
        let text = format!(
            "{consumer} read up to its original position, and repeated {repeated} after the window."
        );
        return Ok(Step::Ended(text, overrun == Some(0)));
    } else if !in_window.is_empty() {
        let left = in_window.iter().map(|it| it.skipped).sum::<Option<u64>>();
        let left = left.map(|count| format!(", with at most {} to go", counted(count, "record")));
        return Ok(Step::Waiting(if current.members.is_empty() {
            format!("Waiting for {consumer} to be started, and to read the window.")
        } else {
            format!("{consumer} is reading the window{}.", left.unwrap_or_default())
        }));
    } else if !current.members.is_empty() && made.hooks.is_none() {
        seek.on_wait(&job.run.approved, consumer);
        return Ok(Step::Waiting(format!("{consumer} has read the window. Scale it to zero now.")));
    } else if !current.members.is_empty() {
        hooks.check_timeouts()?;
        hooks.stop(made).await?;
        return Ok(Step::Waiting(format!(
            "{consumer} has read the window. Waiting for its members to leave."
        )));
    }

    for (name, unique_id) in &made.unique_ids {
        job.target.same_stream(name, Some(unique_id)).await?;
    }
    let back =
        SeekOperation { moves: back, metadata_after: made.metadata_before.clone(), ..made.clone() };
    job.run.approved.begin_return(back.clone())?;
    match commit(job, seek, &back).await? {
        Ok(receipt) if receipt.status.is_success() => {
            let text = format!(
                "{consumer} read the window again and {repeated} after it, and is back where it was."
            );
            Ok(Step::Ended(text, true))
        }
        Ok(receipt) => Err(Failure::other(receipt.summary)),
        Err(in_use) => Ok(Step::Waiting(human::capitalised(&in_use.to_string()))),
    }
}

/// `rewound` is the receipt of the seeks that were `made`.
pub async fn follow(
    job: &Job,
    seek: &dyn Seek,
    made: &[SeekOperation],
    hooks: &mut HookRunner<'_>,
    rewound: Receipt,
) -> Receipt {
    let (mut left, mut ended, mut is_whole) = (Vec::from_iter(made), vec![], true);
    let mut stop =
        (!rewound.status.is_success() || hooks.has_failed()).then(|| rewound.summary.clone());
    while stop.is_none() && !left.is_empty() {
        let (started, mut waiting) = (Instant::now(), vec![]);
        for operation in left.clone() {
            let consumer = &operation.consumer;
            match step(job, seek, operation, hooks).await {
                Ok(Step::Waiting(text)) => waiting.push(text),
                Ok(Step::Ended(text, has_kept_to_it)) => {
                    // Without this line, an undo is offered and finds nothing to take back.
                    let _ = job.run.approved.record_return(consumer);
                    hooks.start(|name| name == consumer).await;
                    left.retain(|it| it.consumer != *consumer);
                    ended.push(text);
                    is_whole &= has_kept_to_it;
                }
                Err(failure)
                    if failure.kind == FailureKind::Unreachable
                        && hooks.check_timeouts().is_ok() =>
                {
                    waiting.push(format!("Still following {consumer}, though {}.", failure.cause));
                }
                Err(failure) => stop = Some(format!("Stopped: {failure}")),
            }
        }
        if !waiting.is_empty() {
            job.run.say(waiting.join(" "));
            tokio::time::sleep((started.elapsed() * REST_FACTOR).clamp(POLL, 10 * POLL)).await;
        }
        stop = stop.or(job.run.is_cancelled().then(|| "Cancelled.".to_owned()));
    }
    if let Some(why) = stop.filter(|_| !left.is_empty()) {
        let names = human::list(left.iter().map(|it| &it.consumer), 12);
        ended.push(format!("{why} Rewound and not put back: {names}. It repeats everything after the window, unless this is undone."));
        is_whole = false;
    }
    let status = if is_whole { RunStatus::Applied } else { RunStatus::Partial };
    Receipt { status, summary: ended.join(" "), ..rewound }
}
