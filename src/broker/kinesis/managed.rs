//! The consumers whose positions AWS keeps to itself: Lambda functions and enhanced fan-out. Their
//! lag is in CloudWatch.

use std::time::{Duration, Instant};

use super::{Kinesis, words};
use crate::aws::{Mapping, Metric, Sample, resource_of};
use crate::model::{Backlog, Clock, Consumer, Member, Name, PartitionId, Reading, Vocabulary};

static FUNCTION_WORDS: Vocabulary = words("function", "", "enabled mapping");
static FAN_OUT_WORDS: Vocabulary = words("fan-out consumer", "", "subscriber");

/// A consumer that still lacks its age.
pub struct Managed {
    pub consumer: Consumer,
    metric: Metric,
}

/// The stream that a mapping reads, and the fan-out consumer through which it does.
pub fn source_of(mapping: &Mapping) -> Option<(&str, Option<&str>)> {
    let path = resource_of(&mapping.source_arn, "kinesis")?.strip_prefix("stream/")?;
    Some(match path.split_once("/consumer/") {
        Some((stream, consumer)) => (stream, consumer.split(':').next()),
        None => (path, None),
    })
}

impl Managed {
    pub fn function(mapping: &Mapping, stream: &str) -> Self {
        let name = &mapping.function;
        let member = Member { id: name.clone(), label: name.clone(), host: "Lambda".into() };
        let members = (&*mapping.state != "Disabled").then_some(member);
        let last_result = mapping.last_result.clone().map(|result| ("last result", result));
        let on_failure = mapping.on_failure_arn.as_deref().map(|arn| ("on failure", arn.into()));
        let facts = [
            Some(("state", mapping.state.clone())),
            last_result,
            on_failure,
            Some(("metric", "IteratorAge, over all of the function's sources".into())),
        ];
        let bare = name.split(':').next().unwrap_or_default();
        Self {
            consumer: Consumer {
                members: Reading::exact(members.into_iter().collect()),
                facts: facts.into_iter().flatten().collect(),
                ..Consumer::new(name.clone(), Some(stream.into()), &FUNCTION_WORDS)
            },
            metric: Metric {
                namespace: "AWS/Lambda",
                name: "IteratorAge",
                dimensions: vec![("FunctionName", bare.into())],
                is_sum: false,
            },
        }
    }

    pub fn fan_out(name: &Name, stream: &Name) -> Self {
        Self {
            consumer: Consumer::new(name.clone(), Some(stream.clone()), &FAN_OUT_WORDS),
            metric: Metric {
                namespace: "AWS/Kinesis",
                name: "SubscribeToShardEvent.MillisBehindLatest",
                dimensions: vec![("StreamName", stream.clone()), ("ConsumerName", name.clone())],
                is_sum: false,
            },
        }
    }
}

impl Kinesis {
    pub(super) async fn with_ages(&self, all: Vec<Managed>, deadline: Instant) -> Vec<Consumer> {
        let metrics: Vec<_> = all.iter().map(|managed| managed.metric.clone()).collect();
        let samples = self.metrics.latest(&metrics, deadline).await;
        let aged = |(managed, sample): (Managed, _)| {
            let (age, cause) = Sample::age(&sample, Duration::from_millis(1));
            let backlog = Backlog::new(PartitionId::new("all"));
            let backlog = Backlog { age, cause, clock: Clock::Broker, ..backlog };
            Consumer { partitions: vec![backlog], ..managed.consumer }
        };
        all.into_iter().zip(samples).map(aged).collect()
    }
}
