//! `weir layout`.

use std::io::{self, Write};
use std::sync::Arc;

use super::Invocation;
use super::args::LayoutOptions;
use super::exit::Outcome;
use super::gather::{self, gather};
use super::output::streams::LayoutBody;
use super::output::{self, Document};
use super::table::Align::{Left, Right};
use super::table::Table;
use crate::model::{
    Failure, Partition, PartitionLoad, Position, Reading, Scope, Stream, StreamReport,
};
use crate::ops::Depth;
use crate::text::human::{self, spelled};
use crate::text::{escape, phrase, shards};

const STRIP_WIDTH: usize = 73;
const BAR_WIDTH: usize = 16;

pub async fn run(invocation: &Invocation, options: LayoutOptions) -> Outcome {
    let scope = Scope { stream: gather::name(Some(&options.stream))?, ..Scope::default() };
    let mut gathered = gather(invocation, &scope, Depth::Layout, &options.observation).await;
    let found: Vec<_> =
        gathered.snapshots.iter().flat_map(|(_, snapshot)| &snapshot.streams).collect();
    if found.len() > 1 {
        let connections = human::list(found.iter().map(|report| &report.connection), 5);
        let cause = format!("\"{}\" exists on {connections}", options.stream);
        return Err(Failure::usage(cause).then("Choose one with -c.").into());
    }
    let mut report = found.first().map(|report| (*report).clone());
    if let (Some(found), Some(period)) = (&report, options.sample) {
        let mut readers = invocation.readers();
        readers.retain(|reader| *reader.connection() == found.connection);
        report = Some(readers[0].sample(&found.stream.name, period).await?);
    }
    if let (Some(found), Some(key)) = (&report, &options.key) {
        report = Some(Arc::new(narrowed(found, key)?));
    }
    if let Some(report) = &report {
        let unweighed = report.stream.partitions.iter().find_map(|p| shards::intake(p).reason());
        if let Some(reason) = unweighed
            .filter(|_| shards::basis(&report.stream).is_none() || options.sample.is_some())
        {
            gathered.add_gap(
                report.connection.clone(),
                Failure::other(format!("a shard's load is unknown: {reason}")),
            );
        }
    }
    output::print(|out| match (invocation.json, report.as_deref()) {
        (true, report) => {
            let body = report.map(LayoutBody::new).unwrap_or_default();
            output::json(&Document::new(
                body.of_key(options.key.as_deref()),
                gathered.error_entries(),
            ))
        }
        (false, Some(report)) => write_table(out, report, &options),
        (false, None) => Ok(()),
    })?;
    Ok(gathered.conclude())
}

/// With only the shards that have held the key.
fn narrowed(report: &StreamReport, key: &str) -> Result<StreamReport, Failure> {
    if let Some(why) = shards::why_keyless(&report.stream) {
        return Err(Failure::usage(why).then("`weir read --key` shows where its records are."));
    }
    let holding: Vec<_> = shards::holding(&report.stream, key).into_iter().cloned().collect();
    if holding.is_empty() {
        let name = &report.stream.name;
        return Err(Failure::usage(format!(
            "{name} has no shards, so its producers choose where a key goes"
        ))
        .then("`weir read --key` shows where they have put it."));
    }
    let loads = report.stream.partitions.iter().zip(&report.loads);
    let loads = loads.filter(|(shard, _)| holding.iter().any(|held| held.id == shard.id));
    Ok(StreamReport {
        loads: loads.map(|(_, load)| load.clone()).collect(),
        stream: Arc::new(Stream { partitions: holding, ..Stream::clone(&report.stream) }),
        ..report.clone()
    })
}

fn write_table(
    out: &mut dyn Write,
    report: &StreamReport,
    options: &LayoutOptions,
) -> io::Result<()> {
    let stream = &report.stream;
    let (segments, basis) = (shards::segments(stream), shards::basis(stream));
    let watched = options.observation.duration.is_some() || basis.is_some();
    match (&options.key, stream.open_partitions().next()) {
        (Some(key), Some(shard)) => {
            writeln!(out, "\"{}\" goes to {}.\n", escape(key), escape(shard.id.as_str()))?
        }
        _ if !segments.is_empty() => {
            writeln!(out, "{}\n", escape(&shards::strip(&segments, STRIP_WIDTH)))?
        }
        _ => {}
    }
    // A shard's first and last sequence numbers are long, and count nothing.
    let is_counted = stream
        .partitions
        .iter()
        .all(|p| p.start.value().is_none_or(|start| start.count().is_some()));
    let unit = stream.words.unit;
    let mut table = Table::<(&Partition, &PartitionLoad)>::new()
        .column(stream.words.partition, Left, |(p, _)| p.id.to_string())
        .column("hash space", Left, |(p, _)| {
            p.lineage.as_deref().map(|lineage| shards::bar(lineage, BAR_WIDTH)).unwrap_or_default()
        })
        .column("keys", Left, |(p, _)| {
            p.lineage.as_deref().map(phrase::hash_range).unwrap_or_default()
        });
    for (index, title) in stream.words.partition_details.iter().enumerate() {
        table = table.column(title, Left, move |(p, _)| phrase::detail(&p.details[index]));
    }
    table
        .column_if(is_counted, "start", Right, |(p, _)| spelled(&p.start, Position::to_string))
        .column_if(is_counted, "end", Right, |(p, _)| spelled(&p.end, Position::to_string))
        .column("retained", Right, |(_, load)| spelled(&load.retained, |n| human::amount(*n, unit)))
        .column_if(watched, "written", Right, |(_, load)| {
            spelled(&load.write_rate, |n| human::rate(*n, unit))
        })
        .column("bytes", Right, |(p, _)| shards::byte_rate(p))
        .column("of limit", Right, |(p, _)| shards::load(p))
        .column("skew", Right, |(_, load)| phrase::skew(load.skew))
        .column("note", Left, |(p, _)| phrase::partition_note(p))
        .write(out, &stream.partitions.iter().zip(&report.loads).collect::<Vec<_>>())?;
    writeln!(out)?;
    if let Some(basis) = basis {
        writeln!(out, "Load: by {basis}, against 1 MB and 1,000 records a second")?;
    }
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
