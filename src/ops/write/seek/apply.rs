//! Applies a seek once the consumer is empty and still where the plan found it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::skipped;
use super::target::{name_members, target_of};
use crate::broker::{ConsumerPositions, Seek};
use crate::model::{
    Failure, FailureKind, Move, Position, Receipt, ReceiptItem, Remedy, RunStatus, SeekOperation,
};
use crate::ops::notes::NoteFile;
use crate::ops::write::job::Job;
use crate::text::human::{self, planned_position};

/// Short, so that the gap between two restarts of a crashing consumer is not missed.
const POLL: Duration = Duration::from_millis(300);
const READ_BACK_ATTEMPTS: usize = 3;

pub async fn apply(job: &Job, operation: &SeekOperation) -> Result<Receipt, Failure> {
    if operation.moves.is_empty() {
        return Ok(Receipt::new(RunStatus::Applied, "There was nothing to move."));
    }
    let seek = job.target.broker().await?.seek()?;
    let mut notes = vec![];
    if operation.save_skipped {
        job.run.say("Saving the records that will be skipped.");
        let path = job.target.session.state.journal.records_file(job.run.approved.id(), "skipped");
        let saved =
            human::counted(skipped::save(&job.target, &operation.moves[0], &path).await?, "record");
        notes.push(format!(
            "Saved {saved} in {}, which `weir replay --file` reads.",
            path.display()
        ));
    }
    loop {
        let Some(current) = wait_until_empty(job, seek, operation).await? else {
            return Ok(Receipt::new(
                RunStatus::Cancelled,
                "Nothing was changed: the seek was cancelled.",
            ));
        };
        for (name, unique_id) in &operation.unique_ids {
            job.target.same_stream(name, Some(unique_id)).await?;
        }
        let moves = moves_from(job, seek, operation, &current).await?;
        if moves.is_empty() {
            return Ok(Receipt::new(
                RunStatus::Refused,
                format!("Nothing was changed: {} got there by itself.", operation.consumer),
            ));
        }
        let mut metadata_before =
            seek.commit_metadata(&operation.consumer, job.target.deadline()).await?;
        let places = BTreeSet::from_iter(moves.iter().map(Move::place));
        metadata_before.retain(|place, _| places.contains(place));
        let mut notes = notes.clone();
        if moves.iter().map(|step| &step.before).ne(operation.moves.iter().map(|step| &step.before))
        {
            notes.push(format!(
                "{} read on before it stopped. The journal has where it had got to.",
                operation.consumer
            ));
        }
        let operation = &SeekOperation { moves, metadata_before, ..operation.clone() };
        job.run.approved.revise_seek(operation)?;
        job.run.say("Committing the new positions.");
        let outcomes = seek.commit(&job.run.approved, job.target.deadline()).await?;
        let refused = |outcome: &Result<(), Failure>| {
            outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Refused)
        };
        if !outcomes.iter().all(refused) {
            note_seek(job, operation);
            return Ok(Receipt { notes, ..read_back(job, seek, operation, outcomes).await });
        } else if !operation.wait {
            let why =
                outcomes.into_iter().find_map(Result::err).map(|it| format!(": {}", it.cause));
            return Err(Failure::refused(format!(
                "{} is in use{}",
                operation.consumer,
                why.unwrap_or_default()
            ))
            .then("Stop it first.")
            .with_remedy(Remedy::WaitForStop));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Tells every weir on this machine that the move was no reading. The seek holds without it.
fn note_seek(job: &Job, operation: &SeekOperation) {
    let cluster = job.run.approved.plan().cluster().id.as_deref();
    let file = NoteFile::of(&job.target.session, &job.target.connection, cluster);
    let _ = file.keep_seek(&operation.consumer, operation.moves.iter().map(|step| &step.stream));
}

async fn locate(
    job: &Job,
    seek: &dyn Seek,
    operation: &SeekOperation,
) -> Result<ConsumerPositions, Failure> {
    let stream = operation.moves.first().map(|step| &step.stream);
    seek.consumer_positions(&operation.consumer, stream, job.target.deadline()).await
}

/// `None` if the run is cancelled first.
async fn wait_until_empty(
    job: &Job,
    seek: &dyn Seek,
    operation: &SeekOperation,
) -> Result<Option<ConsumerPositions>, Failure> {
    let consumer = &operation.consumer;
    while !job.run.is_cancelled() {
        match locate(job, seek, operation).await {
            Ok(current) if current.members.is_empty() => return Ok(Some(current)),
            Ok(ConsumerPositions { members, .. }) if operation.wait => {
                seek.on_wait(&job.run.approved);
                job.run.say(format!(
                    "Scale {consumer} to zero. Waiting for {} to leave.",
                    name_members(&members)
                ));
            }
            Ok(ConsumerPositions { members, .. }) => {
                return Err(Failure::refused(format!(
                    "{} joined {consumer} after the plan",
                    name_members(&members)
                ))
                .then("Stop it first.")
                .with_remedy(Remedy::WaitForStop));
            }
            Err(failure) if operation.wait && failure.kind == FailureKind::Unreachable => {
                job.run.say(format!("Still waiting, though {}.", failure.cause));
            }
            Err(failure) => return Err(failure),
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

fn position<'p>(current: &'p ConsumerPositions, step: &Move) -> Option<&'p str> {
    current.position(&step.stream, &step.partition).map(Position::as_str)
}

/// The moves to make now that the consumer has stopped at `current`.
async fn moves_from(
    job: &Job,
    seek: &dyn Seek,
    operation: &SeekOperation,
    current: &ConsumerPositions,
) -> Result<Vec<Move>, Failure> {
    const AGAIN: &str = "Nothing runs now, so plan the seek again.";
    if let Some(target) = &operation.target {
        let now = seek.resolve(target, current, job.target.deadline()).await?.moves;
        return match unapproved_move(&operation.moves, &now) {
            Some(what) => Err(Failure::refused(format!(
                "{} has moved since the plan, and {what}",
                operation.consumer
            ))
            .then(AGAIN)),
            None => Ok(now),
        };
    }
    let moved =
        operation.moves.iter().filter(|step| position(current, step) != step.before.as_deref());
    let moved: Vec<_> = moved
        .map(|step| {
            let [then, now] =
                [step.before.as_deref(), position(current, step)].map(planned_position);
            format!("{} from {then} to {now}", step.place())
        })
        .collect();
    if !moved.is_empty() {
        let cause =
            format!("{} has moved since the plan: {}", operation.consumer, human::list(moved, 3));
        return Err(Failure::refused(cause).then(AGAIN));
    }
    let goals =
        |moves: &[Move]| BTreeSet::from_iter(moves.iter().map(|m| (m.place(), m.after.clone())));
    let now = seek.resolve(&target_of(&operation.moves), current, job.target.deadline()).await?;
    match goals(&operation.moves).difference(&goals(&now.moves)).next() {
        Some((place, _)) => {
            Err(Failure::refused(format!("retention has passed the plan's position in {place}"))
                .then(AGAIN))
        }
        None => Ok(operation.moves.clone()),
    }
}

/// A clause on the first of the moves `now` that is of another kind than the user approved.
fn unapproved_move(planned: &[Move], now: &[Move]) -> Option<String> {
    let planned: HashMap<_, _> = planned.iter().map(|step| (step.place(), step)).collect();
    now.iter().find_map(|step| {
        let (place, after) = (step.place(), planned_position(step.after.as_deref()));
        match planned.get(&place) {
            Some(then) if then.before == step.before && then.after == step.after => None,
            Some(then) if then.skips() && step.repeats() => {
                Some(format!("is past {after} in {place} already"))
            }
            Some(then) if then.skips() && then.after == step.after => None,
            _ => step.skips().then(|| format!("more of {place} would be skipped than was planned")),
        }
    })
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
