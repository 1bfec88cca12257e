//! `weir why`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use super::exit::Outcome;
use super::gather::{Gathered, Watchers};
use super::invocation::Invocation;
use super::output::{self, Document, incidents::IncidentEntry};
use super::table::{terminal_width, verdict_style, wrap, write_wrapped};
use crate::args::{self, WhyOptions};
use crate::model::{ConsumerReport, Incident, LagCause, Name, Scope, Verdict};
use crate::ops::{Depth, Inquiry, not_found};
use crate::text::human::{self, counted};
use crate::text::{escape, incident as words};

/// By then a consumer has shown its read rate, or has stalled.
const LONGEST_WATCH: Duration = Duration::from_secs(35);
/// The last poll may come this early, so that the whole time counts: a trend needs most of it.
const EARLY_BY: Duration = Duration::from_secs(1);
const NAMES_SHOWN: usize = 8;

pub async fn run(invocation: &Invocation, options: WhyOptions) -> Outcome {
    let wanted = args::name(options.consumer.as_deref())?;
    // What holds one consumer up may be any other row, so all are polled.
    let (scope, started) = (Scope { consumed_only: true, ..Scope::default() }, Instant::now());
    let mut watchers =
        Watchers::new(invocation, &scope, Depth::Ages(Inquiry::THOROUGH)).about(wanted.clone());
    let mut gathered = watchers.observe(&options.observation).await;
    let is_wanted =
        |row: &ConsumerReport| wanted.as_ref().is_none_or(|name| row.consumer.name == *name);
    let until = started + invocation.session.timeout.min(LONGEST_WATCH);
    while options.observation.duration.is_none()
        && Instant::now() < until
        && watchers.next_poll() < until + EARLY_BY
        && gathered.reports().into_iter().any(|row| is_wanted(row) && needs_watching(row))
    {
        tokio::time::sleep_until(watchers.next_poll().min(until).into()).await;
        gathered = watchers.poll(Duration::ZERO).await;
    }

    let reports = gathered.reports();
    if let Some(name) =
        wanted.as_ref().filter(|_| !gathered.has_gaps() && !reports.iter().any(|it| is_wanted(it)))
    {
        return Err(not_found(
            "consumer",
            name,
            reports.iter().map(|it| &it.consumer.name),
            "weir lag",
        )
        .into());
    }
    let mut incidents = gathered.incidents();
    incidents.retain(|incident| incident.rows.iter().any(|row| is_wanted(row)));
    let others =
        Vec::from_iter(reports.into_iter().filter(|row| is_wanted(row) && row.diagnosis.is_none()));
    output::print(|out| {
        if invocation.json {
            let entries =
                incidents.iter().map(|it| IncidentEntry::new(it, &invocation.session.timezone));
            let count = |verdict| {
                others
                    .iter()
                    .filter(|it| it.verdict == verdict && it.low_priority.is_none())
                    .count()
            };
            let body = json!({
                "incidents": Vec::from_iter(entries),
                "catching_up": count(Verdict::CatchingUp),
                "backdated": count(Verdict::Behind),
                "unjudged": count(Verdict::Unknown),
                "low_priority": others.iter().filter(|it| it.low_priority.is_some()).count(),
            });
            output::json(&Document::new(body, gathered.error_entries()))
        } else if gathered.assessments.is_empty() {
            Ok(())
        } else {
            incidents.iter().try_for_each(|it| {
                write_incident(out, it, invocation).and_then(|()| writeln!(out))
            })?;
            write_rest(out, incidents.len(), &others, wanted.as_ref(), &gathered)
        }
    })?;
    Ok(gathered.conclude())
}

/// Where the broker keeps no commits that weir may read, only watching shows how a consumer moves.
fn needs_watching(row: &ConsumerReport) -> bool {
    let is_open = row.diagnosis.as_ref().is_some_and(|it| it.cause == LagCause::Unknown);
    let has_positions = row.consumer.partitions.iter().any(|it| it.position().value().is_some());
    let knows_its_reading = row.history.as_ref().is_some_and(|history| {
        let times =
            Vec::from_iter(history.points.iter().filter(|it| it.read.is_some()).map(|it| it.at));
        times
            .first()
            .zip(times.last())
            .is_some_and(|(from, to)| to.duration_since(*from).as_secs() >= 20)
    });
    is_open
        && row.verdict == Verdict::Behind
        && has_positions
        && row.slot.is_none()
        && (!knows_its_reading || row.trend.is_none())
}

fn write_incident(
    out: &mut dyn Write,
    incident: &Incident,
    invocation: &Invocation,
) -> io::Result<()> {
    let (diagnosis, lead, verdict) = (&incident.diagnosis, incident.lead(), incident.verdict());
    let style = verdict_style(verdict);
    let stream = lead
        .consumer
        .stream
        .as_ref()
        .filter(|it| incident.rows.len() == 1 && **it != incident.subject);
    let stream = stream.map(|stream| format!(" on {stream}")).unwrap_or_default();
    let connection = if invocation.clients.len() > 1 {
        format!(" at {}", lead.connection)
    } else {
        String::new()
    };
    let subject = escape(&format!("{}{stream}{connection}", incident.subject)).into_owned();
    writeln!(out, "{style}{}{style:#}  {subject}  {}", verdict.word(), diagnosis.cause.word())?;
    let since = words::since(&diagnosis.since, Timestamp::now(), &invocation.session.timezone);
    let headline = human::capitalised(diagnosis.full_summary())
        + &since.map(|it| format!(", {it}")).unwrap_or_default()
        + ".";
    let affected = incident.consumers().filter(|_| incident.rows.len() > 1).map(|row| {
        let stream = row.consumer.stream.as_ref().map(|stream| format!(" on {stream}"));
        format!("{}{} ({})", row.consumer.name, stream.unwrap_or_default(), row.verdict_word())
    });
    let affected = Some(human::list(affected, NAMES_SHOWN)).filter(|it| !it.is_empty());
    let next_step = Some(&diagnosis.next_step).filter(|it| !it.is_empty());
    let lines = [
        Some(headline),
        Some(diagnosis.evidence.join(" ")),
        affected.map(|names| format!("Affected: {names}.")),
        next_step.map(|step| format!("Next: {step}")),
    ];
    for text in lines.into_iter().flatten() {
        for line in wrap(&escape(&text), terminal_width().unwrap_or(usize::MAX) - 2) {
            writeln!(out, "  {line}")?;
        }
    }
    Ok(())
}

/// Says what is no incident, so that silence is not taken for health.
fn write_rest(
    out: &mut dyn Write,
    incidents: usize,
    others: &[&ConsumerReport],
    wanted: Option<&Name>,
    gathered: &Gathered,
) -> io::Result<()> {
    if wanted.is_some() {
        return others.iter().try_for_each(|row| {
            let stream =
                row.consumer.stream.as_ref().map(|it| format!(" on {it}")).unwrap_or_default();
            let text = format!(
                "No incident: {}{stream} is {}. {}",
                row.consumer.name,
                row.verdict_word(),
                row.reason
            );
            write_wrapped(out, &escape(&text))
        });
    }
    let live = |verdict: Verdict| {
        others.iter().filter(|it| it.verdict == verdict && it.low_priority.is_none()).count()
    };
    let counts = [
        (live(Verdict::Behind), "behind only by the records' own times"),
        (live(Verdict::CatchingUp), "catching up"),
        (live(Verdict::Unknown), "could not be judged"),
        (live(Verdict::Ok), "ok"),
        (others.iter().filter(|it| it.low_priority.is_some()).count(), "of low priority"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = human::list(
        counts.map(|(count, state)| format!("{} {state}", human::grouped(count as u64))),
        5,
    );
    let total =
        if incidents == 0 { "No incidents".to_owned() } else { counted(incidents, "incident") };
    let doubt = if gathered.has_gaps() { " in what could be measured" } else { "" };
    let rest = if counts.is_empty() {
        String::new()
    } else {
        format!(" Other rows: {counts}; `weir lag` lists them.")
    };
    write_wrapped(out, &format!("{total}{doubt}.{rest}"))
}
