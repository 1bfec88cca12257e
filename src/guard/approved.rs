//! The proof that a plan has passed its guards and is in the journal.

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::format::Line;
use super::guarded::GuardedPlan;
use super::journal::{Journal, RunFile};
use crate::model::{
    CopyProgress, CopySource, CopyTarget, Failure, Name, Operation, QueueScan, Receipt,
    ReshardOperation, SeekOperation, Selection, SubscriptionSource,
};

/// Adapters write for nothing else, and only this module can make one.
pub struct Approved {
    plan: GuardedPlan,
    file: RunFile,
    /// The step that is being made, as it was found just before, in place of the plan's.
    step: Mutex<Option<(usize, Operation)>>,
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
    Ok(Approved { plan, file, earlier, is_resumed: false, step: Mutex::default() })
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
    Ok(Approved { plan, file, earlier, is_resumed: true, step: Mutex::default() })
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

    fn current(&self) -> Operation {
        self.step.lock().as_ref().map_or(&self.plan.operation, |(_, operation)| operation).clone()
    }

    pub fn seek(&self) -> Result<SeekOperation, Failure> {
        match self.current() {
            Operation::Seek(operation) => Ok(operation),
            _ => Err(unplanned("a seek")),
        }
    }

    /// Names what the step that is being made leaves on the broker.
    pub fn step_id(&self) -> String {
        step_id(
            self.id(),
            &self.plan.operation,
            self.step.lock().as_ref().map_or(0, |(step, _)| *step),
        )
    }

    /// Journals a step as it was found just before it is made. An undo is planned from that.
    pub fn begin_step(&self, step: usize, operation: Operation) -> Result<(), Failure> {
        match (&self.plan.operation, &operation) {
            (Operation::Several(_), _) => {
                self.file.announce(&Line::Applying { step, operation: operation.clone() })?
            }
            (_, Operation::Seek(seek)) if operation != self.current() => {
                self.file.announce(&Line::Committing(seek.clone()))?
            }
            _ => {}
        }
        *self.step.lock() = Some((step, operation));
        Ok(())
    }

    /// For the seek that puts a consumer back after its window, which an undo has no need of.
    pub fn begin_return(&self, back: SeekOperation) -> Result<(), Failure> {
        let is_planned =
            |seek: &SeekOperation| seek.consumer == back.consumer && seek.return_after.is_some();
        let step = self
            .plan
            .operation
            .seeks()
            .position(is_planned)
            .ok_or_else(|| unplanned("a return"))?;
        *self.step.lock() = Some((step, Operation::Seek(back)));
        Ok(())
    }

    pub fn record_return(&self, consumer: &Name) -> Result<(), Failure> {
        self.file.announce(&Line::Returned(consumer.clone()))
    }

    pub fn record_stopping(&self, consumer: &Name) -> Result<(), Failure> {
        self.file.announce(&Line::Stopping(consumer.clone()))
    }

    pub fn record_start(&self, consumer: &Name) -> Result<(), Failure> {
        self.file.announce(&Line::Started(consumer.clone()))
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
        match self.current() {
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

/// The run's id, with the step's number where it has several.
pub fn step_id(run: &str, operation: &Operation, step: usize) -> String {
    if matches!(operation, Operation::Several(_)) {
        format!("{run}-{step}")
    } else {
        run.to_owned()
    }
}

fn unplanned(what: &str) -> Failure {
    Failure::refused(format!("{what} is not in the approved plan"))
}
