//! Writes records to a topic: acknowledged by every in-sync replica, and in order through retries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::adapter::Kafka;
use super::ffi::{self, Code, Error, Handle, PRODUCER, Topic};
use super::limits::{GZIP_LEVEL, Limits, MAX_HUB_REQUEST};
use super::settings::Settings;
use super::timeouts::socket_timeout;
use super::{amqp, diagnose};
use crate::broker::{Delivery, Outgoing, Partitioner, Publish, Publisher};
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, PlanFinding, Record, Risk, Stream};
use crate::text::human;

/// Event Hubs throttles a write by holding its answer, and one that is given up on is sent twice.
const HUB_TIMEOUT: Duration = Duration::from_secs(60);
/// librdkafka reports on every record in time. This is for the case that it does not.
const REPORT_GRACE: Duration = Duration::from_secs(15);
const WARM_UP_TIMEOUT: Duration = Duration::from_millis(500);

static PARTITIONERS: [Partitioner; 3] = [
    Partitioner { name: "murmur2", used_by: "Java", place: ffi::murmur2 },
    Partitioner { name: "crc32", used_by: "librdkafka", place: ffi::crc32 },
    Partitioner { name: "fnv1a", used_by: "Sarama", place: ffi::fnv1a },
];

#[async_trait]
impl Publish for Kafka {
    fn partitioners(&self, _: &Stream) -> &'static [Partitioner] {
        &PARTITIONERS
    }

    fn keeps_times(&self, stream: &Stream) -> bool {
        let is_dated_by_broker =
            stream.settings.iter().any(|(_, value)| **value == *"LogAppendTime");
        !is_dated_by_broker && !self.is_event_hubs()
    }

    fn harm(&self, record: &Record) -> Option<(Risk, &'static str)> {
        let mut values = record.headers.iter().filter_map(|header| header.value.as_ref());
        (self.is_event_hubs() && values.any(|value| amqp::is_encoded(value))).then_some((
            Risk::PropertiesBecomeBytes,
            "a consumer on AMQP would get the properties as bytes, and no longer as text or numbers",
        ))
    }

    fn findings(&self) -> Vec<PlanFinding> {
        let text = "These writes count against the namespace's throughput, and may throttle its producers.";
        let warning = PlanFinding::warning("shares-throughput", text);
        if self.is_event_hubs() { vec![warning] } else { vec![] }
    }

    async fn open(
        &self,
        approved: &Approved,
        stream: &Stream,
        timeout: Duration,
    ) -> Result<Box<dyn Publisher>, Failure> {
        let name = &approved.target(&stream.name)?.stream;
        let limits = self.limits(stream).await;
        let timeout = if self.is_event_hubs() { timeout.max(HUB_TIMEOUT) } else { timeout };
        let handle = {
            let mut producers = self.producers.lock();
            producers.retain(|_, producer| producer.strong_count() > 0);
            let shared =
                producers.entry((approved.id().to_owned(), limits.batch_bytes())).or_default();
            let handle =
                shared.upgrade().map_or_else(|| self.open_producer(&limits, timeout), Ok)?;
            *shared = Arc::downgrade(&handle);
            handle
        };
        let topic = Topic::open(&handle, name)
            .map_err(|error| Failure::other(format!("cannot write to {name}: {error}")))?;
        Ok(Box::new(Producer { topic, settings: self.settings.clone(), limits, timeout }))
    }
}

impl Kafka {
    fn open_producer(&self, limits: &Limits, timeout: Duration) -> Result<Arc<Handle>, Failure> {
        // Some clusters deny idempotent writes. Order then takes one request at a time.
        let idempotence = self.settings.get("enable.idempotence").unwrap_or("true");
        let in_flight = if idempotence == "true" { "5" } else { "1" };
        let (max_request, request_timeout) = if self.is_event_hubs() {
            (MAX_HUB_REQUEST, HUB_TIMEOUT)
        } else {
            (1_000_000_000, timeout / 3)
        };
        let level = if limits.codec == "gzip" { GZIP_LEVEL.to_string() } else { "-1".to_owned() };
        let tuning = [
            ("acks", "all"),
            ("enable.idempotence", idempotence),
            ("max.in.flight.requests.per.connection", in_flight),
            ("compression.type", &limits.codec),
            ("compression.level", &level),
            ("batch.size", &limits.batch_bytes().to_string()),
            ("message.max.bytes", &max_request.to_string()),
            ("delivery.timeout.ms", &timeout.as_millis().clamp(100, i32::MAX as u128).to_string()),
            ("socket.timeout.ms", &socket_timeout(request_timeout)),
            ("linger.ms", "5"),
        ];
        let handle = self.settings.open_handle(PRODUCER, &tuning, Arc::default())?;
        // librdkafka asks for its producer id before it has a broker, and again after half a second
        // or on any metadata. The first answer names the brokers, and the second comes from one.
        let (asking, deadline) = (handle.clone(), Instant::now() + WARM_UP_TIMEOUT);
        tokio::task::spawn_blocking(move || (0..2).for_each(|_| asking.learn_topics(deadline)));
        Ok(handle)
    }
}

struct Producer {
    topic: Arc<Topic>,
    settings: Arc<Settings>,
    limits: Limits,
    timeout: Duration,
}

impl Publisher for Producer {
    fn validate(&self, record: &Outgoing) -> Option<String> {
        self.limits.validate(record)
    }

    fn send(&self, records: Vec<Outgoing>) -> BoxFuture<'static, Vec<Delivery>> {
        let count = records.len();
        let number = |record: &Outgoing| record.partition.as_ref()?.as_str().parse().ok();
        let records =
            records.into_iter().map(|record| (number(&record).unwrap_or(-1), record)).collect();
        let codes = tokio::time::timeout(self.timeout + REPORT_GRACE, self.topic.produce(records));
        let (timeout, topic, settings) = (self.timeout, self.topic.clone(), self.settings.clone());
        async move {
            let codes = codes.await.ok().and_then(Result::ok);
            let codes = codes.unwrap_or_else(|| vec![Code::MESSAGE_TIMED_OUT; count]);
            let denial = codes
                .contains(&Code::MESSAGE_TIMED_OUT)
                .then(|| diagnose::denial(&topic.lasting_errors(), &settings))
                .flatten();
            let outcome = |code| match (code, &denial) {
                (Code::MESSAGE_TIMED_OUT, Some(denial)) => Delivery::Failed(denial.clone()),
                _ => delivery(code, timeout),
            };
            codes.into_iter().map(outcome).collect()
        }
        .boxed()
    }
}

fn delivery(code: Code, timeout: Duration) -> Delivery {
    if code == Code::NONE {
        return Delivery::Confirmed;
    }
    let error = Error::from(code);
    if matches!(
        code,
        Code::TOO_LARGE | Code::BATCH_TOO_LARGE | Code::INVALID_RECORD | Code::INVALID_TIMESTAMP
    ) {
        let reason = format!("the broker answered \"{error}\" to the batch that it was in");
        return Delivery::Rejected(reason);
    }
    Delivery::Failed(if code == Code::MESSAGE_TIMED_OUT {
        let cause = format!("the target confirmed nothing for {}", human::setting(timeout));
        Failure::new(FailureKind::Unreachable, cause)
            .then("Check its leaders and in-sync replicas with `weir layout`.")
    } else if error.is_denial() {
        Failure::new(FailureKind::Denied, error.to_string())
            .then("Writing records needs Write on the topic.")
    } else {
        Failure::other(format!("the target answered \"{error}\""))
    })
}
