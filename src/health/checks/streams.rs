//! Replication, retention, hot partitions and dead-letter routes.

use std::time::Duration;

use super::Audit;
use crate::health::elapsed;
use crate::model::Severity::{Critical, Unchecked, Warning};
use crate::model::{HOT_SKEW, Reading, Replication, Rule, Shape, Stream, StreamReport, Unit};
use crate::text::human::{self, counted};
use crate::text::shards;

/// Below this, a producer's batching is enough to make one partition look hot.
const BUSY_PER_SECOND: f64 = 100.0;

pub fn check(audit: &mut Audit) {
    let snapshot = audit.snapshot;
    for report in &snapshot.streams {
        let stream = &*report.stream;
        stream.replication.iter().for_each(|it| replication(audit, stream, it));
        if !stream.internal && report.application.is_none() {
            retention(audit, stream);
        }
        heat(audit, report);
    }
    for (source, why) in &snapshot.dead_ends {
        let message = format!("What fails in it is not kept, since {why}.");
        audit.add(
            (Critical, Rule::DeadEnd),
            source,
            message,
            "Create what is missing, or correct its dead-letter setting.",
        );
    }
}

fn replication(audit: &mut Audit, stream: &Stream, replication: &Replication) {
    let Replication { factor, min_in_sync, offline, out_of_sync, fewest_in_sync } = replication;
    let named =
        |ids: &[_]| format!("{} ({})", counted(ids.len(), "partition"), human::list(ids, 5));
    if !offline.is_empty() {
        let message =
            format!("No broker leads {}, so nothing can be read or written there.", named(offline));
        audit.add(
            (Critical, Rule::Offline),
            &stream.name,
            message,
            "Start a broker that holds a replica. The layout names them.",
        );
    }
    if !out_of_sync.is_empty() {
        let (severity, effect) = match Some(*fewest_in_sync) < *min_in_sync {
            true => (Critical, ", which is below min.insync.replicas: writes with acks=all fail"),
            false => (Warning, ""),
        };
        let message = format!(
            "Replicas are out of sync for {}. As few as {fewest_in_sync} of {factor} are in sync{effect}.",
            named(out_of_sync)
        );
        audit.add(
            (severity, Rule::UnderReplicated),
            &stream.name,
            message,
            "Check the brokers that the layout shows as out of sync.",
        );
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
    audit.add((severity, Rule::MinInSync), &stream.name, message, fix);
}

fn retention(audit: &mut Audit, stream: &Stream) {
    let (wanted, place) = (audit.wanted, [&**audit.connection, &*stream.name]);
    let is_queue = stream.words.shape == Shape::Queue;
    // No queue can meet a horizon, so only one that is singled out is held to it.
    let general = wanted.replay_horizon.filter(|_| !is_queue);
    let Some(horizon) = wanted.figure(place, None, |it| it.replay_horizon).or(general) else {
        return;
    };
    let (needed, kept) = (human::setting(horizon), stream.retention.value());
    let bytes_per_second =
        wanted
            .figure(place, None, |it| it.peak_rate)
            .zip(wanted.figure(place, None, |it| it.record_size));
    let by_size = kept.and_then(|it| it.bytes_per_partition).map(|limit| {
        let total = limit as f64 * stream.partitions.len() as f64;
        let lasts = bytes_per_second.and_then(|(rate, size)| {
            Duration::try_from_secs_f64(total / rate as f64 / size as f64).ok()
        });
        (human::bytes(limit), lasts)
    });
    let reach = stream.trimmed_to.map(|oldest| elapsed(oldest, audit.snapshot.at));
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
        (_, Some((limit, Some(lasts))), _) if lasts < horizon => (
            Warning,
            format!(
                "Its limit of {limit} a partition lasts about {} at the peak rate",
                human::roughly(lasts)
            ),
            raise,
        ),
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
    audit.add(
        (severity, Rule::Retention),
        &stream.name,
        format!("{evidence}, and a replay must reach back {needed}."),
        fix,
    );
}

fn heat(audit: &mut Audit, report: &StreamReport) {
    let stream = &*report.stream;
    let partitions = || stream.partitions.iter().zip(&report.loads).filter(|(it, _)| it.is_open());
    let at_limit =
        partitions().filter(|(it, _)| shards::intake(it).value().is_some_and(|it| it.is_hot()));
    let at_limit = Vec::from_iter(
        at_limit.map(|(it, _)| format!("{} ({})", shards::short_name(&it.id), shards::load(it))),
    );
    if !at_limit.is_empty() {
        let message = format!(
            "Near its write limit: shard {}, by {}.",
            human::list(at_limit, 5),
            shards::basis(stream).unwrap_or_default()
        );
        let fix = format!(
            "`weir reshard {} --split SHARD` tells whether a split would help.",
            stream.name
        );
        return audit.add((Critical, Rule::Hot), &stream.name, message, fix);
    }
    if let Some(why) = partitions().find_map(|(it, _)| shards::intake(it).reason()) {
        let fix = "`weir layout --sample` weighs its shards without metrics.";
        return audit.add(
            (Unchecked, Rule::Hot),
            &stream.name,
            format!("Its load is unknown: {why}."),
            fix,
        );
    }
    let hottest = partitions()
        .filter_map(|(it, load)| Some((it, load.skew?, load.write_rate.get()?)))
        .max_by(|a, b| a.1.total_cmp(&b.1));
    if let Some((partition, skew @ HOT_SKEW.., rate @ BUSY_PER_SECOND..)) = hottest {
        let (noun, rate) =
            (human::capitalised(stream.words.partition), human::rate(rate, Unit::Messages));
        let message =
            format!("{noun} {} takes {rate}, which is {skew:.1} times the mean.", partition.id);
        audit.add(
            (Warning, Rule::Hot),
            &stream.name,
            message,
            "Look at its keys. If one is most of them, only a finer key will help.",
        );
    }
}
