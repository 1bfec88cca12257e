//! Checks of replication, retention, hot partitions and dead-letter routes.

use std::time::Duration;

use super::audit::Audit;
use crate::health::clock::elapsed;
use crate::model::Severity::{Critical, Unchecked, Warning};
use crate::model::{
    HOT_SKEW, Partition, Reading, Replication, Rule, Shape, Stream, StreamReport, Unit,
};
use crate::text::human::{self, counted};
use crate::text::shards;

/// Below this, a producer's batching is enough to make one partition look hot.
const BUSY_PER_SECOND: f64 = 100.0;

pub fn check(audit: &mut Audit) {
    let assessment = audit.assessment;
    for report in &assessment.streams {
        let stream = &*report.stream;
        stream.replication.iter().for_each(|it| replication(audit, stream, it));
        if !stream.internal && report.application.is_none() {
            retention(audit, stream);
        }
        hot_partitions(audit, report);
    }
    for (source, why) in &assessment.dead_ends {
        let message = format!("Its failed messages are not kept, since {why}.");
        let fix = "Create what is missing, or correct its dead-letter setting.";
        audit.add(Critical, Rule::DeadEnd, source, message, fix);
    }
}

fn replication(audit: &mut Audit, stream: &Stream, replication: &Replication) {
    let Replication { factor, min_in_sync, offline, out_of_sync, fewest_in_sync } = replication;
    let named =
        |ids: &[_]| format!("{} ({})", counted(ids.len(), "partition"), human::list(ids, 5));
    if !offline.is_empty() {
        let message =
            format!("No broker leads {}, so nothing can be read or written there.", named(offline));
        let fix = "Start a broker that holds a replica. The layout names them.";
        audit.add(Critical, Rule::Offline, &stream.name, message, fix);
    }
    if !out_of_sync.is_empty() {
        let (severity, effect) = if Some(*fewest_in_sync) < *min_in_sync {
            (Critical, ", which is below min.insync.replicas: writes with acks=all fail")
        } else {
            (Warning, "")
        };
        let message = format!(
            "Replicas are out of sync for {}. As few as {fewest_in_sync} of {factor} are in sync{effect}.",
            named(out_of_sync)
        );
        let fix = "Check the brokers that the layout shows as out of sync.";
        audit.add(severity, Rule::UnderReplicated, &stream.name, message, fix);
    }
    let (severity, effect) = match *min_in_sync {
        None => (Unchecked, "Its settings could not be read."),
        Some(least) if least > *factor => {
            (Critical, "Writes with acks=all can never have that many.")
        }
        Some(..2) => (Warning, "A write that has been confirmed can be lost with one broker."),
        Some(least) if least == *factor => {
            (Warning, "Writes with acks=all fail whenever one broker is down.")
        }
        Some(_) => return,
    };
    let least = min_in_sync.map_or("unknown".to_owned(), |least| least.to_string());
    let fix = match (severity, factor) {
        (Unchecked, _) => "Allow DescribeConfigs on the topic.".to_owned(),
        (_, ..3) => {
            "Raise the replication factor to 3 by a reassignment, and set min.insync.replicas=2."
                .to_owned()
        }
        _ => format!("Set min.insync.replicas={}.", factor - 1),
    };
    let message =
        format!("min.insync.replicas is {least}, with a replication factor of {factor}. {effect}");
    audit.add(severity, Rule::MinInSync, &stream.name, message, &fix);
}

fn retention(audit: &mut Audit, stream: &Stream) {
    let (requirements, place) = (audit.requirements, [&**audit.connection, &*stream.name]);
    let is_queue = stream.words.shape == Shape::Queue;
    // No queue can meet a horizon, so only one that is singled out is held to it.
    let general = requirements.replay_horizon.filter(|_| !is_queue);
    let Some(horizon) = requirements.figure(place, None, |it| it.replay_horizon).or(general) else {
        return;
    };
    let (needed, kept) = (human::setting(horizon), stream.retention.value());
    let peak_rate = requirements.figure(place, None, |it| it.peak_rate);
    let record_size = requirements.figure(place, None, |it| it.record_size);
    let by_size = kept.and_then(|it| it.bytes_per_partition).map(|limit| {
        let total = limit as f64 * stream.partitions.len() as f64;
        let lasts = peak_rate.zip(record_size).and_then(|(rate, size)| {
            Duration::try_from_secs_f64(total / rate as f64 / size as f64).ok()
        });
        (human::bytes(limit), lasts)
    });
    let reach = stream.trimmed_to.map(|oldest| elapsed(oldest, audit.assessment.at));
    let raise = format!(
        "Raise its retention to {needed}, or give it a shorter replay_horizon under [[checks.streams]]."
    );
    let (severity, evidence, fix) = match (kept.and_then(|it| it.time), by_size, reach) {
        _ if is_queue => (
            Warning,
            "A queue keeps nothing once it is consumed".to_owned(),
            "Copy its messages to a log as well.".to_owned(),
        ),
        _ if stream.words.shape == Shape::Topic && stream.retention == Reading::Absent => {
            (Warning, "The topic retains nothing of its own".to_owned(), raise)
        }
        (Some(time), ..) if time < horizon => {
            (Warning, format!("It keeps records for {}", human::setting(time)), raise)
        }
        (_, Some((limit, Some(lasts))), _) if lasts < horizon => {
            let lasts = human::roughly(lasts);
            let evidence =
                format!("Its limit of {limit} a partition lasts about {lasts} at the peak rate");
            (Warning, evidence, raise)
        }
        (_, Some((limit, None)), _) => (
            Unchecked,
            format!("How long its limit of {limit} a partition lasts is not known"),
            "Give its peak_rate and record_size under [[checks.streams]].".to_owned(),
        ),
        (.., Some(reach)) if reach < horizon => (
            Warning,
            format!("It has been trimmed, and reaches back {}", human::roughly(reach)),
            format!("Trim it by age, to {needed}."),
        ),
        _ if let Reading::Unknown(why) = &stream.retention => (
            Unchecked,
            format!("Its retention is unknown, since {why}"),
            "Allow these credentials to read its settings.".to_owned(),
        ),
        _ => return,
    };
    let message = format!("{evidence}, and a replay must reach back {needed}.");
    audit.add(severity, Rule::Retention, &stream.name, message, &fix);
}

fn hot_partitions(audit: &mut Audit, report: &StreamReport) {
    let stream = &*report.stream;
    let partitions = || stream.partitions.iter().zip(&report.loads).filter(|(it, _)| it.is_open());
    let is_hot = |it: &&Partition| shards::intake(it).value().is_some_and(|load| load.is_hot());
    let describe =
        |it: &Partition| format!("{} ({})", shards::short_name(&it.id), shards::load(it));
    let at_limit = Vec::from_iter(partitions().map(|(it, _)| it).filter(is_hot).map(describe));
    if !at_limit.is_empty() {
        let (name, hot) = (&stream.name, human::list(at_limit, 5));
        let basis = shards::basis(stream).unwrap_or_default();
        let message = format!("Near its write limit: shard {hot}, by {basis}.");
        let fix = format!("`weir reshard {name} --split SHARD` shows whether a split would help.");
        return audit.add(Critical, Rule::Hot, &stream.name, message, &fix);
    }
    if let Some(why) = partitions().find_map(|(it, _)| shards::intake(it).reason()) {
        let fix = "`weir layout --sample` measures the load of its shards without metrics.";
        let message = format!("Its load is unknown: {why}.");
        return audit.add(Unchecked, Rule::Hot, &stream.name, message, fix);
    }
    let hottest = partitions()
        .filter_map(|(it, load)| Some((it, load.skew?, load.write_rate.get()?)))
        .max_by(|a, b| a.1.total_cmp(&b.1));
    if let Some((partition, skew @ HOT_SKEW.., rate @ BUSY_PER_SECOND..)) = hottest {
        let noun = human::capitalised(stream.words.parts.noun());
        let rate = human::rate(rate, Unit::Messages);
        let message =
            format!("{noun} {} takes {rate}, which is {skew:.1} times the mean.", partition.id);
        let fix = "Look at its keys. If one key has most of the records, only a more specific key will help.";
        audit.add(Warning, Rule::Hot, &stream.name, message, fix);
    }
}
