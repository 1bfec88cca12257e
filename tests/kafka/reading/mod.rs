//! `weir read` and `weir dlq`.

mod dead_letters;
mod payloads;
mod ranges;
mod registry;
mod schemas;

use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;

use crate::support::PATIENCE;
use crate::support::kafka::Cluster;
use crate::support::weir::Outcome;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/reading");

#[derive(Clone, Default)]
struct Draft {
    partition: i32,
    millisecond: Option<i64>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
}

fn draft(value: impl AsRef<[u8]>) -> Draft {
    Draft { value: Some(value.as_ref().to_vec()), ..Draft::default() }
}

impl Draft {
    fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.to_owned(), Some(value.as_ref().to_vec())));
        self
    }
}

fn write(kafka: &Cluster, topic: &str, drafts: impl IntoIterator<Item = Draft>) {
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", &kafka.address)
        .set("enable.idempotence", "true")
        .set("message.max.bytes", "20000000")
        .create()
        .unwrap();
    for draft in drafts {
        let headers =
            draft.headers.iter().map(|(key, value)| Header { key, value: value.as_ref() });
        let mut record = BaseRecord::<[u8], [u8]>::to(topic)
            .partition(draft.partition)
            .headers(headers.fold(OwnedHeaders::new(), OwnedHeaders::insert));
        (record.key, record.payload) = (draft.key.as_deref(), draft.value.as_deref());
        record.timestamp = draft.millisecond;
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// `partition:offset` of each line, with spaces between.
fn places(outcome: &Outcome) -> String {
    let place = |line: &Value| format!("{}:{}", line["partition"], line["offset"]).replace('"', "");
    lines(&outcome.stdout).iter().map(place).collect::<Vec<_>>().join(" ")
}
