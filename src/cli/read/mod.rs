//! `weir read` and `weir dlq`.

mod dlq;
mod monitor;
mod stack;

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use self::monitor::Monitor;
use self::stack::Stack;
use super::exit::{Exit, Outcome, Stop, complain};
use crate::args::{BrowseOutput, Leasing, ReadOptions, Selection, WriteRequest};
use crate::cli::invocation::Invocation;
use crate::model::Failure;
use crate::ops::write::{BrowseIntent, Intent};
use crate::ops::{Client, NewFile, ReadRequest, RecordSource, Scan, Start};
use crate::payload::{Filter, Message, export};
use crate::text::human;

pub use self::dlq::run as dlq;

/// `verb` is the name by which the command was called.
pub async fn run(invocation: &Invocation, verb: &'static str, options: ReadOptions) -> Outcome {
    let ReadOptions { stream, limit, last, follow, export, originals, selection, leasing } =
        options;
    let (client, mut request) = prepare(invocation, &stream, selection).await?;
    if follow && client.is_queue(&request.stream).await? {
        return Err(Failure::usage("a queue or subscription cannot be followed").into());
    }
    let valued = [
        ("--last", last.map(|count| count.to_string())),
        ("--export", export.as_ref().map(|path| path.display().to_string())),
    ];
    let flags = valued.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value?)));
    let flags = flags.chain(originals.then(|| "--originals".to_owned())).collect();
    let (received_exit, source) = match receive(
        invocation,
        &client,
        ReadRequest { limit, ..request.clone() },
        &BrowseOutput { verb, flags },
        leasing,
    )
    .await?
    {
        ControlFlow::Break(exit) => return Ok(exit),
        ControlFlow::Continue(seen) => seen,
    };
    let has_start = request.start != Start::Oldest
        || request.window.from.is_some()
        || request.partitions.iter().any(|range| range.from.is_some());
    if last.is_some() {
        request.start = Start::Newest;
    } else if follow && !has_start {
        request.start = Start::End;
    }
    let holds_failures = verb.starts_with("dlq");
    let request = ReadRequest { source, holds_failures, limit: limit.or(last), follow, ..request };

    let mut monitor = Monitor::new(client.connection());
    let file = export.as_deref().filter(|path| *path != "-");
    let mut out: Box<dyn Write> = match file {
        Some(path) => Box::new(NewFile::create(path)?.into_file()),
        None => Box::new(io::stdout()),
    };
    let (client, requests) = if originals {
        (
            invocation.all_clients().origins_of(&client),
            originals_of(&client, request, &mut monitor).await?,
        )
    } else {
        (client, vec![request])
    };
    let line = |out: &mut String, message: &Message| {
        message.push_json(out);
        out.push('\n');
    };
    let mut count = 0;
    for request in requests {
        count += if export.is_some() {
            let scan = |request| client.records(request);
            print(request, scan, export::push_line, &mut out, &mut monitor).await?
        } else {
            print(request, |request| client.messages(request), line, &mut out, &mut monitor).await?
        };
    }
    if let Some(path) = file {
        complain(&format!("exported {} to {}", human::counted(count, "record"), path.display()));
    }
    Ok(monitor.conclude_after(received_exit))
}

/// Where the stream is a queue, plans or runs the scan that a read of it needs.
async fn receive(
    invocation: &Invocation,
    client: &Arc<Client>,
    request: ReadRequest,
    output: &BrowseOutput,
    Leasing { consent, hold, direct }: Leasing,
) -> Result<ControlFlow<Exit, (Exit, RecordSource)>, Stop> {
    if !client
        .is_queue(&request.stream)
        .await
        .map_err(|failure| failure.about(client.connection()))?
    {
        return Ok(ControlFlow::Continue((Exit::Done, RecordSource::Broker)));
    }
    let intent = BrowseIntent {
        request,
        hold,
        direct,
        holds_failures: output.verb.starts_with("dlq"),
        for_causes: output.verb == "dlq causes",
    };
    let request = WriteRequest { intent: Intent::Browse(Box::new(intent)), consent };
    super::write::browse(invocation, client, request, output).await
}

/// A read for each dead letter that says where it came from.
async fn originals_of(
    client: &Arc<Client>,
    letters: ReadRequest,
    monitor: &mut Monitor,
) -> Result<Vec<ReadRequest>, Stop> {
    let (mut requests, mut silent, decoding) = (vec![], 0_u64, letters.decoding.clone());
    let note = |messages: Vec<Message>| {
        for message in messages {
            match message.dead_letter.as_deref().and_then(ReadRequest::originals) {
                Some(request) => requests.push(ReadRequest {
                    at_origin: false,
                    decoding: decoding.clone(),
                    ..request
                }),
                None => silent += 1,
            }
        }
        Ok(())
    };
    monitor.drain(client.messages(letters), note).await?;
    if silent > 0 {
        monitor.note_gap(Failure::other(format!(
            "no original is named by {}",
            human::counted(silent, "record")
        )));
    }
    Ok(requests)
}

/// Gives the number of lines written.
async fn print<T>(
    mut request: ReadRequest,
    scan: impl Fn(ReadRequest) -> Scan<Vec<T>>,
    line: impl Fn(&mut String, &T),
    out: &mut dyn Write,
    monitor: &mut Monitor,
) -> Result<usize, Stop> {
    let (mut text, mut count) = (String::new(), 0);
    let mut spell = |found: Vec<T>, text: &mut String| {
        text.clear();
        found.iter().for_each(|item| line(text, item));
        count += found.len();
    };
    if request.start == Start::Newest {
        let mut newest = Stack::new();
        let keep = |mut found: Vec<T>| {
            found.reverse();
            spell(found, &mut text);
            newest.push(&text)
        };
        let ending = monitor.drain(scan(request.clone()), keep).await?;
        newest.write_to(out)?;
        if !request.follow {
            return Ok(count);
        }
        request = ReadRequest { start: Start::Resume(ending.newer), limit: None, ..request };
    }
    let write = |found| {
        spell(found, &mut text);
        out.write_all(text.as_bytes()).and_then(|()| out.flush())
    };
    monitor.drain(scan(request), write).await?;
    Ok(count)
}

/// The request, and the reader of the one connection that has its stream.
async fn prepare(
    invocation: &Invocation,
    stream: &str,
    selection: Selection,
) -> Result<(Arc<Client>, ReadRequest), Failure> {
    let request = selection.request(stream, &invocation.session.timezone)?;
    // A mistake in a filter is reported before any broker is waited for.
    Filter::new(&request.query)?;
    Ok((invocation.with_stream(stream).await?, request))
}
