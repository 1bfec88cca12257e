//! `weir trace`.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::exit::{Exit, Outcome, Stop, complain};
use super::invocation::Invocation;
use super::output::{self, Document, ErrorEntry};
use super::status_line::StatusLine;
use super::table::Align::{Left, Right};
use super::table::Table;
use super::write::{self, StopSignals};
use crate::args::{BrowseOutput, Consent, Leasing, Observation, TraceOptions, WriteRequest};
use crate::model::{Failure, RunStatus};
use crate::ops::trace::{self, Hit, Trace, TraceRequest};
use crate::ops::write::{BrowseIntent, Intent};
use crate::ops::{ReadRequest, RecordSource, Start};
use crate::text::human::{self, counted};
use crate::text::phrase::about_connection;
use crate::text::{escape, time};

pub async fn run(invocation: &Invocation, options: TraceOptions) -> Outcome {
    let TraceOptions { traced: key, stream: patterns, path, limit, selection, leasing } = options;
    let read = ReadRequest { limit, ..selection.request("", &invocation.session.timezone)? };
    if read.start != Start::Oldest {
        return Err(Failure::usage("a trace shows every consumer")
            .then("Leave out --consumer.")
            .into());
    }
    let (mut along, mut path_gaps) = (None, vec![]);
    if let Some(name) = path {
        let (hops, gathered) =
            super::path::hops(invocation, &name, &Observation::default()).await?;
        along = Some(trace::streams_along(&hops));
        let gap = |it: ErrorEntry| {
            (
                it.connection.into(),
                Failure::other(format!("the path may be longer: {}", it.message)),
            )
        };
        path_gaps.extend(gathered.error_entries().into_iter().map(gap));
    }
    let (request, found) = (TraceRequest { key, patterns, along, read }, watch::Sender::default());

    let mut stop = StopSignals::listen()?;
    let is_cancelled = tokio::select! {
        outcome = trace::trace(&invocation.clients, &request, &found) => outcome.map(|()| false)?,
        never = show_progress(found.subscribe()) => never,
        () = stop.next() => true,
    };
    if is_cancelled {
        complain("cancelled; asking where the consumers are");
        tokio::select! {
            () = trace::locate_consumers(&invocation.clients, &found, true) => {}
            () = stop.next() => {}
        }
    } else if leasing.consent.execute {
        search_queues(invocation, &request, &leasing, &found).await?;
    }
    let mut found = found.borrow().clone();
    found.gaps.extend(path_gaps);

    let gaps = || found.gaps.iter().chain(&found.consumer_gaps);
    output::print(|out| {
        if invocation.json {
            let errors =
                gaps().map(|(connection, gap)| ErrorEntry { connection, message: gap.to_string() });
            output::json(&Document::new(
                Body::new(invocation, &request.key, &found),
                errors.collect(),
            ))
        } else {
            write_table(out, invocation, &request.key, &found)
        }
    })?;
    gaps().for_each(|(connection, gap)| complain(&about_connection(connection, gap)));
    // Queues are left out by the user's choice, which matters only if nothing else has the key.
    let is_enough =
        found.is_whole() || (found.has_ended && !found.hits.is_empty() && found.gaps.is_empty());
    Ok(if is_enough && found.consumer_gaps.is_empty() { Exit::Done } else { Exit::Partial })
}

/// Names each stream's first record as it is found, since the rest of a search may take long.
async fn show_progress(mut found: watch::Receiver<Trace>) -> bool {
    let (mut status, mut named) = (StatusLine::new(), HashSet::new());
    while found.changed().await.is_ok() {
        let now = found.borrow_and_update().clone();
        for Hit { connection, message, .. } in now.hits.iter().map(|hit| &**hit) {
            if named.insert((connection.clone(), message.record.stream.clone())) {
                status.show("");
                complain(&format!("{connection}: found in {}", message.record.place()));
            }
        }
        status.show(&format!("{}; Ctrl-C stops it", now.progress()));
    }
    std::future::pending().await
}

/// Each look into a queue is a write of its own, with its guards and its entry in the journal.
async fn search_queues(
    invocation: &Invocation,
    request: &TraceRequest,
    leasing: &Leasing,
    found: &watch::Sender<Trace>,
) -> Result<(), Stop> {
    let queues = found.borrow().queues.clone();
    for (connection, queue) in queues {
        let client = invocation.all_clients().named(&connection)?;
        let one = Invocation {
            session: invocation.session.clone(),
            clients: vec![client.clone()],
            json: false,
        };
        let look = ReadRequest { window: request.read.window, ..ReadRequest::new(queue.clone()) };
        let intent = BrowseIntent {
            request: look,
            hold: leasing.hold,
            direct: leasing.direct,
            holds_failures: true,
            for_causes: false,
        };
        let mut confirmed = leasing.consent.confirm.iter().flat_map(|names| names.split(','));
        let consent = Consent {
            confirm: confirmed.find(|name| **name == *queue).map(str::to_owned),
            ..leasing.consent.clone()
        };
        let look = WriteRequest { intent: Intent::Browse(Box::new(intent)), consent };
        let (records, shortfall, status) =
            match write::lease(&one, look, &BrowseOutput { verb: "read", flags: vec![] }).await {
                Ok((receipt, records)) => {
                    let shortfall =
                        (!receipt.status.is_success()).then(|| Failure::other(receipt.summary));
                    (records, shortfall, receipt.status)
                }
                Err(Stop::Failure(failure)) => (None, Some(failure), RunStatus::Failed),
                Err(other) => return Err(other),
            };
        let source = RecordSource::Memory(records.unwrap_or_default());
        trace::search_received(&client, &queue, source, shortfall, request, found).await;
        if status == RunStatus::Cancelled {
            break;
        }
    }
    Ok(())
}

fn write_table(
    out: &mut dyn Write,
    invocation: &Invocation,
    key: &str,
    found: &Trace,
) -> io::Result<()> {
    let zone = &invocation.session.timezone;
    let rows = Vec::from_iter(found.hits.iter().map(|hit| (hit.clone(), hit.describe())));
    Table::<(Arc<Hit>, String)>::new()
        .column("time", Left, |(hit, _)| {
            hit.message.record.time.map_or("-".to_owned(), |at| time::show(at, zone))
        })
        .column_if(invocation.clients.len() > 1, "connection", Left, |(hit, _)| {
            hit.connection.to_string()
        })
        .column("stream", Left, |(hit, _)| hit.message.record.stream.to_string())
        .column("partition", Right, |(hit, _)| hit.message.record.partition.to_string())
        .column("offset", Right, |(hit, _)| hit.message.record.position.to_string())
        .footnote(|(_, text)| Some(text))
        .write(out, &rows)?;
    writeln!(out, "{}", escape(&found.conclusion(key)))?;
    if !found.queues.is_empty() {
        let (count, names) = (
            counted(found.queues.len(), "queue"),
            human::list(found.queues.iter().map(|it| &it.1), 8),
        );
        writeln!(
            out,
            "Not searched: {count}, since searching leases messages: {}. --execute searches them.",
            escape(&names)
        )?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Body<'a> {
    key: &'a str,
    records: Vec<RecordEntry<'a>>,
    complete: bool,
    streams: usize,
    searched: usize,
    scanned: u64,
    not_searched: Vec<Value>,
}

#[derive(Serialize)]
struct RecordEntry<'a> {
    connection: &'a str,
    stream: &'a str,
    partition: &'a str,
    offset: &'a str,
    time: Option<String>,
    dead_letter: bool,
    consumers: Option<Vec<Value>>,
    record: Option<Box<RawValue>>,
}

impl<'a> Body<'a> {
    fn new(invocation: &Invocation, key: &'a str, found: &'a Trace) -> Self {
        let entry = |hit: &'a Arc<Hit>| {
            let record = &hit.message.record;
            let consumers = hit.consumers.as_ref().map(|all| {
                all.iter().map(|(name, state)| json!({"name": name, "state": <&str>::from(state)}))
            });
            RecordEntry {
                connection: &hit.connection,
                stream: &record.stream,
                partition: record.partition.as_str(),
                offset: record.position.as_str(),
                time: record.time.map(|at| output::time(at, &invocation.session.timezone)),
                dead_letter: hit.is_dead_letter,
                consumers: consumers.map(Iterator::collect),
                record: output::record(&hit.message),
            }
        };
        Self {
            key,
            records: found.hits.iter().map(entry).collect(),
            complete: found.is_whole(),
            streams: found.streams + found.queues.len(),
            searched: found.searched,
            scanned: found.scanned,
            not_searched: found
                .queues
                .iter()
                .map(|(connection, name)| json!({"connection": connection, "stream": name}))
                .collect(),
        }
    }
}
