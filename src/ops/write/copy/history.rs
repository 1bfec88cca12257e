//! What the journal knows of a queue's redrives.

use std::sync::Arc;

use super::position_set::PositionSet;
use crate::broker::{PartitionWatermarks, Positions};
use crate::guard::{JournalEntries, JournalEntry, Stage};
use crate::model::{
    CopyPurpose, CopySource, Failure, Name, Operation, PositionRuns, Reading, Redrive,
};
use crate::ops::Client;

pub struct RedriveHistory {
    runs: Vec<Arc<JournalEntry>>,
    /// Why a run may be missing.
    pub doubt: Option<Failure>,
}

fn redrive<'e>(entry: &'e JournalEntry, queue: &Name) -> Option<(&'e Redrive, Option<&'e Name>)> {
    let Operation::Copy(operation) = &entry.plan.operation else { return None };
    match (&operation.purpose, &operation.source) {
        (CopyPurpose::Redrive(redrive), CopySource::Stream { stream, unique_id, .. })
            if stream == queue =>
        {
            Some((redrive, unique_id.as_ref()))
        }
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
        runs.retain(|entry| redrive(entry, queue).is_some());
        if !runs.is_empty() {
            let (cluster, stream) =
                (client.cluster_with_own_guards().await?, client.stream(queue).await?);
            runs.retain(|entry| {
                entry.plan.cluster().is_same_cluster(&cluster)
                    && redrive(entry, queue).is_some_and(|(_, id)| id == stream.unique_id.as_ref())
            });
        }
        Ok(Self { runs, doubt: entries.unreadable.last().cloned() })
    }

    pub(super) fn sent_runs(&self) -> impl Iterator<Item = &PositionRuns> {
        // The copies of a run whose target was replaced count only if a search finds them.
        self.runs.iter().filter(|entry| !entry.progress.target_replaced).flat_map(|entry| {
            let found = match &entry.plan.operation {
                Operation::Copy(operation)
                    if let CopyPurpose::Redrive(redrive) = &operation.purpose =>
                {
                    Some(&redrive.found_in_target)
                }
                _ => None,
            };
            found.into_iter().chain([&entry.progress.redriven, &entry.progress.found])
        })
    }

    /// The id of a run that is going on, other than `own`.
    pub(super) fn other_running(&self, own: Option<&str>) -> Option<&str> {
        let running = self.runs.iter().filter(|entry| entry.stage == Stage::Running);
        running.map(|entry| entry.id.as_str()).find(|id| Some(*id) != own)
    }

    /// How many of the records that the queue still holds have been redriven.
    pub fn count(
        &self,
        positions: &dyn Positions,
        watermarks: &[PartitionWatermarks],
    ) -> Reading<u64> {
        let sent = PositionSet::new(positions, self.sent_runs());
        let counts = watermarks.iter().map(|partition| match &partition.bounds {
            Ok(bounds) => sent
                .count_from(&partition.partition, &bounds.start)
                .map_or(Reading::Absent, Reading::exact),
            Err(reason) => Reading::Unknown(reason.clone()),
        });
        Reading::total(
            counts.chain(self.doubt.iter().map(|doubt| Reading::unknown(doubt.cause.as_str()))),
        )
    }
}
