//! Short phrases about reports, for table cells in either front end.

use std::time::Duration;

use super::human::{self, counted, roughly};
use super::{low_priority, pipeline, shards};
use crate::model::{
    Backlog, ConsumerReport, Detail, Expiry, ExpiryBasis, Partition, QueueState, Reading,
    SLOT_WORDS, ShardRange, Stream, StreamReport, Unit, Verdict,
};

/// Retention that is further off than this is the same in row after row, and no news.
const DISTANT: Duration = Duration::from_hours(24);

/// A message about one connection. A connection that was given as a URL is named after its first
/// server, so that name alone would seem to blame the server.
pub fn about_connection(name: &str, message: impl std::fmt::Display) -> String {
    let is_address = name.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match message.to_string() {
        message if !is_address => format!("{name}: {message}"),
        message if message.starts_with(&format!("{name} ")) => message,
        message => format!("cluster at {name}: {message}"),
    }
}

/// What happens next if nothing changes. Empty for a consumer that needs no attention.
pub fn outlook(report: &ConsumerReport) -> String {
    const HELD: &str = "open transaction";
    let unit = report.consumer.words.unit;
    let is_held = report.consumer.is_held_by_transaction();
    match (report.verdict, report.catch_up, report.expiry) {
        (Verdict::Ok | Verdict::Behind, ..) if report.waits_for_transaction() => HELD.to_owned(),
        _ if let Some(still) = report.idle_for => format!("no move in {}", roughly(still)),
        (Verdict::Lost, ..) if report.slot.is_some() => "invalidated".to_owned(),
        (Verdict::AtRisk, _, None) if report.slot.is_some() => "no WAL limit".to_owned(),
        _ if report.starved_by.is_some() => "source stopped".to_owned(),
        _ if let Some(connector) = report.consumer.role.connector() => pipeline::tasks(connector),
        _ if let Some(job) = report.consumer.role.job() => super::job::outlook(job),
        (Verdict::Ok, ..)
            if let Some(queue) =
                report.consumer.role.task_queue().filter(|it| it.state != QueueState::Running) =>
        {
            queue.state.word().to_owned()
        }
        _ if let Some(node) = report.consumer.role.broker() => super::broker::outlook(node),
        (Verdict::Lost, ..) if report.has_past_loss() => "lost data earlier".to_owned(),
        (Verdict::Lost, ..) if report.expired.get().unwrap_or(0) == 0 => "data lost".to_owned(),
        (Verdict::Lost, ..) => {
            format!("{} lost", human::brief(&report.expired, |count| human::amount(*count, unit)))
        }
        (Verdict::Dormant, ..) if let Some(why) = report.low_priority => {
            low_priority::label(why).to_owned()
        }
        (Verdict::Ok, ..) if report.consumer.caveat.is_some() => "has a note".to_owned(),
        (Verdict::Ok | Verdict::Dormant, ..) => String::new(),
        (Verdict::AtRisk, _, Some(soonest)) => expiry(soonest),
        _ if is_held => HELD.to_owned(),
        (_, Some(left), _) => format!("clear in ~{}", roughly(left.max(Duration::from_secs(1)))),
        (_, _, Some(soonest)) if soonest.basis != ExpiryBasis::Time || soonest.within < DISTANT => {
            expiry(soonest)
        }
        _ => String::new(),
    }
}

pub fn expiry(expiry: Expiry) -> String {
    let (within, is_now) = (roughly(expiry.within), expiry.within.as_secs() == 0);
    match expiry.basis {
        ExpiryBasis::Time if is_now => "may expire now".to_owned(),
        ExpiryBasis::Time => format!("expires in ≥{within}"),
        ExpiryBasis::Size if is_now => "may expire now".to_owned(),
        ExpiryBasis::Size => format!("expires in ~{within}"),
        ExpiryBasis::Idle if is_now => "may be deleted now".to_owned(),
        ExpiryBasis::Idle => format!("deleted in ≥{within}"),
        ExpiryBasis::Limit if is_now => "about to be lost".to_owned(),
        ExpiryBasis::Limit => format!("lost in ~{within}"),
        ExpiryBasis::Disk if is_now => "over disk budget".to_owned(),
        ExpiryBasis::Disk => format!("disk in ~{within}"),
        ExpiryBasis::Ttl if is_now => "expiring now".to_owned(),
        ExpiryBasis::Ttl => format!("expires in ≤{within}"),
        ExpiryBasis::Full if is_now => "full".to_owned(),
        ExpiryBasis::Full => format!("full in ~{within}"),
        ExpiryBasis::Attempts if is_now => "last attempt".to_owned(),
        ExpiryBasis::Attempts => format!("given up in ~{within}"),
        ExpiryBasis::Commits if is_now => "commits may expire".to_owned(),
        ExpiryBasis::Commits => format!("commits expire in ~{within}"),
    }
}

/// What is unusual about a partition's backlog.
pub fn backlog_note(report: &ConsumerReport, backlog: &Backlog) -> String {
    let unit = report.consumer.words.unit;
    let expired = (backlog.expired.get() > Some(0)).then(|| expired_unread(&backlog.expired, unit));
    let problem = backlog.error().or(backlog.position().reason());
    let notes = [expired.as_deref(), problem.map(|text| &**text), backlog.cause.as_deref()];
    notes.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

pub fn expired_unread(expired: &Reading<u64>, unit: Unit) -> String {
    human::format_reading(expired, |count| human::amount_in_words(*count, unit)) + " expired unread"
}

pub fn detail(detail: &Detail) -> String {
    match detail {
        Detail::Missing => "none".to_owned(),
        Detail::One(value) => value.to_string(),
        Detail::List(values) if values.is_empty() => "none".to_owned(),
        Detail::List(values) => values.join(","),
    }
}

/// What is unusual about a partition, and where a shard came from.
pub fn partition_note(partition: &Partition) -> String {
    let gap = partition.end.reason().or(partition.start.reason());
    let problem = partition.warning.as_ref().or(gap).map(|text| text.to_string());
    let lineage = partition.lineage.as_deref();
    let closed = lineage.filter(|lineage| !lineage.open).map(|_| "closed".to_owned());
    let parents = lineage.filter(|lineage| !lineage.parents.is_empty());
    let parents = parents.map(|lineage| {
        format!("from {}", human::list(lineage.parents.iter().map(shards::short_name), 2))
    });
    let heat = lineage.and_then(shards::heat);
    let unweighed = lineage.and_then(|lineage| Some(lineage.intake.reason()?.to_string()));
    [problem, heat, closed, parents, unweighed].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// The shard's share of the hash space: `50-75%`.
pub fn hash_range(lineage: &ShardRange) -> String {
    format!("{}-{}%", hash_percent(lineage.hash_start), hash_percent(lineage.hash_end))
}

pub fn hash_percent(hash: u128) -> f64 {
    (hash as f64 / u128::MAX as f64 * 1000.0).round() / 10.0
}

/// How many partitions take writes, or `-` for a stream that is not a log.
pub fn partition_count(stream: &Stream) -> String {
    if stream.is_log() { stream.open_partitions().count().to_string() } else { "-".to_owned() }
}

/// What is unusual about a stream as a whole.
pub fn stream_note(report: &StreamReport) -> String {
    let partitions = || report.stream.partitions.iter();
    let noun = report.stream.words.parts.noun();
    let unmeasured = partitions().filter(|partition| partition.end.reason().is_some()).count();
    let warned = partitions().filter(|partition| partition.warning.is_some()).count();
    let hot = partitions().filter_map(|shard| shards::heat(shard.lineage.as_ref()?)).count();
    let closed = partitions().filter(|partition| !partition.is_open()).count();
    match (unmeasured, warned) {
        (1.., _) => format!("{} unavailable", counted(unmeasured, noun)),
        (_, 1..) => format!("{} degraded", counted(warned, noun)),
        _ if hot > 0 => format!("{} hot", counted(hot, noun)),
        _ if report.recreated_at.is_some() && *report.stream.words == SLOT_WORDS => {
            "failed over".to_owned()
        }
        _ if report.recreated_at.is_some() => "recreated".to_owned(),
        _ if let Some(application) = &report.application => {
            let kind = report.stream.name.rsplit('-').next().unwrap_or_default();
            format!("{kind} of {application}")
        }
        _ if let Some(source) = &report.stream.mirrored_from => format!("mirrored from {source}"),
        _ if closed > 0 && report.stream.note.is_none() => {
            format!("{} closed", counted(closed, noun))
        }
        _ => report.stream.note.as_deref().unwrap_or_default().to_owned(),
    }
}

pub fn skew(skew: Option<f64>) -> String {
    skew.map_or_else(|| "-".to_owned(), |skew| format!("{skew:.1}x"))
}
