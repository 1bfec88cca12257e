//! Times as people type them.

mod digits;
#[cfg(test)]
mod tests;
mod written;
mod zone;

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use self::written::Written;
use self::zone::resolve;
use crate::model::Failure;

pub use self::zone::show;

/// The times in `[from, to)`. A missing side is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

impl Window {
    /// A bare time of day as the end is the first one after the start.
    pub fn parse(
        from: Option<&str>,
        to: Option<&str>,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Result<Self, Failure> {
        let from = from.map(|text| parse(text, now, zone)).transpose()?;
        let to = to.map(|text| parse_after(text, from, now, zone));
        match (from, to.transpose()?) {
            (Some(from), Some(to)) if to <= from => Err(Failure::usage(format!(
                "the window ends at {}, which is not after its start at {}",
                show(to, zone),
                show(from, zone)
            ))),
            (from, to) => Ok(Self { from, to }),
        }
    }

    pub fn is_open(&self) -> bool {
        *self == Self::default()
    }

    /// A record without a time is in no window, unless both sides are open.
    pub fn contains(&self, time: Option<Timestamp>) -> bool {
        self.from.is_none_or(|from| time.is_some_and(|time| from <= time))
            && self.to.is_none_or(|to| time.is_some_and(|time| time < to))
    }
}

/// A time as somebody types or pastes it. What could mean two times is refused.
pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, Failure> {
    parse_after(text, None, now, zone)
}

/// A time of day is the first one after `start`, or else the latest that is past.
fn parse_after(
    text: &str,
    start: Option<Timestamp>,
    now: Timestamp,
    zone: &TimeZone,
) -> Result<Timestamp, Failure> {
    let text = &tidied(text);
    let before_now =
        text.strip_suffix("ago").or(text.strip_prefix('-')).or(text.strip_prefix("now-"));
    let instant = if text.eq_ignore_ascii_case("now") {
        Some(now)
    } else if let Some(outcome) = digits::parse(text, now, zone) {
        return outcome;
    } else if let Some(length) = before_now {
        duration(length.trim()).and_then(|length| now.checked_sub(length).ok())
    } else if let Ok(pieces) = Pieces::parse(text) {
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        match (pieces.to_numeric_offset(), pieces.to_time_zone()) {
            (Some(offset), _) => offset.to_timestamp(local).ok(),
            (None, Ok(named)) => return resolve(local, named.as_ref().unwrap_or(zone)),
            (None, Err(_)) => None,
        }
    } else if let Some(Written { date, time, zone }) = written::parse(text, now, zone)? {
        return match (date, start) {
            (Some(date), _) => resolve(date.to_datetime(time), &zone),
            (None, Some(start)) => nearest_occurrence(time, start, Side::After, &zone),
            (None, None) => nearest_occurrence(time, now, Side::AtOrBefore, &zone),
        };
    } else {
        None
    };
    instant.ok_or_else(|| {
        Failure::usage(format!("`{text}` is not a time")).then(
            "Use a form such as 14:05, \"2026-12-25 14:05\", 2026-12-25T14:05:00Z, \"15m ago\", \
             -15m, now, or an epoch time.",
        )
    })
}

/// The text without quotes or brackets that were copied with it, and with plain spaces and dashes.
fn tidied(text: &str) -> String {
    let text = text.replace(['\u{2011}', '\u{2013}', '\u{2212}'], "-");
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let text = text.trim_matches(['"', '\'', '“', '”', '`', ',', ';']);
    text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text).trim().to_owned()
}

fn duration(text: &str) -> Option<SignedDuration> {
    // Grafana's M is a month, and would be taken for minutes.
    let span: Span = text.parse().ok().filter(|_| !text.ends_with('M') || text.starts_with('P'))?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok().filter(|span| !span.is_negative())
}

enum Side {
    AtOrBefore,
    After,
}

fn nearest_occurrence(
    time: Time,
    anchor: Timestamp,
    side: Side,
    zone: &TimeZone,
) -> Result<Timestamp, Failure> {
    let same_day = zone.to_datetime(anchor).date().to_datetime(time);
    // If either reading of an ambiguous time is on the wanted side, that day is the one meant.
    let readings = zone.to_ambiguous_timestamp(same_day);
    let local = match side {
        Side::AtOrBefore if readings.earlier().is_ok_and(|at| at > anchor) => same_day.yesterday(),
        Side::After if readings.later().is_ok_and(|at| at <= anchor) => same_day.tomorrow(),
        _ => Ok(same_day),
    };
    resolve(local.map_err(|error| Failure::usage(error.to_string()))?, zone)
}
