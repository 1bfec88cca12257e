//! One look at the queues, each as a stream with its bindings for a layout.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;

use super::api::Traffic;
use super::details::Offsets;
use super::estate::Estate;
use super::queue::Queue;
use super::{RabbitMq, backlog, loss};
use crate::broker::Lag;
use crate::model::{
    Detail, Failure, FailureKind, Name, Partition, PartitionId, Reading, Retention, Scope, Shape,
    Stream, Survey, Unit, Vocabulary,
};
use crate::text::human::{self, grouped, spelled};

pub static WORDS: Vocabulary = Vocabulary {
    stream: "queue",
    partition: "binding",
    position: "message id",
    consumer: "queue",
    member: "consumer",
    unit: Unit::Messages,
    shape: Shape::Queue,
    partition_details: &["exchange", "type", "routing key", "arguments"],
};

/// Each call goes through every queue, however small its page.
const QUEUES_A_REQUEST: usize = 2;

#[async_trait]
impl Lag for RabbitMq {
    async fn survey(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        let (only, before) = (scope.only_queue()?, self.api.traffic());
        let (mut survey, estate) = self.streams(only, deadline).await?;
        let wanted = estate.queues.iter().filter(|it| only.is_none_or(|only| *only == it.title));
        // A stream has no figure for a row, so it is named in a notice unless it was asked for.
        let (streams, queues): (Vec<_>, Vec<_>) =
            wanted.partition(|queue| queue.is_stream() && only.is_none());
        if !streams.is_empty() {
            survey.notices.push(format!(
                "RabbitMQ does not tell the lag on streams, so there is no row for {}",
                human::list(streams.iter().map(|stream| &stream.title), 3)
            ));
        }
        if estate.topology.may_lack_vhosts {
            survey.notices.push(
                "without the tag monitoring, this user cannot tell whether there are other virtual hosts"
                    .to_owned(),
            );
        }
        let details = self.details(&queues, deadline).await;
        let row = |queue: &&Queue| backlog::consumer(queue, &estate, &details, survey.at);
        survey.consumers = queues.iter().map(row).collect();
        survey.requests = self.cost(&estate, before);
        Ok(survey)
    }
}

impl RabbitMq {
    /// In requests, for what has been asked since `before`.
    fn cost(&self, estate: &Estate, before: Traffic) -> usize {
        let now = self.api.traffic();
        let listing = estate.calls * estate.queues.len() / QUEUES_A_REQUEST;
        let requests = listing + (now.calls - before.calls) as usize;
        requests.max(self.watch.requests_for(now.bytes - before.bytes))
    }

    pub(super) async fn streams(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Survey, Estate), Failure> {
        let before = self.api.traffic();
        let estate = self.estate(false, deadline).await?;
        let queues = match only {
            Some(title) => vec![estate.queue(title)?],
            None => estate.queues.iter().collect(),
        };
        let offsets = self.offsets(&queues, deadline).await;
        let streams = queues.into_iter().map(|queue| {
            let mut stream = stream(queue, &estate);
            stream.settings.extend(offsets.get(&queue.title).into_iter().flat_map(stored_offsets));
            Arc::new(stream)
        });
        let survey = Survey {
            streams: streams.collect(),
            gaps: estate.gap.iter().cloned().collect(),
            notices: estate.notices(),
            dead_ends: Vec::from_iter(estate.queues.iter().filter_map(|queue| {
                Some((queue.title.clone(), estate.topology.routes.dead_letters(queue)?.err()?))
            })),
            requests: self.cost(&estate, before),
            ..Survey::new(Timestamp::now())
        };
        Ok((survey, estate))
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

pub fn facts(queue: &Queue, estate: &Estate) -> Vec<(&'static str, Name)> {
    let count = |reading: Reading<u64>| Some(spelled(&reading, |count| grouped(*count)));
    let when_full = if queue.evicts_when_full() { "drops the oldest" } else { "refuses more" };
    let limits =
        [queue.limit("max-length").map(grouped), queue.limit("max-length-bytes").map(human::bytes)];
    let limits = Vec::from_iter(limits.into_iter().flatten()).join(" or ");
    let route = estate.topology.routes.dead_letters(queue).map(|route| match route {
        Ok(queues) => format!("to {}", human::list(queues, 3)),
        Err(why) => format!("dropped, since {why}"),
    });
    let returns = queue
        .returns_allowed(estate.topology.major_version)
        .filter(|_| queue.has_reported_delivery_limit(estate.topology.major_version));
    let facts = [
        ("type", Some(queue.kind.clone())),
        (if queue.is_stream() { "retained" } else { "ready" }, count(queue.ready())),
        ("unacknowledged", count(queue.unacknowledged()).filter(|_| !queue.is_stream())),
        ("holds", (!limits.is_empty()).then(|| format!("{limits}, then {when_full}"))),
        ("delay", queue.ttl().filter(|_| queue.is_delay()).map(human::setting)),
        ("delivery limit", returns.map(grouped)),
        ("dead letters", route),
    ];
    facts.into_iter().filter_map(|(label, value)| Some((label, value?.into()))).collect()
}

fn stream(queue: &Queue, estate: &Estate) -> Stream {
    let routes = &estate.topology.routes;
    let bindings = routes.bindings_of(queue).into_iter().enumerate().map(|(index, binding)| {
        let arguments = binding
            .arguments
            .as_object()
            .filter(|it| !it.is_empty())
            .map(|_| binding.arguments.to_string());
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
    Stream {
        depth: queue.ready(),
        write_rate: queue.write_rate(),
        retention: match queue.is_stream() {
            true => Reading::Absent,
            false => Reading::exact(Retention { time, ..Retention::default() }),
        },
        note: match (routes.dead_letters(queue), estate.feeders.get(&queue.title)) {
            (Some(Err(_)), _) => Some("its dead letters are dropped".into()),
            (_, Some(feeders)) => {
                Some(format!("dead letters of {}", human::list(feeders, 2)).into())
            }
            _ => queue.is_stream().then(|| "stream".into()),
        },
        settings: facts(queue, estate)
            .into_iter()
            .map(|(label, value)| (label.into(), value))
            .collect(),
        partitions: bindings.collect(),
        ..Stream::new(queue.title.clone(), &WORDS)
    }
}
