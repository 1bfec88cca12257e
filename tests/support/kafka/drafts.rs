//! Records spelled out in full, to write and to compare with.

use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};

use super::Cluster;
use crate::support::PATIENCE;

pub const BY_KEY: i32 = -1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    pub partition: i32,
    pub millisecond: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

pub fn draft(value: impl AsRef<[u8]>) -> Draft {
    Draft { value: Some(value.as_ref().to_vec()), ..Draft::default() }
}

impl Draft {
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.to_owned(), Some(value.as_ref().to_vec())));
        self
    }
}

pub fn write(kafka: &Cluster, topic: &str, drafts: impl IntoIterator<Item = Draft>) {
    write_by("murmur2", kafka, topic, drafts);
}

/// librdkafka's `partitioner` places each draft whose partition is [`BY_KEY`].
pub fn write_by(
    partitioner: &str,
    kafka: &Cluster,
    topic: &str,
    drafts: impl IntoIterator<Item = Draft>,
) {
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", &kafka.address)
        .set("enable.idempotence", "true")
        .set("message.max.bytes", "20000000")
        .set("partitioner", partitioner)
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

impl Draft {
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().to_vec()), ..self }
    }

    pub fn on(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    pub fn at(self, millisecond: i64) -> Self {
        Self { millisecond: Some(millisecond), ..self }
    }

    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap()).unwrap()
    }

    pub fn header_text(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(found, _)| found == name)?;
        Some(str::from_utf8(value.as_deref().unwrap()).unwrap())
    }

    fn of(record: &OwnedMessage) -> Self {
        let headers = record.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: record.partition(),
            millisecond: record.timestamp().to_millis(),
            key: record.key().map(<[u8]>::to_vec),
            value: record.payload().map(<[u8]>::to_vec),
            headers: headers
                .map(|header| (header.key.to_owned(), header.value.map(<[u8]>::to_vec)))
                .collect(),
        }
    }
}

/// All that the topic's first `partitions` hold, one after the other.
pub fn read(kafka: &Cluster, topic: &str, partitions: i32) -> Vec<Draft> {
    let records = (0..partitions).flat_map(|partition| kafka.records(topic, partition));
    records.map(|record| Draft::of(&record)).collect()
}
