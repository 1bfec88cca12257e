//! The start or end of many partitions at once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures::future::join_all;

use super::ffi::{BrokerId, Metadata, OffsetSpec, PartitionMetadata};
use super::gaps::Cause;
use super::round::Round;
use crate::model::{Name, QuickMap};

/// Small enough that librdkafka's quadratic merge stays cheap.
const PARTITIONS_A_CALL: usize = 100;

/// An offset, or the reason why there is none.
pub type Offsets = QuickMap<(Name, i32), Result<u64, Name>>;

/// Calls are split by leader and all in flight together, so one that hangs delays no other.
pub async fn list(
    round: &Round<'_>,
    partitions: &[(&Name, &PartitionMetadata)],
    spec: OffsetSpec,
    deadline: Instant,
) -> Offsets {
    let mut answers = vec![];
    let mut by_leader: BTreeMap<BrokerId, Vec<(Name, i32)>> = BTreeMap::new();
    for &(topic, partition) in partitions {
        let key = (topic.clone(), partition.id);
        match partition.leader {
            Some(leader) if round.is_silent(leader) => {
                answers.push((key, Err(round.silence(leader))))
            }
            Some(leader) => by_leader.entry(leader).or_default().push(key),
            None => answers.push((key, Err(leaderless(round.metadata, partition)))),
        }
    }
    let calls = by_leader.iter().flat_map(|(leader, partitions)| {
        partitions.chunks(PARTITIONS_A_CALL).map(|chunk| ask(round, *leader, chunk, spec, deadline))
    });
    let asked = join_all(calls.collect::<Vec<_>>()).await;
    let settle = |(key, answer): ((Name, i32), Result<u64, Cause>)| {
        let answer = answer.map_err(|cause| {
            round.record_gap(&cause, |missing| _ = missing.partitions.insert(key.clone()));
            cause.text
        });
        (key, answer)
    };
    answers.into_iter().chain(asked.into_iter().flatten()).map(settle).collect()
}

pub fn leaderless(metadata: &Metadata, partition: &PartitionMetadata) -> Cause {
    let is_live = |id: &BrokerId| metadata.brokers.iter().any(|(live, _)| live == id);
    let absent: BTreeSet<_> =
        partition.replicas.iter().copied().filter(|id| !is_live(id)).collect();
    Cause::leaderless(&absent)
}

async fn ask(
    round: &Round<'_>,
    leader: BrokerId,
    partitions: &[(Name, i32)],
    spec: OffsetSpec,
    deadline: Instant,
) -> Vec<((Name, i32), Result<u64, Cause>)> {
    match round.admin.list_offsets(partitions, spec, deadline).await {
        Ok(entries) => entries
            .into_iter()
            .map(|entry| {
                let offset = match entry.offset {
                    Ok(offset) => offset.ok_or_else(|| round.silence(leader)),
                    Err(error) => Err(round.blame(leader, &error)),
                };
                ((entry.topic, entry.partition), offset)
            })
            .collect(),
        Err(error) => {
            let cause = round.blame(leader, &error);
            partitions.iter().map(|key| (key.clone(), Err(cause.clone()))).collect()
        }
    }
}
