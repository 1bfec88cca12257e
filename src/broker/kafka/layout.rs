//! Describes a topic in the model's terms.

use compact_str::ToCompactString;

use super::admin::{BrokerId, PartitionMetadata, TopicMetadata};
use super::offsets::ListedOffsets;
use super::topic_details::{TopicDetails, setting};
use crate::model::{
    Detail, Name, Partition, PartitionId, Position, Reading, Replication, Stream, Vocabulary,
};
use crate::text::human;

pub fn stream(
    topic: &TopicMetadata,
    details: Option<&TopicDetails>,
    starts: &ListedOffsets,
    ends: &ListedOffsets,
    words: &'static Vocabulary,
) -> Stream {
    let settings = details.and_then(|details| details.settings.clone().ok()).unwrap_or_default();
    let min_in_sync = setting(&settings, "min.insync.replicas");
    let partitions = topic.partitions.iter().map(|partition| {
        let key = (topic.name.clone(), partition.id);
        let position = |offsets: &ListedOffsets| match offsets.get(&key) {
            Some(Ok(offset)) => Reading::exact(Position::counted(*offset)),
            Some(Err(reason)) => Reading::Unknown(reason.clone()),
            None => Reading::unknown("the leader's answer omitted this partition"),
        };
        let list =
            |ids: &[BrokerId]| Detail::List(ids.iter().map(|id| id.to_compact_string()).collect());
        let leader =
            partition.leader.map_or(Detail::Missing, |id| Detail::One(id.to_compact_string()));
        let details = [leader, list(&partition.replicas), list(&partition.in_sync)];
        Partition {
            id: PartitionId::new(partition.id),
            start: position(starts),
            end: position(ends),
            details: details.into_iter().take(words.partition_details.len()).collect(),
            warning: warning(partition, min_in_sync.unwrap_or(1)),
            lineage: None,
        }
    });
    Stream {
        // Event Hubs keeps its replicas to itself.
        replication: (!words.partition_details.is_empty())
            .then(|| replication(&topic.partitions, min_in_sync))
            .flatten(),
        unique_id: topic.id.clone(),
        internal: topic.name.starts_with("__"),
        retention: details.map_or_else(
            || Reading::unknown("the topic's settings could not be read"),
            TopicDetails::retention,
        ),
        partitions: partitions.collect(),
        settings,
        ..Stream::new(topic.name.clone(), words)
    }
}

fn replication(
    partitions: &[PartitionMetadata],
    min_in_sync: Option<usize>,
) -> Option<Box<Replication>> {
    let led = || partitions.iter().filter(|it| it.leader.is_some());
    let id = |partition: &PartitionMetadata| PartitionId::new(partition.id);
    Some(Box::new(Replication {
        factor: partitions.iter().map(|it| it.replicas.len()).min()?,
        min_in_sync,
        offline: partitions.iter().filter(|it| it.leader.is_none()).map(id).collect(),
        out_of_sync: led().filter(|it| it.in_sync.len() < it.replicas.len()).map(id).collect(),
        fewest_in_sync: led().map(|it| it.in_sync.len()).min().unwrap_or_default(),
    }))
}

fn warning(partition: &PartitionMetadata, min_in_sync: usize) -> Option<Name> {
    if partition.leader.is_none() {
        return Some("offline: no leader".into());
    }
    let lagging = partition.replicas.iter().filter(|id| !partition.in_sync.contains(id));
    let lagging = human::list(lagging, 3);
    let is_below_minimum = partition.in_sync.len() < min_in_sync;
    let state = if is_below_minimum { "below min ISR" } else { "under-replicated" };
    (!lagging.is_empty()).then(|| format!("{state}: {lagging} out of sync").into())
}
