//! An approved plan while it is carried out.

use std::sync::Arc;

use tokio::sync::watch;

use super::job::{Job, unchanged};
use super::{copy, queue, reshard, seek};
use crate::broker::RunContext;
use crate::guard::Approved;
use crate::model::{ActionOperation, Control, Failure, Operation, Receipt, RunProgress};
use crate::ops::Client;

/// Dropping it cancels the run.
pub struct Run {
    pub id: String,
    pub progress: watch::Receiver<RunProgress>,
    pub control: watch::Sender<Control>,
}

impl Run {
    pub(super) fn start(approved: Approved, source: Arc<Client>, target: Arc<Client>) -> Self {
        let first = RunProgress {
            phase: "Checking that the plan is still valid.".into(),
            ..RunProgress::default()
        };
        let (progress, updates) = watch::channel(first);
        let (controls, control) = watch::channel(Control::Go);
        let id = approved.id().to_owned();
        let (timeout, timezone) = (target.session.timeout, target.session.timezone.clone());
        let journal = target.session.state.journal.clone();
        let run = RunContext { approved, timeout, timezone, journal, progress, control };
        tokio::spawn(carry_out(Job { run, source, target }));
        Self { id, progress: updates, control: controls }
    }
}

async fn carry_out(job: Job) {
    let id = job.run.approved.id().to_owned();
    tracing::info!(run = id, action = job.run.approved.plan().action(), "a run has begun");
    let removed = queue::temporary::remove_leftovers(&job).await;
    let mut receipt = apply(&job).await.unwrap_or_else(|failure| unchanged(&failure));
    receipt.notes.extend(removed);
    tracing::info!(run = id, status = receipt.status.word(), "a run has ended");
    if let Err(failure) = job.run.approved.conclude(&receipt) {
        receipt.notes.push(format!("This outcome is not in the journal: {failure}"));
    }
    job.run.progress.send_modify(|progress| progress.receipt = Some(receipt));
}

/// Fails only while it has changed nothing.
async fn apply(job: &Job) -> Result<Receipt, Failure> {
    match &job.run.approved.plan().operation {
        Operation::Several(steps) if matches!(steps.first(), Some(Operation::Action(_))) => {
            let mut receipts = vec![];
            for (index, step) in steps.iter().enumerate().take_while(|_| !job.run.is_cancelled()) {
                let Operation::Action(action) = step else { continue };
                let applied = async {
                    job.run.approved.begin_step(index, step.clone())?;
                    apply_action(job, action).await
                };
                if !receipts
                    .push_mut(applied.await.unwrap_or_else(|it| unchanged(&it)))
                    .status
                    .is_success()
                {
                    break;
                }
            }
            Ok(seek::several::receipt(job.run.approved.plan(), receipts))
        }
        Operation::Seek(_) | Operation::Several(_) => seek::apply(job).await,
        Operation::Copy(operation) => copy::apply(job, operation).await,
        Operation::Drop(operation) => copy::apply_drop(job, operation).await,
        Operation::Reshard(operation) => reshard::apply(job, operation).await,
        Operation::QueueScan(operation) => queue::apply(job, operation).await,
        Operation::Action(operation) => apply_action(job, operation).await,
    }
}

async fn apply_action(job: &Job, operation: &ActionOperation) -> Result<Receipt, Failure> {
    match job.target.broker().await?.action(operation.capability) {
        Some(action) => action.apply(&job.run).await,
        None => Err(Failure::refused("the plan is for another kind of connection")),
    }
}
