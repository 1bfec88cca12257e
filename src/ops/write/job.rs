//! What the code that applies a plan is given.

use std::sync::Arc;

use crate::broker::RunContext;
use crate::model::{Failure, FailureKind, Receipt, RunStatus};
use crate::ops::Client;

pub struct Job {
    pub run: RunContext,
    /// What a copy reads from.
    pub source: Arc<Client>,
    pub target: Arc<Client>,
}

/// The receipt of a run that has failed before its first write.
pub fn unchanged(failure: &Failure) -> Receipt {
    let status =
        if failure.kind == FailureKind::Refused { RunStatus::Refused } else { RunStatus::Failed };
    Receipt {
        remedies: failure.remedy.into_iter().collect(),
        ..Receipt::new(status, format!("Nothing was changed: {failure}"))
    }
}
