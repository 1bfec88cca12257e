//! `weir streams --json` and `weir layout --json`.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{rounded, seconds};
use crate::model::{
    Detail, Partition, PartitionLoad, Position, Precision, Shape, ShardLoad, StreamReport, Unit,
    hash_of_key,
};

#[derive(Serialize)]
pub struct StreamsBody<'a> {
    pub streams: Vec<StreamEntry<'a>>,
}

#[derive(Serialize)]
pub struct StreamEntry<'a> {
    connection: &'a str,
    name: &'a str,
    kind: &'a str,
    internal: bool,
    application: Option<&'a str>,
    partitions: usize,
    closed_partitions: usize,
    settings: BTreeMap<&'a str, &'a str>,
    messages: Option<u64>,
    messages_precision: Option<Precision>,
    bytes: Option<u64>,
    write_per_second: Option<f64>,
    retention: Option<RetentionEntry>,
    consumers: Vec<&'a str>,
    partial: bool,
}

#[derive(Serialize)]
struct RetentionEntry {
    seconds: Option<f64>,
    bytes_per_partition: Option<u64>,
    compacted: bool,
}

#[derive(Default, Serialize)]
pub struct LayoutBody<'a> {
    connection: Option<&'a str>,
    stream: Option<&'a str>,
    retention: Option<RetentionEntry>,
    settings: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Value>,
    partitions: Vec<PartitionEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subscriptions: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bindings: Option<Vec<Value>>,
}

#[derive(Serialize)]
struct PartitionEntry<'a> {
    id: &'a str,
    start: Option<&'a str>,
    end: Option<&'a str>,
    messages: Option<u64>,
    write_per_second: Option<f64>,
    skew: Option<f64>,
    /// The adapter's own columns, such as `leader` and `in_sync`.
    #[serde(flatten)]
    details: serde_json::Map<String, Value>,
    #[serde(flatten)]
    lineage: Option<LineageEntry<'a>>,
    warning: Option<&'a str>,
    error: Option<&'a str>,
}

#[derive(Serialize)]
struct LineageEntry<'a> {
    open: bool,
    parents: Vec<&'a str>,
    hash_start: String,
    hash_end: String,
    bytes_per_second: Option<f64>,
    /// The share of whichever write limit is nearer.
    load: Option<f64>,
    load_basis: Option<&'a str>,
    hot: Option<bool>,
}

fn retention(report: &StreamReport) -> Option<RetentionEntry> {
    report.stream.retention.value().map(|retention| RetentionEntry {
        seconds: retention.time.map(seconds),
        bytes_per_partition: retention.bytes_per_partition,
        compacted: retention.compacted,
    })
}

impl<'a> StreamEntry<'a> {
    pub fn new(report: &'a StreamReport) -> Self {
        let stream = &report.stream;
        let retained_in = |unit| report.retained.get().filter(|_| stream.words.unit == unit);
        let messages = retained_in(Unit::Messages);
        Self {
            connection: &report.connection,
            name: &stream.name,
            kind: stream.words.stream,
            internal: stream.internal,
            application: report.application.as_deref(),
            partitions: if !stream.has_partitions() { 0 } else { stream.open_partitions().count() },
            closed_partitions: stream.partitions.len() - stream.open_partitions().count(),
            settings: stream.settings.iter().map(|(key, value)| (&**key, &**value)).collect(),
            messages,
            messages_precision: messages.and(report.retained.precision()),
            bytes: retained_in(Unit::Bytes),
            write_per_second: report.write_rate.get().map(rounded),
            retention: retention(report),
            consumers: report.consumers.iter().map(|(name, _)| &**name).collect(),
            partial: report.retained.has_gap(),
        }
    }
}

impl<'a> LayoutBody<'a> {
    pub fn new(report: &'a StreamReport) -> Self {
        let stream = &report.stream;
        let is_topic = stream.words.shape == Shape::Topic;
        let partitions =
            stream.partitions.iter().zip(&report.loads).filter(|_| stream.has_partitions());
        let subscription = |row: &Partition| {
            let own = [("name", json!(row.id)), ("warning", json!(row.warning))];
            let own = own.into_iter().map(|(key, value)| (key.to_owned(), value));
            Value::Object(own.chain(details(report, row)).collect())
        };
        Self {
            connection: Some(&report.connection),
            stream: Some(&stream.name),
            retention: retention(report),
            settings: stream.settings.iter().map(|(key, value)| (&**key, &**value)).collect(),
            key: None,
            subscriptions: is_topic.then(|| stream.partitions.iter().map(subscription).collect()),
            bindings: (!is_topic && !stream.has_partitions()).then(|| {
                stream
                    .partitions
                    .iter()
                    .map(|row| details(report, row).into_iter().collect())
                    .collect()
            }),
            partitions: partitions
                .map(|(partition, load)| entry(report, partition, load))
                .collect(),
        }
    }

    /// For a layout of only the shards that have held `key`.
    pub fn of_key(self, key: Option<&str>) -> Self {
        let shard = self.partitions.last().map(|partition| partition.id);
        let hash = |key: &str| hash_of_key(key.as_bytes()).to_string();
        Self {
            key: key.map(|key| json!({"key": key, "hash": hash(key), "partition": shard})),
            ..self
        }
    }
}

fn details(report: &StreamReport, partition: &Partition) -> serde_json::Map<String, Value> {
    let details = report.stream.words.partition_details.iter().zip(&partition.details).map(
        |(title, detail)| {
            let value = match detail {
                Detail::Missing => Value::Null,
                Detail::One(value) => json!(value),
                Detail::List(values) => json!(values),
            };
            (title.replace(' ', "_"), value)
        },
    );
    details.collect()
}

fn entry<'a>(
    report: &StreamReport,
    partition: &'a Partition,
    load: &PartitionLoad,
) -> PartitionEntry<'a> {
    let words = report.stream.words;
    PartitionEntry {
        id: partition.id.as_str(),
        start: partition.start.value().map(Position::as_str),
        end: partition.end.value().map(Position::as_str),
        messages: load.retained.get().filter(|_| words.unit == Unit::Messages),
        write_per_second: load.write_rate.get().map(rounded),
        skew: load.skew.map(rounded),
        details: details(report, partition),
        lineage: partition.lineage.as_deref().map(|lineage| LineageEntry {
            open: lineage.open,
            parents: lineage.parents.iter().map(|id| id.as_str()).collect(),
            hash_start: lineage.hash_start.to_string(),
            hash_end: lineage.hash_end.to_string(),
            bytes_per_second: lineage.intake.value().map(|it| rounded(it.bytes_per_second)),
            load: lineage.intake.value().map(|intake| rounded(intake.load())),
            load_basis: lineage.intake.value().map(|intake| &*intake.basis),
            hot: lineage.intake.value().map(ShardLoad::is_hot),
        }),
        warning: partition.warning.as_deref(),
        error: partition.end.reason().or(partition.start.reason()).map(|reason| &**reason),
    }
}
