//! What is asked about single queues, where the list leaves a doubt. A row can do without it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use futures::{StreamExt, TryFutureExt, stream};
use serde::Deserialize;
use serde_json::Value;

use super::adapter::RabbitMq;
use super::loss;
use super::queue::{Offsets, Queue};
use super::undelivered::Undelivered;
use crate::model::{Failure, Name};
use crate::net::TtlCache;

/// How many queues one poll asks about, for each kind of question.
const MAX_QUEUES_ASKED: usize = 10;
const CALLS_AT_ONCE: usize = 4;

/// One answer for each queue, by its title.
pub type Answers<T> = HashMap<Name, Result<T, Failure>>;

#[derive(Default)]
pub struct Details {
    pub histories: Answers<Arc<Undelivered>>,
    /// Whether it has a consumer whose deliveries RabbitMQ does not count.
    pub uncounted: Answers<bool>,
}

impl RabbitMq {
    /// Asks about the first of `queues` that `cache` lacks.
    async fn ask_each<'a, T: Clone, F: Future<Output = Result<T, Failure>>>(
        &self,
        kind: &'static str,
        cache: &TtlCache<Name, T>,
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
            if asked.fetch_add(1, Ordering::Relaxed) >= MAX_QUEUES_ASKED {
                let cause = format!("one poll asks about only {MAX_QUEUES_ASKED} queues");
                return (title, Err(Failure::other(cause)));
            }
            let call = self.optional.call(kind, deadline, |deadline| ask(queue, deadline));
            (title.clone(), cache.get(title, call).await)
        };
        let answers = Vec::from_iter(queues.into_iter().map(answer));
        stream::iter(answers).buffered(CALLS_AT_ONCE).collect().await
    }

    /// The stored offsets of the streams among `queues`. The list of a stream's consumers is not
    /// used: it has only what was delivered, and only while they are connected.
    pub async fn offsets(&self, queues: &[&Queue], deadline: Instant) -> Answers<Offsets> {
        let streams = queues.iter().copied().filter(|queue| queue.is_stream()).collect();
        let ask = |queue, deadline| self.offsets_of(queue, deadline);
        self.ask_each("offsets", &self.offsets, streams, deadline, ask).await
    }

    async fn offsets_of(&self, queue: &Queue, deadline: Instant) -> Result<Offsets, Failure> {
        let path = ["stream", &queue.vhost, &queue.name, "tracking"];
        let tracking: Value = self.api.get(&path, &[], deadline).await?;
        Ok(Offsets::deserialize(&tracking["offsets"]).unwrap_or_default())
    }

    /// Only a consumer on AMQP 0-9-1 has a channel.
    async fn has_uncounted_consumer(
        &self,
        queue: &Queue,
        deadline: Instant,
    ) -> Result<bool, Failure> {
        let query = [("columns", "consumer_details.channel_details.number")];
        let answer: Value = self.api.get(&queue.path(), &query, deadline).await?;
        let mut consumers = answer["consumer_details"].as_array().into_iter().flatten();
        Ok(consumers.any(|consumer| consumer["channel_details"]["number"].is_null()))
    }

    pub async fn details(&self, queues: &[&Queue], deadline: Instant) -> Details {
        let mut losing = Vec::from_iter(queues.iter().copied().filter(|it| loss::is_suspected(it)));
        losing.sort_by_key(|it| (it.consumers > Some(0), !it.is_full(), Reverse(it.undelivered())));
        let seems_stalled =
            |it: &&Queue| it.holds_messages() && it.consume_rate().get() == Some(0.0);
        let stalled = queues.iter().copied().filter(seems_stalled);
        let mut doubted = losing.clone();
        doubted.extend(stalled.filter(|it| !loss::is_suspected(it)));
        doubted.retain(|queue| queue.consumers > Some(0));
        let history =
            |queue, deadline| Undelivered::fetch(&self.api, queue, deadline).map_ok(Arc::new);
        let consumers = |queue, deadline| self.has_uncounted_consumer(queue, deadline);
        let (histories, uncounted) = tokio::join!(
            self.ask_each("history", &self.histories, losing, deadline, history),
            self.ask_each("consumers", &self.uncounted, doubted, deadline, consumers),
        );
        Details { histories, uncounted }
    }
}
