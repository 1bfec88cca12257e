//! `weir connectors`.

use std::io::{self, Write};

use serde_json::json;

use super::exit::Outcome;
use super::gather::gather;
use super::invocation::Invocation;
use super::output::{self, Document, pipeline as entries};
use super::table::Align::{Left, Right};
use super::table::Table;
use super::write;
use crate::args;
use crate::args::{ConnectorsCommand, Observation, WriteRequest};
use crate::model::{Connector, ConsumerReport, RowKind, Scope, Verdict};
use crate::ops::Depth;
use crate::text::{escape, human, pipeline};

type Row<'a> = (&'a ConsumerReport, &'a Connector);

pub async fn run(invocation: &Invocation, command: Option<ConnectorsCommand>) -> Outcome {
    if let Some(request) = command.as_ref().map(WriteRequest::connector).transpose()?.flatten() {
        return write::conduct(invocation, request).await;
    }
    let wanted = match command {
        Some(ConnectorsCommand::Show { connector }) => args::name(Some(&connector))?,
        _ => None,
    };
    let gathered =
        gather(invocation, &Scope::default(), Depth::Positions, &Observation::default()).await;
    let rows =
        gathered.of_kind(RowKind::connector, wanted.as_ref(), ("connector", "weir connectors"))?;
    output::print(|out| {
        if invocation.json {
            let connectors =
                Vec::from_iter(rows.iter().map(|(report, it)| entries::connector(report, it)));
            output::json(&Document::new(
                json!({"connectors": connectors}),
                gathered.error_entries(),
            ))
        } else if rows.is_empty() && !gathered.has_gaps() {
            writeln!(out, "No connectors.")
        } else {
            write_table(out, &rows, invocation)?;
            rows.iter().filter(|_| wanted.is_some()).try_for_each(|(_, it)| write_tasks(out, it))
        }
    })?;
    Ok(gathered.conclude())
}

fn write_table(out: &mut dyn Write, rows: &[Row], invocation: &Invocation) -> io::Result<()> {
    Table::<Row>::new()
        .verdict_of(|(report, _)| report)
        .column_if(invocation.clients.len() > 1, "connection", Left, |r| r.0.connection.to_string())
        .column("connector", Left, |(report, _)| report.consumer.name.to_string())
        .column("type", Left, |(_, it)| it.direction().to_owned())
        .column("running", Right, |(_, it)| format!("{}/{}", it.running_tasks(), it.tasks.len()))
        .column("slot", Left, |(_, it)| it.slot.as_ref().map_or("-", |slot| &slot.name).to_owned())
        .column("topics", Left, |(_, it)| human::list(&it.topics, 2))
        .column("group", Left, |(_, it)| it.group.as_deref().unwrap_or("-").to_owned())
        .column("dead letters", Left, |(_, it)| {
            it.dead_letters.as_deref().unwrap_or("-").to_owned()
        })
        .spare(&["group", "type", "dead letters", "topics"])
        .footnote(|(report, _)| (report.verdict != Verdict::Ok).then_some(&report.reason))
        .write(out, rows)
}

fn write_tasks(out: &mut dyn Write, connector: &Connector) -> io::Result<()> {
    writeln!(out)?;
    for (id, instance) in connector.instances() {
        writeln!(out, "{}", escape(&pipeline::instance(id, instance)))?;
        pipeline::trace(instance.trace.as_ref())
            .try_for_each(|line| writeln!(out, "  {}", escape(&line)))?;
    }
    Ok(())
}
