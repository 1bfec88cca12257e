//! `weir layout`.

use std::io::{self, Write};

use super::Invocation;
use super::args::LayoutOptions;
use super::exit::Outcome;
use super::gather::{self, gather};
use super::output::streams::LayoutBody;
use super::output::{self, Document};
use super::table::Align::{Left, Right};
use super::table::Table;
use crate::model::{Failure, Partition, PartitionLoad, Position, Reading, Scope, StreamReport};
use crate::ops::Depth;
use crate::text::human::{self, spelled};
use crate::text::{escape, phrase};

pub async fn run(invocation: &Invocation, options: LayoutOptions) -> Outcome {
    let scope = Scope { stream: gather::name(Some(&options.stream))?, ..Scope::default() };
    let gathered = gather(invocation, &scope, Depth::Layout, &options.observation).await;
    let found: Vec<_> =
        gathered.snapshots.iter().flat_map(|(_, snapshot)| &snapshot.streams).collect();
    if found.len() > 1 {
        let connections = human::list(found.iter().map(|report| &report.connection), 5);
        let cause = format!("\"{}\" exists on {connections}", options.stream);
        return Err(Failure::usage(cause).then("Choose one with -c.").into());
    }
    let report = found.first().map(|report| &***report);
    output::print(|out| match (invocation.json, report) {
        (true, _) => {
            let body = report.map(LayoutBody::new).unwrap_or_default();
            output::json(out, &Document::new(body, gathered.error_entries()))
        }
        (false, Some(report)) => write_table(out, report, options.observation.duration.is_some()),
        (false, None) => Ok(()),
    })?;
    Ok(gathered.conclude())
}

fn write_table(out: &mut dyn Write, report: &StreamReport, watched: bool) -> io::Result<()> {
    let stream = &report.stream;
    let unit = stream.words.unit;
    let mut table = Table::<(&Partition, &PartitionLoad)>::new()
        .column(stream.words.partition, Left, |(p, _)| p.id.to_string())
        .column("keys", Left, |(p, _)| {
            p.lineage.as_deref().map(phrase::hash_range).unwrap_or_default()
        });
    for (index, title) in stream.words.partition_details.iter().enumerate() {
        table = table.column(title, Left, move |(p, _)| phrase::detail(&p.details[index]));
    }
    table
        .column("start", Right, |(p, _)| spelled(&p.start, Position::to_string))
        .column("end", Right, |(p, _)| spelled(&p.end, Position::to_string))
        .column("retained", Right, |(_, load)| spelled(&load.retained, |n| human::amount(*n, unit)))
        .column_if(watched, "written", Right, |(_, load)| {
            spelled(&load.write_rate, |n| human::rate(*n, unit))
        })
        .column("skew", Right, |(_, load)| phrase::skew(load.skew))
        .column("note", Left, |(p, _)| phrase::partition_note(p))
        .write(out, &stream.partitions.iter().zip(&report.loads).collect::<Vec<_>>())?;
    writeln!(out)?;
    if report.retained != Reading::Absent {
        writeln!(
            out,
            "Retained: {}",
            spelled(&report.retained, |n| human::amount_in_words(*n, unit))
        )?;
    }
    match &stream.retention {
        Reading::Known(retention, _) => {
            writeln!(out, "Retention: {}", human::retention(retention))?
        }
        Reading::Unknown(reason) => writeln!(out, "Retention: unknown; {}", escape(reason))?,
        Reading::Absent => {}
    }
    stream
        .settings
        .iter()
        .try_for_each(|(key, value)| writeln!(out, "{}={}", escape(key), escape(value)))
}
