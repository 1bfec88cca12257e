//! Makes a plan's steps one by one, waiting for each and checking the layout that it leaves.

use std::time::{Duration, Instant};

use crate::broker::Shards;
use crate::model::{
    Failure, FailureKind, Lineage, PartitionId, Receipt, ReshardWork, ShardStep, Status, Stream,
};
use crate::ops::write::Control;
use crate::ops::write::run::Job;
use crate::text::human::{self, counted};
use crate::text::shards;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A stream of thousands of shards takes hours.
const LONGEST_STEP: Duration = Duration::from_hours(12);
/// In timeouts: how long an active stream may go on showing its old layout.
const PATIENCE: u32 = 2;
/// Shards within this share of the even size count as even.
const EVENNESS: f64 = 0.01;

pub(in crate::ops::write) async fn apply(
    job: &Job,
    capability: &dyn Shards,
    work: &ReshardWork,
) -> Result<Receipt, Failure> {
    let name = &work.stream;
    let mut stream = (*job.target.same_stream(name, work.incarnation.as_ref()).await?).clone();
    if !stream.open_partitions().map(|shard| &shard.id).eq(&work.open) {
        return Err(Failure::refused(format!("the shards of {name} have changed since the plan")));
    }
    for (index, step) in work.steps.iter().enumerate() {
        let state = format!(
            "{name} had {} before step {} of {}",
            open_count(&stream),
            index + 1,
            work.steps.len()
        );
        if job.control() == Control::Cancel {
            return Ok(Receipt::new(Status::Cancelled, format!("{state}, which was not begun.")));
        }
        job.say(format!(
            "Step {} of {}: waiting for {name} to be active again.",
            index + 1,
            work.steps.len()
        ));
        match capability.begin(&job.approved, index, job.target.deadline()).await {
            // Without an answer it may still have begun, which the layout will tell.
            Err(failure) if failure.kind == FailureKind::Unreachable => {}
            Err(failure) if index == 0 => return Err(failure),
            Err(failure) => {
                return Ok(Receipt::new(
                    Status::Partial,
                    format!("{state}, which failed: {failure}"),
                ));
            }
            Ok(()) => {}
        }
        stream = match outcome(job, capability, work, step).await {
            Ok(stream) => stream,
            Err(why) => {
                return Ok(Receipt::new(
                    Status::Unknown,
                    format!("{state}, and {why}. Check with `weir layout`."),
                ));
            }
        };
    }
    let summary = format!("{name} is active with {}, which cover every key.", open_count(&stream));
    let mut notes = vec![shards::strip(&shards::segments(&stream), 57)];
    let share = |lineage: &Lineage| {
        (lineage.hash_end - lineage.hash_start) as f64 / u128::MAX as f64 * work.after as f64
    };
    if matches!(work.steps[..], [ShardStep::Count { .. }, ..])
        && open(&stream).iter().any(|shard| (share(shard) - 1.0).abs() > EVENNESS)
    {
        notes.push("They are not of equal size, though the plan drew them so.".to_owned());
    }
    Ok(Receipt { notes, ..Receipt::new(Status::Applied, summary) })
}

fn open_count(stream: &Stream) -> String {
    counted(stream.open_partitions().count(), "open shard")
}

/// The stream once it shows the step, or a clause on why that is not known.
async fn outcome(
    job: &Job,
    capability: &dyn Shards,
    work: &ReshardWork,
    step: &ShardStep,
) -> Result<Stream, String> {
    let (started, mut pause, mut last_changing) =
        (Instant::now(), LONGEST_PAUSE / 16, Instant::now());
    while started.elapsed() < LONGEST_STEP {
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        let doubt = match capability.settled(&work.stream, job.target.deadline()).await {
            Ok(Some(stream)) if shows(&stream, step) && covers_every_key(&stream) => {
                return Ok(stream);
            }
            Ok(Some(stream)) => {
                format!("is active with {}, which is not what was planned", open_count(&stream))
            }
            Ok(None) => {
                last_changing = Instant::now();
                String::new()
            }
            Err(failure) => format!("cannot be read back: {}", failure.cause),
        };
        if job.control() == Control::Cancel {
            return Err("weir stopped waiting for that step, which goes on".to_owned());
        } else if last_changing.elapsed() > job.target.session.timeout * PATIENCE {
            return Err(doubt);
        }
    }
    Err(format!("is still changing after {}", human::setting(LONGEST_STEP)))
}

/// In the order of their hashes.
fn open(stream: &Stream) -> Vec<&Lineage> {
    let mut open: Vec<_> =
        stream.open_partitions().filter_map(|shard| shard.lineage.as_deref()).collect();
    open.sort_by_key(|lineage| lineage.hash_start);
    open
}

fn shows(stream: &Stream, step: &ShardStep) -> bool {
    let open = open(stream);
    let is_of = |lineage: &Lineage, parent: &PartitionId| lineage.parents.contains(parent);
    match step {
        ShardStep::Count { to } => open.len() == *to,
        ShardStep::Split { shard, at } => {
            open.iter().any(|child| is_of(child, shard) && child.hash_start.to_string() == *at)
        }
        ShardStep::Merge { lower, upper } => {
            open.iter().any(|child| is_of(child, lower) && is_of(child, upper))
        }
    }
}

fn covers_every_key(stream: &Stream) -> bool {
    let open = open(stream);
    open.first().is_some_and(|first| first.hash_start == 0)
        && open.last().is_some_and(|last| last.hash_end == u128::MAX)
        && open
            .array_windows()
            .all(|[lower, upper]| lower.hash_end.checked_add(1) == Some(upper.hash_start))
}
