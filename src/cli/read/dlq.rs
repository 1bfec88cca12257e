//! `weir dlq list` and `weir dlq causes`. `show` is `read` by another name.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::ControlFlow;

use futures::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::args::{DlqCommand, Leasing, Selection};
use super::monitor::Monitor;
use crate::cli::Invocation;
use crate::cli::exit::{Exit, Outcome, complain};
use crate::cli::output::dlq::{CausesBody, QueueEntry, QueuesBody};
use crate::cli::output::{self, Document, ErrorEntry};
use crate::cli::table::Align::{Left, Right};
use crate::cli::table::Table;
use crate::model::{Failure, Name};
use crate::ops::{Queue, Reader};
use crate::payload::dead_letter::{Cause, Causes};
use crate::text::human::{self, spelled};
use crate::text::time;

pub async fn run(invocation: &Invocation, command: DlqCommand) -> Outcome {
    match command {
        DlqCommand::List => list(invocation).await,
        DlqCommand::Causes { name, selection, leasing } => {
            causes(invocation, &name, selection, leasing).await
        }
        DlqCommand::Show(options) => super::run(invocation, "dlq show", options).await,
        DlqCommand::Redrive(options) => crate::cli::write::redrive(invocation, options).await,
    }
}

async fn list(invocation: &Invocation) -> Outcome {
    let looks = invocation.connections.iter().map(async |connection| {
        (&connection.name, Reader::new(&invocation.session, connection.clone()).queues().await)
    });
    let mut rows: Vec<(&Name, Queue)> = vec![];
    let mut errors: Vec<(&Name, Failure)> = vec![];
    let mut answered = false;
    for (connection, outcome) in join_all(looks).await {
        answered |= outcome.is_ok();
        let (queues, gaps) = outcome
            .map_or_else(|failure| (vec![], vec![failure]), |found| (found.queues, found.gaps));
        rows.extend(queues.into_iter().map(|queue| (connection, queue)));
        errors.extend(gaps.into_iter().map(|gap| (connection, gap)));
    }
    output::print(|out| match invocation.json {
        true => {
            let zone = &invocation.session.timezone;
            let queues = rows.iter().map(|(at, queue)| QueueEntry::new(at, queue, zone));
            let entries = errors.iter().map(|(connection, failure)| entry(connection, failure));
            output::json(&Document::new(QueuesBody { queues: queues.collect() }, entries.collect()))
        }
        false if rows.is_empty() && errors.is_empty() => writeln!(
            out,
            "No stream is named like a dead-letter queue. List others under [dead_letters] in the \
             config."
        ),
        false => Table::<(&Name, Queue)>::new()
            .column_if(invocation.connections.len() > 1, "connection", Left, |r| r.0.to_string())
            .column("queue", Left, |r| r.1.name.to_string())
            .column("messages", Right, |r| spelled(&r.1.messages, |n| human::grouped(*n)))
            .column("redriven", Right, |r| spelled(&r.1.redriven, |n| human::grouped(*n)))
            .column("last hour", Right, |r| spelled(&r.1.new_last_hour, |n| human::grouped(*n)))
            .column("last came", Right, |(_, queue)| {
                spelled(&queue.last_arrival, |at| human::duration(queue.since(*at)) + " ago")
            })
            .column("in flight", Right, |r| spelled(&r.1.in_flight, |n| human::grouped(*n)))
            .column("oldest", Right, |r| spelled(&r.1.age, |age| human::duration(*age)))
            .column("failures of", Left, |r| human::list(&r.1.sources, 2))
            .footnote(|(_, queue)| queue.last_arrival.reason().map(|reason| &**reason))
            .write(out, &rows),
    })?;
    let ageless: BTreeSet<_> =
        rows.iter().filter_map(|(at, queue)| Some((at, queue.age.reason()?))).collect();
    ageless
        .iter()
        .for_each(|(at, reason)| complain(&format!("{at}: an age is unknown: {reason}.")));
    errors.iter().for_each(|(connection, failure)| complain(&format!("{connection}: {failure}")));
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
    let (reader, request) = super::prepare(invocation, name, selection).await?;
    let leased =
        match super::lease(invocation, &reader, request.clone(), ("dlq causes", vec![]), leasing)
            .await?
        {
            ControlFlow::Break(exit) => return Ok(exit),
            ControlFlow::Continue(exit) => exit,
        };
    let (connection, zone) = (reader.connection(), &invocation.session.timezone);
    let mut monitor = Monitor::new(connection);
    let mut causes = Causes::default();
    let keep = |latest| {
        causes = latest;
        Ok(())
    };
    monitor.drain(reader.causes(request), keep).await?;
    output::print(|out| match invocation.json {
        true => {
            let errors = monitor.gaps.iter().map(|gap| entry(connection, gap)).collect();
            output::json(&Document::new(CausesBody::new(connection, name, &causes, zone), errors))
        }
        false => write_table(out, &causes, zone),
    })?;
    Ok(monitor.conclude_after(leased))
}

fn entry<'a>(connection: &'a str, failure: &Failure) -> ErrorEntry<'a> {
    ErrorEntry { connection, message: failure.to_string() }
}

fn write_table(out: &mut dyn Write, causes: &Causes, zone: &TimeZone) -> io::Result<()> {
    let when = |seen: Option<Timestamp>| seen.map(|at| time::show(at, zone)).unwrap_or_default();
    Table::<Cause>::new()
        .column("cause", Left, |cause| cause.id.to_string())
        .column("count", Right, Cause::spelled_count)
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
