//! `weir lag`.

use std::collections::HashMap;
use std::io::{self, Write};

use super::args::LagOptions;
use super::exit::{Exit, Outcome, complain};
use super::gather::{self, Gathered, gather};
use super::output::lag::{Body, ConsumerEntry};
use super::output::{self, Document, ErrorEntry, prometheus};
use super::table::Align::{Left, Right};
use super::table::{Table, terminal_height, terminal_width, wrap};
use super::{Invocation, wait};
use crate::model::{
    Backlog, ConsumerReport, Failure, Reading, Scope, Section, Standing, Unit, Verdict,
};
use crate::ops::Depth;
use crate::text::human::{self, counted, spelled};
use crate::text::low_priority::LowPriorityCounts;
use crate::text::{escape, phrase, pipeline};

/// For the table's heading, the lines of counts under it, and the prompt.
const SPARE_LINES: usize = 5;

pub async fn run(invocation: &Invocation, options: LagOptions) -> Outcome {
    let scope = Scope {
        consumer: gather::name(options.consumer.as_deref())?,
        stream: gather::name(options.stream.as_deref())?,
        consumed_only: true,
        is_only_look: options.observation.duration.or(options.wait_until_caught_up).is_none(),
    };
    let depth = if options.no_age { Depth::Positions } else { Depth::Ages };
    let (mut gathered, shortfall) = match options.wait_until_caught_up {
        Some(patience) => wait::until_caught_up(invocation, &scope, patience).await,
        None => (gather(invocation, &scope, depth, &options.observation).await, None),
    };
    if !options.no_age {
        note_missing_ages(&mut gathered);
    }
    let reports = gathered.reports();

    output::print(|out| match invocation.json {
        _ if options.prometheus => {
            let states =
                invocation.connections.iter().map(|it| (&it.name, gathered.is_whole(&it.name)));
            prometheus::write(out, &Vec::from_iter(states), &reports)
        }
        true => {
            let zone = &invocation.session.timezone;
            let times = gathered.snapshots.iter().map(|(name, s)| (name, output::time(s.at, zone)));
            let times: HashMap<_, _> = times.collect();
            let entries =
                reports.iter().map(|r| ConsumerEntry::new(r, &times[&r.connection], zone));
            let notices = gathered
                .notices()
                .map(|(connection, message)| ErrorEntry { connection, message: message.clone() });
            let body = Body { consumers: entries.collect(), notices: notices.collect() };
            output::json(&Document::new(body, gathered.error_entries()))
        }
        false if gathered.snapshots.is_empty() => Ok(()),
        false if options.consumer.is_some() && !reports.is_empty() => {
            write_details(out, &reports, invocation)
        }
        false => write_summary(out, &reports, &options, invocation, gathered.has_gaps()),
    })?;

    let partial = reports.iter().filter(|r| r.is_partial() && r.low_priority.is_none()).count();
    Ok(match gathered.conclude() {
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
    for (connection, snapshot) in &gathered.snapshots {
        let awake = snapshot.consumers.iter().filter(|report| report.low_priority.is_none());
        let backlogs = awake.flat_map(|report| &report.consumer.partitions);
        let measured = backlogs.filter(|backlog| backlog.error().is_none());
        let reasons: Vec<_> = measured.filter_map(|backlog| backlog.age.reason()).collect();
        if let Some(reason) = reasons.first() {
            let cause =
                format!("the age is unknown for {}: {reason}", counted(reasons.len(), "backlog"));
            let next_step = "--no-age leaves ages out, and a longer --timeout waits for more.";
            gaps.push((connection.clone(), Failure::other(cause).then(next_step)));
        }
    }
    gaps.into_iter().for_each(|(connection, gap)| gathered.add_gap(connection, gap));
}

fn amount(reading: &Reading<u64>, unit: Unit) -> String {
    spelled(reading, |count| match unit {
        Unit::Messages => human::grouped(*count),
        Unit::Bytes => human::bytes(*count),
    })
}

fn rate(reading: &Reading<f64>, report: &ConsumerReport) -> String {
    match report.observed.is_zero() {
        true => String::new(),
        false => spelled(reading, |rate| human::rate(*rate, report.consumer.words.unit)),
    }
}

fn summary<'a>(invocation: &Invocation) -> Table<'a, &'a ConsumerReport> {
    Table::<&ConsumerReport>::new()
        .verdict(|r| r.verdict)
        .column_if(invocation.connections.len() > 1, "connection", Left, |r| {
            r.connection.to_string()
        })
        .column("consumer", Left, |r| r.consumer.name.to_string())
        .column("stream", Left, |r| r.consumer.stream.as_deref().unwrap_or("-").to_owned())
        .column("behind", Right, |r| spelled(&r.age, |age| human::duration(*age)))
        .column("backlog", Right, |r| amount(r.size(), r.consumer.words.unit))
        .column("written", Right, |r| rate(&r.write_rate, r))
        .column("read", Right, |r| rate(&r.consume_rate, r))
        .column("outlook", Left, |r| phrase::outlook(r))
        .spare(&["written", "read"])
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
            Section::Urgent | Section::Unsettled | Section::Healthy => true,
        }
    });
    table.write(out, &shown)?;
    let [shown, folded] = [shown, folded].map(LowPriorityCounts::from_iter);
    if !shown.is_empty() {
        write_wrapped(out, &format!("Listed below live trouble: {}.", shown.describe()))?;
    }
    if !folded.is_empty() {
        write_wrapped(out, &format!("Not listed: {}. --all lists them.", folded.describe()))?;
    }
    match (reports.len(), has_gaps) {
        (0, false) => writeln!(out, "No consumers."),
        (count, true) => writeln!(out, "Partial: at least {}.", counted(count, "consumer")),
        _ => Ok(()),
    }
}

fn write_wrapped(out: &mut dyn Write, text: &str) -> io::Result<()> {
    let lines = wrap(text, terminal_width().unwrap_or(usize::MAX));
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))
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
        let members = spelled(&consumer.members, |members| members.len().to_string());
        let mut facts = vec![format!("{}s: {members}", consumer.words.member)];
        facts.extend(
            pipeline::facts(report).iter().map(|(label, value)| format!("{label}: {value}")),
        );
        facts.retain(|fact| !fact.ends_with(": -"));
        for line in wrap(&escape(&facts.join(", ")), terminal_width().unwrap_or(usize::MAX) - 2) {
            writeln!(out, "  {line}")?;
        }
        if consumer.words.partition.is_empty() {
            continue;
        }
        writeln!(out)?;
        let rows: Vec<_> = consumer.partitions.iter().zip(&report.standings).collect();
        let owner = |backlog| report.owner(backlog).map(|m| format!("{} ({})", m.label, m.host));
        Table::<(&Backlog, &Standing)>::new()
            .column(consumer.words.partition, Left, |(b, _)| b.partition.to_string())
            .verdict(|(_, standing)| standing.verdict)
            .column(consumer.words.position, Right, |(b, _)| {
                b.position.value().map_or("none".into(), |p| p.to_string())
            })
            .column("end", Right, |(b, _)| spelled(&b.end, |end| end.to_string()))
            .column("backlog", Right, |(b, _)| amount(b.size(), consumer.words.unit))
            .column("behind", Right, |(b, _)| spelled(&b.age, |age| human::duration(*age)))
            .column("read", Right, |(_, standing)| rate(&standing.consume_rate, report))
            .column("owner", Left, |(b, _)| owner(b).unwrap_or_else(|| "-".to_owned()))
            .column("note", Left, |(b, _)| phrase::backlog_note(report, b))
            .spare(&["end", "read", "owner", consumer.words.position])
            .write(out, &rows)?;
    }
    Ok(())
}
