//! The rules for a task queue. It has no dead-letter queue, so a task that keeps failing is about to be lost.

use std::sync::Arc;
use std::time::Duration;

use super::cause::shared::operand;
use super::clock::elapsed;
use super::limits::Limits;
use super::reason::sentence;
use crate::model::{
    ConsumerReport, Diagnosis, Expiry, ExpiryBasis, LagCause, Precision, QueueState, Reading,
    TaskQueue, TaskState, Unit, Verdict,
};
use crate::text::human::{self, counted, duration, format_reading, roughly, setting};
use crate::text::tasks;

/// A rate or a count that has reached this share of its limit is at that limit.
const AT_LIMIT: f64 = 0.9;

pub fn judge(queue: &TaskQueue, report: &mut ConsumerReport, limits: &Limits) {
    let listing = queue.listing.value();
    let given_up =
        listing.and_then(|it| it.given_up).map(|(at, count)| (elapsed(report.at, at), count));
    let given_up = given_up.filter(|(within, _)| *within <= limits.thresholds.warning_horizon);
    let is_late = report.age.get() > Some(Duration::ZERO);
    let is_over = report.age.get() > Some(limits.max_age)
        || (is_late && limits.is_too_many(&report.messages));
    let failing = listing.map_or(0, |it| it.count(TaskState::is_failing));
    let is_idle = queue.per_second.get() == Some(0.0) && queue.running.get() == Some(0);
    report.verdict = match queue.state {
        _ if given_up.is_some() => Verdict::AtRisk,
        QueueState::Paused | QueueState::Disabled if is_late => Verdict::Stopped,
        _ if is_over && is_idle && failing == 0 => Verdict::Stalled,
        _ if is_over => Verdict::Behind,
        _ if queue.listing.reason().is_some() || report.age.reason().is_some() => Verdict::Unknown,
        _ => Verdict::Ok,
    };
    report.expiry = given_up.map(|(within, _)| Expiry { within, basis: ExpiryBasis::Attempts });

    let threat = given_up.map(|(within, count)| {
        let first = if within.is_zero() {
            "at any moment".to_owned()
        } else {
            format!("in about {}", roughly(within))
        };
        format!(
            "Cloud Tasks will give up on {}, the first {first}, and keeps no dead letters.",
            counted(count, "task")
        )
    });
    let state = sentence(&backlog(queue, report, limits));
    let mut diagnosis = (report.verdict <= Verdict::Behind).then(|| cause(queue, report));
    let own = diagnosis.as_mut().map(|it| std::mem::take(&mut it.evidence)).unwrap_or_default();
    let evidence = Vec::from_iter(own.into_iter().chain(threat).chain([state]));
    report.reason = evidence.join(" ");
    report.diagnosis = diagnosis.map(|found| Arc::new(Diagnosis { evidence, ..found }));
}

/// Clauses on what is due.
fn backlog(queue: &TaskQueue, report: &ConsumerReport, limits: &Limits) -> String {
    let listing = queue.listing.value();
    let mut clauses = vec![match report.age.get() {
        None => format!(
            "its backlog is unknown: {}",
            report.age.reason().map_or("not measured", |it| it)
        ),
        Some(Duration::ZERO) => "no task is overdue".to_owned(),
        Some(age) => {
            let (due, oldest) = (
                format_reading(&report.messages, |it| counted(*it, "task")),
                format_reading(&report.age, |it| duration(*it)),
            );
            let side = if age > limits.max_age { "over" } else { "within" };
            format!(
                "it has {due} due, the oldest for {oldest}, {side} its {} budget",
                setting(limits.max_age)
            )
        }
    }];
    let later =
        listing.map(|it| it.count(|state| *state == TaskState::Scheduled)).filter(|it| *it > 0);
    clauses.extend(
        later.map(|count| format!("not counted: {} scheduled for later", human::grouped(count))),
    );
    clauses.extend(
        listing
            .filter(|it| !it.is_whole)
            .map(|it| format!("only {} were looked at", counted(it.listed, "task"))),
    );
    clauses
        .extend(queue.listing.reason().map(|reason| format!("some may be failing, and {reason}")));
    clauses.extend(
        (queue.state != QueueState::Running && report.verdict > Verdict::Behind)
            .then(|| format!("it is {}", queue.state.word())),
    );
    clauses.join("; ")
}

fn cause(queue: &TaskQueue, report: &ConsumerReport) -> Diagnosis {
    let (name, listing) = (operand(report), queue.listing.value());
    let rate = |per_second: f64| human::rate(per_second, Unit::Messages);
    // Whatever holds its oldest task up began no later than when that was due.
    let since = report
        .age
        .get()
        .map_or(Reading::Absent, |age| Reading::Known(report.at - age, Precision::AtMost));
    let found = |cause, summary: String, evidence: String, next_step: String| Diagnosis {
        since: since.clone(),
        evidence: vec![evidence],
        next_step,
        ..Diagnosis::new(cause, summary)
    };
    let is_at = |value: Option<f64>, limit: Option<f64>| {
        value.zip(limit).is_some_and(|(value, limit)| value >= limit * AT_LIMIT)
    };
    let failing = listing.into_iter().flat_map(|it| &it.causes).filter(|it| it.state.is_failing());
    let (failed, waiting) = listing.map_or((0, 0), |it| {
        (it.count(TaskState::is_failing), it.count(|state| *state == TaskState::Waiting))
    });
    let is_throttled = queue
        .allowed_per_second
        .zip(queue.max_per_second)
        .is_some_and(|(allowed, most)| allowed < most * AT_LIMIT);
    let fails = failing.clone().next().map(|first| {
        let causes = human::list(failing.clone().map(tasks::cause), 3);
        let evidence = format!(
            "{} failed, after up to {}: {causes}.",
            human::capitalised(&counted(failed, "task")),
            counted(failing.clone().map(|it| it.most_attempts).max().unwrap_or(1), "attempt")
        );
        let next_step =
            format!("Fix the target. `weir tasks pause {name}` stops the attempts meanwhile.");
        let since = failing
            .clone()
            .map(|it| it.since)
            .min()
            .map_or(Reading::Absent, |at| Reading::Known(at, Precision::AtMost));
        Diagnosis {
            since,
            ..found(
                LagCause::TasksFailing,
                format!("tasks fail: {}", first.state.cause()),
                evidence,
                next_step,
            )
        }
    });
    match (queue.state, fails) {
        (QueueState::Paused, _) => found(
            LagCause::ConsumerStopped,
            "paused".into(),
            "It is paused.".into(),
            format!("`weir tasks resume {name}`, once its target is ready."),
        ),
        (QueueState::Disabled, _) => found(
            LagCause::ConsumerStopped,
            "disabled".into(),
            "It is disabled, and dispatches nothing.".into(),
            "Put it back in queue.yaml.".into(),
        ),
        (_, Some(fails))
            if report.verdict == Verdict::AtRisk || failed >= waiting || is_throttled =>
        {
            fails
        }
        _ if is_at(queue.per_second.get(), queue.max_per_second) => found(
            LagCause::RateLimit,
            format!("at its limit of {}", rate(queue.max_per_second.unwrap_or_default())),
            format!("It dispatches {}.", tasks::dispatch_rate(queue)),
            "If the target can take more, raise the queue's max-dispatches-per-second.".into(),
        ),
        _ if is_at(
            queue.running.get().map(|it| it as f64),
            queue.max_running.map(|it| it as f64),
        ) =>
        {
            found(
                LagCause::RateLimit,
                format!(
                    "at its limit of {} at once",
                    human::grouped(queue.max_running.unwrap_or_default())
                ),
                format!("It has {} attempts running.", tasks::running(queue)),
                "Make the target faster, or raise the queue's max-concurrent-dispatches.".into(),
            )
        }
        _ if is_throttled && is_at(queue.per_second.get(), queue.allowed_per_second) => found(
            LagCause::RateLimit,
            format!(
                "slowed to {} by Cloud Tasks",
                rate(queue.allowed_per_second.unwrap_or_default())
            ),
            format!(
                "It dispatches {}. Cloud Tasks lowers the rate when a target answers 429 or 503, or fails often.",
                tasks::dispatch_rate(queue)
            ),
            "Look at the target's errors and its capacity.".into(),
        ),
        (_, Some(fails)) => fails,
        (_, None) => found(
            LagCause::Unknown,
            "cause unknown; not paused or at a limit".into(),
            format!("It dispatches {}.", tasks::dispatch_rate(queue)),
            format!("`weir tasks show {name}` lists its tasks."),
        ),
    }
}
