//! An approved plan while it is carried out.

use std::sync::Arc;

use tokio::sync::watch;

use super::job::Job;
use super::{copy, queue, reshard, seek};
use crate::broker::RunContext;
use crate::guard::Approved;
use crate::model::{Control, Failure, FailureKind, Operation, Receipt, RunProgress, RunStatus};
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
            phase: "Checking that the plan still holds.".into(),
            ..RunProgress::default()
        };
        let (progress, updates) = watch::channel(first);
        let (controls, control) = watch::channel(Control::Go);
        let id = approved.id().to_owned();
        let (timeout, timezone) = (target.session.timeout, target.session.timezone.clone());
        let run = RunContext { approved, timeout, timezone, progress, control };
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
        Operation::Seek(operation) => seek::apply(job, operation).await,
        Operation::Copy(operation) => copy::apply(job, operation).await,
        Operation::Reshard(operation) => reshard::apply(job, operation).await,
        Operation::QueueScan(operation) => queue::apply(job, operation).await,
        Operation::Action(operation) => {
            match job.target.broker().await?.action(operation.capability) {
                Some(action) => action.apply(&job.run).await,
                None => Err(Failure::refused("the plan is for another kind of connection")),
            }
        }
    }
}

fn unchanged(failure: &Failure) -> Receipt {
    let status =
        if failure.kind == FailureKind::Refused { RunStatus::Refused } else { RunStatus::Failed };
    Receipt {
        remedies: failure.remedy.into_iter().collect(),
        ..Receipt::new(status, format!("Nothing was changed: {failure}"))
    }
}
