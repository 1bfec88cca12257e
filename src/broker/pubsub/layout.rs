//! A topic as a stream. Where others have partitions, it has its subscriptions.

use std::time::Duration;

use google_cloud_pubsub::model::subscription::State;
use google_cloud_pubsub::model::{Snapshot, Topic};
use jiff::Timestamp;

use super::catalog::{Settings, duration};
use super::names::Project;
use crate::model::{
    Detail, Name, Partition, PartitionId, Reading, Retention, Shape, Stream, Unit, Vocabulary,
};
use crate::text::human;

const DETAILS: [&str; 7] =
    ["delivery", "ordered", "ack deadline", "retention", "expiry", "dead letters", "filter"];

pub const WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    partition: "subscription",
    position: "message id",
    consumer: "subscription",
    member: "subscriber",
    unit: Unit::Messages,
    shape: Shape::Topic,
    partition_details: &DETAILS,
};

/// One for each of [`DETAILS`].
fn details(project: &Project, settings: Settings) -> [Option<String>; DETAILS.len()] {
    let own = settings.own;
    let pull = if own.enable_exactly_once_delivery { "pull, exactly once" } else { "pull" };
    let kept = human::setting(settings.retention());
    let retention = match settings.acknowledged_retention() {
        None => kept,
        Some(acked) if acked == settings.retention() => format!("{kept}, acked too"),
        Some(acked) => format!("{kept} unacked, {} replayable", human::setting(acked)),
    };
    let deadline = Duration::from_secs(own.ack_deadline_seconds.unsigned_abs().into());
    let dead_letters = settings.dead_letters();
    [
        Some(settings.destination().unwrap_or(pull.to_owned())),
        Some(if own.enable_message_ordering { "yes" } else { "no" }.to_owned()),
        Some(human::setting(deadline)),
        Some(retention),
        settings.lifetime().map(|lifetime| format!("{} idle", human::setting(lifetime))),
        dead_letters.map(|(topic, most)| format!("{} after {most}", project.short(topic))),
        Some(own.filter.clone()).filter(|filter| !filter.is_empty()),
    ]
}

pub fn facts(project: &Project, settings: Settings) -> Vec<(&'static str, Name)> {
    let pairs = DETAILS.into_iter().zip(details(project, settings));
    pairs.filter_map(|(label, value)| Some((label, value?.into()))).collect()
}

/// As a clause.
pub fn trouble(project: &Project, settings: Settings) -> Option<Name> {
    let clause = match () {
        () if settings.own.detached => "it is detached from its topic, and gets nothing more",
        () if project.topic(&settings.own.topic).is_none() => {
            "its topic has been deleted, so it gets nothing more"
        }
        () if settings.own.state == State::ResourceError => {
            "Pub/Sub cannot write to its destination"
        }
        () => return None,
    };
    Some(clause.into())
}

pub fn row(project: &Project, settings: Settings) -> Partition {
    let detail = |value: Option<String>| value.map_or(Detail::Missing, |it| Detail::One(it.into()));
    Partition {
        details: details(project, settings).map(detail).into(),
        warning: trouble(project, settings),
        ..Partition::new(PartitionId::new(&*project.short(&settings.own.name)))
    }
}

/// For a subscription of which only the name is known.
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
    let snapshot = |snapshot: &Snapshot| {
        let until = expiry(snapshot).map_or("unknown".to_owned(), |at| at.to_string());
        (
            format!("snapshot {}", project.short(&snapshot.name)).into(),
            format!("expires {until}").into(),
        )
    };
    let note = (subscriptions.is_empty() && kept.is_none()).then(|| "keeps nothing".into());
    Stream {
        retention: kept.map_or(Reading::Absent, |time| {
            Reading::exact(Retention { time: Some(time), ..Retention::default() })
        }),
        settings: schema
            .map(|name| ("schema".into(), name))
            .into_iter()
            .chain(snapshots.map(snapshot))
            .collect(),
        note,
        partitions: subscriptions,
        ..Stream::new(project.short(&topic.name), &WORDS)
    }
}
