//! `weir mute` and `weir unmute`.

use serde_json::json;

use super::exit::Outcome;
use super::gather::gather;
use super::invocation::Invocation;
use super::output::{self, Document};
use crate::args;
use crate::args::{MuteOptions, Observation};
use crate::model::Scope;
use crate::ops::Depth;
use crate::text::escape;

pub async fn run(invocation: &Invocation, options: MuteOptions, is_muted: bool) -> Outcome {
    let scope = Scope {
        consumer: args::name(Some(&options.consumer))?,
        stream: args::name(options.stream.as_deref())?,
        consumed_only: true,
    };
    let gathered = gather(invocation, &scope, Depth::Positions, &Observation::default()).await;
    let (mut sentences, mut entries) = (vec![], vec![]);
    for client in &invocation.clients {
        let connection = client.connection();
        let found = gathered.assessments.iter().find(|(name, _)| name == connection);
        let Some((_, assessment)) = found.filter(|(_, it)| !it.consumers.is_empty()) else {
            continue;
        };
        let rows = Vec::from_iter(assessment.consumers.iter().map(|report| &**report));
        let cluster = assessment.cluster.as_deref();
        sentences.push(client.set_muted(cluster, &rows, is_muted)?);
        entries.extend(rows.iter().map(|report| {
            let row = &report.consumer;
            json!({"connection": connection, "name": row.name, "stream": row.stream, "muted": is_muted})
        }));
    }
    output::print(|out| {
        if invocation.json {
            output::json(&Document::new(json!({"consumers": entries}), gathered.error_entries()))
        } else {
            sentences.iter().try_for_each(|sentence| writeln!(out, "{}", escape(sentence)))
        }
    })?;
    Ok(gathered.conclude())
}
