//! Moves a native consumer group, by rewriting its checkpoints while no processor owns a partition.

use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::SignedDuration;

use super::EventHubs;
use super::blobs::{BlobWrite, Metadata};
use super::checkpoints::{NativeGroup, OFFSET, SEQUENCE_NUMBER, Store, next_event};
use super::native;
use super::native_offsets::Amqp;
use crate::broker::{
    ConsumerPositions, Offsets, Read, ReadSettings, Resolution, StreamReader, Visibility, log_seek,
};
use crate::guard::Approved;
use crate::model::{
    CommitMetadata, Failure, FailureKind, Move, Name, PartitionId, PlanFinding, Position, Remedy,
    SeekTarget,
};
use crate::text::human;
use crate::text::time::Window;

/// Every SDK takes this offset for the start of a partition.
const START: &str = "-1";
const CALLS_AT_ONCE: usize = 8;
/// The two endpoints date one event alike, to within this.
const SAME_TIME: SignedDuration = SignedDuration::from_millis(2);

/// A group on one hub, as its container has it now.
pub struct Found<'a> {
    store: &'a Store,
    group: NativeGroup,
    /// The hub's name as the Kafka endpoint spells it.
    hub: Name,
}

impl Found<'_> {
    pub fn positions(&self, consumer: &Name) -> ConsumerPositions {
        let positions = self.group.checkpoints.iter().filter_map(|(id, blob)| {
            Some((
                (self.hub.clone(), PartitionId::new(id)),
                Position::counted(next_event(&blob.metadata)?),
            ))
        });
        ConsumerPositions {
            consumer: consumer.clone(),
            members: self.group.owners(),
            streams: [self.hub.clone()].into(),
            positions: positions.collect(),
            ..ConsumerPositions::default()
        }
    }

    /// The checkpoints whole, so that an undo can put back what the processor itself wrote.
    pub fn metadata(&self) -> CommitMetadata {
        let blobs = self.group.checkpoints.iter();
        blobs
            .map(|(id, blob)| {
                (format!("{}/{id}", self.hub), serde_json::json!(blob.metadata).to_string())
            })
            .collect()
    }
}

impl EventHubs {
    /// The native group of this name, on `hub` if that is given.
    pub(super) async fn find_native(
        &self,
        name: &str,
        hub: Option<&Name>,
        deadline: Instant,
    ) -> Result<Option<Found<'_>>, Failure> {
        let mut found = vec![];
        for store in &self.stores {
            let contents = store.contents(&self.namespace, deadline).await?;
            let is_meant = |group: &&NativeGroup| {
                native::answers_to(group, name)
                    && hub.is_none_or(|hub| hub.eq_ignore_ascii_case(&group.hub))
            };
            for listed in contents.groups.iter().filter(is_meant) {
                found.extend(store.reread(listed, deadline).await?.map(|group| (store, group)));
            }
        }
        let Some((store, group)) = found.pop() else { return Ok(None) };
        // Each hub has groups of its own, so `$Default` is another application on each.
        if found.iter().any(|(_, other)| !other.hub.eq_ignore_ascii_case(&group.hub)) {
            let hubs = human::list(found.iter().map(|(_, it)| &it.hub).chain([&group.hub]), 6);
            return Err(Failure::usage(format!("there is a group {name} on each of {hubs}"))
                .with_remedy(Remedy::ChooseStream));
        } else if !found.is_empty() {
            let cause = format!("several containers have checkpoints of {name}");
            return Err(Failure::usage(cause)
                .then(format!("Name one, as in \"{}\".", native::full_name(&group))));
        }
        let hubs = self.kafka.stream_names(deadline).await?;
        let hub = hubs.into_iter().find(|hub| hub.eq_ignore_ascii_case(&group.hub));
        Ok(Some(Found { store, hub: hub.unwrap_or_else(|| group.hub.as_str().into()), group }))
    }

    pub(super) async fn resolve_native(
        &self,
        found: &Found<'_>,
        target: &SeekTarget,
        current: &ConsumerPositions,
        deadline: Instant,
    ) -> Result<Resolution, Failure> {
        let mut resolution = log_seek::resolve(&self.kafka, target, current, deadline).await?;
        let Found { group, hub, .. } = found;
        if group.spellings.len() > 1 {
            let spellings = human::list(&group.spellings, 3);
            resolution.findings.push(PlanFinding::blocker("several-checkpoints", format!(
                "It has checkpoints under {spellings}, and weir cannot tell which its SDK reads. Delete the folder that is no longer used."
            )));
        } else if !resolution.moves.is_empty() && current.members.is_empty() {
            self.native_offsets(found, &resolution.moves, deadline).await?;
        } else if !resolution.moves.is_empty() {
            // A processor keeps other receivers out, so until it has stopped only the way there is tried.
            self.amqp.check(hub, &group.name, deadline).await?;
        }
        if !current.members.is_empty() {
            let expiry = human::setting(group.ownership_expiry);
            resolution.findings.push(PlanFinding::warning("claims-expire", format!(
                "A processor that is killed keeps its claims, and counts as running for {expiry} more."
            )));
        }
        Ok(resolution)
    }

    /// For each move that leads somewhere, the offset that its checkpoint must have.
    async fn native_offsets(
        &self,
        found: &Found<'_>,
        moves: &[Move],
        deadline: Instant,
    ) -> Result<Vec<Option<String>>, Failure> {
        let hub = &found.hub;
        let bounds = self
            .kafka
            .watermarks(
                std::slice::from_ref(hub),
                Window::default(),
                Visibility::Everything,
                deadline,
            )
            .await?;
        let start = |step: &Move| {
            let own = bounds.iter().find(|it| it.partition == step.partition)?;
            Some(Offsets::of(&own.bounds.as_ref().ok()?.start))
        };
        let timeout = deadline.saturating_duration_since(Instant::now());
        let kafka = self
            .kafka
            .open(hub, ReadSettings::brief(Visibility::Everything, CALLS_AT_ONCE, timeout))?;

        let offset = async |step: &Move| {
            let Some(next) = goal(step) else { return Ok(None) };
            if next == 0 || start(step) >= Some(next) {
                return Ok(Some(START.to_owned()));
            }
            let look_up =
                offset_of(&self.amqp, &*kafka, &found.group.name, step, next - 1, deadline);
            self.known_offsets.get((step.place(), next - 1), look_up).await.map(Some)
        };
        stream::iter(Vec::from_iter(moves.iter().map(offset)))
            .buffered(CALLS_AT_ONCE)
            .try_collect()
            .await
    }

    pub(super) async fn commit_native(
        &self,
        found: &Found<'_>,
        approved: &Approved,
        deadline: Instant,
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let (operation, store) = (approved.seek()?, found.store);
        let offsets = self.native_offsets(found, &operation.moves, deadline).await?;
        let gone =
            || Failure::other("its checkpoints have been deleted, or are now in two folders");
        let group = store.reread(&found.group, deadline).await?.ok_or_else(gone)?;
        let folder =
            group.spellings.first().filter(|_| group.spellings.len() == 1).ok_or_else(gone)?;
        if !group.owners().is_empty() {
            return Ok(vec![
                Err(Failure::refused("a processor owns its partitions"));
                offsets.len()
            ]);
        }
        let write = async |step: &Move, offset: Option<String>| {
            let blob = group.checkpoints.get(step.partition.as_str());
            let now = blob.and_then(|blob| next_event(&blob.metadata));
            if now.map(|next| next.to_string()) != step.before {
                return Err(Failure::other("its checkpoint has just moved"));
            }
            let saved = operation
                .metadata_after
                .get(&step.place())
                .and_then(|it| serde_json::from_str(it).ok());
            let metadata =
                checkpoint(blob.map(|blob| &blob.metadata), saved, goal(step).zip(offset));
            let write = match (blob, &metadata) {
                (Some(blob), Some(metadata)) => {
                    BlobWrite::SetMetadata { etag: &blob.etag, metadata }
                }
                (Some(blob), None) => BlobWrite::Delete { etag: &blob.etag },
                (None, Some(metadata)) => BlobWrite::Create(metadata),
                (None, None) => return Ok(()),
            };
            store
                .container
                .write(
                    approved,
                    &format!("{folder}/checkpoint/{}", step.partition),
                    write,
                    deadline,
                )
                .await
        };
        let writes = Vec::from_iter(
            operation.moves.iter().zip(offsets).map(|(step, offset)| write(step, offset)),
        );
        let outcomes: Vec<_> = stream::iter(writes).buffered(CALLS_AT_ONCE).collect().await;

        // A claim is another blob, so no condition can keep a processor from starting meanwhile.
        let after = store.reread(&group, deadline).await.ok().flatten();
        let was_claimed = after.is_some_and(|group| !group.owners().is_empty());
        let doubt = || {
            Failure::other("a processor started meanwhile, and may have read the old checkpoint")
                .then("Stop it, and check with `weir lag`.")
        };
        Ok(outcomes
            .into_iter()
            .map(|outcome| outcome.and_then(|()| if was_claimed { Err(doubt()) } else { Ok(()) }))
            .collect())
    }
}

fn goal(step: &Move) -> Option<u64> {
    step.after.as_ref()?.parse().ok()
}

/// Positions come from the Kafka endpoint, so this also checks that its offset and the sequence
/// number mean the same event.
async fn offset_of(
    amqp: &Amqp,
    kafka: &dyn StreamReader,
    group: &str,
    step: &Move,
    number: u64,
    deadline: Instant,
) -> Result<String, Failure> {
    let [from, to] = [number, number + 1].map(Position::counted);
    let mut partition = kafka.partition(&step.partition, &from, Some(&to))?;
    let (event, records) = tokio::try_join!(
        amqp.event_at((&step.stream, group), &step.partition, number, deadline),
        partition.next()
    )?;
    let times = event.enqueued.zip(records.first().and_then(|record| record.time));
    let is_same = event.sequence_number == Some(number)
        && times.is_some_and(|(a, b)| a.duration_since(b).abs() <= SAME_TIME);
    event.offset.filter(|_| is_same).ok_or_else(|| {
        let cause = format!(
            "AMQP and the Kafka endpoint do not give the same event at {number} in {}",
            step.place()
        );
        Failure::new(FailureKind::Refused, cause)
            .then("No checkpoint can be made from it. Republish the window with `weir replay`.")
    })
}

/// What a checkpoint is to hold, or `None` if there is to be none. `goal` is the next sequence number,
/// and the offset of the event before it. `saved` is what an undo puts back.
fn checkpoint(
    now: Option<&Metadata>,
    saved: Option<Metadata>,
    goal: Option<(u64, String)>,
) -> Option<Metadata> {
    if let Some(saved) = saved.filter(|it| next_event(it) == goal.as_ref().map(|(next, _)| *next)) {
        return Some(saved);
    }
    let (next, offset) = goal?;
    let mut metadata = now.cloned().unwrap_or_default();
    metadata.insert(SEQUENCE_NUMBER.to_owned(), (i128::from(next) - 1).to_string());
    metadata.insert(OFFSET.to_owned(), offset);
    Some(metadata)
}
