//! Words about a task queue and its tasks, for either front end.

use std::time::Duration;

use jiff::Timestamp;

use super::human::{self, brief, grouped, roughly};
use crate::model::{QueuedTask, TaskCause, TaskListing, TaskQueue, TaskState, Unit};

fn until(time: Timestamp, now: Timestamp) -> Option<Duration> {
    time.duration_since(now).try_into().ok()
}

/// `4/5`, or the count alone where there is no limit.
pub fn attempts(task: &QueuedTask) -> String {
    task.attempts.to_string()
        + &task.max_attempts.map(|most| format!("/{most}")).unwrap_or_default()
}

pub fn next_attempt(task: &QueuedTask, now: Timestamp) -> String {
    match until(task.next_attempt, now) {
        _ if task.is_running => "running".to_owned(),
        Some(left) => format!("in {}", roughly(left)),
        None => "due".to_owned(),
    }
}

pub fn given_up(task: &QueuedTask, now: Timestamp) -> String {
    let left = task.given_up_at.map(|at| until(at, now).unwrap_or_default());
    left.map_or("-".to_owned(), |left| format!("in ~{}", roughly(left)))
}

pub fn age(task: &QueuedTask, now: Timestamp) -> String {
    task.age(now).map_or("-".to_owned(), human::duration)
}

/// `12/s of 500/s`
pub fn dispatch_rate(queue: &TaskQueue) -> String {
    let rate = |per_second: f64| human::rate(per_second, Unit::Messages);
    brief(&queue.per_second, |it| rate(*it))
        + &queue.max_per_second.map(|most| format!(" of {}", rate(most))).unwrap_or_default()
}

/// `3 of 1,000`
pub fn running(queue: &TaskQueue) -> String {
    brief(&queue.running, |it| grouped(*it))
        + &queue.max_running.map(|most| format!(" of {}", grouped(most))).unwrap_or_default()
}

/// How many tasks are in a state. It is a lower bound where only some were listed.
pub fn count(listing: &TaskListing, is_counted: fn(&TaskState) -> bool) -> String {
    format!("{}{}", if listing.is_whole { "" } else { "≥" }, grouped(listing.count(is_counted)))
}

/// `12 HTTP 500`
pub fn cause(cause: &TaskCause) -> String {
    format!("{} {}", grouped(cause.tasks), cause.state.cause())
}

/// A sentence on how much of the queue a listing holds.
pub fn extent(listing: &TaskListing) -> String {
    match (listing.listed, listing.is_whole) {
        (0, true) => "It has no tasks.".to_owned(),
        (all, true) => format!("It has {}.", human::counted(all, "task")),
        (some, false) => format!(
            "These are {} of its tasks, which Cloud Tasks gives in no order.",
            grouped(some)
        ),
    }
}

pub fn facts(queue: &TaskQueue) -> Vec<(&'static str, Option<String>)> {
    let listing = queue.listing.value();
    let lowered = queue.allowed_per_second.filter(|allowed| Some(*allowed) < queue.max_per_second);
    vec![
        ("state", Some(queue.state.word().to_owned())),
        ("tasks", Some(brief(&queue.tasks, |it| grouped(*it)))),
        ("failing", listing.map(|it| count(it, TaskState::is_failing))),
        ("for later", listing.map(|it| count(it, |state| *state == TaskState::Scheduled))),
        ("dispatched", Some(dispatch_rate(queue))),
        ("allowed now", lowered.map(|rate| human::rate(rate, Unit::Messages))),
        ("running", Some(running(queue))),
    ]
}
