//! What the journal knows of a queue's redrives and drops.

use std::fs::File;
use std::sync::Arc;

use super::position_set::PositionSet;
use crate::broker::{PartitionWatermarks, Positions};
use crate::guard::{JournalEntries, JournalEntry, Stage};
use crate::model::{CopySource, Failure, Name, Operation, PositionRuns, Reading, RunStatus};
use crate::ops::Client;

pub struct RedriveHistory {
    runs: Vec<Arc<JournalEntry>>,
    /// Why a run may be missing.
    pub doubt: Option<Failure>,
}

/// For a redrive or a drop of a queue of this name: the id that the queue had.
fn queue_of<'e>(entry: &'e JournalEntry, queue: &Name) -> Option<Option<&'e Name>> {
    let source = match &entry.plan.operation {
        Operation::Copy(operation) if operation.is_redrive() => &operation.source,
        Operation::Drop(operation) => &operation.source,
        _ => return None,
    };
    match source {
        CopySource::Stream { stream, unique_id, .. } if stream == queue => Some(unique_id.as_ref()),
        _ => None,
    }
}

impl RedriveHistory {
    pub async fn of(client: &Client, queue: &Name) -> Result<Self, Failure> {
        Self::among(&client.session.state.journal.entries()?, client, queue).await
    }

    /// Asks the broker nothing unless the journal has a redrive of a queue of this name.
    pub async fn among(
        entries: &JournalEntries,
        client: &Client,
        queue: &Name,
    ) -> Result<Self, Failure> {
        let mut runs = entries.runs.clone();
        runs.retain(|entry| queue_of(entry, queue).is_some());
        if !runs.is_empty() {
            let (cluster, stream) =
                (client.cluster_with_own_guards().await?, client.stream(queue).await?);
            runs.retain(|entry| {
                entry.plan.cluster().is_same_cluster(&cluster)
                    && queue_of(entry, queue) == Some(stream.unique_id.as_ref())
            });
        }
        Ok(Self { runs, doubt: entries.unreadable.last().cloned() })
    }

    pub(super) fn sent_runs(&self) -> impl Iterator<Item = &PositionRuns> {
        // The copies of a run whose target was replaced count only if a search finds them.
        self.runs.iter().filter(|entry| !entry.progress.target_replaced).flat_map(|entry| {
            let Operation::Copy(operation) = &entry.plan.operation else { return vec![] };
            let found = operation.redrive().map(|redrive| &redrive.found_in_target);
            found.into_iter().chain([&entry.progress.redriven, &entry.progress.found]).collect()
        })
    }

    /// Without the drops that have been undone.
    pub(super) fn dropped_runs(&self) -> impl Iterator<Item = &PositionRuns> {
        let is_undone = |id: &String| {
            let mut undos = self.runs.iter().filter(|it| it.status() == Some(RunStatus::Applied));
            undos.any(|undo| undo.plan.undoes.as_ref() == Some(id))
        };
        let drops =
            self.runs.iter().filter(move |it| it.plan.operation.is_drop() && !is_undone(&it.id));
        drops.map(|entry| &entry.progress.redriven)
    }

    /// The id of a run that is going on, other than `own`.
    pub(super) fn other_running(&self, own: Option<&str>) -> Option<&str> {
        let running = self.runs.iter().filter(|entry| entry.stage == Stage::Running);
        running.map(|entry| entry.id.as_str()).find(|id| Some(*id) != own)
    }

    /// How many of the records that the queue still holds have been redriven, and how many others dropped.
    pub fn count(
        &self,
        positions: &dyn Positions,
        watermarks: &[PartitionWatermarks],
    ) -> [Reading<u64>; 2] {
        let count = |set: PositionSet| {
            let counts = watermarks.iter().map(|partition| match &partition.bounds {
                Ok(bounds) => set
                    .count_from(&partition.partition, &bounds.start)
                    .map_or(Reading::Absent, Reading::exact),
                Err(reason) => Reading::Unknown(reason.clone()),
            });
            Reading::total(
                counts.chain(self.doubt.iter().map(|doubt| Reading::unknown(doubt.cause.as_str()))),
            )
        };
        let sent = count(PositionSet::new(positions, self.sent_runs()));
        let both = count(PositionSet::new(positions, self.sent_runs().chain(self.dropped_runs())));
        [sent.clone(), both.map(|both| both.saturating_sub(sent.get().unwrap_or(0)))]
    }

    /// Two runs on one queue would each deal with what the other does. `own` is the run that asks.
    pub(super) async fn lock(
        client: &Client,
        source: &CopySource,
        own: &str,
    ) -> Result<Option<File>, Failure> {
        let CopySource::Stream { stream, .. } = source else { return Ok(None) };
        let lock = client.session.state.journal.lock(&source_id(source))?;
        if lock.is_none() {
            let history = Self::of(client, stream).await?;
            let other = history
                .other_running(Some(own))
                .map_or("another run".to_owned(), |id| format!("run {id}"));
            return Err(Failure::refused(format!("{other} is redriving {stream} now")));
        }
        Ok(lock)
    }
}

/// Tells a queue from one of the same name on another cluster, or before it was recreated.
pub(super) fn source_id(source: &CopySource) -> String {
    let CopySource::Stream { cluster, stream, unique_id, .. } = source else {
        return String::new();
    };
    let id = cluster.id.as_deref().unwrap_or(&cluster.url);
    let identity = format!("{id}\n{stream}\n{}", unique_id.as_deref().unwrap_or_default());
    hex::encode(&openssl::sha::sha256(identity.as_bytes())[..8])
}
