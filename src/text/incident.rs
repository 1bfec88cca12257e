//! Words for incidents, and for when they began.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::human::{self, counted};
use crate::model::{Incident, Precision, Reading, Source};

/// The time of day for the last 20 hours, and else the date.
fn clock(time: Timestamp, now: Timestamp, zone: &TimeZone, is_precise: bool) -> String {
    let is_recent = now.duration_since(time).as_hours() < 20;
    let format = match (is_recent, is_precise) {
        (true, true) => "%H:%M:%S",
        (true, false) => "%H:%M",
        (false, true) => "%b %d %H:%M",
        (false, false) => "%b %d",
    };
    time.to_zoned_datetime(zone.clone()).strftime(format).to_string()
}

/// For a narrow column: `14:02`, `~13:41`, `≥09:30` or `?`.
pub fn brief_since(since: &Reading<Timestamp>, now: Timestamp, zone: &TimeZone) -> String {
    human::brief(since, |time| clock(*time, now, zone, false))
}

/// `since about 13:41:20 (26m ago)`, or nothing where the start is not known.
pub fn since(since: &Reading<Timestamp>, now: Timestamp, zone: &TimeZone) -> Option<String> {
    phrase(since, |time| {
        format!(
            "{} ({} ago)",
            clock(time, now, zone, true),
            human::roughly(now.duration_since(time).unsigned_abs())
        )
    })
}

/// The same without the time that has passed.
pub fn since_briefly(
    since: &Reading<Timestamp>,
    now: Timestamp,
    zone: &TimeZone,
) -> Option<String> {
    phrase(since, |time| clock(time, now, zone, true))
}

fn phrase(since: &Reading<Timestamp>, show: impl Fn(Timestamp) -> String) -> Option<String> {
    Some(match since {
        Reading::Known(time, Precision::Exact) => format!("since {}", show(*time)),
        Reading::Known(time, Precision::Approximate) => format!("since about {}", show(*time)),
        Reading::Known(time, Precision::AtLeast) => format!("since {} or later", show(*time)),
        Reading::Known(time, Precision::AtMost) => format!("since {} or earlier", show(*time)),
        Reading::Unknown(_) | Reading::Absent => return None,
    })
}

/// How many consumers it affects beside its subject, as in `3 held up`. Empty for a single row.
pub fn reach(incident: &Incident) -> String {
    let count = incident.rows.len() - usize::from(incident.is_led());
    match incident.rows.len() {
        1 => String::new(),
        _ if incident.is_led() => format!("{count} held up"),
        _ if incident.rows.iter().all(|row| row.consumer.name == incident.subject) => {
            counted(count, incident.lead().consumer.words.stream)
        }
        _ => counted(count, incident.lead().consumer.words.consumer),
    }
}

/// `ListOffsets by time: writes`, with what is missing.
pub fn source(source: &Source) -> String {
    let problem = source.problem.as_ref().map(|problem| format!(" ({problem})"));
    format!("{}: {}{}", source.name, source.gives, problem.unwrap_or_default())
}
