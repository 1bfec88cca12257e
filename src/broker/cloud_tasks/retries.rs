//! What has become of a task, and when Cloud Tasks will give it up.

use std::time::Duration;

use google_cloud_gax::error::rpc::Code;
use jiff::Timestamp;

use super::api::{Queue, RetryConfig, Status, Task};
use crate::model::{Name, QueueState, QueuedTask, TaskState};

const DEFAULT_TTL: Duration = Duration::from_hours(31 * 24);
/// With more attempts left than this, only the time limits are looked at.
const MOST_ATTEMPTS_AHEAD: u32 = 10_000;

pub fn describe(task: &Task, queue: &Queue, now: Timestamp) -> QueuedTask {
    let (attempts, last) = (task.dispatch_count, &task.last_attempt);
    let next_attempt = task.schedule_time.unwrap_or(now);
    let is_running = attempts > 0 && last.response_time.is_none();
    let state = match attempts {
        0 if next_attempt > now => TaskState::Scheduled,
        0 => TaskState::Waiting,
        1 if is_running => TaskState::Running,
        _ if is_running => TaskState::Failing("being retried".into()),
        _ => TaskState::Failing(response(&last.response_status)),
    };
    let first = task.first_attempt.dispatch_time.or(last.dispatch_time);
    let retry = task.retry_config.unwrap_or(queue.retry_config);
    let max_attempts = u32::try_from(retry.max_attempts).ok().filter(|it| *it > 0);
    let after = |time: Timestamp, span: Duration| time.checked_add(span).ok();
    let time_is_up = first
        .filter(|_| !retry.max_retry_duration.0.is_zero())
        .and_then(|first| after(first, retry.max_retry_duration.0));
    let attempts_are_up =
        max_attempts.and_then(|most| after(next_attempt.max(now), pauses(&retry, attempts, most)?));
    // With both limits set, a task is retried until it has reached both.
    let by_retries = match max_attempts {
        _ if !state.is_failing() || queue.state() != QueueState::Running => None,
        Some(_) => attempts_are_up.map(|at| at.max(time_is_up.unwrap_or(at))),
        None => time_is_up,
    };
    let expires =
        task.create_time.and_then(|at| after(at, queue.task_ttl.map_or(DEFAULT_TTL, |it| it.0)));
    let is_halfway = |from: Option<Timestamp>, to: Option<Timestamp>| {
        from.zip(to).map(|(from, to)| now.duration_since(from) >= to.duration_since(now))
    };
    let has_used_half =
        [max_attempts.map(|most| attempts * 2 >= most), is_halfway(first, time_is_up)];
    let is_limited = has_used_half.iter().any(Option::is_some);
    QueuedTask {
        id: task.id(),
        is_running,
        target: task.target(),
        attempts,
        max_attempts,
        since: first.unwrap_or(next_attempt),
        next_attempt,
        given_up_at: by_retries.into_iter().chain(expires).min(),
        is_past_halfway: (by_retries.is_some() && has_used_half.into_iter().flatten().all(|it| it))
            || is_halfway(task.create_time, expires) == Some(true),
        is_on_last_attempt: is_limited
            && max_attempts.is_none_or(|most| attempts + 1 >= most)
            && time_is_up.is_none_or(|at| at <= now),
        state,
    }
}

/// The time from a task's next attempt to its last.
fn pauses(retry: &RetryConfig, attempts: u32, most: u32) -> Option<Duration> {
    let pause = |failed: u32| {
        let doublings = (failed - 1).min(retry.max_doublings);
        let factor = 2_f64.powf(doublings.into()) * f64::from(failed - doublings);
        (retry.min_backoff.0.as_secs_f64() * factor).min(retry.max_backoff.0.as_secs_f64())
    };
    let ahead = attempts.saturating_add(1)..most;
    Duration::try_from_secs_f64(
        Some(ahead).filter(|it| it.len() as u32 <= MOST_ATTEMPTS_AHEAD)?.map(pause).sum(),
    )
    .ok()
}

/// The HTTP status is only in the message. The rest of that is left out, so that one cause is one text.
fn response(status: &Status) -> Name {
    let http = status
        .message
        .split("HTTP status code ")
        .nth(1)
        .and_then(|it| it.get(..3)?.parse::<u16>().ok());
    match (http, Code::from(status.code)) {
        (Some(http), _) => format!("HTTP {http}").into(),
        (None, Code::DeadlineExceeded) => "no answer in time".into(),
        (None, code) => code.name().into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The task first failed ten minutes ago, and its next attempt is in ten seconds.
    fn failing(attempts: u32, retry: Value) -> (Option<i64>, bool, bool) {
        let at = |seconds: i64| Timestamp::from_second(1_800_000_000 + seconds).unwrap();
        let mut config = json!({"minBackoff": "10s", "maxBackoff": "300s", "maxDoublings": 3});
        config.as_object_mut().unwrap().extend(retry.as_object().unwrap().clone());
        let queue = serde_json::from_value(json!({"retryConfig": config})).unwrap();
        let task = json!({
            "scheduleTime": at(10), "dispatchCount": attempts,
            "firstAttempt": {"dispatchTime": at(-600)}, "lastAttempt": {"responseTime": at(0)},
        });
        let task = describe(&serde_json::from_value(task).unwrap(), &queue, at(0));
        (
            task.given_up_at.map(|it| it.duration_since(at(0)).as_secs()),
            task.is_past_halfway,
            task.is_on_last_attempt,
        )
    }

    /// The pauses are those of Google's own example: 10, 20, 40, 80, 160, 240, 300 and 300 seconds.
    #[test]
    fn a_task_is_given_up_once_it_has_reached_every_limit_that_is_set() {
        for (attempts, retry, expected) in [
            (1, json!({"maxAttempts": 9}), (Some(10 + 1140), false, false)),
            (5, json!({"maxAttempts": 9}), (Some(10 + 840), true, false)),
            (8, json!({"maxAttempts": 9}), (Some(10), true, true)),
            (8, json!({"maxAttempts": 9, "maxRetryDuration": "3600s"}), (Some(3000), false, false)),
            (8, json!({"maxAttempts": 9, "maxRetryDuration": "60s"}), (Some(10), true, true)),
            (8, json!({"maxAttempts": -1, "maxRetryDuration": "900s"}), (Some(300), true, false)),
            (800, json!({"maxAttempts": -1}), (None, false, false)),
        ] {
            assert_eq!(failing(attempts, retry.clone()), expected, "{attempts} of {retry}");
        }
    }
}
