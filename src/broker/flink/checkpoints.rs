//! A job's checkpoints and savepoints.

use std::time::Duration;

use serde::Deserialize;

use super::api::time;
use crate::model::{Checkpoint, Checkpoints, Name};
use crate::secrets::redact;

#[derive(Clone, Copy, Default, Deserialize)]
pub struct CheckpointConfig {
    /// The largest number stands for no checkpoints.
    interval: i64,
    timeout: u64,
    externalization: Externalization,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Externalization {
    enabled: bool,
    delete_on_cancellation: bool,
}

#[derive(Default, Deserialize)]
pub struct CheckpointStatistics {
    counts: Counts,
    latest: Latest,
    history: Vec<Entry>,
}

#[derive(Default, Deserialize)]
struct Counts {
    failed: u64,
}

#[derive(Default, Deserialize)]
struct Latest {
    completed: Option<Entry>,
    savepoint: Option<Entry>,
    failed: Option<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    id: u64,
    status: String,
    is_savepoint: bool,
    trigger_timestamp: i64,
    end_to_end_duration: i64,
    state_size: i64,
    external_path: Option<String>,
    #[serde(default)]
    discarded: bool,
    failure_message: Option<String>,
}

impl Entry {
    fn checkpoint(&self) -> Checkpoint {
        // One that is kept in the JobManager's memory has a remark in angle brackets for a path.
        let path = self.external_path.as_deref().filter(|path| !path.starts_with('<'));
        Checkpoint {
            is_savepoint: self.is_savepoint,
            at: time(self.trigger_timestamp),
            took: Duration::from_millis(self.end_to_end_duration.max(0) as u64),
            bytes: self.state_size.max(0) as u64,
            path: path.map(|path| redact(path, std::iter::empty()).into()),
        }
    }
}

impl CheckpointStatistics {
    pub fn summary(&self, config: CheckpointConfig) -> Checkpoints {
        let Latest { completed, savepoint, failed } = &self.latest;
        let last_success = completed.iter().chain(savepoint).map(|it| it.id).max();
        let failure = failed.as_ref().filter(|it| Some(it.id) > last_success && !it.is_savepoint);
        let in_a_row =
            failure.map_or(0, |it| last_success.map_or(self.counts.failed, |id| it.id - id));
        let all = self.history.iter().chain(completed).chain(savepoint);
        let kept =
            all.filter(|it| it.status == "COMPLETED" && !it.discarded).map(Entry::checkpoint);
        let mut restorable = Vec::from_iter(kept.filter(|it| it.path.is_some()));
        restorable.sort_by_key(|it| std::cmp::Reverse(it.at));
        restorable.dedup();
        Checkpoints {
            interval: (1..i64::MAX)
                .contains(&config.interval)
                .then(|| Duration::from_millis(config.interval as u64)),
            timeout: Duration::from_millis(config.timeout),
            outlive_the_job: config.externalization.enabled
                && !config.externalization.delete_on_cancellation,
            last: completed.as_ref().map(Entry::checkpoint),
            failed: self.counts.failed,
            failed_in_a_row: in_a_row.min(self.counts.failed),
            failure: failure.and_then(|it| {
                Some(Name::from(redact(it.failure_message.as_ref()?, std::iter::empty())))
            }),
            restorable,
        }
    }
}
