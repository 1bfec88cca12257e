//! `weir why --json`, `weir history --json` and `weir keys --json`.

use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use super::{rounded, time};
use crate::model::{ConsumerReport, HistoryPoint, HistoryReport, Incident, Precision, Unit};
use crate::ops::{HeavyKey, KeyCounts};

#[derive(Serialize)]
pub struct IncidentEntry<'a> {
    cause: &'static str,
    subject: &'a str,
    verdict: &'static str,
    summary: &'a str,
    since: Option<String>,
    since_precision: Option<Precision>,
    evidence: &'a [String],
    next_step: Option<&'a str>,
    consumers: Vec<Value>,
}

impl<'a> IncidentEntry<'a> {
    pub fn new(incident: &'a Incident, zone: &TimeZone) -> Self {
        let diagnosis = &incident.diagnosis;
        let consumer = |row: &ConsumerReport| {
            let (name, stream) = (&row.consumer.name, &row.consumer.stream);
            json!({"connection": row.connection, "name": name, "stream": stream, "verdict": row.verdict.word()})
        };
        Self {
            cause: diagnosis.cause.word(),
            subject: &incident.subject,
            verdict: incident.verdict().word(),
            summary: diagnosis.full_summary(),
            since: diagnosis.since.get().map(|at| time(at, zone)),
            since_precision: diagnosis.since.precision(),
            evidence: &diagnosis.evidence,
            next_step: Some(&*diagnosis.next_step).filter(|step| !step.is_empty()),
            consumers: incident.consumers().map(|row| consumer(row)).collect(),
        }
    }

    /// The same without any data from a record.
    pub fn without_data(incident: &'a Incident, zone: &TimeZone) -> Self {
        Self { summary: &incident.diagnosis.summary, ..Self::new(incident, zone) }
    }
}

pub fn history(row: &ConsumerReport, history: &HistoryReport, zone: &TimeZone) -> Value {
    let point = |point: &HistoryPoint| {
        let backlog = |unit| {
            point.backlog.filter(|_| row.consumer.words.unit == unit).map(|it| it.round() as u64)
        };
        json!({
            "time": time(point.at, zone),
            "messages": backlog(Unit::Messages),
            "bytes": backlog(Unit::Bytes),
            "age_seconds": point.age_seconds.map(rounded),
            "write_per_second": point.written.map(rounded),
            "consume_per_second": point.read.map(rounded),
        })
    };
    let events = history
        .events
        .iter()
        .map(|it| json!({"time": time(it.at, zone), "kind": it.kind.word(), "text": it.text}));
    let sources = history
        .sources
        .iter()
        .map(|it| json!({"name": it.name, "gives": it.gives, "problem": it.problem}));
    json!({
        "connection": row.connection,
        "name": row.consumer.name,
        "stream": row.consumer.stream,
        "points": Value::from_iter(history.points.iter().map(point)),
        "events": Value::from_iter(events),
        "sources": Value::from_iter(sources),
    })
}

pub fn keys(counts: &KeyCounts, heaviest: &[HeavyKey]) -> Value {
    let key = |it: &HeavyKey| {
        json!({
            "key": it.key,
            "partition": it.partition.as_str(),
            "records": it.records,
            "share": it.share,
            "partition_share": it.partition_share,
        })
    };
    json!({"keys": Value::from_iter(heaviest.iter().map(key)), "sampled": counts.sampled, "without_key": counts.without_key})
}
