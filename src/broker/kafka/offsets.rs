//! The start or end of many partitions at once, in one call for each leader.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::future::join_all;

use super::admin::{
    BrokerId, Code, Metadata, OffsetSpec, PartitionKey, PartitionMetadata, TopicMetadata,
};
use super::brokers;
use super::context::PollContext;
use super::gaps::{GapCause, GapKind};
use crate::model::{Name, QuickMap};

/// A broker works on one request with one thread, which others then wait for.
const PARTITIONS_PER_CALL: usize = 10_000;

/// For each partition an offset, or the reason why there is none.
pub type ListedOffsets = QuickMap<PartitionKey, Result<u64, Name>>;

/// Calls are split by leader and all in flight together, so one that hangs delays no other.
pub async fn list(
    context: &PollContext<'_>,
    topics: &[&TopicMetadata],
    spec: OffsetSpec,
    deadline: Instant,
) -> ListedOffsets {
    let mut answers = vec![];
    let mut by_leader: BTreeMap<BrokerId, Vec<PartitionKey>> = BTreeMap::new();
    for (key, partition) in topics.iter().copied().flat_map(partitions) {
        match partition.leader {
            Some(leader) if context.is_unresponsive(leader) => {
                answers.push((key, Err(context.mark_unresponsive(leader))))
            }
            Some(leader) => by_leader.entry(leader).or_default().push(key),
            None => answers.push((key, Err(leaderless(context.metadata, partition)))),
        }
    }
    let calls = by_leader.iter().flat_map(|(leader, keys)| {
        keys.chunks(PARTITIONS_PER_CALL).map(|chunk| ask(context, *leader, chunk, spec, deadline))
    });
    let asked = join_all(calls.collect::<Vec<_>>()).await;
    let settle = |(key, answer): (PartitionKey, Result<u64, GapCause>)| {
        let answer = answer.map_err(|cause| {
            context.missing(&cause).partitions.insert(key.clone());
            cause.text
        });
        (key, answer)
    };
    answers.into_iter().chain(asked.into_iter().flatten()).map(settle).collect()
}

fn partitions(topic: &TopicMetadata) -> impl Iterator<Item = (PartitionKey, &PartitionMetadata)> {
    topic.partitions.iter().map(|partition| ((topic.name.clone(), partition.id), partition))
}

pub fn keys_of<'a>(topics: impl IntoIterator<Item = &'a TopicMetadata>) -> Vec<PartitionKey> {
    topics.into_iter().flat_map(partitions).map(|(key, _)| key).collect()
}

pub fn leaderless(metadata: &Metadata, partition: &PartitionMetadata) -> GapCause {
    let gone = partition.unavailable_replicas(metadata);
    let (live, down): (Vec<_>, Vec<_>) =
        gone.iter().partition(|id| metadata.broker(**id).is_some());
    let text = match (&down[..], &live[..]) {
        ([], []) => "no leader is elected".to_owned(),
        ([], [id, ..]) => format!("a disk of broker {id} has failed, so no leader is available"),
        _ => format!("{} down, so no leader is available", brokers::subject(down)),
    };
    let next_step = "Bring a broker with an in-sync replica back.";
    GapCause { text: text.into(), next_step, kind: GapKind::Other }
}

/// A new leader gives no end until enough replicas have confirmed it. That is not its own fault.
fn unconfirmed(metadata: &Metadata, key: &PartitionKey) -> Option<GapCause> {
    let partition = metadata.partition(key)?;
    let missing = partition.replicas.iter().filter(|id| !partition.in_sync.contains(id));
    let (down, lagging): (Vec<_>, Vec<_>) = missing.partition(|id| metadata.broker(**id).is_none());
    let fault = match (down.is_empty(), lagging.is_empty()) {
        (false, _) => format!("{} down", brokers::subject(down)),
        (true, false) => format!("{} out of sync", brokers::subject(lagging)),
        (true, true) => return None,
    };
    let text = format!("{fault}, so too few replicas are in sync to confirm the end");
    Some(GapCause {
        text: text.into(),
        next_step: "Bring the missing replicas back.",
        kind: GapKind::Other,
    })
}

async fn ask(
    context: &PollContext<'_>,
    leader: BrokerId,
    keys: &[PartitionKey],
    spec: OffsetSpec,
    deadline: Instant,
) -> Vec<(PartitionKey, Result<u64, GapCause>)> {
    let entries = match context.admin.list_offsets(leader, keys, spec, deadline).await {
        Ok(entries) => entries,
        Err(error) => {
            let cause = context.cause_of(leader, &error);
            return keys.iter().map(|key| (key.clone(), Err(cause.clone()))).collect();
        }
    };
    Vec::from_iter(entries.into_iter().map(|(key, offset)| {
        let offset = offset.map_err(|error| {
            if let Some(Code::UnknownTopicOrPartition | Code::NotLeaderOrFollower) = error.code() {
                context.misplaced.lock().insert(key.0.clone());
            }
            let is_waiting =
                matches!(error.code(), Some(Code::OffsetNotAvailable | Code::LeaderNotAvailable));
            let cause = unconfirmed(context.metadata, &key).filter(|_| is_waiting);
            cause.unwrap_or_else(|| context.cause_of(leader, &error))
        });
        (key, offset)
    }))
}
