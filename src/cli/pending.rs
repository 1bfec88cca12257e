//! `weir pending`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::invocation::Invocation;
use super::output::{self, Document};
use super::table::Align::{Left, Right};
use super::table::Table;
use super::write;
use crate::args::{PendingOptions, WriteRequest};
use crate::model::{Failure, Name, PendingOwner};
use crate::ops::{Pending, PendingRow};
use crate::text::human::{self, grouped};

const VALUE_CHARACTERS: usize = 200;

pub async fn run(invocation: &Invocation, options: PendingOptions) -> Outcome {
    let query = match (options.command, options.selection) {
        (Some(command), _) => {
            return write::conduct(invocation, WriteRequest::pending(command)?).await;
        }
        (None, Some(selection)) => selection.query()?,
        (None, None) => {
            return Err(Failure::usage("no group is named").then("`weir lag` lists them.").into());
        }
    };
    let client = invocation.only("a group")?;
    let pending =
        client.pending(&query, options.limit).await.map_err(|it| it.about(client.connection()))?;
    output::print(|out| {
        if invocation.json {
            output::json(&Document::new(
                Body::new(client.connection(), &query.group, &pending),
                vec![],
            ))
        } else {
            write_tables(out, &pending)
        }
    })?;
    Ok(Exit::Done)
}

fn owners(pending: &Pending) -> Vec<(&Name, &PendingOwner)> {
    pending
        .lists
        .iter()
        .flat_map(|list| list.owners.iter().map(|owner| (&list.stream, owner)))
        .collect()
}

fn write_tables(out: &mut dyn Write, pending: &Pending) -> io::Result<()> {
    let has_streams = pending.lists.len() > 1;
    Table::<(&Name, &PendingOwner)>::new()
        .column_if(has_streams, "stream", Left, |(stream, _)| stream.to_string())
        .column("consumer", Left, |(_, owner)| owner.name.to_string())
        .column("pending", Right, |(_, owner)| grouped(owner.pending))
        .column("idle", Right, |(_, owner)| human::duration(owner.idle))
        .write(out, &owners(pending))?;
    writeln!(out)?;
    Table::<PendingRow>::new()
        .column_if(has_streams, "stream", Left, |row| row.stream.to_string())
        .column("entry", Left, |row| row.entry.id.clone())
        .column("consumer", Left, |row| row.entry.owner.to_string())
        .column("held for", Right, |row| human::duration(row.entry.idle))
        .column("deliveries", Right, |row| grouped(row.entry.deliveries))
        .column("value", Left, |row| row.preview(VALUE_CHARACTERS))
        .write(out, &pending.rows)?;
    writeln!(out, "{}", pending.summary())
}

#[derive(Serialize)]
struct Body<'a> {
    connection: &'a str,
    group: &'a str,
    pending: u64,
    consumers: Vec<Value>,
    entries: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    stream: &'a str,
    id: &'a str,
    consumer: &'a str,
    idle_seconds: f64,
    deliveries: u64,
    record: Option<Box<RawValue>>,
}

impl<'a> Body<'a> {
    fn new(connection: &'a str, group: &'a str, pending: &'a Pending) -> Self {
        let owner = |(stream, it): (_, &PendingOwner)| json!({"stream": stream, "name": it.name, "pending": it.pending, "idle_seconds": it.idle.as_secs_f64()});
        let entry = |PendingRow { stream, entry, message }: &'a PendingRow| Entry {
            stream,
            id: &entry.id,
            consumer: &entry.owner,
            idle_seconds: entry.idle.as_secs_f64(),
            deliveries: entry.deliveries,
            record: message.as_deref().and_then(output::record),
        };
        let (consumers, entries) = (
            owners(pending).into_iter().map(owner).collect(),
            pending.rows.iter().map(entry).collect(),
        );
        Self { connection, group, pending: pending.total(), consumers, entries }
    }
}
