//! Hands each intent to the code that plans it.

use jiff::Timestamp;
use tokio::sync::watch;

use super::draft::Draft;
use super::intent::Intent;
use super::planner::{Planned, Planner};
use super::{copy, queue, reshard, seek, undo};
use crate::model::{Change, CommitMetadata, Destination, Failure, FailureKind, Remedy};
use crate::ops::Clients;
use crate::text::time;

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
        Intent::Replay(intent) => copy::plan_replay(&planner()?, *intent).await,
        Intent::Redrive(intent) => match planner()? {
            planner if planner.client.is_queue(&intent.copy.request.stream).await? => {
                queue::plan_redrive(&planner, *intent).await
            }
            planner => copy::plan_redrive(&planner, *intent).await,
        },
        Intent::Browse(intent) => queue::plan_browse(&planner()?, *intent).await,
        Intent::Undo { id, wait } => undo::plan(clients, activity, &id, wait).await,
        Intent::Resume(intent) => copy::plan_resume(clients, activity, intent).await,
    };
    planned.map(Draft::new)
}

async fn plan_change(planner: &Planner<'_>, mut change: Change) -> Result<Planned, Failure> {
    let client = &planner.client;
    if let Change::Seek(intent) = &mut change {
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
        (Some(action), change) => action.plan(change, planner).await?,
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
