//! `weir slots`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::json;

use super::exit::Outcome;
use super::gather::gather;
use super::invocation::Invocation;
use super::output::{self, Document, pipeline as entries};
use super::table::Table;
use crate::args::Observation;
use crate::columns::{consumer, slot};
use crate::model::{ConsumerReport, Scope, Slot, Verdict};
use crate::ops::{Depth, Inquiry};
use crate::text::{escape, pipeline};

type Row<'a> = (&'a ConsumerReport, &'a Slot);

pub async fn run(invocation: &Invocation, observation: &Observation) -> Outcome {
    let gathered =
        gather(invocation, &Scope::default(), Depth::Ages(Inquiry::BRIEF), observation).await;
    let reports = gathered.reports().into_iter();
    let rows: Vec<Row> = reports.filter_map(|it| Some((it, it.consumer.role.slot()?))).collect();
    let present = rows.iter().filter(|(report, _)| report.slot.is_some());
    let servers: BTreeMap<_, _> =
        present.map(|(it, slot)| (&it.connection, &slot.server)).collect();
    output::print(|out| {
        if invocation.json {
            let slots =
                Vec::from_iter(rows.iter().map(|(report, slot)| entries::slot(report, slot)));
            let servers =
                Vec::from_iter(servers.iter().map(|(name, it)| entries::server(name, it)));
            let body = json!({"slots": slots, "servers": servers});
            output::json(&Document::new(body, gathered.error_entries()))
        } else if rows.is_empty() && !gathered.has_gaps() {
            writeln!(out, "No replication slots.")
        } else {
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
    Table::<&ConsumerReport>::new()
        .verdict(|report| report.verdict)
        .with_if(has_several, consumer::CONNECTION)
        .with(slot::NAME)
        .with(slot::DATABASE)
        .with(slot::RETAINED)
        .with(slot::LAG)
        .with(consumer::AGE)
        .with_if(was_watched, slot::GROWTH)
        .with(slot::WAL)
        .with(slot::XMIN_AGE)
        .with(slot::OWNER)
        .with(consumer::OUTLOOK)
        .with(slot::CLIENT)
        .spare(&["xmin age", "database", "client", "owner", "wal", "behind"])
        .footnote(|report| (report.verdict != Verdict::Ok).then_some(&report.reason))
        .write(out, &Vec::from_iter(rows.iter().map(|(report, _)| *report)))
}
