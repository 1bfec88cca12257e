//! Hands each intent to the code that plans it.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::sync::watch;

use super::draft::Draft;
use super::intent::{Intent, SeeksIntent};
use super::planner::{Planned, Planner};
use super::seek::several;
use super::{copy, queue, reshard, seek, undo};
use crate::model::{
    Change, CommitMetadata, Destination, Failure, FailureKind, Name, Remedy, SeekIntent,
};
use crate::ops::{Clients, Resource};
use crate::text::human::counted;
use crate::text::time;

const SEEKS_PLANNED_AT_ONCE: usize = 8;

/// Writes nothing. A plan may take a scan, so `activity` is told what is being done. An undo or a
/// resume has the connection of its run, and ignores `connection`.
pub async fn draft(
    clients: &Clients,
    connection: &str,
    intent: Intent,
    activity: &watch::Sender<String>,
) -> Result<Draft, Failure> {
    let planner = || clients.named(connection).map(|client| Planner { clients, client, activity });
    let planned = match intent {
        Intent::Change(change) => plan_change(&planner()?, change).await,
        Intent::Seeks(intent) => plan_seeks(&planner()?, *intent).await,
        Intent::Replay(intent) => copy::plan_replay(&planner()?, *intent).await,
        Intent::Redrive(intent) => match planner()? {
            planner if planner.client.is_queue(&intent.copy.request.stream).await? => {
                queue::plan_redrive(&planner, *intent).await
            }
            planner => copy::plan_redrive(&planner, *intent).await,
        },
        Intent::Drop(intent) => match planner()? {
            planner if planner.client.is_queue(&intent.request.stream).await? => {
                queue::plan_drop(&planner, *intent).await
            }
            planner => copy::plan_drop(&planner, *intent).await,
        },
        Intent::Browse(intent) => queue::plan_browse(&planner()?, *intent).await,
        Intent::Undo { id, wait } => undo::plan(clients, activity, &id, wait).await,
        Intent::Resume(intent) => copy::plan_resume(clients, activity, intent).await,
    };
    planned.map(Draft::new)
}

async fn plan_seeks(planner: &Planner<'_>, intent: SeeksIntent) -> Result<Planned, Failure> {
    let (client, seek) = (&planner.client, &intent.seek);
    let consumers = several::expand(client, &intent.consumers, seek.stream.as_ref()).await?;
    let plan_one = async |consumer: Name| {
        let seen_checkpointing = intent.seen_checkpointing.contains(&consumer);
        plan_change(
            planner,
            Change::Seek(SeekIntent { consumer, seen_checkpointing, ..seek.clone() }),
        )
        .await
    };
    if let [only] = &consumers[..] {
        return plan_one(only.clone()).await;
    } else if matches!(seek.destination, Destination::Past(_)) {
        return Err(Failure::usage("only one consumer at a time can be moved past a record"));
    }
    let planning = Vec::from_iter(consumers.iter().cloned().map(plan_one));
    let planned: Vec<_> =
        stream::iter(planning).buffered(SEEKS_PLANNED_AT_ONCE).try_collect().await?;
    let wait = planned
        .iter()
        .any(|it| matches!(&it.intent, Intent::Change(Change::Seek(one)) if one.wait));
    let (count, goal) =
        (counted(consumers.len(), "consumer"), seek::goal(seek, &client.session.timezone));
    let plan = several::merge(
        format!("Seek {count} {goal}"),
        planned.into_iter().map(|it| it.plan).collect(),
    );
    let repeatable = SeeksIntent { consumers, seek: SeekIntent { wait, ..seek.clone() }, ..intent };
    Ok(planner.finish(plan, client.cluster().await?, Intent::Seeks(Box::new(repeatable))))
}

async fn plan_change(planner: &Planner<'_>, mut change: Change) -> Result<Planned, Failure> {
    let client = &planner.client;
    if let Change::Seek(intent) = &mut change {
        if intent.returns && intent.count_until > Some(Timestamp::now()) {
            return Err(Failure::refused("the window's end is in the future")
                .then("Check the time and its zone."));
        }
        match &intent.destination {
            Destination::File(path) => {
                intent.destination = seek::read_positions(path, &intent.consumer).await?
            }
            Destination::Time { at, .. } if *at > Timestamp::now() => {
                let at = time::show(*at, &client.session.timezone);
                return Err(Failure::refused(format!("{at} is in the future"))
                    .then("Check the time and its zone.")
                    .with_remedy(Remedy::SeekToEnd));
            }
            _ => {}
        }
    }
    let action = client.broker().await?.action(change.capability());
    let (plan, change) = match (action, change) {
        (Some(_), Change::Seek(intent)) if intent.returns => {
            return Err(Failure::refused(format!(
                "{} has no position to follow or return to",
                intent.consumer
            ))
            .then("Republish the window, or seek and then undo."));
        }
        (Some(action), change) => action.plan(change, planner).await?,
        (None, Change::Seek(intent)) if client.lists(Resource::Jobs) => {
            (seek::jobs::plan(planner, &intent).await?, Change::Seek(intent))
        }
        (None, Change::Seek(intent)) => {
            let (plan, intent) = seek::plan(planner, intent, CommitMetadata::new()).await?;
            (plan, Change::Seek(intent))
        }
        (None, Change::Reshard(intent)) => {
            (reshard::plan(planner, &intent).await?, Change::Reshard(intent))
        }
        (None, change) => {
            let cause =
                format!("{} has no {}", client.connection(), change.capability().resources());
            return Err(Failure::new(FailureKind::NotFound, cause));
        }
    };
    Ok(planner.finish(plan, client.cluster().await?, Intent::Change(change)))
}
