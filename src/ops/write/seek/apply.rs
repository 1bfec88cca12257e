//! Applies a seek once the consumer is empty and still where the plan found it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{name_members, shown, skipped};
use crate::broker::{Aim, Destination, Placement, Seek};
use crate::model::{Failure, FailureKind, Item, Move, Position, Receipt, SeekWork, Status};
use crate::ops::notes::NoteFile;
use crate::ops::write::Control;
use crate::ops::write::run::Job;
use crate::text::human;

/// Short, so that the gap between two restarts of a crashing consumer is not missed.
const POLL: Duration = Duration::from_millis(300);
const READ_BACK_ATTEMPTS: usize = 3;

pub(in crate::ops::write) async fn apply(job: &Job, work: &SeekWork) -> Result<Receipt, Failure> {
    if work.moves.is_empty() {
        return Ok(Receipt::new(Status::Applied, "There was nothing to move."));
    }
    let seek = job.target.broker().await?.seek()?;
    let mut notes = vec![];
    if work.save_skipped {
        job.say("Saving the records that will be skipped.");
        let path = job.target.session.state.journal.records_file(job.approved.id(), "skipped");
        let saved =
            human::counted(skipped::save(&job.target, &work.moves[0], &path).await?, "record");
        notes.push(format!(
            "Saved {saved} in {}, which `weir replay --file` reads.",
            path.display()
        ));
    }
    loop {
        let Some(placement) = wait_until_empty(job, seek, work).await? else {
            return Ok(Receipt::new(
                Status::Cancelled,
                "Nothing was changed: the seek was cancelled.",
            ));
        };
        check_unchanged(job, seek, work, &placement).await?;
        job.say("Committing the new positions.");
        let outcomes = seek.commit(&job.approved, job.target.deadline()).await?;
        let refused = |outcome: &Result<(), Failure>| {
            outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Refused)
        };
        if !outcomes.iter().all(refused) {
            remember(job, work);
            return Ok(Receipt { notes, ..read_back(job, seek, work, outcomes).await });
        } else if !work.wait {
            let why =
                outcomes.into_iter().find_map(Result::err).map(|it| format!(": {}", it.cause));
            return Err(Failure::refused(format!(
                "{} is in use{}",
                work.consumer,
                why.unwrap_or_default()
            ))
            .then("Stop it, or give --wait."));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Tells every weir on this machine that the move was no reading. The seek holds without it.
fn remember(job: &Job, work: &SeekWork) {
    let cluster = job.approved.plan().site.cluster.as_deref();
    let file = NoteFile::of(&job.target.session, &job.target.connection, cluster);
    let _ = file.keep_seek(&work.consumer, work.moves.iter().map(|step| &step.stream));
}

async fn locate(job: &Job, seek: &dyn Seek, work: &SeekWork) -> Result<Placement, Failure> {
    let stream = work.moves.first().map(|step| &step.stream);
    seek.placement(&work.consumer, stream, job.target.deadline()).await
}

/// `None` if the run is cancelled first.
async fn wait_until_empty(
    job: &Job,
    seek: &dyn Seek,
    work: &SeekWork,
) -> Result<Option<Placement>, Failure> {
    let consumer = &work.consumer;
    while job.control() != Control::Cancel {
        match locate(job, seek, work).await {
            Ok(placement) if placement.members.is_empty() => return Ok(Some(placement)),
            Ok(Placement { members, .. }) if work.wait => {
                seek.on_wait(&job.approved);
                job.say(format!(
                    "Scale {consumer} to zero. Waiting for {} to leave.",
                    name_members(&members)
                ));
            }
            Ok(Placement { members, .. }) => {
                return Err(Failure::refused(format!(
                    "{} joined {consumer} after the plan",
                    name_members(&members)
                ))
                .then("Stop it, or give --wait."));
            }
            Err(failure) if work.wait && failure.kind == FailureKind::Unreachable => {
                job.say(format!("Still waiting, though {}.", failure.cause));
            }
            Err(failure) => return Err(failure),
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

fn position<'p>(placement: &'p Placement, step: &Move) -> Option<&'p str> {
    placement.position(&step.stream, &step.partition).map(Position::as_str)
}

async fn check_unchanged(
    job: &Job,
    seek: &dyn Seek,
    work: &SeekWork,
    placement: &Placement,
) -> Result<(), Failure> {
    const AGAIN: &str = "Nothing runs now, so plan the seek again.";
    let moved =
        work.moves.iter().filter(|step| position(placement, step) != step.before.as_deref());
    let moved: Vec<_> = moved
        .map(|step| {
            let [then, now] = [step.before.as_deref(), position(placement, step)].map(shown);
            format!("{} from {then} to {now}", step.place())
        })
        .collect();
    if !moved.is_empty() {
        let cause =
            format!("{} has moved since the plan: {}", work.consumer, human::list(moved, 3));
        return Err(Failure::refused(cause).then(AGAIN));
    }
    for (name, incarnation) in &work.incarnations {
        job.target.same_stream(name, Some(incarnation)).await?;
    }
    let each =
        work.moves.iter().map(|m| ((m.stream.clone(), m.partition.clone()), m.after.clone()));
    let aim = Aim {
        streams: BTreeSet::from_iter(work.moves.iter().map(|m| m.stream.clone()))
            .into_iter()
            .collect(),
        partitions: vec![],
        destination: Destination::Each(each.collect()),
    };
    let goals =
        |moves: &[Move]| BTreeSet::from_iter(moves.iter().map(|m| (m.place(), m.after.clone())));
    let now = seek.resolve(&aim, placement, job.target.deadline()).await?;
    match goals(&work.moves).difference(&goals(&now.moves)).next() {
        Some((place, _)) => {
            Err(Failure::refused(format!("retention has passed the plan's position in {place}"))
                .then(AGAIN))
        }
        None => Ok(()),
    }
}

async fn read_back(
    job: &Job,
    seek: &dyn Seek,
    work: &SeekWork,
    outcomes: Vec<Result<(), Failure>>,
) -> Receipt {
    job.say("Reading the positions back.");
    let mut placement = locate(job, seek, work).await;
    for _ in 1..READ_BACK_ATTEMPTS {
        if placement.is_err() {
            tokio::time::sleep(POLL).await;
            placement = locate(job, seek, work).await;
        }
    }
    let found = |step| placement.as_ref().map(|placement| position(placement, step));
    let items: Vec<_> =
        work.moves.iter().zip(outcomes).map(|(step, sent)| item(step, sent, found(step))).collect();
    let count = |status| items.iter().filter(|item| item.status == status).count();
    let (consumer, applied, all) =
        (&work.consumer, count(Status::Applied), human::counted(items.len(), "position"));
    let (status, summary) = match (applied, count(Status::Unknown)) {
        _ if applied == items.len() => {
            (Status::Applied, format!("Moved {all} of {consumer}, and read the change back."))
        }
        (0, 0) => (Status::Failed, format!("No position of {consumer} was moved.")),
        (0, _) => (
            Status::Unknown,
            format!("Whether {consumer} was moved is unknown. Check with `weir lag`."),
        ),
        _ => (Status::Partial, format!("Moved {applied} of {all} of {consumer}.")),
    };
    Receipt { items, ..Receipt::new(status, summary) }
}

fn item(step: &Move, sent: Result<(), Failure>, found: Result<Option<&str>, &Failure>) -> Item {
    let [before, after] = [&step.before, &step.after].map(Option::as_deref);
    let (status, detail) = match (sent, found) {
        (_, Ok(found)) if found == after => {
            (Status::Applied, format!("from {} to {}", shown(before), shown(after)))
        }
        // A commit that got no answer may yet take effect.
        (Err(failure), _) if failure.kind == FailureKind::Unreachable => {
            (Status::Unknown, failure.to_string())
        }
        (Err(failure), _) => (Status::Failed, failure.to_string()),
        (Ok(()), Ok(found)) => {
            (Status::Unknown, format!("accepted, but it reads back as {}", shown(found)))
        }
        (Ok(()), Err(failure)) => {
            (Status::Unknown, format!("accepted, but not read back: {failure}"))
        }
    };
    Item { subject: step.place(), status, detail }
}
