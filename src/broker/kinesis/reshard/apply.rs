//! Makes a plan's steps one by one, waiting for each and checking the layout that it leaves.

use std::time::{Duration, Instant};

use aws_sdk_kinesis::types::{ScalingType, StreamStatus};

use super::plan::STRIP_WIDTH;
use super::steps::{ShardStep, ShardsOperation};
use crate::broker::RunContext;
use crate::broker::kinesis::adapter::Kinesis;
use crate::cloud::aws::{AwsError, call};
use crate::model::{
    Failure, FailureKind, Name, PartitionId, Reading, Receipt, RunStatus, ShardRange, Stream,
};
use crate::net::Backoff;
use crate::text::human::{self, counted};
use crate::text::shards;

const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A stream of thousands of shards takes hours.
const LONGEST_STEP: Duration = Duration::from_hours(12);
/// For how many timeouts an active stream may go on showing its old layout.
const TIMEOUT_FACTOR: u32 = 2;
/// Shards within this share of the even size count as even.
const EVENNESS: f64 = 0.01;
/// After an error with one of these codes, the step may still have begun.
const INTERNAL_ERRORS: [&str; 4] =
    ["InternalFailure", "InternalFailureException", "InternalError", "InternalServerError"];

pub async fn apply(kinesis: &Kinesis, run: &RunContext) -> Result<Receipt, Failure> {
    let operation: &ShardsOperation = &run.approved.action()?;
    let name = &operation.stream;
    let mut stream = kinesis.catalog.fresh(name, run.deadline()).await?.stream(|_| Reading::Absent);
    stream.check_is_same(operation.unique_id.as_ref())?;
    if !stream.open_partitions().map(|shard| &shard.id).eq(&operation.open) {
        return Err(Failure::refused(format!("the shards of {name} have changed since the plan")));
    }
    for (index, step) in operation.steps.iter().enumerate() {
        let (number, count) = (index + 1, operation.steps.len());
        let before = format!("{name} had {} before step {number} of {count}", open_count(&stream));
        let stopped = |status, why: &str| Ok(Receipt::new(status, format!("{before}, {why}")));
        if run.is_cancelled() {
            return stopped(RunStatus::Cancelled, "which was not started.");
        }
        run.say(format!("Step {number} of {count}: waiting for {name} to be active again."));
        match begin(kinesis, name, step, run.deadline()).await {
            // Without an answer it may still have begun, which the layout will tell.
            Err(failure) if failure.kind == FailureKind::Unreachable => {}
            Err(failure) if index == 0 => return Err(failure),
            Err(failure) => {
                return stopped(RunStatus::Partial, &format!("which failed: {failure}"));
            }
            Ok(()) => {}
        }
        stream = match wait_for_step(kinesis, run, name, step).await {
            Ok(stream) => stream,
            Err(why) => {
                return stopped(
                    RunStatus::Unknown,
                    &format!("and {why}. Check with `weir layout`."),
                );
            }
        };
    }
    let summary = format!("{name} is active with {}, which cover every key.", open_count(&stream));
    let mut notes = vec![shards::strip(&shards::segments(&stream), STRIP_WIDTH)];
    let share = |lineage: &ShardRange| {
        (lineage.hash_end - lineage.hash_start) as f64 / u128::MAX as f64
            * stream.open_partitions().count() as f64
    };
    if matches!(operation.steps[..], [ShardStep::Count { .. }, ..])
        && open(&stream).iter().any(|shard| (share(shard) - 1.0).abs() > EVENNESS)
    {
        notes.push("They are not of equal size, although the plan expected that.".to_owned());
    }
    Ok(Receipt { notes, ..Receipt::new(RunStatus::Applied, summary) })
}

fn open_count(stream: &Stream) -> String {
    counted(stream.open_partitions().count(), "open shard")
}

/// The stream once it shows the step, or a clause on why that is not known.
async fn wait_for_step(
    kinesis: &Kinesis,
    run: &RunContext,
    name: &Name,
    step: &ShardStep,
) -> Result<Stream, String> {
    let (started, mut last_changing) = (Instant::now(), Instant::now());
    let mut backoff = Backoff::new(LONGEST_PAUSE / 16, LONGEST_PAUSE);
    while started.elapsed() < LONGEST_STEP {
        tokio::time::sleep(backoff.next_pause()).await;
        let doubt = match kinesis.catalog.fresh(name, run.deadline()).await {
            Ok(layout) if layout.summary.status == StreamStatus::Active => {
                let stream = layout.stream(|_| Reading::Absent);
                if shows(&stream, step) && covers_every_key(&stream) {
                    return Ok(stream);
                }
                format!("is active with {}, which is not what was planned", open_count(&stream))
            }
            Ok(_) => {
                last_changing = Instant::now();
                String::new()
            }
            Err(failure) => format!("cannot be read back: {}", failure.cause),
        };
        if run.is_cancelled() {
            return Err("weir stopped waiting for that step, which continues".to_owned());
        } else if last_changing.elapsed() > run.timeout * TIMEOUT_FACTOR {
            return Err(doubt);
        }
    }
    Err(format!("is still changing after {}", human::setting(LONGEST_STEP)))
}

/// The open shards, in the order of their hashes.
fn open(stream: &Stream) -> Vec<&ShardRange> {
    let mut open: Vec<_> =
        stream.open_partitions().filter_map(|shard| shard.lineage.as_deref()).collect();
    open.sort_by_key(|lineage| lineage.hash_start);
    open
}

fn shows(stream: &Stream, step: &ShardStep) -> bool {
    let open = open(stream);
    let is_of = |lineage: &ShardRange, parent: &PartitionId| lineage.parents.contains(parent);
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

async fn begin(
    kinesis: &Kinesis,
    name: &str,
    step: &ShardStep,
    deadline: Instant,
) -> Result<(), Failure> {
    let client = &kinesis.no_retries;
    let begun = match step {
        ShardStep::Count { to } => {
            let request = (client.update_shard_count().stream_name(name))
                .target_shard_count(i32::try_from(*to).unwrap_or(i32::MAX))
                .scaling_type(ScalingType::UniformScaling);
            call("kinesis:UpdateShardCount", deadline, request.send()).await.map(drop)
        }
        ShardStep::Split { shard, at } => {
            let request = client.split_shard().stream_name(name).shard_to_split(shard.as_str());
            let request = request.new_starting_hash_key(at);
            call("kinesis:SplitShard", deadline, request.send()).await.map(drop)
        }
        ShardStep::Merge { lower, upper } => {
            let request = (client.merge_shards().stream_name(name))
                .shard_to_merge(lower.as_str())
                .adjacent_shard_to_merge(upper.as_str());
            call("kinesis:MergeShards", deadline, request.send()).await.map(drop)
        }
    };
    begun.map_err(|AwsError { code, failure, .. }| match failure.kind {
        FailureKind::Denied => failure,
        // With a code, Kinesis has answered that it did nothing.
        _ if !code.is_empty() && !INTERNAL_ERRORS.contains(&&*code) => {
            Failure::refused(failure.cause)
        }
        _ => failure,
    })
}
