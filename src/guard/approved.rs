//! The proof that a plan has passed its guards and is in the journal.

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::guarded::GuardedPlan;
use super::journal::{Journal, RunFile};
use crate::model::{
    CopyProgress, CopySource, CopyTarget, Failure, Operation, QueueScan, Receipt, ReshardOperation,
    SeekOperation, Selection, SubscriptionSource,
};

/// Adapters write for nothing else, and only this module can make one.
pub struct Approved {
    plan: GuardedPlan,
    file: RunFile,
    /// The seek as it was found just before its commit, in place of the plan's.
    revised_seek: Mutex<Option<SeekOperation>>,
    /// What earlier attempts at this run have done.
    pub earlier: CopyProgress,
    pub is_resumed: bool,
}

/// `typed` is the name that the user gave to confirm the plan. `command` is the arguments that apply it.
pub fn approve(
    plan: GuardedPlan,
    typed: Option<&str>,
    command: Vec<String>,
    journal: &Journal,
) -> Result<Approved, Failure> {
    plan.check(typed)?;
    let (file, earlier) = (journal.begin(&plan, command)?, CopyProgress::default());
    Ok(Approved { plan, file, earlier, is_resumed: false, revised_seek: Mutex::default() })
}

/// The same for going on with the run `id`.
pub fn approve_again(
    id: &str,
    plan: GuardedPlan,
    typed: Option<&str>,
    journal: &Journal,
) -> Result<Approved, Failure> {
    plan.check(typed)?;
    let (file, earlier) = journal.reopen(id, &plan)?;
    Ok(Approved { plan, file, earlier, is_resumed: true, revised_seek: Mutex::default() })
}

impl Approved {
    pub fn id(&self) -> &str {
        &self.file.id
    }

    pub fn operator(&self) -> &str {
        &self.file.operator
    }

    pub fn plan(&self) -> &GuardedPlan {
        &self.plan
    }

    pub fn seek(&self) -> Result<SeekOperation, Failure> {
        match &self.plan.operation {
            Operation::Seek(operation) => {
                Ok(self.revised_seek.lock().as_ref().unwrap_or(operation).clone())
            }
            _ => Err(unplanned("a seek")),
        }
    }

    /// Journals what was found at the commit, from which an undo is planned.
    pub fn revise_seek(&self, operation: &SeekOperation) -> Result<(), Failure> {
        if self.seek()? != *operation {
            self.file.committing(operation)?;
            *self.revised_seek.lock() = Some(operation.clone());
        }
        Ok(())
    }

    pub fn subscription(&self) -> Result<(&SubscriptionSource, &Selection), Failure> {
        match &self.plan.operation {
            Operation::QueueScan(operation) if let Some(subscription) = &operation.subscription => {
                Ok((subscription, &operation.selection))
            }
            Operation::Copy(operation)
                if let CopySource::Subscription { subscription, .. } = &operation.source =>
            {
                Ok((subscription, &operation.selection))
            }
            _ => Err(unplanned("pulling messages")),
        }
    }

    pub fn reshard(&self) -> Result<&ReshardOperation, Failure> {
        match &self.plan.operation {
            Operation::Reshard(operation) => Ok(operation),
            _ => Err(unplanned("a reshard")),
        }
    }

    pub fn queue_scan(&self) -> Result<&QueueScan, Failure> {
        match &self.plan.operation {
            Operation::QueueScan(operation) => Ok(operation),
            _ => Err(unplanned("leasing messages")),
        }
    }

    /// The payload of an action, in its adapter's own type.
    pub fn action<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        match &self.plan.operation {
            Operation::Action(action) => action.payload(),
            _ => Err(unplanned("that action")),
        }
    }

    pub fn target(&self, stream: &str) -> Result<&CopyTarget, Failure> {
        let Operation::Copy(operation) = &self.plan.operation else {
            return Err(unplanned("a copy"));
        };
        let target = operation.targets.iter().find(|target| *target.stream == *stream);
        target.ok_or_else(|| unplanned(&format!("writing to {stream}")))
    }

    pub fn record_progress(&self, change: &CopyProgress) -> Result<(), Failure> {
        self.file.progress(change)
    }

    pub fn conclude(self, receipt: &Receipt) -> Result<(), Failure> {
        self.file.conclude(receipt)
    }
}

fn unplanned(what: &str) -> Failure {
    Failure::refused(format!("{what} is not in the approved plan"))
}
