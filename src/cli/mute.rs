//! `weir mute` and `weir unmute`.

use serde_json::json;

use super::Invocation;
use super::args::{MuteOptions, Observation};
use super::exit::Outcome;
use super::gather::{self, gather};
use super::output::{self, Document};
use crate::model::Scope;
use crate::ops::{Depth, set_muted};
use crate::text::escape;

pub async fn run(invocation: &Invocation, options: MuteOptions, is_muted: bool) -> Outcome {
    let scope = Scope {
        consumer: gather::name(Some(&options.consumer))?,
        stream: gather::name(options.stream.as_deref())?,
        consumed_only: true,
        is_only_look: true,
    };
    let gathered = gather(invocation, &scope, Depth::Positions, &Observation::default()).await;
    let (mut sentences, mut entries) = (vec![], vec![]);
    for connection in &invocation.connections {
        let found = gathered.snapshots.iter().find(|(name, _)| *name == connection.name);
        let Some((_, snapshot)) = found.filter(|(_, it)| !it.consumers.is_empty()) else {
            continue;
        };
        let rows = Vec::from_iter(snapshot.consumers.iter().map(|report| &**report));
        let cluster = snapshot.cluster.as_deref();
        sentences.push(set_muted(&invocation.session, connection, cluster, &rows, is_muted)?);
        entries.extend(rows.iter().map(|report| {
            let row = &report.consumer;
            json!({"connection": connection.name, "name": row.name, "stream": row.stream, "muted": is_muted})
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
