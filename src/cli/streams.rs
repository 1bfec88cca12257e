//! `weir streams`.

use super::Invocation;
use super::args::StreamsOptions;
use super::exit::Outcome;
use super::gather::gather;
use super::output::streams::{StreamEntry, StreamsBody};
use super::output::{self, Document};
use super::table::Align::{Left, Right};
use super::table::Table;
use crate::model::{Scope, StreamReport};
use crate::ops::Depth;
use crate::text::human::{self, spelled};
use crate::text::phrase;

pub async fn run(invocation: &Invocation, options: StreamsOptions) -> Outcome {
    let gathered =
        gather(invocation, &Scope::default(), Depth::Positions, &options.observation).await;
    let reports = gathered.snapshots.iter().flat_map(|(_, snapshot)| &snapshot.streams);
    let reports: Vec<&StreamReport> = reports
        .map(|report| &**report)
        .filter(|report| options.all || !report.stream.internal)
        .collect();
    let watched = options.observation.duration.is_some();
    output::print(|out| match invocation.json {
        true => {
            let body =
                StreamsBody { streams: reports.iter().map(|r| StreamEntry::new(r)).collect() };
            output::json(&Document::new(body, gathered.error_entries()))
        }
        false if reports.is_empty() && !gathered.has_gaps() => writeln!(out, "No streams."),
        false => Table::<&StreamReport>::new()
            .column_if(invocation.connections.len() > 1, "connection", Left, |r| {
                r.connection.to_string()
            })
            .column("stream", Left, |r| r.stream.name.to_string())
            .column("partitions", Right, |r| phrase::partition_count(&r.stream))
            .column("retained", Right, |r| {
                spelled(&r.retained, |n| human::amount(*n, r.stream.words.unit))
            })
            .column_if(watched, "written", Right, |r| {
                spelled(&r.write_rate, |n| human::rate(*n, r.stream.words.unit))
            })
            .column("retention", Left, |r| spelled(&r.stream.retention, human::retention))
            .column("consumers", Right, |r| spelled(&r.consumer_count(), usize::to_string))
            .column("note", Left, |r| phrase::stream_note(r))
            .write(out, &reports),
    })?;
    Ok(gathered.conclude())
}
