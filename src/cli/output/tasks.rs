//! The JSON of `weir tasks`.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{rounded, seconds, time};
use crate::model::{ConsumerReport, QueuedTask, TaskCause, TaskList, TaskListing, TaskQueue};

fn causes(listing: &TaskListing, zone: &TimeZone) -> Vec<Value> {
    let cause = |it: &TaskCause| {
        json!({
            "cause": it.state.cause(),
            "failing": it.state.is_failing(),
            "tasks": it.tasks,
            "most_attempts": it.most_attempts,
            "since": time(it.since, zone),
        })
    };
    listing.causes.iter().map(cause).collect()
}

pub fn queue(report: &ConsumerReport, queue: &TaskQueue, zone: &TimeZone) -> Value {
    let listing = queue.listing.value();
    json!({
        "connection": report.connection,
        "name": report.consumer.name,
        "verdict": report.verdict.word(),
        "reason": report.reason,
        "cause": report.diagnosis.as_ref().map(|it| it.cause.word()),
        "state": queue.state.word(),
        "tasks": queue.tasks.get(),
        "due": report.messages.get(),
        "due_precision": report.messages.precision(),
        "age_seconds": report.age.get().map(seconds),
        "age_precision": report.age.precision(),
        "dispatched_per_second": queue.per_second.get().map(rounded),
        "max_per_second": queue.max_per_second,
        "allowed_per_second": queue.allowed_per_second,
        "running": queue.running.get(),
        "max_running": queue.max_running,
        "listed": listing.map(|it| it.listed),
        "causes": listing.map(|it| causes(it, zone)),
    })
}

pub fn list(connection: &str, queue: &str, list: &TaskList, zone: &TimeZone) -> Value {
    let task = |it: &QueuedTask| {
        json!({
            "id": it.id,
            "cause": it.state.cause(),
            "running": it.is_running,
            "attempts": it.attempts,
            "max_attempts": it.max_attempts,
            "since": time(it.since, zone),
            "next_attempt": time(it.next_attempt, zone),
            "given_up_at": it.given_up_at.map(|at| time(at, zone)),
            "target": it.target,
        })
    };
    json!({
        "connection": connection,
        "queue": queue,
        "listed": list.listing.listed,
        "complete": list.listing.is_whole,
        "causes": causes(&list.listing, zone),
        "tasks": Vec::from_iter(list.tasks.iter().map(task)),
    })
}
