//! `weir path`.

use futures::future::join_all;
use serde_json::json;

use super::exit::Outcome;
use super::gather::{Gathered, gather};
use super::invocation::Invocation;
use super::output::{self, Document, pipeline as entries};
use super::table::Align::{Left, Right};
use super::table::Table;
use crate::args;
use crate::args::Observation;
use crate::model::{Failure, Scope};
use crate::ops::path::{self, Hop, PathInputs};
use crate::ops::{Depth, Inquiry, not_found};
use crate::text::escape;

/// The path through `name`, and the poll that it was found in.
pub async fn hops(
    invocation: &Invocation,
    name: &str,
    observation: &Observation,
) -> Result<(Vec<Hop>, Gathered), Failure> {
    args::name(Some(name))?;
    let (clients, scope) = (invocation.clients.clone(), Scope::default());
    let queues = join_all(clients.iter().map(|client| client.queues()));
    let (mut gathered, queues) =
        tokio::join!(gather(invocation, &scope, Depth::Ages(Inquiry::BRIEF), observation), queues);
    let mut dead_letter_queues = vec![];
    for (client, found) in clients.iter().zip(queues) {
        let connection = client.connection();
        match found {
            Ok(found) => {
                dead_letter_queues.extend(
                    found.queues.iter().map(|it| it.summary(connection, it.last_arrival.get())),
                );
                found.gaps.into_iter().for_each(|gap| gathered.add_gap(connection.clone(), gap));
            }
            // One that has failed as a whole has said so already.
            Err(_) if gathered.assessments.iter().all(|(name, _)| name != connection) => {}
            Err(failure) => gathered.add_gap(connection.clone(), failure),
        }
    }
    let assessments =
        gathered.assessments.iter().map(|(name, assessment)| (name, assessment)).collect();
    let scene = PathInputs {
        assessments,
        dead_letter_queues,
        pipeline_links: &invocation.session.config.links,
    };
    let hops = path::through(&scene, |node| node.answers_to(name));
    if hops.is_empty() && !gathered.has_gaps() {
        let streams =
            scene.assessments.iter().flat_map(|(_, it)| &it.streams).map(|it| &it.stream.name);
        let rows = gathered.reports().into_iter().map(|report| &report.consumer.name);
        return Err(not_found("consumer or stream", name, rows.chain(streams), "weir lag"));
    }
    Ok((hops, gathered))
}

pub async fn run(invocation: &Invocation, name: &str, observation: &Observation) -> Outcome {
    let (hops, gathered) = hops(invocation, name, observation).await?;
    output::print(|out| {
        if invocation.json {
            let body = json!({"hops": Vec::from_iter(hops.iter().map(entries::hop))});
            output::json(&Document::new(body, gathered.error_entries()))
        } else if hops.is_empty() {
            Ok(())
        } else {
            Table::<Hop>::new()
                .column("", Left, |hop| if hop.is_at_fault { "✗" } else { "" }.to_owned())
                .column("hop", Left, Hop::label)
                .column("kind", Left, |hop| hop.node.kind().to_owned())
                .column_if(invocation.clients.len() > 1, "connection", Left, |hop| {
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
