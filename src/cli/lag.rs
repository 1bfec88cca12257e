//! `weir lag`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use jiff::Timestamp;

use super::exit::{Exit, Outcome, complain};
use super::gather::{Gathered, free_in_background, gather};
use super::invocation::Invocation;
use super::output::lag::{Body, ConsumerEntry};
use super::output::{self, Document, ErrorEntry, prometheus};
use super::table::Align::{Left, Right};
use super::table::{Table, terminal_height, terminal_width, wrap, write_wrapped};
use super::wait;
use crate::args;
use crate::args::LagOptions;
use crate::columns::backlog::{self, BacklogRow};
use crate::columns::{Notation, consumer};
use crate::model::{ConsumerReport, Failure, LagCause, Parts, Scope, Section, Verdict};
use crate::ops::{Depth, Inquiry};
use crate::text::human::counted;
use crate::text::low_priority::LowPriorityCounts;
use crate::text::{escape, incident, phrase, pipeline};

/// For the table's heading, the lines of counts under it, and the prompt.
const SPARE_LINES: usize = 5;

pub async fn run(invocation: &Invocation, options: LagOptions) -> Outcome {
    let scope = Scope {
        consumer: args::name(options.consumer.as_deref().or(options.group.as_deref()))?,
        stream: args::name(options.stream.as_deref())?,
        consumed_only: true,
    };
    let depth = if options.no_age { Depth::Positions } else { Depth::Ages(Inquiry::BRIEF) };
    let (mut gathered, shortfall) = match options.wait_until_caught_up {
        Some(timeout) => wait::until_caught_up(invocation, &scope, timeout).await,
        None => (gather(invocation, &scope, depth, &options.observation).await, None),
    };
    if !options.no_age {
        note_missing_ages(&mut gathered);
    }
    gathered.share_diagnoses();
    let reports = gathered.reports();

    output::print(|out| {
        if options.prometheus {
            let states = invocation
                .clients
                .iter()
                .map(|it| (it.connection(), gathered.is_whole(it.connection())));
            prometheus::write(out, &Vec::from_iter(states), &reports)
        } else if invocation.json {
            let zone = &invocation.session.timezone;
            let times =
                gathered.assessments.iter().map(|(name, s)| (name, output::time(s.at, zone)));
            let times: HashMap<_, _> = times.collect();
            let entries =
                reports.iter().map(|r| ConsumerEntry::new(r, &times[&r.connection], zone));
            let notices = gathered
                .notices()
                .map(|(connection, message)| ErrorEntry { connection, message: message.clone() });
            let body = Body { consumers: entries.collect(), notices: notices.collect() };
            output::json(&Document::new(body, gathered.error_entries()))
        } else if gathered.assessments.is_empty() {
            Ok(())
        } else if options.consumer.is_some() && !reports.is_empty() {
            write_details(out, &reports, invocation)
        } else {
            write_summary(out, &reports, &options, invocation, gathered.has_gaps())
        }
    })?;

    let partial = reports.iter().filter(|r| r.is_partial() && r.low_priority.is_none()).count();
    let exit = gathered.conclude();
    free_in_background(gathered);
    Ok(match exit {
        Exit::Done | Exit::Partial if let Some(failure) = shortfall => return Err(failure.into()),
        Exit::Done if partial > 0 => {
            let rows = counted(partial, "consumer");
            complain(&format!(
                "part of the backlog is unknown for {rows}; each one's reason says why"
            ));
            Exit::Partial
        }
        exit => exit,
    })
}

fn note_missing_ages(gathered: &mut Gathered) {
    let mut gaps = vec![];
    for (connection, assessment) in &gathered.assessments {
        let awake = assessment.consumers.iter().filter(|report| report.low_priority.is_none());
        let backlogs = awake.flat_map(|report| &report.consumer.partitions);
        let measured = backlogs.filter(|backlog| backlog.error().is_none());
        let reasons: Vec<_> = measured.filter_map(|backlog| backlog.age.reason()).collect();
        if let Some(reason) = reasons.first() {
            let cause =
                format!("the age is unknown for {}: {reason}", counted(reasons.len(), "backlog"));
            let next_step = "--no-age skips ages, and a longer --timeout waits for more.";
            gaps.push((connection.clone(), Failure::other(cause).then(next_step)));
        }
    }
    gaps.into_iter().for_each(|(connection, gap)| gathered.add_gap(connection, gap));
}

fn summary<'a>(invocation: &'a Invocation) -> Table<'a, &'a ConsumerReport> {
    let was_observed = |r: &ConsumerReport| !r.observed.is_zero();
    let (now, zone) = (Timestamp::now(), &invocation.session.timezone);
    let cause = move |r: &&ConsumerReport| {
        let diagnosis = r.diagnosis.as_ref().filter(|it| it.cause != LagCause::Unknown)?;
        let since = diagnosis
            .since
            .get()
            .map(|_| format!(" {}", incident::brief_since(&diagnosis.since, now, zone)));
        Some(diagnosis.cause.word().to_owned() + &since.unwrap_or_default())
    };
    Table::<&ConsumerReport>::new()
        .verdict_of(|r| r)
        .with_if(invocation.clients.len() > 1, consumer::CONNECTION)
        .with(consumer::NAME)
        .column("stream", Left, |r| r.consumer.stream.as_deref().unwrap_or("-").to_owned())
        .with(consumer::AGE)
        .with(consumer::BACKLOG)
        .with_where(was_observed, consumer::WRITTEN)
        .with_where(was_observed, consumer::READ)
        .with(consumer::OUTLOOK)
        .column("cause", Left, move |r| cause(r).unwrap_or_default())
        .spare(&["written", "read", "outlook", "cause"])
}

fn write_summary(
    out: &mut dyn Write,
    reports: &[&ConsumerReport],
    options: &LagOptions,
    invocation: &Invocation,
    has_gaps: bool,
) -> io::Result<()> {
    // Without ages most verdicts are unknown for that one reason, which is not worth repeating.
    let footnote: for<'r> fn(&'r &ConsumerReport) -> Option<&'r str> = if options.no_age {
        |r| (r.verdict < Verdict::Unknown || r.is_partial()).then_some(&r.reason)
    } else {
        |r| r.is_worth_explaining().then_some(&r.reason)
    };
    let table = summary(invocation).footnote(footnote);
    // A pipe has room for every row.
    let mut room = terminal_height().map_or(usize::MAX, |it| it.saturating_sub(SPARE_LINES));
    let width = terminal_width();
    let (shown, folded): (Vec<_>, Vec<_>) = reports.iter().copied().partition(|report| {
        let height = width.map_or(1, |width| table.height_of(report, width));
        let fits = height <= room;
        room = room.saturating_sub(height);
        match report.section() {
            _ if options.all => true,
            Section::Low => fits,
            Section::Muted => false,
            Section::Brokers | Section::Urgent | Section::Unsettled | Section::Healthy => true,
        }
    });
    table.write(out, &shown)?;
    let [shown, folded] = [shown, folded].map(LowPriorityCounts::from_iter);
    if !shown.is_empty() {
        write_wrapped(out, &format!("Listed below current problems: {}.", shown.describe()))?;
    }
    if !folded.is_empty() {
        write_wrapped(out, &format!("Not listed: {}. --all lists them.", folded.describe()))?;
    }
    match (reports.iter().filter(|it| it.consumer.role.broker().is_none()).count(), has_gaps) {
        (0, false) => writeln!(out, "No consumers."),
        (count, true) => writeln!(out, "Partial: at least {}.", counted(count, "consumer")),
        _ => Ok(()),
    }
}

fn write_details(
    out: &mut dyn Write,
    reports: &[&ConsumerReport],
    invocation: &Invocation,
) -> io::Result<()> {
    for (index, report) in reports.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        summary(invocation).footnote(|r| Some(&r.reason)).write(out, &[report])?;
        let consumer = &report.consumer;
        let members = consumer::MEMBERS.text(report, Notation::Full);
        let mut facts = vec![format!("{}s: {members}", consumer.words.member)];
        facts.extend(
            pipeline::facts(report).iter().map(|(label, value)| format!("{label}: {value}")),
        );
        facts.retain(|fact| !fact.ends_with(": -"));
        for line in wrap(&escape(&facts.join(", ")), terminal_width().unwrap_or(usize::MAX) - 2) {
            writeln!(out, "  {line}")?;
        }
        if consumer.words.parts == Parts::Whole {
            continue;
        }
        writeln!(out)?;
        let rows: Vec<_> = BacklogRow::all(&Arc::new((*report).clone())).collect();
        let owner = |r: &BacklogRow| {
            report
                .owner(r.backlog())
                .map_or("-".to_owned(), |m| format!("{} ({})", m.label, m.host))
        };
        Table::<BacklogRow>::new()
            .with(backlog::PARTITION.titled(consumer.words.parts.noun()))
            .verdict(|r| r.status().verdict)
            .column(consumer.words.position, Right, |r| {
                r.backlog().position().value().map_or("none".into(), |p| p.to_string())
            })
            .with(backlog::END)
            .with(backlog::BACKLOG)
            .with(backlog::AGE)
            .with_if(!report.observed.is_zero(), backlog::READ)
            .column("owner", Left, owner)
            .column("note", Left, |r| phrase::backlog_note(report, r.backlog()))
            .spare(&["end", "read", "owner", consumer.words.position])
            .write(out, &rows)?;
    }
    Ok(())
}
