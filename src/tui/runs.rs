//! The writes that this console has started, and the journal of all of them.

use std::sync::Arc;

use jiff::Timestamp;

use crate::model::{Failure, RunProgress};
use crate::ops::write::Intent;
use crate::ops::{GuardedPlan, JournalEntries, JournalEntry};

pub struct OwnRun {
    pub id: String,
    pub plan: GuardedPlan,
    /// Kept so that it can be planned again.
    pub intent: Intent,
    pub progress: RunProgress,
    pub ended: Option<Timestamp>,
}

#[derive(Default)]
pub struct Runs {
    pub own: Vec<OwnRun>,
    /// `None` until it has been read.
    pub journal: Option<Result<JournalEntries, Failure>>,
}

impl Runs {
    /// A resumed run takes the place of its earlier attempt.
    pub fn begin(&mut self, run: OwnRun) {
        self.own.retain(|earlier| earlier.id != run.id);
        self.own.push(run);
    }

    /// Gives the run if this progress has ended it.
    pub fn take_progress(
        &mut self,
        id: &str,
        progress: RunProgress,
        now: Timestamp,
    ) -> Option<&OwnRun> {
        let run = self.own.iter_mut().find(|run| run.id == id && run.ended.is_none())?;
        run.ended = progress.receipt.as_ref().map(|_| now);
        run.progress = progress;
        run.ended.map(|_| &*run)
    }

    pub fn own(&self, id: &str) -> Option<&OwnRun> {
        self.own.iter().find(|run| run.id == id)
    }

    pub fn running(&self) -> impl Iterator<Item = &OwnRun> {
        self.own.iter().filter(|run| run.ended.is_none())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Arc<JournalEntry>> {
        self.journal.iter().flatten().flat_map(|entries| &entries.runs)
    }

    pub fn entry(&self, id: &str) -> Option<&Arc<JournalEntry>> {
        self.entries().find(|entry| entry.id == id)
    }
}
