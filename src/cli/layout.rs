//! `weir layout`.

use std::io::{self, Write};
use std::sync::Arc;

use super::exit::Outcome;
use super::gather::gather;
use super::invocation::Invocation;
use super::output::streams::LayoutBody;
use super::output::{self, Document};
use super::table::Align::Left;
use super::table::Table;
use crate::args;
use crate::args::LayoutOptions;
use crate::columns::partition::{self, PartitionRow};
use crate::model::{Failure, Parts, Reading, Scope, Stream, StreamReport};
use crate::ops::Depth;
use crate::text::human::{self, format_reading};
use crate::text::{escape, phrase, shards};

const STRIP_WIDTH: usize = 73;
const BAR_WIDTH: usize = 16;

pub async fn run(invocation: &Invocation, mut options: LayoutOptions) -> Outcome {
    let scope = Scope { stream: args::name(Some(&options.stream))?, ..Scope::default() };
    let mut gathered = gather(invocation, &scope, Depth::Layout, &options.observation).await;
    // A partition's end tells its load, so sampling it is watching it.
    let is_partitioned = |it: &Arc<StreamReport>| it.stream.words.parts == Parts::Partitions;
    if gathered.assessments.iter().any(|(_, it)| it.streams.iter().any(is_partitioned))
        && let Some(period) = options.sample.take()
        && options.observation.duration < Some(period)
    {
        options.observation.duration = Some(period);
        gathered = gather(invocation, &scope, Depth::Layout, &options.observation).await;
    }
    let found: Vec<_> =
        gathered.assessments.iter().flat_map(|(_, assessment)| &assessment.streams).collect();
    if found.len() > 1 {
        let connections = human::list(found.iter().map(|report| &report.connection), 5);
        let cause = format!("\"{}\" exists on {connections}", options.stream);
        return Err(Failure::usage(cause).then("Choose one with -c.").into());
    }
    let mut report = found.first().map(|report| (*report).clone());
    if let (Some(found), Some(period)) = (&report, options.sample) {
        let mut clients = invocation.clients.clone();
        clients.retain(|client| *client.connection() == found.connection);
        report = Some(clients[0].sample(&found.stream.name, period).await?);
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
    output::print(|out| match (invocation.json, report.as_ref()) {
        (true, report) => {
            let body = report.map(|report| LayoutBody::new(report)).unwrap_or_default();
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

/// The report with only the shards that have held the key.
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
    report: &Arc<StreamReport>,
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
    let noun = if stream.words.parts == Parts::Whole { "" } else { stream.words.parts.noun() };
    let mut table = Table::<PartitionRow>::new()
        .with(partition::ID.titled(noun))
        .column("hash space", Left, |r| r.hash_bar(BAR_WIDTH))
        .column("keys", Left, |r| {
            r.partition().lineage.as_deref().map(phrase::hash_range).unwrap_or_default()
        });
    for (index, title) in stream.words.partition_details.iter().enumerate() {
        table = table.column(title, Left, move |r| phrase::detail(&r.partition().details[index]));
    }
    table
        .with_if(is_counted, partition::START)
        .with_if(is_counted, partition::END)
        .with(partition::RETAINED)
        .with_if(watched, partition::WRITTEN)
        .with(partition::BYTES)
        .with(partition::OF_LIMIT)
        .with(partition::SKEW)
        .with(partition::NOTE)
        .write(out, &Vec::from_iter(PartitionRow::all(report)))?;
    writeln!(out)?;
    if let Some(basis) = basis {
        writeln!(out, "Load: by {basis}, against 1 MB and 1,000 records a second")?;
    }
    if report.retained != Reading::Absent {
        writeln!(
            out,
            "Retained: {}",
            format_reading(&report.retained, |n| human::amount_in_words(*n, unit))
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
