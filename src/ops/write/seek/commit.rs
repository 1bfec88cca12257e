//! Commits one consumer's new positions, and reads them back.

use std::time::Duration;

use crate::broker::{ConsumerPositions, Seek};
use crate::model::{
    Failure, FailureKind, Move, Position, Receipt, ReceiptItem, RunStatus, SeekOperation,
};
use crate::ops::notes::NoteFile;
use crate::ops::write::job::Job;
use crate::text::human::{self, planned_position};

/// Short, so that the gap between two restarts of a crashing consumer is not missed.
pub const POLL: Duration = Duration::from_millis(300);
const READ_BACK_ATTEMPTS: usize = 3;

/// `operation` is the step that has been begun. The inner error is that the consumer is in use.
pub async fn commit(
    job: &Job,
    seek: &dyn Seek,
    operation: &SeekOperation,
) -> Result<Result<Receipt, Failure>, Failure> {
    job.run.say("Committing the new positions.");
    let outcomes = seek.commit(&job.run.approved, job.target.deadline()).await?;
    let refused = |outcome: &Result<(), Failure>| {
        outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Refused)
    };
    if outcomes.iter().all(refused) {
        let why = outcomes.into_iter().find_map(Result::err).map(|it| format!(": {}", it.cause));
        return Ok(Err(Failure::refused(format!(
            "{} is in use{}",
            operation.consumer,
            why.unwrap_or_default()
        ))));
    }
    note_seek(job, operation);
    Ok(Ok(read_back(job, seek, operation, outcomes).await))
}

/// Tells every weir on this machine that the move was no reading. The seek holds without it.
fn note_seek(job: &Job, operation: &SeekOperation) {
    let cluster = job.run.approved.plan().cluster().id.as_deref();
    let file = NoteFile::of(&job.target.session, &job.target.connection, cluster);
    let _ = file.keep_seek(&operation.consumer, operation.moves.iter().map(|step| &step.stream));
}

pub async fn locate(
    job: &Job,
    seek: &dyn Seek,
    operation: &SeekOperation,
) -> Result<ConsumerPositions, Failure> {
    seek.consumer_positions(&operation.consumer, operation.first_stream(), job.target.deadline())
        .await
}

pub fn position<'p>(current: &'p ConsumerPositions, step: &Move) -> Option<&'p str> {
    current.position(&step.stream, &step.partition).map(Position::as_str)
}

async fn read_back(
    job: &Job,
    seek: &dyn Seek,
    operation: &SeekOperation,
    outcomes: Vec<Result<(), Failure>>,
) -> Receipt {
    job.run.say("Reading the positions back.");
    let mut current = locate(job, seek, operation).await;
    for _ in 1..READ_BACK_ATTEMPTS {
        if current.is_err() {
            tokio::time::sleep(POLL).await;
            current = locate(job, seek, operation).await;
        }
    }
    let found = |step| current.as_ref().map(|current| position(current, step));
    let items: Vec<_> = operation
        .moves
        .iter()
        .zip(outcomes)
        .map(|(step, sent)| item(step, sent, found(step)))
        .collect();
    let count = |status| items.iter().filter(|item| item.status == status).count();
    let (consumer, applied, all) =
        (&operation.consumer, count(RunStatus::Applied), human::counted(items.len(), "position"));
    let (status, summary) = match (applied, count(RunStatus::Unknown)) {
        _ if applied == items.len() => {
            (RunStatus::Applied, format!("Moved {all} of {consumer}, and read the change back."))
        }
        (0, 0) => (RunStatus::Failed, format!("No position of {consumer} was moved.")),
        (0, _) => (
            RunStatus::Unknown,
            format!("Whether {consumer} was moved is unknown. Check with `weir lag`."),
        ),
        _ => (RunStatus::Partial, format!("Moved {applied} of {all} of {consumer}.")),
    };
    Receipt { items, ..Receipt::new(status, summary) }
}

fn item(
    step: &Move,
    sent: Result<(), Failure>,
    found: Result<Option<&str>, &Failure>,
) -> ReceiptItem {
    let [before, after] = [&step.before, &step.after].map(Option::as_deref);
    let (status, detail) = match (sent, found) {
        (Err(doubt), Ok(found)) if found == after && doubt.kind == FailureKind::Other => {
            (RunStatus::Unknown, format!("it reads back as planned, but {doubt}"))
        }
        (_, Ok(found)) if found == after => (
            RunStatus::Applied,
            format!("from {} to {}", planned_position(before), planned_position(after)),
        ),
        // A commit that got no answer may yet take effect.
        (Err(failure), _) if failure.kind == FailureKind::Unreachable => {
            (RunStatus::Unknown, failure.to_string())
        }
        (Err(failure), _) => (RunStatus::Failed, failure.to_string()),
        (Ok(()), Ok(found)) => (
            RunStatus::Unknown,
            format!("accepted, but it reads back as {}", planned_position(found)),
        ),
        (Ok(()), Err(failure)) => {
            (RunStatus::Unknown, format!("accepted, but not read back: {failure}"))
        }
    };
    ReceiptItem { subject: step.place(), status, detail }
}
