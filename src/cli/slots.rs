//! `weir slots`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::json;

use super::Invocation;
use super::args::Observation;
use super::exit::Outcome;
use super::gather::gather;
use super::output::{self, Document, pipeline as entries};
use super::table::Align::{Left, Right};
use super::table::Table;
use crate::model::{ConsumerReport, Scope, Slot, Verdict};
use crate::ops::Depth;
use crate::text::human::{self, spelled};
use crate::text::{escape, phrase, pipeline};

type Row<'a> = (&'a ConsumerReport, &'a Slot);

pub async fn run(invocation: &Invocation, observation: &Observation) -> Outcome {
    let gathered = gather(invocation, &Scope::default(), Depth::Positions, observation).await;
    let reports = gathered.reports().into_iter();
    let rows: Vec<Row> = reports.filter_map(|it| Some((it, it.consumer.role.slot()?))).collect();
    let present = rows.iter().filter(|(report, _)| report.slot.is_some());
    let servers: BTreeMap<_, _> =
        present.map(|(it, slot)| (&it.connection, &slot.server)).collect();
    output::print(|out| match invocation.json {
        true => {
            let slots =
                Vec::from_iter(rows.iter().map(|(report, slot)| entries::slot(report, slot)));
            let servers =
                Vec::from_iter(servers.iter().map(|(name, it)| entries::server(name, it)));
            let body = json!({"slots": slots, "servers": servers});
            output::json(&Document::new(body, gathered.error_entries()))
        }
        false if rows.is_empty() && !gathered.has_gaps() => writeln!(out, "No replication slots."),
        false => {
            write_table(out, &rows, observation.duration.is_some())?;
            servers.iter().try_for_each(|(connection, server)| {
                writeln!(out, "{}: {}.", escape(connection), pipeline::server(server))
            })
        }
    })?;
    Ok(gathered.conclude())
}

fn write_table(out: &mut dyn Write, rows: &[Row], was_watched: bool) -> io::Result<()> {
    let has_several = rows.iter().any(|(report, _)| report.connection != rows[0].0.connection);
    Table::<Row>::new()
        .verdict(|(report, _)| report.verdict)
        .column_if(has_several, "connection", Left, |(report, _)| report.connection.to_string())
        .column("slot", Left, |(report, _)| report.consumer.name.to_string())
        .column("database", Left, |(_, slot)| slot.database().unwrap_or("(physical)").to_owned())
        .column("retained", Right, |(_, slot)| spelled(&slot.retained, |it| human::bytes(*it)))
        .column("lag", Right, |(report, _)| spelled(&report.bytes, |it| human::bytes(*it)))
        .column_if(was_watched, "growth", Right, |(report, _)| pipeline::growth(report))
        .column("wal", Left, |(report, _)| pipeline::status(report).to_owned())
        .column("xmin age", Right, |(_, slot)| pipeline::xmin_age(slot))
        .column("owner", Left, |(_, slot)| pipeline::owner(slot))
        .column("outlook", Left, |(report, _)| phrase::outlook(report))
        .column("client", Left, |(_, slot)| {
            slot.client.as_ref().map_or("-".into(), pipeline::client)
        })
        .spare(&["xmin age", "database", "client", "owner", "wal"])
        .footnote(|(report, _)| (report.verdict != Verdict::Ok).then_some(&report.reason))
        .write(out, rows)
}
