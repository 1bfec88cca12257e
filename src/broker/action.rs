//! The capability for a write that is one broker's own, such as dropping a replication slot.
//!
//! An adapter plans it in two steps: it gathers facts, and then a pure function decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::tz::TimeZone;
use tokio::sync::watch;

use crate::guard::{Approved, Journal};
use crate::model::{
    ActionOperation, Change, Control, Failure, Name, PartitionId, Plan, Receipt, Record,
    RunProgress, Stream,
};

#[async_trait]
pub trait Action: Send + Sync {
    /// Writes nothing. It also gives the change in a form that would mean the same later, with an
    /// LSN in place of "the end", say.
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure>;

    /// Checks that the plan still holds, writes, and reads the result back. It fails only while it
    /// has changed nothing.
    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure>;

    /// The change that takes back the run `id`, for an action whose plans are undoable.
    async fn undo(
        &self,
        id: &str,
        _done: &ActionOperation,
        _deadline: Instant,
    ) -> Result<Change, Failure> {
        Err(Failure::refused(format!("run {id} cannot be undone")))
    }
}

/// For a change that an [`Action`] was not asked for by its capability.
pub fn not_offered(change: &Change) -> Failure {
    Failure::refused(format!("this connection has nothing to {}", change.capability().verb()))
}

/// What weir can find out for an action's plan, beyond the adapter's own calls.
#[async_trait]
pub trait Inspector: Sync {
    /// When a call that starts now must have ended.
    fn deadline(&self) -> Instant;

    fn timezone(&self) -> &TimeZone;

    /// Tells the user what is being done.
    fn say(&self, activity: String);

    async fn stream(&self, name: &Name) -> Result<Arc<Stream>, Failure>;

    fn journal(&self) -> &Journal;

    /// The stream, with the load that each open shard had in the last `period`.
    async fn sampled(&self, name: &Name, period: Duration) -> Result<Arc<Stream>, Failure>;

    /// Gives each of a partition's newest records to `each`.
    async fn newest(
        &self,
        name: &Name,
        partition: &PartitionId,
        limit: u64,
        each: &mut (dyn FnMut(Record) + Send),
    ) -> Result<(), Failure>;
}

/// An approved plan while it is carried out, and its link to whoever started it.
pub struct RunContext {
    pub approved: Approved,
    /// How long one call may take.
    pub timeout: Duration,
    pub timezone: TimeZone,
    /// An action saves what it is about to delete beside this.
    pub journal: Journal,
    pub progress: watch::Sender<RunProgress>,
    pub control: watch::Receiver<Control>,
}

impl RunContext {
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    /// Tells the user what is being done or waited for, in sentences.
    pub fn say(&self, phase: impl Into<String>) {
        let phase = phase.into();
        self.progress
            .send_if_modified(|it| std::mem::replace(&mut it.phase, phase.clone()) != phase);
    }

    /// A run that nobody holds any more is cancelled.
    pub fn control(&self) -> Control {
        self.control.has_changed().map_or(Control::Cancel, |_| *self.control.borrow())
    }

    pub fn is_cancelled(&self) -> bool {
        self.control() == Control::Cancel
    }

    /// Waits until `is_wanted` holds of the control, or the run has been dropped.
    pub async fn until(&self, is_wanted: impl Fn(Control) -> bool) {
        let _ = self.control.clone().wait_for(|control| is_wanted(*control)).await;
    }
}
