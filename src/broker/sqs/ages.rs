//! The age of a queue's oldest message, which only CloudWatch tells.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::queues::{Queue, whole_queue};
use crate::cloud::aws::{Metric, Metrics, Sample};
use crate::model::{Backlog, Clock, Failure, Precision, Reading};

/// A standard queue's metric leaves out a message that has been received this often.
const LEFT_OUT_AFTER: u64 = 3;

pub type Answer = Result<Option<Sample>, Failure>;

/// One answer for each queue. An empty queue is not asked about, since each metric is billed.
pub async fn samples(
    cloudwatch: &Metrics,
    queues: &[Arc<Queue>],
    deadline: Instant,
) -> Vec<Answer> {
    let metric = |queue: &Arc<Queue>| Metric {
        namespace: "AWS/SQS",
        name: "ApproximateAgeOfOldestMessage",
        dimensions: vec![("QueueName", queue.name.clone())],
        is_sum: false,
    };
    let metrics: Vec<_> = queues.iter().filter(|queue| !queue.is_empty()).map(metric).collect();
    let mut samples = cloudwatch.latest(&metrics, deadline).await.into_iter();
    let answer = |queue: &Arc<Queue>| if queue.is_empty() { None } else { samples.next() };
    queues.iter().map(answer).map(|answer| answer.unwrap_or(Ok(None))).collect()
}

/// `takes_dead_letters` is true if another queue's redrive policy names this one.
pub fn backlog(queue: &Queue, answer: &Answer, takes_dead_letters: bool) -> Backlog {
    let mut backlog = Backlog {
        messages: queue.visible(),
        in_flight: queue.in_flight(),
        age: Reading::exact(Duration::ZERO),
        clock: Clock::Broker,
        ..Backlog::new(whole_queue())
    };
    if queue.is_empty() {
        return backlog;
    }
    (backlog.age, backlog.cause) = Sample::age(answer, Duration::from_secs(1));
    let (Some(age), Ok(Some(sample))) = (backlog.age.get(), answer) else { return backlog };
    if let Some(omission) = omission(queue, takes_dead_letters) {
        backlog.age = Reading::Known(age, Precision::AtLeast);
        backlog.cause = backlog.cause.map(|basis| format!("{basis}, which {omission}").into());
    }
    backlog.expiry = queue.retention().and_then(|retention| sample.expiry(age, retention));
    backlog
}

/// Why the queue may hold a message that is older than the metric says.
fn omission(queue: &Queue, takes_dead_letters: bool) -> Option<&'static str> {
    if queue.is_fifo() {
        None
    } else if takes_dead_letters {
        Some("excludes a message's time in its first queue")
    } else if queue.overflow().is_none_or(|(_, most)| most >= LEFT_OUT_AFTER) {
        Some("excludes messages that were received three times")
    } else {
        None
    }
}
