//! Turns the checkpoints and claims of native consumer groups into rows.

use std::sync::Arc;
use std::time::Duration;

use super::blobs::Blob;
use super::checkpoints::{Checkpoints, NativeGroup, next_event};
use crate::broker::kafka::backlog::backlog;
use crate::model::{
    Backlog, Capability, Consumer, Member, Name, Partition, Parts, Poll, Precision, Reading, Shape,
    Stream, Unit, Vocabulary,
};
use crate::text::human;

static WORDS: Vocabulary = Vocabulary {
    stream: "hub",
    parts: Parts::Partitions,
    position: "sequence",
    consumer: "consumer group",
    member: "owner",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: &[Capability::Read, Capability::Replay, Capability::Seek],
    partition_details: &[],
};

/// The SDKs renew a claim every 10 to 30 seconds, so an older one may be that of a dead owner.
const USUAL_RENEWAL: Duration = Duration::from_secs(45);
/// A checkpoint that was this new when it was listed was moving.
const RECENT_CHECKPOINT: Duration = Duration::from_secs(60);

pub fn rows(stores: &[Arc<Checkpoints>], poll: &Poll) -> Vec<Consumer> {
    let groups = || stores.iter().flat_map(|contents| &contents.groups);
    let row = |group: &NativeGroup, staleness: Option<Duration>| {
        let hub = poll.streams.iter().find(|hub| hub.name.eq_ignore_ascii_case(&group.hub));
        let stream = hub.map_or_else(|| group.hub.as_str().into(), |hub| hub.name.clone());
        let is_namesake = |other: &&NativeGroup| {
            other.name.eq_ignore_ascii_case(&group.name)
                && other.hub.eq_ignore_ascii_case(&group.hub)
        };
        let is_taken =
            |row: &Consumer| *row.name == group.name && row.stream.as_ref() == Some(&stream);
        let name = match groups().filter(is_namesake).count() {
            1 if !poll.consumers.iter().any(is_taken) => group.name.clone(),
            _ => full_name(group),
        };
        let blank = Consumer::new(name.into(), Some(stream), &WORDS);
        match hub {
            Some(hub) => {
                let mut row = measured(group, hub, blank);
                if let Some(age) = staleness {
                    mark_stale(&mut row, group, age);
                }
                row
            }
            None => {
                Consumer { problem: Some("its hub has been deleted, or is hidden".into()), ..blank }
            }
        }
    };
    let row = &row;
    stores.iter().flat_map(|it| it.groups.iter().map(|group| row(group, it.staleness()))).collect()
}

/// The ends are newer than the checkpoints, so the backlog may be smaller than it seems.
fn mark_stale(row: &mut Consumer, group: &NativeGroup, age: Duration) {
    for backlog in &mut row.partitions {
        if let Reading::Known(1.., precision @ Precision::Exact) = &mut backlog.messages {
            *precision = Precision::AtMost;
        }
        let written = group.checkpoints.get(backlog.partition.as_str()).and_then(|blob| blob.age);
        // Between two listings every checkpoint seems to stand still.
        backlog.blocked = written.is_some_and(|written| written < RECENT_CHECKPOINT);
    }
    let own = format!(
        "its checkpoints were listed {} ago, and may have moved since",
        human::duration(age)
    );
    let all: Vec<_> = row.caveat.iter().map(ToString::to_string).chain([own]).collect();
    row.caveat = Some(all.join("; ").into());
}

/// A row's name without the container, which is added when two groups have the same name.
pub fn plain_name(name: &str) -> &str {
    name.split(" (").next().unwrap_or(name)
}

/// Whether a typed name means this group. The SDKs disagree on its letter case.
pub fn answers_to(group: &NativeGroup, name: &str) -> bool {
    name.eq_ignore_ascii_case(&group.name) || name.eq_ignore_ascii_case(&full_name(group))
}

pub fn full_name(group: &NativeGroup) -> String {
    format!("{} ({})", group.name, group.container)
}

fn measured(group: &NativeGroup, hub: &Stream, blank: Consumer) -> Consumer {
    let owners = group.owners();
    let is_sure = |owner: &Member| {
        let is_renewed = |claim: &Blob| claim.age.is_some_and(|age| age < USUAL_RENEWAL);
        group
            .claims
            .values()
            .any(|claim| group.owner(claim) == Some(&owner.id) && is_renewed(claim))
    };
    let precision = if owners.iter().all(is_sure) { Precision::Exact } else { Precision::AtMost };
    let compacted = hub.is_compacted();
    let backlogs = hub.partitions.iter().map(|partition| {
        let id = partition.id.as_str();
        let owner = group.claims.get(id).and_then(|claim| group.owner(claim));
        Backlog {
            owner: owners.iter().position(|it| Some(&*it.id) == owner),
            ..from_checkpoint(group.checkpoints.get(id), partition, compacted)
        }
    });
    let latest = |blobs: &std::collections::BTreeMap<_, Blob>| {
        let age = blobs.values().filter_map(|blob| blob.age).min();
        Name::from(age.map_or("never".to_owned(), |age| format!("{} ago", human::duration(age))))
    };
    Consumer {
        partitions: backlogs.collect(),
        members: Reading::Known(owners.into(), precision),
        facts: Arc::from([
            ("checkpoints in", group.container.as_str().into()),
            ("last checkpoint", latest(&group.checkpoints)),
            ("last claim", latest(&group.claims)),
            ("sequence numbers", "taken as Kafka offsets".into()),
        ]),
        caveat: (group.spellings.len() > 1).then(|| {
            let spellings = human::list(&group.spellings, 3);
            format!("its checkpoints are under {spellings}, and an SDK sees only one of them")
                .into()
        }),
        ..blank
    }
}

/// A sequence number is a Kafka offset.
fn from_checkpoint(checkpoint: Option<&Blob>, partition: &Partition, compacted: bool) -> Backlog {
    let next = match checkpoint.map(|blob| next_event(&blob.metadata)) {
        Some(Some(next)) => Ok(Some(next)),
        Some(None) => Err("its checkpoint has no sequence number".into()),
        None if partition.end.value().is_some_and(|end| end.count() == Some(0)) => Ok(None),
        None => Err("it has no checkpoint".into()),
    };
    backlog(next, partition, compacted)
}
