//! A topic as a stream. Where others have partitions, it has its subscriptions.

use std::time::Duration;

use google_cloud_pubsub::model::subscription::State;
use google_cloud_pubsub::model::{Snapshot, Topic};
use jiff::Timestamp;

use super::names::{Project, UNDO_PREFIX};
use super::settings::{Settings, duration};
use crate::model::{
    Capability, Detail, Name, Partition, PartitionId, Parts, Reading, Retention, Shape, Stream,
    Unit, Vocabulary,
};
use crate::text::human;

const DETAILS: [&str; 7] =
    ["delivery", "ordered", "ack deadline", "retention", "expiry", "dead letters", "filter"];

pub const WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    parts: Parts::Subscriptions,
    position: "message id",
    consumer: "subscription",
    member: "subscriber",
    unit: Unit::Messages,
    shape: Shape::Topic,
    capabilities: &[Capability::Read, Capability::Replay, Capability::Seek],
    partition_details: &DETAILS,
};

/// A subscription's value for each of [`DETAILS`].
fn details(project: &Project, settings: Settings) -> [Option<String>; DETAILS.len()] {
    let subscription = settings.subscription;
    let pull =
        if subscription.enable_exactly_once_delivery { "pull, exactly once" } else { "pull" };
    let kept = human::setting(settings.retention());
    let retention = match settings.acknowledged_retention() {
        None => kept,
        Some(acked) if acked == settings.retention() => format!("{kept}, acked too"),
        Some(acked) => format!("{kept} unacked, {} replayable", human::setting(acked)),
    };
    let deadline = Duration::from_secs(subscription.ack_deadline_seconds.unsigned_abs().into());
    let dead_letters = settings.dead_letters();
    [
        Some(settings.destination().unwrap_or(pull.to_owned())),
        Some(if subscription.enable_message_ordering { "yes" } else { "no" }.to_owned()),
        Some(human::setting(deadline)),
        Some(retention),
        settings.lifetime().map(|lifetime| format!("{} idle", human::setting(lifetime))),
        dead_letters.map(|(topic, limit)| format!("{} after {limit}", project.short(topic))),
        Some(subscription.filter.clone()).filter(|filter| !filter.is_empty()),
    ]
}

pub fn facts(project: &Project, settings: Settings) -> Vec<(&'static str, Name)> {
    let pairs = DETAILS.into_iter().zip(details(project, settings));
    pairs.filter_map(|(label, value)| Some((label, value?.into()))).collect()
}

/// Why a subscription gets or delivers nothing, as a clause.
pub fn trouble(project: &Project, settings: Settings) -> Option<Name> {
    let clause = if settings.subscription.detached {
        "it is detached from its topic, and gets nothing more"
    } else if project.topic(&settings.subscription.topic).is_none() {
        "its topic has been deleted, so it gets nothing more"
    } else if settings.subscription.state == State::ResourceError {
        "Pub/Sub cannot write to its destination"
    } else {
        return None;
    };
    Some(clause.into())
}

pub fn row(project: &Project, settings: Settings) -> Partition {
    let detail = |value: Option<String>| value.map_or(Detail::Missing, |it| Detail::One(it.into()));
    Partition {
        details: details(project, settings).map(detail).into(),
        warning: trouble(project, settings),
        ..Partition::new(PartitionId::new(&*project.short(&settings.subscription.name)))
    }
}

/// The row of another project's subscription, of which only the name is known.
pub fn foreign_row(name: &str) -> Partition {
    Partition {
        details: vec![Detail::One("unknown".into()); DETAILS.len()],
        ..Partition::new(PartitionId::new(name))
    }
}

pub fn expiry(snapshot: &Snapshot) -> Option<Timestamp> {
    Timestamp::from_second(snapshot.expire_time.as_ref()?.seconds()).ok()
}

pub fn stream<'a>(
    project: &Project,
    topic: &Topic,
    mut subscriptions: Vec<Partition>,
    snapshots: impl Iterator<Item = &'a Snapshot>,
) -> Stream {
    subscriptions.sort_by(|a, b| a.id.cmp(&b.id));
    let kept = duration(&topic.message_retention_duration);
    let schema = topic.schema_settings.as_ref().map(|it| project.short(&it.schema));
    let schema = schema.map(|name| ("schema".into(), name));
    let snapshot = |snapshot: &Snapshot| {
        let until = expiry(snapshot).map_or("unknown".to_owned(), |at| at.to_string());
        let name = project.short(&snapshot.name);
        (format!("snapshot {name}").into(), format!("expires {until}").into())
    };
    let snapshots = Vec::from_iter(snapshots);
    let names = snapshots.iter().map(|snapshot| project.short(&snapshot.name));
    let undo_snapshots = names.filter(|name| name.starts_with(UNDO_PREFIX)).collect();
    let note = (subscriptions.is_empty() && kept.is_none()).then(|| "keeps nothing".into());
    Stream {
        retention: kept.map_or(Reading::Absent, |time| {
            Reading::exact(Retention { time: Some(time), ..Retention::default() })
        }),
        settings: schema.into_iter().chain(snapshots.into_iter().map(snapshot)).collect(),
        undo_snapshots,
        note,
        partitions: subscriptions,
        ..Stream::new(project.short(&topic.name), &WORDS)
    }
}
