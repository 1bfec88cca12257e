//! Plans the change that takes an earlier one back.

use tokio::sync::watch;

use super::intent::{Intent, RedriveIntent};
use super::planner::{Planned, Planner};
use super::seek::several;
use super::{copy, queue, saved, seek};
use crate::guard::{JournalEntry, step_id};
use crate::model::{
    Destination, Fact, Failure, Move, Operation, Plan, Risk, SeekIntent, SeekOperation,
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

    if !earlier.undoable {
        return Err(Failure::refused(format!("run {id} cannot be undone")).then(&earlier.rollback));
    } else if !entry.returned.is_empty() && entry.steps_to_undo().next().is_none() {
        return Err(Failure::refused(format!("run {id} has put its consumers back already")));
    } else if !entry.is_undoable() {
        return Err(Failure::refused(format!(
            "run {id} has changed nothing: it is {}",
            entry.outcome()
        )));
    }
    let (client, cluster) = clients.return_to(earlier.cluster()).await?;
    let planner = Planner { clients, client: client.clone(), activity };
    let (mut plan, wait) = match &earlier.operation {
        Operation::Drop(done) => (copy::plan_undrop(&entry, done), false),
        Operation::QueueScan(done) => {
            let file = Some(saved::dropped_file(&clients.session.state.journal, id));
            let intent = RedriveIntent {
                file,
                into: Some(done.queue.clone()),
                ..RedriveIntent::new(done.queue.clone())
            };
            let title = format!("put what it dropped back in {}", done.queue);
            (Plan { title, ..queue::plan_redrive(&planner, intent).await?.plan }, false)
        }
        _ => put_back(&planner, &entry, wait).await?,
    };
    plan.title = format!("Undo run {id}: {}", plan.title);
    plan.undoes = Some(id.clone());
    plan.facts.insert(0, Fact::new("undoes", &earlier.title));
    Ok(planner.finish(plan, cluster, Intent::Undo { id: id.clone(), wait }))
}

/// Takes back each step that was made. Also gives whether that has to wait for a consumer to stop.
async fn put_back(
    planner: &Planner<'_>,
    entry: &JournalEntry,
    wait: bool,
) -> Result<(Plan, bool), Failure> {
    let (client, mut plans, mut must_wait) = (&planner.client, vec![], wait);
    let items = entry.receipt().map_or(&[][..], |receipt| &receipt.items);
    let unmoved = Vec::from_iter(
        items.iter().filter(|it| it.status.changed_nothing()).map(|it| &*it.subject),
    );
    let is_several = matches!(entry.plan.operation, Operation::Several(_));
    for (index, step) in entry.steps_to_undo() {
        let name = entry.plan.affected.get(index).map_or("", |name| name);
        match step {
            _ if is_several && unmoved.contains(&name) => {}
            Operation::Seek(done) => {
                // Journals name a receipt's item only by `Move::place`, so that text is a stored format.
                let subject = |it: &Move| {
                    if is_several { several::item_subject(name, &it.place()) } else { it.place() }
                };
                let moved = Vec::from_iter(
                    done.moves.iter().filter(|it| !unmoved.contains(&&*subject(it))),
                );
                if !moved.is_empty() {
                    let (plan, waits) = seek_back(planner, done, &moved, wait).await?;
                    plans.push(plan);
                    must_wait |= waits;
                }
            }
            Operation::Action(done)
                if let Some(action) = client.broker().await?.action(done.capability) =>
            {
                let id = step_id(&entry.id, &entry.plan.operation, index);
                let change = action.undo(&id, done, client.deadline()).await?;
                plans.push(action.plan(change, planner).await?.0);
            }
            _ => {}
        }
    }
    let title = match &plans[..] {
        [] => return Err(Failure::refused(format!("run {} has left nothing to undo", entry.id))),
        [only] => format!("put {} back where it was", only.subject()),
        _ => format!("put {} back where they were", human::counted(plans.len(), "consumer")),
    };
    Ok((Plan { title, ..several::merge(String::new(), plans) }, must_wait))
}

/// Also gives whether the seek has to wait for the consumer to stop.
async fn seek_back(
    planner: &Planner<'_>,
    done: &SeekOperation,
    moved: &[&Move],
    wait: bool,
) -> Result<(Plan, bool), Failure> {
    for (name, unique_id) in &done.unique_ids {
        planner.client.same_stream(name, Some(unique_id)).await?;
    }
    let each = moved
        .iter()
        .map(|step| ((step.stream.clone(), step.partition.clone()), step.before.clone()));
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
        plan.warn("moved-on", format!("{} has moved since that run, in {places}.", done.consumer));
    }
    Ok((plan, intent.wait))
}
