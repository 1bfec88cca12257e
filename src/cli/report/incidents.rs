//! The report's incidents, and its timeline of their starts, other events and weir's own writes.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{section, whole_section};
use crate::model::{Incident, LagCause, Precision};
use crate::ops::JournalEntry;
use crate::text::human::{self, counted};
use crate::text::markdown::{code, prose};
use crate::text::{incident as words, time};

const INCIDENTS_DATED: usize = 20;

pub fn incidents(incidents: &[Incident], now: Timestamp, zone: &TimeZone) -> String {
    let line = |incident: &Incident| {
        let (diagnosis, connection) = (&incident.diagnosis, &incident.lead().connection);
        let since = words::since(&diagnosis.since, now, zone)
            .map(|it| format!(", {it}"))
            .unwrap_or_default();
        let (cause, subject) = (diagnosis.cause.word(), code(&incident.subject));
        let head = format!(
            "**{cause}** {subject} at {}: {}{since}",
            code(connection),
            prose(&diagnosis.summary)
        );
        let affected = incident
            .consumers()
            .filter(|_| incident.rows.len() > 1)
            .map(|row| code(&row.consumer.name));
        let affected = Some(human::list(affected, 8))
            .filter(|it| !it.is_empty())
            .map(|it| format!("Affected: {it}"));
        let next_step = Some(&diagnosis.next_step)
            .filter(|it| !it.is_empty())
            .map(|it| format!("Next: {}", with_commands(it)));
        let details = [Some(prose(&diagnosis.evidence.join(" "))), affected, next_step];
        head + &String::from_iter(details.into_iter().flatten().map(|it| format!("\n  - {it}")))
    };
    section("Incidents", incidents.iter().map(line).collect(), "")
}

/// Keeps what is set off as code in one piece.
fn with_commands(text: &str) -> String {
    text.split('`')
        .enumerate()
        .map(|(index, part)| if index % 2 == 1 { code(part) } else { prose(part) })
        .collect()
}

/// Oldest first. No write is left out, however many there are.
pub fn timeline(
    incidents: &[Incident],
    runs: &[&JournalEntry],
    title: &str,
    zone: &TimeZone,
) -> String {
    let mut moments = vec![];
    for incident in incidents.iter().take(INCIDENTS_DATED) {
        let (diagnosis, subject) = (&incident.diagnosis, code(&incident.subject));
        let Some(began) = diagnosis.since.get() else { continue };
        let doubt = match diagnosis.since.precision() {
            Some(Precision::Approximate) => " at about this time",
            Some(Precision::AtLeast) => " at this time or later",
            Some(Precision::AtMost) => " at this time or earlier",
            _ => "",
        };
        let what = match diagnosis.cause {
            LagCause::Unknown => "Trouble".to_owned(),
            cause => format!("**{}**", cause.word()),
        };
        moments.push((began, format!("{what} began for {subject}{doubt}")));
        let events = Vec::from_iter(incident.events());
        for alike in events.chunk_by(|a, b| a.kind == b.kind) {
            let more =
                (alike.len() > 1).then(|| format!(" {} more like it followed.", alike.len() - 1));
            let name = code(&incident.lead().consumer.name);
            moments.push((
                alike[0].at,
                format!("{name}: {}{}", prose(&alike[0].text), more.unwrap_or_default()),
            ));
        }
    }
    let (writes, others): (Vec<&JournalEntry>, Vec<_>) =
        runs.iter().partition(|run| run.may_have_changed_something());
    moments.extend(writes.iter().map(|run| (run.at, write(run))));
    moments.sort_by_key(|(at, _)| *at);
    let lines = moments.into_iter().map(|(at, text)| format!("{}: {text}", time::show(at, zone)));
    let timeline = whole_section(
        title,
        lines.collect(),
        "Nothing is dated, and no write was made from this machine.",
    );
    if others.is_empty() {
        return timeline;
    }
    let others = counted(others.len(), "other run");
    format!(
        "{timeline}\nNot listed: {others} that only browsed a queue, or changed nothing. `weir journal` has them.\n"
    )
}

fn write(entry: &JournalEntry) -> String {
    let JournalEntry { id, operator, plan, .. } = entry;
    let undo =
        entry.is_undoable().then(|| format!("; {} undoes it", code(&format!("weir undo {id}"))));
    let resume = entry
        .is_resumable()
        .then(|| format!("; {} continues it", code(&format!("weir resume {id}"))));
    let written = (entry.progress.written > 0)
        .then(|| format!(", {} written", counted(entry.progress.written, "record")));
    let rest: String = [written, undo, resume].into_iter().flatten().collect();
    let [id, operator, connection] = [id, operator, &*plan.cluster().connection].map(code);
    format!(
        "{} at {connection}, by {operator}. Run {id}: **{}**{rest}",
        prose(&plan.title),
        entry.outcome()
    )
}
