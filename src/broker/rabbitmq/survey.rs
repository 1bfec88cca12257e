//! Queues as streams, with their bindings for a layout, and as backlogs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;

use super::estate::Estate;
use super::queue::{Queue, SETTLED};
use super::{RabbitMq, whole_queue};
use crate::broker::Lag;
use crate::model::{
    Backlog, Consumer, Detail, Failure, FailureKind, Flow, Member, Name, Partition, PartitionId,
    Precision, Reading, Retention, Scope, Shape, Stream, Survey, Unit, Vocabulary,
};
use crate::text::human::{self, grouped, spelled};

static WORDS: Vocabulary = Vocabulary {
    stream: "queue",
    partition: "binding",
    position: "message id",
    consumer: "queue",
    member: "consumer",
    unit: Unit::Messages,
    shape: Shape::Queue,
    partition_details: &["exchange", "type", "routing key", "arguments"],
};

static BACKLOG_WORDS: Vocabulary = Vocabulary { partition: "", partition_details: &[], ..WORDS };

/// Each call goes through every queue, however small its page.
const QUEUES_A_REQUEST: usize = 2;
const CALLS_AT_ONCE: usize = 4;
/// Only then is "at least as old as the queue has been idle" worth saying.
const LONG_IDLE: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
struct Tracking {
    #[serde(default)]
    offsets: serde_json::Value,
}

#[async_trait]
impl Lag for RabbitMq {
    async fn survey(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        let only = scope.only_queue()?;
        let (mut survey, estate) = self.streams(only, deadline).await?;
        // Holding messages is what these are for, and reading a stream leaves it as it is.
        let is_meant_to_drain = |queue: &Queue| {
            let is_parked = estate.feeders.contains_key(&queue.title)
                && queue.consumers.unwrap_or(0) == 0
                && !queue.has_dead_letter_exchange();
            !(is_parked || queue.is_delay || queue.is_stream())
        };
        let queues = estate
            .queues
            .iter()
            .filter(|it| only.map_or(is_meant_to_drain(it), |only| *only == it.title));
        survey.consumers = queues.map(|queue| consumer(queue, &estate, survey.at)).collect();
        Ok(survey)
    }
}

impl RabbitMq {
    pub(super) async fn streams(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Survey, Estate), Failure> {
        let estate = self.estate(false, deadline).await?;
        let queues = match only {
            Some(title) => vec![estate.queue(title)?],
            None => estate.queues.iter().collect(),
        };
        let streams = queues
            .into_iter()
            .map(|queue| self.with_offsets(queue, stream(queue, &estate), deadline));
        let survey = Survey {
            streams: stream::iter(Vec::from_iter(streams)).buffered(CALLS_AT_ONCE).collect().await,
            notices: estate.notices(),
            dead_ends: Vec::from_iter(estate.queues.iter().filter_map(|queue| {
                Some((queue.title.clone(), estate.topology.routes.dead_letters(queue)?.err()?))
            })),
            requests: estate.calls * estate.queues.len() / QUEUES_A_REQUEST,
            ..Survey::new(Timestamp::now())
        };
        Ok((survey, estate))
    }

    /// The list of a stream's consumers has only what was delivered, and only while they are connected.
    async fn with_offsets(
        &self,
        queue: &Queue,
        mut stream: Stream,
        deadline: Instant,
    ) -> Arc<Stream> {
        if queue.is_stream() {
            let ask = async {
                let path = ["stream", &queue.vhost, &queue.name, "tracking"];
                let Tracking { offsets } = self.api.get(&path, &[], deadline).await?;
                Ok(serde_json::from_value::<BTreeMap<Name, u64>>(offsets).unwrap_or_default())
            };
            match self.offsets.get(queue.title.clone(), ask).await {
                Ok(offsets) => stream.settings.extend(offsets.iter().map(|(name, at)| {
                    (format!("stored offset of {name}").into(), at.to_string().into())
                })),
                Err(failure) => {
                    let needs_plugin = failure.kind == FailureKind::NotFound;
                    let reason = if needs_plugin {
                        "they need rabbitmq_stream_management"
                    } else {
                        &failure.cause
                    };
                    stream
                        .settings
                        .push(("stored offsets".into(), format!("unknown: {reason}").into()));
                }
            }
        }
        Arc::new(stream)
    }
}

fn flow(queue: &Queue) -> Flow {
    // A counter is left out until it has counted something.
    let rate = |names: &[&str]| {
        let each = names
            .iter()
            .filter_map(|it| queue.message_stats[format!("{it}_details")]["rate"].as_f64());
        queue.ready().map(|_| each.fold(0.0, |sum, rate| sum + rate.max(0.0)))
    };
    Flow { settled: queue.settled(), write_rate: rate(&["publish"]), consume_rate: rate(&SETTLED) }
}

fn facts(queue: &Queue, estate: &Estate) -> Vec<(&'static str, Name)> {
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
        .filter(|_| queue.ready().get().is_some());
    let facts = [
        ("type", Some(queue.kind.clone())),
        (if queue.is_stream() { "retained" } else { "ready" }, count(queue.ready())),
        ("unacknowledged", count(queue.unacknowledged()).filter(|_| !queue.is_stream())),
        ("holds", (!limits.is_empty()).then(|| format!("{limits}, then {when_full}"))),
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
    let time = queue.limit("message-ttl").map(Duration::from_millis);
    Stream {
        depth: queue.ready(),
        write_rate: flow(queue).write_rate,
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

/// Only a classic queue tells, and only if the publisher dated the message.
pub fn age(queue: &Queue, now: Timestamp) -> Reading<Duration> {
    let since = |time: Timestamp| Duration::try_from(now.duration_since(time)).ok();
    let dated = queue.head_message_timestamp.as_i64().and_then(|time| match time {
        ..100_000_000_000 => Timestamp::from_second(time).ok(),
        _ => Timestamp::from_millisecond(time).ok(),
    });
    let idle = queue.idle_since.as_ref().and_then(|time| since(time.parse().ok()?));
    match (
        Reading::total([queue.ready(), queue.unacknowledged()]).get(),
        dated.and_then(since),
        idle,
    ) {
        (Some(0), ..) => Reading::exact(Duration::ZERO),
        (Some(_), Some(age), _) => Reading::Known(age, Precision::Approximate),
        (Some(_), _, Some(idle)) if idle > LONG_IDLE => Reading::Known(idle, Precision::AtLeast),
        _ => Reading::Absent,
    }
}

fn consumer(queue: &Queue, estate: &Estate, now: Timestamp) -> Consumer {
    let blank = Consumer::new(queue.title.clone(), Some(queue.title.clone()), &BACKLOG_WORDS);
    if queue.is_stream() {
        let problem =
            "RabbitMQ does not tell where a stream ends; its layout has the stored offsets";
        return Consumer { problem: Some(problem.into()), ..blank };
    }
    let (ready, limit) = (queue.ready().get().unwrap_or_default(), queue.limit("max-length"));
    let is_full = limit.is_some_and(|limit| ready >= limit && ready > 0);
    let backlog = Backlog {
        messages: queue.ready(),
        in_flight: queue.unacknowledged(),
        age: age(queue, now),
        flow: Some(Box::new(flow(queue))),
        cause: is_full.then(|| match queue.evicts_when_full() {
            true => "it is full, so each new message pushes out the oldest".into(),
            false => "it is full, and refuses new messages".into(),
        }),
        ..Backlog::new(whole_queue())
    };
    // Listing who they are would cost as much again as the queues.
    let member = |number: u64| {
        let id = Name::from(format!("consumer {}", number + 1));
        Member { label: id.clone(), id, host: "host unknown".into() }
    };
    let dead_end = estate.topology.routes.dead_letters(queue).and_then(Result::err);
    Consumer {
        members: match queue.consumers {
            Some(count) => Reading::exact((0..count).map(member).collect()),
            None => Reading::unknown("RabbitMQ has no figures for the queue yet"),
        },
        facts: facts(queue, estate).into(),
        caveat: dead_end.map(|why| format!("what it rejects is dropped, since {why}").into()),
        partitions: vec![backlog],
        ..blank
    }
}
