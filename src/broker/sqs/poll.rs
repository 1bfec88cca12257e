//! Queues as streams, as backlogs and as dead-letter queues.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;

use super::adapter::Sqs;
use super::queues::{Queue, whole_queue};
use super::sources::DlqSources;
use super::{ages, history};
use crate::broker::{Lag, QueueFacts, other_origins};
use crate::model::{
    Capability, Consumer, Failure, Histories, HistoryRequest, Name, Partition, Parts, Poll,
    Reading, Retention, Scope, Shape, Stream, Unit, Vocabulary,
};
use crate::payload::dead_letter::has_queue_name;
use crate::text::human::{self, format_reading};

static WORDS: Vocabulary = Vocabulary {
    stream: "queue",
    parts: Parts::Whole,
    position: "message id",
    consumer: "queue",
    member: "receiver",
    unit: Unit::Messages,
    shape: Shape::Queue,
    capabilities: &[Capability::Read],
    partition_details: &[],
};

/// SQS bills each request, so one counts as this many in the request budget.
const REQUEST_WEIGHT: usize = 4;

#[async_trait]
impl Lag for Sqs {
    async fn history(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        history::of(&self.metrics, requests, deadline).await
    }

    /// SQS does not know who receives from a queue, so each queue stands for its own consumer.
    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let only = scope.only_queue()?;
        let (mut poll, queues) = self.poll_queues(only, deadline).await?;
        if only.is_none() && poll.gaps.is_empty() {
            for queue in &queues {
                if let Some((target, _)) = queue.overflow()
                    && poll.stream(&target).is_none()
                {
                    let why = format!("its dead-letter queue {target} does not exist");
                    poll.dead_ends.push((queue.name.clone(), why));
                }
            }
        }
        let mut unknown = vec![];
        let sources = async {
            if only.is_some() {
                return DlqSources::new();
            }
            self.sources.find(&queues, &mut unknown, deadline).await
        };
        let samples = ages::samples(&self.metrics, &queues, deadline);
        let (sources, samples) = tokio::join!(sources, samples);
        // Every queue has its row and its figures all the same, so these are not gaps.
        poll.notices.extend(unknown.iter().map(|it| human::capitalised(&it.to_string())));
        let rows = queues.iter().zip(&samples);
        poll.consumers = rows.map(|(queue, sample)| consumer(queue, sample, &sources)).collect();
        Ok(poll)
    }
}

impl Sqs {
    pub async fn poll_queues(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Poll, Vec<Arc<Queue>>), Failure> {
        let mut poll = Poll::new(Timestamp::now());
        let queues = match only {
            Some(name) => vec![self.queues.get(name, deadline).await?],
            None => self.queues.all(&mut poll.gaps, deadline).await?,
        };
        poll.requests = queues.len() * REQUEST_WEIGHT;
        poll.streams = queues.iter().map(|queue| Arc::new(stream(queue))).collect();
        Ok((poll, queues))
    }

    pub async fn facts(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Vec<QueueFacts>, Vec<Failure>), Failure> {
        let mut gaps = vec![];
        let (all, queues) = match (self.queues.all(&mut gaps, deadline).await, only) {
            (all, None) => all.map(|all| (all.clone(), all))?,
            (all, Some(name)) => {
                gaps.extend(all.clone().err().map(|it| it.about("its sources are not known")));
                (all.unwrap_or_default(), vec![self.queues.get(name, deadline).await?])
            }
        };
        let (sources, samples) = tokio::join!(
            self.sources.find(&all, &mut gaps, deadline),
            ages::samples(&self.metrics, &queues, deadline)
        );
        // Only a queue that nothing is known to feed can be one that a framework shares.
        let origins = |queue: &Queue| {
            let is_shared = !sources.contains_key(&queue.name) && has_queue_name(&queue.name);
            let alike = all.iter().filter(|other| other.is_fifo() == queue.is_fifo());
            other_origins(&queue.name, is_shared && gaps.is_empty(), alike.map(|other| &other.name))
        };
        let facts = |(queue, sample): (&Arc<Queue>, _)| QueueFacts {
            other_origins: only.map(|_| origins(queue)).unwrap_or_default(),
            name: queue.name.clone(),
            unique_id: queue.unique_id(),
            messages: queue.visible(),
            in_flight: queue.in_flight(),
            age: ages::backlog(queue, sample, takes_dead_letters(queue, &sources)).age,
            sources: sources.get(&queue.name).into_iter().flatten().cloned().collect(),
            ordered: queue.is_fifo(),
            overflow: queue.overflow(),
            subscription_facts: None,
        };
        let facts = queues.iter().zip(&samples).map(facts).collect();
        Ok((facts, gaps))
    }
}

fn settings(queue: &Queue) -> Vec<(&'static str, Name)> {
    let count =
        |reading: Reading<u64>| Some(format_reading(&reading, |count| human::grouped(*count)));
    let overflow = |(target, most)| format!("{target}, after {}", human::counted(most, "receive"));
    let facts = [
        ("type", Some(if queue.is_fifo() { "FIFO" } else { "standard" }.to_owned())),
        ("in flight", count(queue.in_flight())),
        ("delayed", count(queue.delayed())),
        ("visibility timeout", queue.visibility_timeout().map(human::setting)),
        ("dead letters", queue.overflow().map(overflow)),
    ];
    facts.into_iter().filter_map(|(label, value)| Some((label, value?.into()))).collect()
}

fn stream(queue: &Queue) -> Stream {
    let retention = |time| Reading::exact(Retention { time: Some(time), ..Retention::default() });
    Stream {
        unique_id: queue.unique_id(),
        retention: queue.retention().map_or(Reading::unknown("SQS did not give it"), retention),
        depth: queue.visible(),
        note: (queue.in_flight().get().filter(|count| *count > 0))
            .map(|count| format!("about {} in flight", human::grouped(count)).into()),
        settings: settings(queue).into_iter().map(|(label, value)| (label.into(), value)).collect(),
        partitions: vec![Partition::new(whole_queue())],
        ..Stream::new(queue.name.clone(), &WORDS)
    }
}

/// Only a message that SQS itself has moved keeps the time at which it was first sent.
fn takes_dead_letters(queue: &Queue, sources: &DlqSources) -> bool {
    sources.get(&queue.name).into_iter().flatten().any(|source| source.target.is_some())
}

fn consumer(queue: &Queue, sample: &ages::Answer, sources: &DlqSources) -> Consumer {
    let names = sources.get(&queue.name).map(|sources| human::list(sources, 3));
    Consumer {
        facts: settings(queue).into(),
        partitions: vec![ages::backlog(queue, sample, takes_dead_letters(queue, sources))],
        holding: names.map(|names| format!("it receives the dead letters of {names}").into()),
        ..Consumer::new(queue.name.clone(), Some(queue.name.clone()), &WORDS)
    }
}
