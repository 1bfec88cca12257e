//! Polls the queues. Each is shown as a stream, with its bindings in place of partitions.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;

use super::adapter::{RabbitMq, WORDS};
use super::api::Traffic;
use super::inventory::{Freshness, Inventory};
use super::queue::{Offsets, Queue};
use super::{backlog, loss};
use crate::broker::Lag;
use crate::model::{
    Detail, Failure, FailureKind, Histories, HistoryRequest, Name, Partition, PartitionId, Poll,
    Reading, Retention, Scope, Stream,
};
use crate::text::human;

/// Listing this many queues counts as one request. Each call goes through every queue, however
/// small its page.
const QUEUES_PER_REQUEST: usize = 2;

#[async_trait]
impl Lag for RabbitMq {
    async fn history(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        self.histories(requests, deadline).await
    }

    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let only = scope.only_queue()?;
        let before = self.api.traffic();
        let (mut poll, inventory) = self.streams(only, deadline).await?;
        let wanted = inventory.queues.iter().filter(|it| only.is_none_or(|only| *only == it.title));
        // A stream has no figure for a row, so it is named in a notice unless it was asked for.
        let (streams, queues): (Vec<_>, Vec<_>) =
            wanted.partition(|queue| queue.is_stream() && only.is_none());
        if !streams.is_empty() {
            poll.notices.push(format!(
                "RabbitMQ does not report the lag on streams, so there is no row for {}",
                human::list(streams.iter().map(|stream| &stream.title), 3)
            ));
        }
        if inventory.topology.may_lack_vhosts {
            poll.notices.push(
                "without the tag monitoring, this user cannot tell whether there are other virtual hosts"
                    .to_owned(),
            );
        }
        let details = self.details(&queues, deadline).await;
        let row = |queue: &&Queue| backlog::consumer(queue, &inventory, &details, poll.at);
        poll.consumers = queues.iter().map(row).collect();
        poll.requests = self.cost(&inventory, before);
        Ok(poll)
    }
}

impl RabbitMq {
    /// What the calls since `before` are worth in requests.
    fn cost(&self, inventory: &Inventory, before: Traffic) -> usize {
        let now = self.api.traffic();
        let listing = inventory.calls * inventory.queues.len() / QUEUES_PER_REQUEST;
        let requests = listing + (now.calls - before.calls) as usize;
        requests.max(self.watch.requests_for(now.bytes - before.bytes))
    }

    pub async fn streams(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Poll, Inventory), Failure> {
        let before = self.api.traffic();
        let inventory = self.inventory(Freshness::Cached, deadline).await?;
        let queues = match only {
            Some(title) => vec![inventory.queue(title)?],
            None => inventory.queues.iter().collect(),
        };
        let offsets = self.offsets(&queues, deadline).await;
        let streams = queues.into_iter().map(|queue| {
            let mut stream = stream(queue, &inventory);
            stream.settings.extend(offsets.get(&queue.title).into_iter().flat_map(stored_offsets));
            Arc::new(stream)
        });
        let poll = Poll {
            streams: streams.collect(),
            gaps: inventory.gap.iter().cloned().collect(),
            notices: Vec::from_iter(inventory.hidden_notice()),
            dead_ends: Vec::from_iter(inventory.queues.iter().filter_map(|queue| {
                Some((queue.title.clone(), inventory.topology.routes.dead_letters(queue)?.err()?))
            })),
            requests: self.cost(&inventory, before),
            ..Poll::new(Timestamp::now())
        };
        Ok((poll, inventory))
    }
}

fn stored_offsets(offsets: &Result<Offsets, Failure>) -> Vec<(Name, Name)> {
    let why = match offsets {
        Ok(offsets) => {
            let setting = |(name, at): (_, &u64)| {
                (format!("stored offset of {name}").into(), at.to_string().into())
            };
            return offsets.iter().map(setting).collect();
        }
        Err(failure) if failure.kind == FailureKind::NotFound => {
            "they need rabbitmq_stream_management"
        }
        Err(failure) => &failure.cause,
    };
    vec![("stored offsets".into(), format!("unknown: {why}").into())]
}

fn stream(queue: &Queue, inventory: &Inventory) -> Stream {
    let routes = &inventory.topology.routes;
    let bindings = routes.bindings_of(queue).into_iter().enumerate().map(|(index, binding)| {
        let has_arguments = binding.arguments.as_object().is_some_and(|it| !it.is_empty());
        let arguments = has_arguments.then(|| binding.arguments.to_string());
        let details = [
            Some(if binding.source.is_empty() { "(default)" } else { &binding.source }),
            routes.kind_of(&queue.vhost, &binding.source),
            Some(&*binding.routing_key).filter(|key| !key.is_empty()),
            arguments.as_deref(),
        ];
        let details =
            details.map(|it| it.map_or(Detail::Missing, |text| Detail::One(text.into()))).into();
        Partition { details, ..Partition::new(PartitionId::new(index + 1)) }
    });
    let time = loss::harmful_ttl(queue);
    let facts = backlog::facts(queue, inventory).into_iter();
    Stream {
        depth: queue.ready(),
        write_rate: queue.write_rate(),
        retention: if queue.is_stream() {
            Reading::Absent
        } else {
            Reading::exact(Retention { time, ..Retention::default() })
        },
        note: match (routes.dead_letters(queue), inventory.sources.get(&queue.title)) {
            (Some(Err(_)), _) => Some("its dead letters are dropped".into()),
            (_, Some(sources)) => {
                Some(format!("dead letters of {}", human::list(sources, 2)).into())
            }
            _ => queue.is_stream().then(|| "stream".into()),
        },
        settings: facts.map(|(label, value)| (label.into(), value)).collect(),
        partitions: bindings.collect(),
        ..Stream::new(queue.title.clone(), &WORDS)
    }
}
