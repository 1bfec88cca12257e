//! `dlq list` and `dlq causes`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::model::Precision;
use crate::ops::DeadLetterQueue;
use crate::payload::dead_letter::Causes;

#[derive(Serialize)]
pub struct QueuesBody<'a> {
    pub queues: Vec<QueueEntry<'a>>,
}

#[derive(Serialize)]
pub struct QueueEntry<'a> {
    connection: &'a str,
    name: &'a str,
    messages: Option<u64>,
    messages_precision: Option<Precision>,
    redriven: Option<u64>,
    dropped: Option<u64>,
    new_last_hour: Option<u64>,
    last_arrival: Option<String>,
    in_flight: Option<u64>,
    age_seconds: Option<f64>,
    sources: &'a [String],
    partial: bool,
}

impl<'a> QueueEntry<'a> {
    pub fn new(connection: &'a str, queue: &'a DeadLetterQueue, zone: &TimeZone) -> Self {
        Self {
            connection,
            name: &queue.name,
            messages: queue.messages.get(),
            messages_precision: queue.messages.precision(),
            redriven: queue.redriven.get(),
            dropped: queue.dropped.get(),
            new_last_hour: queue.new_last_hour.get(),
            last_arrival: queue.last_arrival.get().map(|at| super::time(at, zone)),
            in_flight: queue.in_flight.get(),
            age_seconds: queue.age.get().map(super::seconds),
            sources: &queue.sources,
            partial: queue.is_partial,
        }
    }
}

#[derive(Serialize)]
pub struct CausesBody<'a> {
    connection: &'a str,
    name: &'a str,
    messages: u64,
    ungrouped: u64,
    first_seen: Option<String>,
    last_seen: Option<String>,
    causes: Vec<CauseEntry<'a>>,
}

#[derive(Serialize)]
struct CauseEntry<'a> {
    id: String,
    count: u64,
    count_precision: Precision,
    error: Option<&'a str>,
    message: Option<&'a str>,
    first_seen: Option<String>,
    last_seen: Option<String>,
    histogram: &'a [u64],
    origins: &'a BTreeSet<String>,
    example: Example<'a>,
}

#[derive(Serialize)]
struct Example<'a> {
    partition: &'a str,
    offset: &'a str,
    message: Option<&'a str>,
}

impl<'a> CausesBody<'a> {
    pub fn new(connection: &'a str, name: &'a str, causes: &'a Causes, zone: &TimeZone) -> Self {
        let time = |at: Option<Timestamp>| at.map(|at| super::time(at, zone));
        let entries = causes.causes.iter().map(|cause| CauseEntry {
            id: cause.id.to_string(),
            count: cause.count,
            count_precision: cause.precision,
            error: cause.error.as_deref(),
            message: cause.pattern.as_deref(),
            first_seen: time(cause.first_seen),
            last_seen: time(cause.last_seen),
            histogram: &cause.histogram,
            origins: &cause.origins,
            example: Example {
                partition: cause.example.0.as_str(),
                offset: cause.example.1.as_str(),
                message: cause.example_message.as_deref(),
            },
        });
        Self {
            connection,
            name,
            messages: causes.total,
            ungrouped: causes.ungrouped,
            first_seen: time(causes.period.map(|period| period.0)),
            last_seen: time(causes.period.map(|period| period.1)),
            causes: entries.collect(),
        }
    }
}
