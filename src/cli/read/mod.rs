//! `weir read` and `weir dlq`.

mod args;
mod dlq;
mod monitor;
mod stack;

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use futures::future::join_all;

use self::args::Leasing;
pub use self::args::{DlqCommand, ReadOptions, Selection};
pub use self::dlq::run as dlq;
use self::monitor::Monitor;
use self::stack::Stack;
use super::Invocation;
use super::exit::{Exit, Outcome, Stop, complain};
use crate::model::{Failure, FailureKind};
use crate::ops::write::BrowseIntent;
use crate::ops::{NewFile, Reader, Request, Scan, Start};
use crate::payload::{Filter, Message, export};
use crate::text::human;

/// `verb` is the name by which the command was called.
pub async fn run(invocation: &Invocation, verb: &'static str, options: ReadOptions) -> Outcome {
    let ReadOptions { stream, limit, last, follow, export, originals, selection, leasing } =
        options;
    let (reader, mut request) = prepare(invocation, &stream, selection).await?;
    if follow && reader.has_queues().await? {
        return Err(Failure::usage("a queue or subscription cannot be followed").into());
    }
    let valued = [
        ("--last", last.map(|count| count.to_string())),
        ("--export", export.as_ref().map(|path| path.display().to_string())),
    ];
    let flags = valued.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value?)));
    let flags = flags.chain(originals.then(|| "--originals".to_owned())).collect();
    let leased = match lease(
        invocation,
        &reader,
        Request { limit, ..request.clone() },
        (verb, flags),
        leasing,
    )
    .await?
    {
        ControlFlow::Break(exit) => return Ok(exit),
        ControlFlow::Continue(exit) => exit,
    };
    let has_start = request.start != Start::Oldest
        || request.window.from.is_some()
        || request.partitions.iter().any(|range| range.from.is_some());
    if last.is_some() {
        request.start = Start::Newest;
    } else if follow && !has_start {
        request.start = Start::End;
    }
    let request = Request { limit: limit.or(last), follow, ..request };

    let mut monitor = Monitor::new(reader.connection());
    let file = export.as_deref().filter(|path| *path != "-");
    let mut out: Box<dyn Write> = match file {
        Some(path) => Box::new(NewFile::create(path)?.into_file()),
        None => Box::new(io::stdout()),
    };
    let (reader, requests) = match originals {
        true => (reader.origins(), originals_of(&reader, request, &mut monitor).await?),
        false => (reader, vec![request]),
    };
    let line = |out: &mut String, message: &Message| {
        message.push_json(out);
        out.push('\n');
    };
    let mut count = 0;
    for request in requests {
        count += if export.is_some() {
            let scan = |request| reader.records(request);
            print(request, scan, export::push_line, &mut out, &mut monitor).await?
        } else {
            print(request, |request| reader.messages(request), line, &mut out, &mut monitor).await?
        };
    }
    if let Some(path) = file {
        complain(&format!("exported {} to {}", human::counted(count, "record"), path.display()));
    }
    Ok(monitor.conclude_after(leased))
}

/// Where the stream is a queue, plans or makes the pass that a read of it needs.
async fn lease(
    invocation: &Invocation,
    reader: &Arc<Reader>,
    request: Request,
    (verb, flags): (&'static str, Vec<String>),
    Leasing { consent, hold, direct }: Leasing,
) -> Result<ControlFlow<Exit, Exit>, Stop> {
    if !reader.has_queues().await.map_err(|failure| failure.about(reader.connection()))? {
        return Ok(ControlFlow::Continue(Exit::Done));
    }
    let intent = BrowseIntent {
        connection: reader.connection().clone(),
        request,
        hold,
        direct,
        verb,
        flags,
    };
    super::write::browse(invocation, reader, intent, consent).await
}

/// A read for each dead letter that says where it came from.
async fn originals_of(
    reader: &Arc<Reader>,
    letters: Request,
    monitor: &mut Monitor,
) -> Result<Vec<Request>, Stop> {
    let (mut requests, mut silent, decoding) = (vec![], 0_u64, letters.decoding.clone());
    let note = |messages: Vec<Message>| {
        for message in messages {
            match message.dead_letter.as_deref().and_then(Request::originals) {
                Some(request) => requests.push(Request {
                    at_origin: false,
                    decoding: decoding.clone(),
                    ..request
                }),
                None => silent += 1,
            }
        }
        Ok(())
    };
    monitor.drain(reader.messages(letters), note).await?;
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
    mut request: Request,
    scan: impl Fn(Request) -> Scan<Vec<T>>,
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
        request = Request { start: Start::Resume(ending.newer), limit: None, ..request };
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
) -> Result<(Arc<Reader>, Request), Failure> {
    let request = selection.request(stream, &invocation.session.timezone)?;
    // A mistake in a filter is reported before any broker is waited for.
    Filter::new(&request.query)?;
    let readers = invocation.readers();
    if let [only] = &readers[..] {
        return Ok((only.clone(), request));
    }

    let answers = join_all(readers.iter().map(|reader| reader.has_stream(stream))).await;
    let mut holders = vec![];
    for (reader, answer) in readers.into_iter().zip(answers) {
        match answer {
            Ok(true) => holders.push(reader),
            Ok(false) => {}
            Err(failure) => complain(&format!("{}: {failure}", reader.connection())),
        }
    }
    match &holders[..] {
        [only] => Ok((only.clone(), request)),
        [] => Err(Failure::new(FailureKind::NotFound, format!("found no stream \"{stream}\""))
            .then("`weir streams` lists those of every connection.")),
        _ => {
            let names = human::list(holders.iter().map(|reader| reader.connection()), 5);
            Err(Failure::usage(format!("\"{stream}\" exists on {names}"))
                .then("Choose one with -c."))
        }
    }
}
