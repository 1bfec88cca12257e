//! How many consumers and partitions the peak rate needs, and how much storage its retention.

use super::Audit;
use crate::model::Severity::{Critical, Note, Unchecked, Warning};
use crate::model::{ConsumerReport, Rule, Stream, Unit};
use crate::text::human::{self, counted};

pub fn check(audit: &mut Audit) {
    let snapshot = audit.snapshot;
    for report in snapshot
        .consumers
        .iter()
        .filter(|it| it.consumer.role.is_reader() && it.low_priority.is_none())
    {
        let found = report
            .consumer
            .stream
            .as_ref()
            .map(|name| snapshot.streams.binary_search_by(|it| it.stream.name.cmp(name)));
        if let Some(Ok(index)) = found {
            weigh(audit, report, &snapshot.streams[index].stream);
        }
    }
}

fn weigh(audit: &mut Audit, report: &ConsumerReport, stream: &Stream) -> Option<()> {
    let (consumer, wanted) = (&report.consumer, audit.wanted);
    let figure = |of: fn(&_) -> Option<u64>| {
        wanted
            .figure([audit.connection, &stream.name], Some(&consumer.name), of)
            .map(|it| it as f64)
    };
    let (stated_peak, stated_speed, size) =
        (figure(|it| it.peak_rate), figure(|it| it.consumer_rate), figure(|it| it.record_size));
    let peak = stated_peak
        .into_iter()
        .chain(report.pace.peak_written)
        .reduce(f64::max)
        .filter(|it| *it > 0.0)?;
    let Some(speed) = stated_speed.or(report.pace.member_speed) else {
        let message = format!(
            "How fast one {} reads {} is not known, since it has not been seen behind.",
            consumer.words.member, stream.name
        );
        return stated_peak.map(|_| {
            audit.add(
                (Unchecked, Rule::Headroom),
                &consumer.name,
                message,
                "Give its consumer_rate under [[checks.streams]].",
            )
        });
    };
    let needed = (peak / speed).ceil() as usize;
    let (member, partition) = (consumer.words.member, consumer.words.partition);
    let members =
        consumer.members.value().filter(|_| !consumer.members.has_gap()).map(|it| it.len());
    let partitions = consumer.shares_partitions().then(|| stream.open_partitions().count());
    let (severity, fix) = match (partitions, members) {
        (Some(count), _) if count < needed => (
            Critical,
            format!(
                "`weir reshard {} --to {needed}`, and run {}.",
                stream.name,
                counted(needed, member)
            ),
        ),
        (_, Some(count)) if count < needed => {
            (Warning, format!("Run {} at the peak.", counted(needed, member)))
        }
        _ if stated_peak.is_some() => (Note, String::new()),
        _ => return None,
    };
    let rate = |rate| human::rate(rate, Unit::Messages);
    let has = [members.map(|it| counted(it, member)), partitions.map(|it| counted(it, partition))];
    let has = human::list(has.into_iter().flatten(), 2);
    let sentences = [
        Some(format!(
            "A {} peak of {} in {}, at a {} {} for each {member}, needs {}{}.",
            if stated_peak == Some(peak) { "stated" } else { "measured" },
            rate(peak),
            stream.name,
            if stated_speed.is_some() { "stated" } else { "measured" },
            rate(speed),
            counted(needed, member),
            partitions.map_or(String::new(), |_| format!(" and as many {partition}s")),
        )),
        (!has.is_empty()).then(|| format!("It has {has}.")),
        size.and_then(|size| storage(stream, peak * size)),
    ];
    audit.add(
        (severity, Rule::Headroom),
        &consumer.name,
        Vec::from_iter(sentences.into_iter().flatten()).join(" "),
        fix,
    );
    Some(())
}

/// In the decimal units that disks are sold in.
fn storage(stream: &Stream, bytes_per_second: f64) -> Option<String> {
    let time = stream.retention.value()?.time?;
    let size = |copies: usize| {
        bytesize::ByteSize((bytes_per_second * time.as_secs_f64() * copies as f64) as u64)
            .display()
            .si()
    };
    let copies = stream.replication.as_ref().map(|it| it.factor).filter(|factor| *factor > 1);
    let replicated = copies
        .map_or(String::new(), |copies| format!(", or {} with {copies} replicas", size(copies)));
    Some(format!(
        "At that rate, {} of retention is about {}{replicated}.",
        human::setting(time),
        size(1)
    ))
}
