//! A queue as a stream and as a backlog. A task that is scheduled for later, and was never attempted,
//! is no part of the backlog.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::api::{Queue, Stats};
use crate::model::{
    Backlog, Capability, Clock, Consumer, Name, Partition, PartitionId, Parts, Precision,
    QueueState, Reading, Retention, RowKind, Shape, Stream, TaskListing, TaskQueue, TaskState,
    Unit, Vocabulary,
};
use crate::text::human;

static WORDS: Vocabulary = Vocabulary {
    stream: "queue",
    parts: Parts::Whole,
    position: "task",
    consumer: "task queue",
    member: "target",
    unit: Unit::Messages,
    shape: Shape::Queue,
    capabilities: &[
        Capability::PauseQueue,
        Capability::ResumeQueue,
        Capability::RunTasks,
        Capability::DeleteTasks,
    ],
    partition_details: &[],
};

/// A listing that is no older than this counts as the present tasks.
const CURRENT_FOR: Duration = Duration::from_secs(15);
const NO_STATS: &str = "Cloud Tasks gave no statistics";

fn statistic<T>(queue: &Queue, of: impl Fn(&Stats) -> T) -> Reading<T> {
    queue.stats.as_ref().map_or(Reading::unknown(NO_STATS), |stats| {
        Reading::Known(of(stats), Precision::Approximate)
    })
}

fn retry_settings(queue: &Queue) -> Vec<(&'static str, Name)> {
    let retry = &queue.retry_config;
    let attempts = u64::try_from(retry.max_attempts).map_or("no limit".to_owned(), human::grouped);
    let duration = Some(retry.max_retry_duration.0).filter(|it| !it.is_zero());
    let backoff = format!(
        "{} to {}",
        human::setting(retry.min_backoff.0),
        human::setting(retry.max_backoff.0)
    );
    let all = [
        ("attempts", Some(attempts)),
        ("retried for", duration.map(human::setting)),
        ("backoff", Some(backoff)),
    ];
    all.into_iter().filter_map(|(label, text)| Some((label, text?.into()))).collect()
}

pub fn stream(queue: &Queue) -> Stream {
    let retention = |ttl: super::api::Seconds| {
        Reading::exact(Retention { time: Some(ttl.0), ..Retention::default() })
    };
    Stream {
        retention: queue
            .task_ttl
            .map_or(Reading::unknown("Cloud Tasks did not give it"), retention),
        depth: statistic(queue, |stats| stats.tasks_count),
        note: (queue.state() != QueueState::Running).then(|| queue.state().word().into()),
        settings: retry_settings(queue)
            .into_iter()
            .map(|(label, text)| (label.into(), text))
            .collect(),
        partitions: vec![Partition::new(PartitionId::new(0))],
        ..Stream::new(queue.id(), &WORDS)
    }
}

pub fn row(queue: &Queue, listing: Reading<Arc<TaskListing>>, now: Timestamp) -> Consumer {
    let stats = queue.stats.as_ref();
    let own = TaskQueue {
        state: queue.state(),
        tasks: statistic(queue, |stats| stats.tasks_count),
        next_due: stats
            .filter(|it| it.tasks_count > 0)
            .and_then(|it| it.oldest_estimated_arrival_time),
        per_second: statistic(queue, |stats| stats.executed_last_minute_count as f64 / 60.0),
        max_per_second: queue.rate_limits.max_dispatches_per_second,
        allowed_per_second: stats.and_then(|it| it.effective_execution_rate),
        running: statistic(queue, |stats| stats.concurrent_dispatches_count),
        max_running: queue.rate_limits.max_concurrent_dispatches,
        listing,
    };
    Consumer {
        partitions: vec![backlog(&own, now)],
        facts: retry_settings(queue).into(),
        role: RowKind::TaskQueue(Arc::new(own)),
        ..Consumer::new(queue.id(), Some(queue.id()), &WORDS)
    }
}

fn backlog(queue: &TaskQueue, now: Timestamp) -> Backlog {
    let age_of = |at: Timestamp| now.duration_since(at).try_into().unwrap_or(Duration::ZERO);
    let listing = queue.listing.value();
    let late = listing.into_iter().flat_map(|it| &it.causes).filter(|it| it.state.is_late());
    let oldest_listed = late.map(|it| age_of(it.since)).max().unwrap_or_default();
    let overdue = queue.next_due.map_or(Duration::ZERO, age_of);
    let (messages, age) = match (listing, &queue.tasks) {
        (Some(all), _) if all.is_whole && age_of(all.at) <= CURRENT_FOR => {
            (Reading::exact(all.count(TaskState::is_late)), Reading::exact(oldest_listed))
        }
        (_, Reading::Known(0, _)) => (Reading::exact(0), Reading::exact(Duration::ZERO)),
        // A retry moves a task's schedule forward, so how long one is overdue is only a lower bound.
        (_, Reading::Known(tasks, _)) => {
            let for_later =
                listing.map_or(0, |it| it.count(|state| *state == TaskState::Scheduled));
            let for_later = if overdue.is_zero() { for_later } else { 0 };
            (
                Reading::Known(tasks.saturating_sub(for_later), Precision::AtMost),
                Reading::Known(overdue.max(oldest_listed), Precision::AtLeast),
            )
        }
        (_, unknown) => (unknown.clone(), Reading::unknown(NO_STATS)),
    };
    Backlog { messages, age, clock: Clock::Broker, ..Backlog::new(PartitionId::new(0)) }
}
