//! `weir streams`.

use super::exit::Outcome;
use super::gather::gather;
use super::invocation::Invocation;
use super::output::streams::{StreamEntry, StreamsBody};
use super::output::{self, Document};
use super::table::Align::Left;
use super::table::Table;
use crate::args::StreamsOptions;
use crate::columns::stream;
use crate::model::{Scope, StreamReport};
use crate::ops::Depth;

pub async fn run(invocation: &Invocation, options: StreamsOptions) -> Outcome {
    let gathered =
        gather(invocation, &Scope::default(), Depth::Positions, &options.observation).await;
    let reports = gathered.assessments.iter().flat_map(|(_, assessment)| &assessment.streams);
    let reports: Vec<&StreamReport> = reports
        .map(|report| &**report)
        .filter(|report| options.all || !report.stream.internal)
        .collect();
    let watched = options.observation.duration.is_some();
    output::print(|out| {
        if invocation.json {
            let body =
                StreamsBody { streams: reports.iter().map(|r| StreamEntry::new(r)).collect() };
            output::json(&Document::new(body, gathered.error_entries()))
        } else if reports.is_empty() && !gathered.has_gaps() {
            writeln!(out, "No streams.")
        } else {
            Table::<&StreamReport>::new()
                .column_if(invocation.clients.len() > 1, "connection", Left, |r| {
                    r.connection.to_string()
                })
                .with(stream::NAME)
                .with(stream::PARTITIONS)
                .with(stream::RETAINED)
                .with_if(watched, stream::WRITTEN)
                .with(stream::RETENTION)
                .with(stream::CONSUMERS)
                .with(stream::NOTE)
                .write(out, &reports)
        }
    })?;
    Ok(gathered.conclude())
}
