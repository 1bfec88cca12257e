//! `weir path`.

use futures::future::join_all;
use serde_json::json;

use super::Invocation;
use super::args::Observation;
use super::exit::Outcome;
use super::gather::{self, gather};
use super::output::{self, Document, pipeline as entries};
use super::table::Align::{Left, Right};
use super::table::Table;
use crate::model::Scope;
use crate::ops::path::{self, Hop, Scene};
use crate::ops::{Depth, not_found};
use crate::text::escape;

pub async fn run(invocation: &Invocation, name: &str, observation: &Observation) -> Outcome {
    gather::name(Some(name))?;
    let (readers, scope) = (invocation.readers(), Scope::default());
    let queues = join_all(readers.iter().map(|reader| reader.queues()));
    let (mut gathered, queues) =
        tokio::join!(gather(invocation, &scope, Depth::Ages, observation), queues);
    let mut piles = vec![];
    for (reader, found) in readers.iter().zip(queues) {
        let connection = reader.connection();
        match found {
            Ok(found) => {
                piles.extend(
                    found.queues.iter().map(|it| it.pile(connection, it.last_arrival.get())),
                );
                found.gaps.into_iter().for_each(|gap| gathered.add_gap(connection.clone(), gap));
            }
            // One that has failed as a whole has said so already.
            Err(_) if gathered.snapshots.iter().all(|(name, _)| name != connection) => {}
            Err(failure) => gathered.add_gap(connection.clone(), failure),
        }
    }
    let snapshots = gathered.snapshots.iter().map(|(name, snapshot)| (name, snapshot)).collect();
    let scene = Scene { snapshots, piles, ties: &invocation.session.config.links };
    let hops = path::through(&scene, |node| node.answers_to(name));
    if hops.is_empty() && !gathered.has_gaps() {
        let streams =
            scene.snapshots.iter().flat_map(|(_, it)| &it.streams).map(|it| &it.stream.name);
        let rows = gathered.reports().into_iter().map(|report| &report.consumer.name);
        return Err(not_found("consumer or stream", name, rows.chain(streams), "weir lag").into());
    }
    output::print(|out| match invocation.json {
        true => {
            let body = json!({"hops": Vec::from_iter(hops.iter().map(entries::hop))});
            output::json(&Document::new(body, gathered.error_entries()))
        }
        false if hops.is_empty() => Ok(()),
        false => {
            Table::<Hop>::new()
                .column("", Left, |hop| if hop.is_at_fault { "✗" } else { "" }.to_owned())
                .column("hop", Left, Hop::label)
                .column("kind", Left, |hop| hop.node.kind().to_owned())
                .column_if(invocation.connections.len() > 1, "connection", Left, |hop| {
                    hop.node.connection().map_or("-", |name| name).to_owned()
                })
                .column("state", Left, |hop| hop.state().to_owned())
                .column("delay", Right, Hop::delay)
                .column("note", Left, Hop::note)
                .spare(&["connection"])
                .write(out, &hops)?;
            let why = hops.iter().filter(|hop| hop.is_at_fault).map(Hop::explanation);
            let summary = [path::conclusion(&hops)].into_iter().chain(why).collect::<Vec<_>>();
            writeln!(out, "\n{}", escape(&summary.join(" ")))
        }
    })?;
    Ok(gathered.conclude())
}
