//! Queues as streams, as backlogs and as dead-letter queues.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;

use super::Sqs;
use super::queues::Queue;
use crate::broker::{Lag, QueueFacts};
use crate::model::{
    Backlog, Clock, Consumer, Failure, Name, Partition, PartitionId, Reading, Retention, Scope,
    Shape, Stream, Survey, Unit, Vocabulary,
};
use crate::text::human::{self, spelled};

static WORDS: Vocabulary = Vocabulary {
    stream: "queue",
    partition: "",
    position: "message id",
    consumer: "queue",
    member: "receiver",
    unit: Unit::Messages,
    shape: Shape::Queue,
    partition_details: &[],
};

pub fn whole_queue() -> PartitionId {
    PartitionId::new(0)
}

#[async_trait]
impl Lag for Sqs {
    /// SQS does not know who receives from a queue, so each queue stands for its own consumer.
    async fn survey(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        let only = scope.only_queue()?;
        let (mut survey, mut queues) = self.survey_queues(only, deadline).await?;
        if only.is_none() {
            for queue in queues.iter().filter(|_| survey.gaps.is_empty()) {
                if let Some((target, _)) =
                    queue.overflow().filter(|(it, _)| survey.stream(it).is_none())
                {
                    survey.dead_ends.push((
                        queue.name.clone(),
                        format!("its dead-letter queue {target} does not exist"),
                    ));
                }
            }
            // Old messages are what a dead-letter queue is for. Its own listing reports the gaps.
            let feeders = self.feeders(&queues, &mut vec![], deadline).await;
            queues.retain(|queue| !feeders.contains_key(&queue.name));
        }
        let ages = self.ages(&queues, deadline).await;
        survey.consumers =
            queues.iter().zip(ages).map(|(queue, age)| consumer(queue, age)).collect();
        Ok(survey)
    }
}

impl Sqs {
    pub(super) async fn survey_queues(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Survey, Vec<Arc<Queue>>), Failure> {
        let mut survey = Survey::new(Timestamp::now());
        let queues = match only {
            Some(name) => vec![self.queue(name, deadline).await?],
            None => self.all_queues(&mut survey.gaps, deadline).await?,
        };
        survey.requests = queues.len();
        survey.streams = queues.iter().map(|queue| Arc::new(stream(queue))).collect();
        Ok((survey, queues))
    }

    pub(super) async fn facts(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Vec<QueueFacts>, Vec<Failure>), Failure> {
        let mut gaps = vec![];
        let (all, queues) = match (self.all_queues(&mut gaps, deadline).await, only) {
            (all, Some(name)) => {
                let all =
                    all.map_err(|failure| gaps.push(failure.about("its sources are not known")));
                (all.unwrap_or_default(), vec![self.queue(name, deadline).await?])
            }
            (all, None) => all.map(|all| (all.clone(), all))?,
        };
        let (mut feeders, ages) =
            tokio::join!(self.feeders(&all, &mut gaps, deadline), self.ages(&queues, deadline));
        let facts = |(queue, (age, _)): (&Arc<Queue>, _)| QueueFacts {
            name: queue.name.clone(),
            incarnation: queue.incarnation(),
            messages: queue.visible(),
            in_flight: queue.in_flight(),
            age,
            feeders: feeders.remove(&queue.name).into_iter().flatten().collect(),
            ordered: queue.is_fifo(),
            overflow: queue.overflow(),
            tapping: None,
        };
        Ok((queues.iter().zip(ages).map(facts).collect(), gaps))
    }
}

fn facts_of(queue: &Queue) -> Vec<(&'static str, Name)> {
    let count = |reading: Reading<u64>| Some(spelled(&reading, |count| human::grouped(*count)));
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
        incarnation: queue.incarnation(),
        retention: queue.retention().map_or(Reading::unknown("SQS did not give it"), retention),
        depth: queue.visible(),
        note: (queue.in_flight().get().filter(|count| *count > 0))
            .map(|count| format!("about {} in flight", human::grouped(count)).into()),
        settings: facts_of(queue).into_iter().map(|(label, value)| (label.into(), value)).collect(),
        partitions: vec![Partition::new(whole_queue())],
        ..Stream::new(queue.name.clone(), &WORDS)
    }
}

fn consumer(queue: &Queue, (age, cause): (Reading<Duration>, Option<Name>)) -> Consumer {
    let backlog = Backlog {
        messages: queue.visible(),
        in_flight: queue.in_flight(),
        age,
        cause,
        clock: Clock::Broker,
        ..Backlog::new(whole_queue())
    };
    Consumer {
        facts: facts_of(queue).into(),
        partitions: vec![backlog],
        ..Consumer::new(queue.name.clone(), Some(queue.name.clone()), &WORDS)
    }
}
