//! How many consumers and partitions the peak rate needs, and how much storage its retention.

use bytesize::ByteSize;

use super::audit::Audit;
use crate::model::Severity::{Critical, Note, Unchecked, Warning};
use crate::model::{Assessment, ConsumerReport, Rule, Stream, Unit};
use crate::text::human::{self, counted};

pub fn check(audit: &mut Audit) {
    let Assessment { consumers, streams, .. } = audit.assessment;
    for report in consumers {
        if report.consumer.role.is_reader()
            && report.low_priority.is_none()
            && !report.consumer.is_held_by_transaction()
            && report.diagnosis.as_ref().is_none_or(|it| it.cause.may_need_members())
            && let Some(name) = &report.consumer.stream
            && let Ok(index) = streams.binary_search_by(|it| it.stream.name.cmp(name))
        {
            check_consumer(audit, report, &streams[index].stream);
        }
    }
}

fn check_consumer(audit: &mut Audit, report: &ConsumerReport, stream: &Stream) {
    let (consumer, requirements) = (&report.consumer, audit.requirements);
    let place = [&**audit.connection, &*stream.name];
    let figure = |of: fn(&_) -> Option<u64>| {
        Some(requirements.figure(place, Some(&consumer.name), of)? as f64)
    };
    let (stated_peak, stated_speed) = (figure(|it| it.peak_rate), figure(|it| it.consumer_rate));
    let (member, partition) = (consumer.words.member, consumer.words.parts.noun());
    let name = &stream.name;
    let peak =
        stated_peak.into_iter().chain(report.pace.peak_written.map(f64::from)).reduce(f64::max);
    let Some(peak) = peak.filter(|it| *it > 0.0) else { return };
    let Some(speed) = stated_speed.or(report.pace.member_speed.map(f64::from)) else {
        if stated_peak.is_some() {
            let message = format!(
                "How fast one {member} reads {name} is not known, since it has not been seen behind."
            );
            let fix = "Give its consumer_rate under [[checks.streams]].";
            audit.add(Unchecked, Rule::Headroom, &consumer.name, message, fix);
        }
        return;
    };
    let needed = (peak / speed).ceil() as usize;
    let needed_members = counted(needed, member);
    let members =
        consumer.members.value().filter(|_| !consumer.members.has_gap()).map(|it| it.len());
    let partitions =
        consumer.words.parts.divide_records().then(|| stream.open_partitions().count());
    let (severity, fix) = match (partitions, members) {
        (Some(count), _) if count < needed => {
            (Critical, format!("`weir reshard {name} --to {needed}`, and run {needed_members}."))
        }
        (_, Some(count)) if count < needed => {
            (Warning, format!("Run {needed_members} at the peak."))
        }
        _ if stated_peak.is_some() => (Note, String::new()),
        _ => return,
    };
    let rate = |rate| human::rate(rate, Unit::Messages);
    let has = [members.map(|it| counted(it, member)), partitions.map(|it| counted(it, partition))];
    let has = human::list(has.into_iter().flatten(), 2);
    let sentences = [
        Some(format!(
            "A {} peak of {} in {name}, at a {} {} for each {member}, needs {needed_members}{}.",
            if stated_peak == Some(peak) { "stated" } else { "measured" },
            rate(peak),
            if stated_speed.is_some() { "stated" } else { "measured" },
            rate(speed),
            partitions.map_or(String::new(), |_| format!(" and as many {partition}s")),
        )),
        (!has.is_empty()).then(|| format!("It has {has}.")),
        figure(|it| it.record_size).and_then(|size| storage(stream, peak * size)),
    ];
    let message = Vec::from_iter(sentences.into_iter().flatten()).join(" ");
    audit.add(severity, Rule::Headroom, &consumer.name, message, &fix);
}

/// The storage that retention needs, in the decimal units that disks are sold in.
fn storage(stream: &Stream, bytes_per_second: f64) -> Option<String> {
    let time = stream.retention.value()?.time?;
    let bytes = bytes_per_second * time.as_secs_f64();
    let size = |copies: usize| ByteSize((bytes * copies as f64) as u64).display().si();
    let replicated = match stream.replication.as_ref().map(|it| it.factor) {
        Some(copies @ 2..) => format!(", or {} with {copies} replicas", size(copies)),
        _ => String::new(),
    };
    let time = human::setting(time);
    Some(format!("At that rate, {time} of retention is about {}{replicated}.", size(1)))
}
