//! `weir journal`.

use std::io::{self, Write};
use std::sync::Arc;

use anstyle::Style;
use jiff::tz::TimeZone;

use super::exit::{Exit, Outcome, complain};
use super::output::write::{JournalBody, RunEntry};
use super::output::{self, Document, ErrorEntry};
use super::table::Align::Left;
use super::table::Table;
use super::write::show;
use crate::args;
use crate::args::JournalOptions;
use crate::columns::journal;
use crate::ops::{JournalEntries, JournalEntry, Session};
use crate::text::time;

pub fn run(session: &Session, options: &JournalOptions, json: bool) -> Outcome {
    let (journal, zone) = (&session.state.journal, &session.timezone);
    let JournalEntries { mut runs, unreadable } = match &options.id {
        Some(id) => JournalEntries { runs: vec![journal.entry(id)?], unreadable: vec![] },
        None => journal.entries()?,
    };
    runs.truncate(options.limit.unwrap_or(usize::MAX));
    output::print(|out| match &runs[..] {
        _ if json => {
            let body = JournalBody {
                runs: runs.iter().map(|entry| RunEntry::new(entry, journal, zone)).collect(),
            };
            let errors = unreadable
                .iter()
                .map(|failure| ErrorEntry { connection: "", message: failure.to_string() });
            output::json(&Document::new(body, errors.collect()))
        }
        [] if unreadable.is_empty() => writeln!(out, "No write has been made from here."),
        [entry] if options.id.is_some() => details(out, entry, zone),
        _ => Table::<Arc<JournalEntry>>::new()
            .with(journal::RUN)
            .column("when", Left, |entry| time::show(entry.at, zone))
            .with(journal::WHO)
            .with(journal::CONNECTION)
            .with(journal::OUTCOME)
            .footnote(|entry| Some(&entry.plan.title))
            .write(out, &runs),
    })?;
    runs.iter().filter_map(|entry| entry.left_stopped()).for_each(|text| complain(&text));
    unreadable.iter().for_each(|failure| complain(&failure.to_string()));
    Ok(if unreadable.is_empty() { Exit::Done } else { Exit::Partial })
}

fn details(out: &mut dyn Write, entry: &JournalEntry, zone: &TimeZone) -> io::Result<()> {
    show::plan(out, &entry.plan, &[])?;
    writeln!(out)?;
    for (label, text) in entry.history(zone) {
        show::labelled(out, label, Style::new().dimmed(), &text)?;
    }
    match entry.receipt() {
        Some(receipt) => show::outcome(out, &entry.id, receipt, &entry.command),
        None if entry.is_resumable() => {
            let resume = args::follow_up(&entry.command, "resume", &entry.id);
            show::labelled(out, "", Style::new(), &format!("`{resume}` continues the run."))
        }
        None => Ok(()),
    }
}
