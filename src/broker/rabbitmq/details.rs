//! What is asked about single queues, where the list leaves a doubt. A row can do without it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use futures::{StreamExt, stream};
use serde_json::Value;

use super::RabbitMq;
use super::history::History;
use super::loss;
use super::queue::Queue;
use crate::model::{Failure, FailureKind, Name};
use crate::recent::Recent;

/// For each kind of question, in one look.
const MOST_QUEUES_ASKED: usize = 10;
const CALLS_AT_ONCE: usize = 4;

/// By the title of the queue.
pub type Answers<T> = HashMap<Name, Result<T, Failure>>;
/// By the name that each was stored under.
pub type Offsets = BTreeMap<Name, u64>;

pub struct Caches {
    offsets: Recent<Name, Offsets>,
    histories: Recent<Name, Arc<History>>,
    uncounted: Recent<Name, bool>,
    /// The kinds of call that have lately not been answered in time.
    paused: Recent<&'static str, Failure>,
}

impl Caches {
    pub fn new() -> Self {
        Self {
            offsets: Recent::for_seconds(10),
            histories: Recent::for_seconds(10),
            uncounted: Recent::for_seconds(30),
            paused: Recent::for_seconds(30),
        }
    }
}

#[derive(Default)]
pub struct Details {
    pub histories: Answers<Arc<History>>,
    /// Whether it has a consumer whose deliveries RabbitMQ does not count.
    pub uncounted: Answers<bool>,
}

impl RabbitMq {
    /// Gives a call half of the time that is left. After a timeout, `kind` is not tried for a while.
    pub(super) async fn optional<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        kind: &'static str,
        deadline: Instant,
        ask: impl FnOnce(Instant) -> F,
    ) -> Result<T, Failure> {
        if let Some(Ok(failure)) = self.caches.paused.recall(&kind) {
            return Err(failure);
        }
        let own_deadline = Instant::now() + deadline.saturating_duration_since(Instant::now()) / 2;
        ask(own_deadline).await.inspect_err(|failure| {
            if failure.kind == FailureKind::Unreachable && Instant::now() >= own_deadline {
                self.caches.paused.keep(kind, Ok(failure.clone()));
            }
        })
    }

    /// Asks about the first of `queues` that `cache` lacks.
    async fn each<'a, T: Clone, F: Future<Output = Result<T, Failure>>>(
        &self,
        (kind, cache): (&'static str, &Recent<Name, T>),
        queues: Vec<&'a Queue>,
        deadline: Instant,
        ask: impl Fn(&'a Queue, Instant) -> F,
    ) -> Answers<T> {
        let (asked, ask) = (&AtomicUsize::new(0), &ask);
        let answer = |queue: &'a Queue| async move {
            let title = queue.title.clone();
            if let Some(answer) = cache.recall(&title) {
                return (title, answer);
            }
            if asked.fetch_add(1, Ordering::Relaxed) >= MOST_QUEUES_ASKED {
                let cause = format!("one look asks about only {MOST_QUEUES_ASKED} queues");
                return (title, Err(Failure::other(cause)));
            }
            let call = self.optional(kind, deadline, |deadline| ask(queue, deadline));
            (title.clone(), cache.get(title, call).await)
        };
        let answers = Vec::from_iter(queues.into_iter().map(answer));
        stream::iter(answers).buffered(CALLS_AT_ONCE).collect().await
    }

    /// The list of a stream's consumers has only what was delivered, and only while they are connected.
    pub(super) async fn offsets(&self, queues: &[&Queue], deadline: Instant) -> Answers<Offsets> {
        let streams = queues.iter().copied().filter(|queue| queue.is_stream()).collect();
        self.each(
            ("offsets", &self.caches.offsets),
            streams,
            deadline,
            |queue, deadline| async move {
                let path = ["stream", &queue.vhost, &queue.name, "tracking"];
                let mut tracking: Value = self.api.get(&path, &[], deadline).await?;
                let offsets = tracking.get_mut("offsets").map(Value::take).unwrap_or_default();
                Ok(serde_json::from_value(offsets).unwrap_or_default())
            },
        )
        .await
    }

    /// Only a consumer on AMQP 0-9-1 has a channel.
    async fn has_uncounted_consumer(
        &self,
        queue: &Queue,
        deadline: Instant,
    ) -> Result<bool, Failure> {
        let query = [("columns", "consumer_details.channel_details.number")];
        let path = ["queues", &queue.vhost, &queue.name];
        let answer: Value = self.api.get(&path, &query, deadline).await?;
        let mut consumers = answer["consumer_details"].as_array().into_iter().flatten();
        Ok(consumers.any(|consumer| consumer["channel_details"]["number"].is_null()))
    }

    pub(super) async fn details(&self, queues: &[&Queue], deadline: Instant) -> Details {
        let mut losing = Vec::from_iter(queues.iter().copied().filter(|it| loss::is_suspected(it)));
        losing.sort_by_key(|it| (it.consumers > Some(0), !it.is_full(), Reverse(it.undelivered())));
        let seems_stalled =
            |it: &&Queue| it.holds_messages() && it.consume_rate().get() == Some(0.0);
        let mut doubted = losing.clone();
        doubted.extend(
            queues.iter().copied().filter(seems_stalled).filter(|it| !loss::is_suspected(it)),
        );
        doubted.retain(|queue| queue.consumers > Some(0));
        let Caches { histories, uncounted, .. } = &self.caches;
        let (histories, uncounted) = tokio::join!(
            self.each(("history", histories), losing, deadline, |queue, deadline| async move {
                self.history_of(queue, deadline).await.map(Arc::new)
            }),
            self.each(("consumers", uncounted), doubted, deadline, |queue, deadline| {
                self.has_uncounted_consumer(queue, deadline)
            }),
        );
        Details { histories, uncounted }
    }
}
