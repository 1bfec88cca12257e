//! Turns a mirror's syncs into one row for each topic that it copies.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::syncs::{Synced, Syncs};
use super::topics::{self, Sources};
use crate::broker::kafka::admin::Metadata;
use crate::broker::kafka::backlog::backlog;
use crate::model::{
    Backlog, Capability, Consumer, MirrorTarget, Name, Partition, Parts, Poll, Position, Precision,
    Reading, RowKind, Scope, Shape, Stream, Unit, Vocabulary,
};

static WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    parts: Parts::Partitions,
    position: "offset",
    consumer: "mirror",
    member: "task",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: &[Capability::Read, Capability::Replay],
    partition_details: &[],
};

/// MirrorMaker's default `offset.lag.max`: it may have copied this many records since a sync.
const BETWEEN_SYNCS: u64 = 100;
const MAY_BE_COPIED: &str = "MirrorMaker may have copied these: it reports every 100 records, and \
    from Kafka 3.7 also once a minute";

pub struct Mirror {
    /// The alias of the other cluster.
    pub target: Name,
    /// The topic of its syncs.
    pub topic: Name,
    pub syncs: Arc<Syncs>,
    pub is_whole: bool,
    /// Why its newest syncs could not be read.
    pub problem: Option<Name>,
}

impl Mirror {
    pub fn topics(&self) -> impl Iterator<Item = &Name> {
        self.syncs.keys()
    }

    /// Adds its rows to a poll that has its topics, or else a notice on why it has none.
    pub fn add_to(&self, poll: &mut Poll, metadata: &Metadata, scope: &Scope) {
        let (name, target, topic) = (topics::row_name(&self.target), &self.target, &self.topic);
        let names = Vec::from_iter(metadata.topics.iter().map(|topic| &topic.name));
        let end = |topic: &Name, id: i32| {
            let partition = poll.stream(topic)?.partitions.get(usize::try_from(id).ok()?)?;
            partition.end.value().and_then(Position::count)
        };
        if is_kept_on_target(target, &self.syncs, &names, end) {
            return poll.notices.push(format!(
                "the lag of MirrorMaker is not shown: {topic} is not about this cluster's topics, as \
                 when offset-syncs.topic.location is target"
            ));
        }
        match &self.problem {
            Some(problem) if self.syncs.is_empty() => poll.notices.push(format!(
                "the lag of MirrorMaker is not shown, since {topic} could not be read: {problem}"
            )),
            None if !self.is_whole => poll.notices.push(format!(
                "only the newest part of {topic} has been read, so quiet topics of {name} may be missing"
            )),
            _ => {}
        }
        let streams = self.syncs.iter().filter(|(topic, _)| scope.has_stream(topic));
        let rows =
            streams.filter_map(|(topic, own)| Some(self.row(&name, poll.stream(topic)?, own)));
        let rows = Vec::from_iter(rows);
        poll.consumers.extend(rows);
    }

    fn row(&self, name: &Name, stream: &Stream, synced: &BTreeMap<i32, Synced>) -> Consumer {
        let backlogs = stream.partitions.iter().zip(0..);
        let backlogs = backlogs.map(|(partition, id)| self.backlog(partition, synced.get(&id)));
        let synced_at = synced.values().filter_map(|it| it.at).max();
        Consumer {
            partitions: backlogs.collect(),
            facts: Arc::from([
                ("copies to", self.target.clone()),
                ("positions from", self.topic.clone()),
            ]),
            role: RowKind::Mirror(Arc::new(MirrorTarget {
                target: self.target.clone(),
                synced_at,
            })),
            ..Consumer::new(name.clone(), Some(stream.name.clone()), &WORDS)
        }
    }

    fn backlog(&self, partition: &Partition, synced: Option<&Synced>) -> Backlog {
        let next = match (&self.problem, synced) {
            (Some(problem), _) => {
                Err(format!("{} could not be read: {problem}", self.topic).into())
            }
            (None, Some(synced)) => Ok(Some(synced.upstream + 1)),
            (None, None) if partition.end.value().and_then(Position::count) == Some(0) => Ok(None),
            (None, None) if self.is_whole => Err("MirrorMaker has not reported on it".into()),
            (None, None) => Err("its last sync has not been read yet".into()),
        };
        let mut backlog = backlog(next, partition, false);
        backlog.messages = backlog.messages.widened(Precision::AtMost);
        backlog.expired = backlog.expired.widened(Precision::AtMost);
        let (unread, expired) =
            (backlog.messages.get().unwrap_or(0), backlog.expired.get().unwrap_or(0));
        if (1..=BETWEEN_SYNCS).contains(&expired) {
            backlog.expired = Reading::unknown(MAY_BE_COPIED);
        }
        if (1..=BETWEEN_SYNCS).contains(&(unread + expired)) {
            backlog.cause = Some(MAY_BE_COPIED.into());
        }
        backlog
    }
}

/// Syncs that are kept on the target have the same topic name, with the alias of the source. Their
/// offsets are those of the other cluster, so they must not be compared with the ends here.
fn is_kept_on_target(
    alias: &str,
    syncs: &Syncs,
    topics: &[&Name],
    end: impl Fn(&Name, i32) -> Option<u64>,
) -> bool {
    let has_copy_of = |topic: &str| {
        topics
            .iter()
            .any(|it| it.strip_prefix(alias).and_then(|it| it.strip_prefix('.')) == Some(topic))
    };
    let is_elsewhere = |(topic, partitions): (&Name, &BTreeMap<i32, Synced>)| {
        let is_past_end =
            |(id, it): (&i32, &Synced)| end(topic, *id).is_some_and(|end| it.upstream >= end);
        has_copy_of(topic) && (!topics.contains(&topic) || partitions.iter().any(is_past_end))
    };
    let sources = Sources::of(topics.iter().copied());
    // Copies that keep their names can go only one way.
    let has_unprefixed_copies = sources.has(alias)
        && topics.iter().all(|it| {
            sources.of_topic(it).as_deref() != Some(alias) || it.ends_with(".heartbeats")
        })
        && !topics.iter().any(|it| it.starts_with("mm2-offsets."));
    has_unprefixed_copies || syncs.iter().any(is_elsewhere)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syncs_are_taken_for_this_clusters_unless_something_shows_that_they_are_not() {
        for (topics, upstream, is_on_target) in [
            ("orders", 9, false),
            ("orders b.orders b.checkpoints.internal", 9, false),
            ("orders mm2-offsets.b.internal", 9, false),
            // The topic was recreated, which its row says.
            ("orders", 10, false),
            ("b.orders", 9, true),
            ("orders b.orders", 10, true),
            ("orders b.checkpoints.internal b.heartbeats", 9, true),
        ] {
            let names = Vec::from_iter(topics.split(' ').map(Name::from));
            let synced = BTreeMap::from([(0, Synced { upstream, ..Synced::default() })]);
            let syncs = Syncs::from([("orders".into(), synced)]);
            let found = is_kept_on_target("b", &syncs, &Vec::from_iter(&names), |_, _| Some(10));
            assert_eq!(found, is_on_target, "{topics} at {upstream}");
        }
    }
}
