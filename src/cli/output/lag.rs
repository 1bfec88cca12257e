//! `weir lag --json`.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::{ErrorEntry, rounded, seconds};
use crate::model::{
    Backlog, Clock, ConsumerReport, ExpiryBasis, LowPriority, PartitionStatus, Position, Precision,
    Trend,
};

#[derive(Serialize)]
pub struct Body<'a> {
    pub consumers: Vec<ConsumerEntry<'a>>,
    pub notices: Vec<ErrorEntry<'a>>,
}

#[derive(Serialize)]
pub struct ConsumerEntry<'a> {
    connection: &'a str,
    name: &'a str,
    kind: &'a str,
    stream: Option<&'a str>,
    measured_at: &'a str,
    verdict: &'a str,
    state: &'a str,
    low_priority: Option<&'a str>,
    reason: &'a str,
    cause: Option<&'a str>,
    since: Option<String>,
    since_precision: Option<Precision>,
    messages: Option<u64>,
    messages_precision: Option<Precision>,
    bytes: Option<u64>,
    in_flight: Option<u64>,
    age_seconds: Option<f64>,
    age_precision: Option<Precision>,
    expired: Option<u64>,
    lost_at: Option<String>,
    partial: bool,
    budget_seconds: f64,
    observed_seconds: f64,
    write_per_second: Option<f64>,
    consume_per_second: Option<f64>,
    trend: Option<Trend>,
    catch_up_seconds: Option<f64>,
    expires_in_seconds: Option<f64>,
    expiry_basis: Option<ExpiryBasis>,
    starved_by: Option<&'a str>,
    worst_partition: Option<&'a str>,
    details: BTreeMap<&'a str, &'a str>,
    members: Option<Vec<MemberEntry<'a>>>,
    members_precision: Option<Precision>,
    partitions: Vec<PartitionEntry<'a>>,
}

#[derive(Serialize)]
struct MemberEntry<'a> {
    id: &'a str,
    name: &'a str,
    host: &'a str,
}

#[derive(Serialize)]
struct PartitionEntry<'a> {
    id: &'a str,
    verdict: &'a str,
    position: Option<&'a str>,
    start: Option<&'a str>,
    end: Option<&'a str>,
    messages: Option<u64>,
    messages_precision: Option<Precision>,
    bytes: Option<u64>,
    age_seconds: Option<f64>,
    age_clock: Option<Clock>,
    expired: Option<u64>,
    owner: Option<&'a str>,
    note: Option<&'a str>,
    error: Option<&'a str>,
}

impl<'a> ConsumerEntry<'a> {
    pub fn new(report: &'a ConsumerReport, measured_at: &'a str, zone: &TimeZone) -> Self {
        let (consumer, diagnosis) = (&report.consumer, report.diagnosis.as_deref());
        let partitions = consumer.partitions.iter().zip(&report.statuses);
        Self {
            connection: &report.connection,
            name: &consumer.name,
            kind: consumer.words.consumer,
            stream: consumer.stream.as_deref(),
            measured_at,
            verdict: report.verdict.word(),
            state: report.state.word(),
            low_priority: report.low_priority.map(LowPriority::word),
            reason: &report.reason,
            cause: diagnosis.map(|it| it.cause.word()),
            since: diagnosis.and_then(|it| it.since.get()).map(|at| super::time(at, zone)),
            since_precision: diagnosis.and_then(|it| it.since.precision()),
            messages: report.messages.get(),
            messages_precision: report.messages.precision(),
            bytes: report.bytes.get(),
            in_flight: consumer
                .partitions
                .iter()
                .filter_map(|b| b.in_flight.get())
                .reduce(|a, b| a + b),
            age_seconds: report.age.get().map(seconds),
            age_precision: report.age.precision(),
            expired: report.expired.get(),
            lost_at: report.loss.as_ref().map(|loss| super::time(loss.seen_at, zone)),
            partial: report.is_partial(),
            budget_seconds: seconds(report.budget),
            observed_seconds: seconds(report.observed),
            write_per_second: report.write_rate.get().map(rounded),
            consume_per_second: report.consume_rate.get().map(rounded),
            trend: report.trend,
            catch_up_seconds: report.catch_up.map(seconds),
            expires_in_seconds: report.expiry.map(|expiry| seconds(expiry.within)),
            expiry_basis: report.expiry.map(|expiry| expiry.basis),
            starved_by: report.starved_by.as_deref(),
            worst_partition: report.worst_backlog().map(|backlog| backlog.partition.as_str()),
            details: consumer.facts.iter().map(|(label, value)| (*label, &**value)).collect(),
            members: consumer.members.value().map(|members| {
                members
                    .iter()
                    .map(|m| MemberEntry { id: &m.id, name: &m.label, host: &m.host })
                    .collect()
            }),
            members_precision: consumer.members.precision(),
            partitions: partitions
                .map(|(backlog, status)| partition(report, backlog, status))
                .collect(),
        }
    }
}

fn partition<'a>(
    report: &'a ConsumerReport,
    backlog: &'a Backlog,
    status: &PartitionStatus,
) -> PartitionEntry<'a> {
    let age = backlog.age.get();
    PartitionEntry {
        id: backlog.partition.as_str(),
        verdict: status.verdict.word(),
        position: backlog.position().value().map(Position::as_str),
        start: backlog.start().map(Position::as_str),
        end: backlog.end().value().map(Position::as_str),
        messages: backlog.messages.get(),
        messages_precision: backlog.messages.precision(),
        bytes: backlog.bytes.get(),
        age_seconds: age.map(seconds),
        age_clock: age.filter(|age| !age.is_zero()).map(|_| backlog.clock),
        expired: backlog.expired.get(),
        owner: report.owner(backlog).map(|member| &*member.id),
        note: backlog.cause.as_deref(),
        error: backlog.error().map(|reason| &**reason),
    }
}
