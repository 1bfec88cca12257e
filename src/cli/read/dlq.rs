//! `weir dlq list` and `weir dlq causes`. `show` is `read` by another name.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::ControlFlow;

use futures::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::monitor::Monitor;
use crate::args::{BrowseOutput, DlqCommand, Leasing, Selection, WriteRequest};
use crate::cli::exit::{Exit, Outcome, complain};
use crate::cli::invocation::Invocation;
use crate::cli::output::dlq::{CausesBody, QueueEntry, QueuesBody};
use crate::cli::output::{self, Document, ErrorEntry};
use crate::cli::table::Align::{Left, Right};
use crate::cli::table::Table;
use crate::cli::write;
use crate::columns::queue;
use crate::model::{Failure, Name};
use crate::ops::{DeadLetterQueue, ReadRequest};
use crate::payload::dead_letter::{Cause, Causes};
use crate::text::human::{self, format_reading};
use crate::text::phrase::about_connection;
use crate::text::time;

pub async fn run(invocation: &Invocation, command: DlqCommand) -> Outcome {
    let zone = &invocation.session.timezone;
    match command {
        DlqCommand::List => list(invocation).await,
        DlqCommand::Causes { name, selection, leasing } => {
            causes(invocation, &name, selection, leasing).await
        }
        DlqCommand::Show(options) => super::run(invocation, "dlq show", options).await,
        DlqCommand::Redrive(options) => {
            let edits = options.copy.edit;
            write::conduct_copy(invocation, WriteRequest::redrive(options, zone)?, edits).await
        }
        DlqCommand::Drop(options) => {
            write::conduct(invocation, WriteRequest::drop(options, zone)?).await
        }
    }
}

struct QueueRow<'a> {
    connection: &'a Name,
    queue: DeadLetterQueue,
}

impl Borrow<DeadLetterQueue> for QueueRow<'_> {
    fn borrow(&self) -> &DeadLetterQueue {
        &self.queue
    }
}

async fn list(invocation: &Invocation) -> Outcome {
    let listings =
        invocation.clients.iter().map(async |client| (client.connection(), client.queues().await));
    let mut rows: Vec<QueueRow> = vec![];
    let mut errors: Vec<(&Name, Failure)> = vec![];
    let mut answered = false;
    for (connection, outcome) in join_all(listings).await {
        answered |= outcome.is_ok();
        let (queues, gaps) = outcome
            .map_or_else(|failure| (vec![], vec![failure]), |found| (found.queues, found.gaps));
        rows.extend(queues.into_iter().map(|queue| QueueRow { connection, queue }));
        errors.extend(gaps.into_iter().map(|gap| (connection, gap)));
    }
    output::print(|out| {
        if invocation.json {
            let zone = &invocation.session.timezone;
            let queues = rows.iter().map(|r| QueueEntry::new(r.connection, &r.queue, zone));
            let entries = errors.iter().map(|(connection, failure)| entry(connection, failure));
            output::json(&Document::new(QueuesBody { queues: queues.collect() }, entries.collect()))
        } else if rows.is_empty() && errors.is_empty() {
            writeln!(
                out,
                "No stream is named like a dead-letter queue. List others under [dead_letters] in the \
             config."
            )
        } else {
            Table::<QueueRow>::new()
                .column_if(invocation.clients.len() > 1, "connection", Left, |r| {
                    r.connection.to_string()
                })
                .with(queue::NAME)
                .with(queue::MESSAGES)
                .with(queue::REDRIVEN)
                .with(queue::DROPPED)
                .with(queue::LAST_HOUR)
                .column("last came", Right, |QueueRow { queue, .. }| {
                    format_reading(&queue.last_arrival, |at| {
                        human::duration(queue.since(*at)) + " ago"
                    })
                })
                .with(queue::IN_FLIGHT)
                .with(queue::OLDEST)
                .with(queue::SOURCES)
                .footnote(|r| r.queue.last_arrival.reason().map(|reason| &**reason))
                .write(out, &rows)
        }
    })?;
    let ageless: BTreeSet<_> =
        rows.iter().filter_map(|r| Some((r.connection, r.queue.age.reason()?))).collect();
    ageless
        .iter()
        .for_each(|(at, reason)| complain(&format!("{at}: an age is unknown: {reason}.")));
    errors
        .iter()
        .for_each(|(connection, failure)| complain(&about_connection(connection, failure)));
    Ok(match errors.first() {
        None => Exit::Done,
        Some(_) if answered => Exit::Partial,
        Some((_, failure)) => failure.kind.into(),
    })
}

async fn causes(
    invocation: &Invocation,
    name: &str,
    selection: Selection,
    leasing: Leasing,
) -> Outcome {
    let (client, request) = super::prepare(invocation, name, selection).await?;
    let output = BrowseOutput { verb: "dlq causes", flags: vec![] };
    let (received_exit, source) =
        match super::receive(invocation, &client, request.clone(), &output, leasing).await? {
            ControlFlow::Break(exit) => return Ok(exit),
            ControlFlow::Continue(seen) => seen,
        };
    let (connection, zone) = (client.connection(), &invocation.session.timezone);
    let mut monitor = Monitor::new(connection);
    let mut causes = Causes::default();
    let keep = |latest| {
        causes = latest;
        Ok(())
    };
    monitor.drain(client.causes(ReadRequest { source, ..request }), keep).await?;
    output::print(|out| {
        if invocation.json {
            let errors = monitor.gaps.iter().map(|gap| entry(connection, gap)).collect();
            output::json(&Document::new(CausesBody::new(connection, name, &causes, zone), errors))
        } else {
            write_table(out, &causes, zone)
        }
    })?;
    Ok(monitor.conclude_after(received_exit))
}

fn entry<'a>(connection: &'a str, failure: &Failure) -> ErrorEntry<'a> {
    ErrorEntry { connection, message: failure.to_string() }
}

fn write_table(out: &mut dyn Write, causes: &Causes, zone: &TimeZone) -> io::Result<()> {
    let when = |seen: Option<Timestamp>| seen.map(|at| time::show(at, zone)).unwrap_or_default();
    Table::<Cause>::new()
        .column("cause", Left, |cause| cause.id.to_string())
        .column("count", Right, Cause::format_count)
        .column("over time", Left, |cause| bars(&cause.histogram))
        .column("first seen", Left, |cause| when(cause.first_seen))
        .column("last seen", Left, |cause| when(cause.last_seen))
        .column("from", Left, |cause| human::list(&cause.origins, 2))
        .spare(&["over time", "first seen", "from"])
        .footnote(|cause| Some(&cause.summary))
        .write(out, &causes.causes)?;
    causes.notes().iter().try_for_each(|note| writeln!(out, "{note}"))?;
    let more = if causes.ungrouped > 0 { "more than " } else { "" };
    let records = human::counted(causes.total, "record");
    writeln!(out, "{records}, {more}{}.", human::counted(causes.causes.len(), "cause"))
}

fn bars(counts: &[u64]) -> String {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = counts.iter().copied().fold(1, u64::max);
    counts.iter().map(|count| BARS[(count * 8).div_ceil(most) as usize]).collect()
}
