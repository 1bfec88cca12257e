//! The JSON of `weir jobs`.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{rounded, seconds, time};
use crate::model::{
    Bottleneck, Checkpoint, Checkpoints, ConsumerReport, Job, JobFailure, JobSource,
};

pub fn job(report: &ConsumerReport, job: &Job, zone: &TimeZone) -> Value {
    let checkpoint = |it: &Checkpoint| {
        json!({
            "kind": it.kind(),
            "time": time(it.at, zone),
            "age_seconds": seconds(job.time_since(it.at)),
            "duration_seconds": seconds(it.took),
            "bytes": it.bytes,
            "path": it.path,
        })
    };
    let checkpoints = |it: &Checkpoints| {
        json!({
            "interval_seconds": it.interval.map(seconds),
            "last": it.last.as_ref().map(checkpoint),
            "failed": it.failed,
            "failed_in_a_row": it.failed_in_a_row,
            "failure": it.failure,
            "restorable": Vec::from_iter(it.restorable.iter().map(checkpoint)),
        })
    };
    let failure = |it: &JobFailure| json!({"time": time(it.at, zone), "operator": it.operator, "root_cause": it.root_cause(), "trace": it.trace});
    let bottleneck = |it: &Bottleneck| {
        json!({
            "operator": it.operator,
            "parallelism": it.subtasks,
            "busy": it.busiest.map(rounded),
            "source_backpressured": it.source_waits.map(rounded),
        })
    };
    let source = |it: &JobSource| {
        json!({
            "name": it.name,
            "streams": Vec::from_iter(it.streams.iter().map(|stream| &stream.name)),
            "watermark_lag_seconds": it.watermark.get().map(|at| seconds(job.time_since(at))),
            "watermark_held_by": it.held.as_ref().map(|held| &held.partitions),
        })
    };
    json!({
        "connection": report.connection,
        "name": report.consumer.name,
        "id": job.id,
        "verdict": report.verdict.word(),
        "reason": report.reason,
        "cause": report.diagnosis.as_ref().map(|it| it.cause.word()),
        "state": job.state.word(),
        "state_since": time(job.state_since, zone),
        "restarts": job.restarts.get(),
        "last_failure": job.last_failure().map(failure),
        "pending": report.messages.get(),
        "pending_precision": report.messages.precision(),
        "age_seconds": report.age.get().map(seconds),
        "age_precision": report.age.precision(),
        "sources": Vec::from_iter(job.sources.iter().map(source)),
        "bottleneck": job.bottleneck.value().map(bottleneck),
        "checkpoints": job.checkpoints.value().map(checkpoints),
    })
}
