//! Checks that a copy's source and targets are still those of its plan, as it runs and at its end.

use std::time::{Duration, Instant, SystemTime};

use super::limits::TIMEOUT_FACTOR;
use super::tally::StopReason;
use crate::model::{CopyOperation, CopySource, Failure, FailureKind, Name};
use crate::ops::Client;
use crate::ops::read::digest;
use crate::ops::write::job::Job;

/// So much of a copy, at most, can be of a stream that has taken the place of its source.
const INTERVAL: Duration = Duration::from_secs(1);
/// A slow broker is asked less often, so that asking takes at most a tenth of the time.
const REST_FACTOR: u32 = 10;

pub struct Verifier<'a> {
    job: &'a Job,
    operation: &'a CopyOperation,
    /// The length of a source file, and when it was last written to.
    file: Option<(u64, SystemTime)>,
    pub due: Instant,
}

type Expected<'a> = Vec<(&'a Name, Option<&'a Name>)>;

fn file_state(source: &CopySource) -> Option<(u64, SystemTime)> {
    let CopySource::File { path, .. } = source else { return None };
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn stop_reason(failure: Failure, is_target: bool) -> StopReason {
    match failure.kind {
        FailureKind::Refused | FailureKind::NotFound | FailureKind::Usage => {
            StopReason::Replaced { cause: failure.cause, is_target }
        }
        _ => StopReason::Failed(failure.about("the copy could not be checked")),
    }
}

impl<'a> Verifier<'a> {
    pub fn new(job: &'a Job, operation: &'a CopyOperation) -> Self {
        Self { job, operation, file: file_state(&operation.source), due: Instant::now() + INTERVAL }
    }

    /// The targets, and then the source.
    fn sides(&self) -> [(&'a Client, Expected<'a>, bool); 2] {
        let targets = self.operation.targets.iter().map(|it| (&it.stream, it.unique_id.as_ref()));
        let source = match &self.operation.source {
            CopySource::Stream { stream, unique_id, .. } => vec![(stream, unique_id.as_ref())],
            _ => vec![],
        };
        [(&self.job.target, targets.collect(), true), (&self.job.source, source, false)]
    }

    /// Asks only what is cheap. A broker that does not answer is left to the copy itself.
    pub async fn quick_check(&mut self) -> Option<StopReason> {
        let (started, mut is_in_doubt) = (Instant::now(), false);
        for (client, expected, _) in self.sides() {
            is_in_doubt |= has_other_ids(client, &expected, started + INTERVAL).await;
        }
        let file = file_state(&self.operation.source);
        is_in_doubt |= std::mem::replace(&mut self.file, file) != file;
        let reason = if is_in_doubt { self.check().await } else { None };
        self.due = Instant::now() + INTERVAL.max(started.elapsed() * REST_FACTOR);
        reason.filter(|reason| matches!(reason, StopReason::Replaced { .. }))
    }

    pub async fn check(&self) -> Option<StopReason> {
        for (client, expected, is_target) in self.sides() {
            let mut outcome = are_same(client, &expected).await;
            for _ in 1..TIMEOUT_FACTOR {
                // This connection has been idle, and a firewall may have forgotten it.
                if outcome.as_ref().is_err_and(|it| it.kind == FailureKind::Unreachable) {
                    let fresh = client.reconnect();
                    outcome = are_same(&fresh, &expected).await;
                }
            }
            if let Err(failure) = outcome {
                return Some(stop_reason(failure, is_target));
            }
        }
        let CopySource::File { path, sha256, .. } = &self.operation.source else { return None };
        let changed = Failure::refused(format!("{} has changed since the plan", path.display()));
        let same =
            digest(path).await.and_then(|now| if now == *sha256 { Ok(()) } else { Err(changed) });
        same.err().map(|failure| stop_reason(failure, false))
    }
}

async fn are_same(client: &Client, expected: &Expected<'_>) -> Result<(), Failure> {
    for (name, unique_id) in expected {
        client.same_stream(name, *unique_id).await?;
    }
    Ok(())
}

async fn has_other_ids(client: &Client, expected: &Expected<'_>, deadline: Instant) -> bool {
    let known = || expected.iter().filter_map(|(name, id)| Some((*name, (*id)?)));
    let names: Vec<_> = known().map(|(name, _)| name.clone()).collect();
    let (Ok(broker), [_, ..]) = (client.broker().await, &names[..]) else { return false };
    let ids = broker.unique_ids(&names, deadline).await;
    ids.is_some_and(|ids| known().any(|(name, id)| ids.get(name) != Some(id)))
}
