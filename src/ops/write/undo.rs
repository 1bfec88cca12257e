//! Plans the change that takes an earlier one back.

use tokio::sync::watch;

use super::intent::Intent;
use super::planner::{Planned, Planner};
use super::seek;
use crate::guard::JournalEntry;
use crate::model::{
    Destination, Fact, Failure, Move, Operation, Plan, Risk, RunStatus, SeekIntent, SeekOperation,
};
use crate::ops::Clients;
use crate::text::human;

pub async fn plan(
    clients: &Clients,
    activity: &watch::Sender<String>,
    id: &str,
    wait: bool,
) -> Result<Planned, Failure> {
    let entry = clients.session.state.journal.entry(id)?;
    let (id, earlier) = (&entry.id, &entry.plan);
    let impossible =
        || Failure::refused(format!("run {id} cannot be undone")).then(&earlier.rollback);
    if !earlier.undoable {
        return Err(impossible());
    } else if !entry.is_undoable() {
        return Err(Failure::refused(format!(
            "run {id} has changed nothing: it is {}",
            entry.outcome()
        )));
    }
    let (client, cluster) = clients.return_to(earlier.cluster()).await?;
    let planner = Planner { clients, client: client.clone(), activity };
    let (mut plan, wait) = match &earlier.operation {
        Operation::Seek(done) => seek_back(&planner, &entry, done, wait).await?,
        Operation::Action(done)
            if let Some(action) = client.broker().await?.action(done.capability) =>
        {
            let change = action.undo(id, done, client.deadline()).await?;
            (action.plan(change, &planner).await?.0, false)
        }
        _ => return Err(impossible()),
    };
    plan.title = format!("Undo run {id}: put {} back where it was", plan.subject());
    plan.undoes = Some(id.clone());
    plan.facts.insert(0, Fact::new("undoes", &earlier.title));
    Ok(planner.finish(plan, cluster, Intent::Undo { id: id.clone(), wait }))
}

/// Also gives whether the seek has to wait for the consumer to stop.
async fn seek_back(
    planner: &Planner<'_>,
    entry: &JournalEntry,
    done: &SeekOperation,
    wait: bool,
) -> Result<(Plan, bool), Failure> {
    for (name, unique_id) in &done.unique_ids {
        planner.client.same_stream(name, Some(unique_id)).await?;
    }
    let items = entry.receipt().map_or(&[][..], |receipt| &receipt.items);
    let failed = Vec::from_iter(items.iter().filter(|item| item.status == RunStatus::Failed));
    // Journals name a receipt's item only by `Move::place`, so that text is a stored format.
    let moved =
        done.moves.iter().filter(|step| failed.iter().all(|item| item.subject != step.place()));
    let each =
        moved.map(|step| ((step.stream.clone(), step.partition.clone()), step.before.clone()));
    let intent = SeekIntent {
        wait,
        ..SeekIntent::new(done.consumer.clone(), Destination::Each(each.collect()))
    };
    let (mut plan, intent) = seek::plan(planner, intent, done.metadata_before.clone()).await?;
    // The offsets go back to where the job itself had put them.
    plan.accept(Risk::OwnCheckpoints);
    let Operation::Seek(undo) = &plan.operation else { unreachable!("a seek was planned") };

    let is_as_left = |now: &&Move| {
        done.moves.iter().any(|then| {
            (&then.partition, &then.stream, &then.after)
                == (&now.partition, &now.stream, &now.before)
        })
    };
    let onward = Vec::from_iter(undo.moves.iter().filter(|now| !is_as_left(now)).map(Move::place));
    if !onward.is_empty() {
        let places = human::list(onward, 4);
        plan.warn(
            "moved-on",
            format!("{} has moved on since that run, in {places}.", done.consumer),
        );
    }
    Ok((plan, intent.wait))
}
