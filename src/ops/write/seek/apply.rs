//! Applies seeks once their consumers are empty and still where the plan found them.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;

use super::commit::{POLL, commit, locate, position};
use super::hooks::HookRunner;
use super::target::{name_members, target_of};
use super::{returning, several, skipped};
use crate::broker::{ConsumerPositions, Seek};
use crate::model::{
    Failure, FailureKind, Move, Operation, Receipt, Remedy, RunStatus, SeekOperation,
};
use crate::ops::write::job::{Job, unchanged};
use crate::text::human::{self, planned_position};

const CANCELLED: &str = "Nothing was changed: the seek was cancelled.";

/// Stops, waits, seeks, reads back and starts.
pub async fn apply(job: &Job) -> Result<Receipt, Failure> {
    let planned = Vec::from_iter(job.run.approved.plan().operation.seeks());
    let (seek, mut hooks) = (job.target.broker().await?.seek()?, HookRunner::new(&job.run));
    let (mut made, mut receipts) = (vec![], vec![]);

    // Nothing moves until all have stopped, so a consumer that will not stop leaves the others alone.
    let moving = Vec::from_iter(planned.iter().copied().filter(|it| !it.moves.is_empty()));
    if planned.len() > 1 {
        match wait_until_empty(job, seek, &moving, &mut hooks).await {
            Ok(Some(_)) => {}
            Ok(None) => {
                return Ok(hooks.finish(Receipt::new(RunStatus::Cancelled, CANCELLED)).await);
            }
            Err(failure) => return Ok(hooks.finish(unchanged(&failure)).await),
        }
    }
    for (step, operation) in planned.iter().enumerate() {
        let outcome = apply_one(job, seek, (step, operation), &mut hooks).await;
        let (receipt, operation) = outcome.unwrap_or_else(|failure| (unchanged(&failure), None));
        made.extend(operation);
        if !receipts.push_mut(receipt).status.is_success() {
            break;
        }
    }
    let mut receipt = several::receipt(job.run.approved.plan(), receipts);
    made.retain(|operation| operation.return_after.is_some());
    if !made.is_empty() {
        hooks.start(|_| true).await;
        receipt = returning::follow(job, seek, &made, &mut hooks, receipt).await;
    }
    Ok(hooks.finish(receipt).await)
}

/// Also gives the seek as it was made.
async fn apply_one(
    job: &Job,
    seek: &dyn Seek,
    (step, operation): (usize, &SeekOperation),
    hooks: &mut HookRunner<'_>,
) -> Result<(Receipt, Option<SeekOperation>), Failure> {
    let consumer = &operation.consumer;
    if operation.moves.is_empty() {
        return Ok((Receipt::new(RunStatus::Applied, "There was nothing to move."), None));
    }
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
        let Some(current) =
            wait_until_empty(job, seek, &[operation], hooks).await?.and_then(|mut all| all.pop())
        else {
            return Ok((Receipt::new(RunStatus::Cancelled, CANCELLED), None));
        };
        for (name, unique_id) in &operation.unique_ids {
            job.target.same_stream(name, Some(unique_id)).await?;
        }
        let moves = moves_from(job, seek, operation, &current).await?;
        if moves.is_empty() {
            return Err(Failure::refused(format!("{consumer} has already reached the target")));
        }
        let mut metadata_before = seek.commit_metadata(operation, job.target.deadline()).await?;
        let places = BTreeSet::from_iter(moves.iter().map(Move::place));
        metadata_before.retain(|place, _| places.contains(place));
        let mut notes = notes.clone();
        if moves.iter().map(|step| &step.before).ne(operation.moves.iter().map(|step| &step.before))
        {
            notes.push(format!(
                "{consumer} read further before it stopped. The journal has the position that it reached."
            ));
        }
        let made = SeekOperation { moves, metadata_before, ..operation.clone() };
        job.run.approved.begin_step(step, Operation::Seek(made.clone()))?;
        match commit(job, seek, &made).await? {
            Ok(receipt) => return Ok((Receipt { notes, ..receipt }, Some(made))),
            Err(_) if operation.wait => tokio::time::sleep(POLL).await,
            Err(in_use) => {
                return Err(in_use.then("Stop it first.").with_remedy(Remedy::WaitForStop));
            }
        }
    }
}

/// Where each consumer is once none has members. `None` if the run is cancelled first.
async fn wait_until_empty(
    job: &Job,
    seek: &dyn Seek,
    operations: &[&SeekOperation],
    hooks: &mut HookRunner<'_>,
) -> Result<Option<Vec<ConsumerPositions>>, Failure> {
    let waits = operations.iter().all(|operation| operation.wait);
    while !job.run.is_cancelled() {
        let located =
            try_join_all(Vec::from_iter(operations.iter().map(|it| locate(job, seek, it)))).await;
        match located {
            Ok(all) if all.iter().all(|it| it.members.is_empty()) => return Ok(Some(all)),
            Ok(all) => {
                let running =
                    operations.iter().copied().zip(&all).filter(|(_, it)| !it.members.is_empty());
                have_them_stop(job, seek, running.collect(), hooks).await?;
            }
            Err(failure) if waits && failure.kind == FailureKind::Unreachable => {
                hooks.check_timeouts()?;
                job.run.say(format!("Still waiting, though {}.", failure.cause));
            }
            Err(failure) => return Err(failure),
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

/// Those that the user has to stop come first, so that no other is kept down meanwhile.
async fn have_them_stop(
    job: &Job,
    seek: &dyn Seek,
    running: Vec<(&SeekOperation, &ConsumerPositions)>,
    hooks: &mut HookRunner<'_>,
) -> Result<(), Failure> {
    if let Some((operation, current)) = running.iter().find(|(operation, _)| !operation.wait) {
        let cause = format!(
            "{} joined {} after the plan",
            name_members(&current.members),
            operation.consumer
        );
        return Err(Failure::refused(cause)
            .then("Stop it first.")
            .with_remedy(Remedy::WaitForStop));
    }
    hooks.check_timeouts()?;
    let members = Vec::from_iter(running.iter().flat_map(|(_, current)| current.members.clone()));
    let waiting = format!("Waiting for {} to leave.", name_members(&members));
    let by_hand = Vec::from_iter(
        running.iter().filter(|(it, _)| it.hooks.is_none()).map(|(it, _)| &it.consumer),
    );
    if by_hand.is_empty() {
        for (operation, _) in running {
            hooks.stop(operation).await?;
        }
        job.run.say(waiting);
    } else {
        by_hand.iter().for_each(|consumer| seek.on_wait(&job.run.approved, consumer));
        job.run.say(format!("Scale {} to zero. {waiting}", human::list(by_hand, 6)));
    }
    Ok(())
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
