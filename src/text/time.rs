//! Times as people type them.

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use crate::model::Failure;

/// In seconds this is the year 5138, and in milliseconds 1973.
const SMALLEST_EPOCH_MILLISECONDS: i64 = 100_000_000_000;

/// Anything smaller is far more likely an offset, a year or `1405` than a time in early 1970.
const SMALLEST_EPOCH_SECONDS: i64 = 100_000_000;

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
        let to = to.map(|text| match from.zip(time_of_day(text.trim())) {
            Some((start, time)) => nearest_occurrence(time, start, Side::After, zone),
            None => parse(text, now, zone),
        });
        match (from, to.transpose()?) {
            (Some(from), Some(to)) if to <= from => Err(Failure::usage(format!(
                "the window ends at {}, which is not after its start at {}",
                show(to, zone),
                show(from, zone)
            ))),
            (from, to) => Ok(Self { from, to }),
        }
    }

    /// A record without a time is in no window, unless both sides are open.
    pub fn contains(&self, time: Option<Timestamp>) -> bool {
        self.from.is_none_or(|from| time.is_some_and(|time| from <= time))
            && self.to.is_none_or(|to| time.is_some_and(|time| time < to))
    }
}

/// `2026-12-25 14:05:00 CET`
pub fn show(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

/// RFC 3339, `2026-12-25 14:05`, `14:05`, `15m ago`, `-15m`, `now`, epoch seconds or milliseconds.
pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, Failure> {
    let text = text.trim();
    let instant = if text.eq_ignore_ascii_case("now") {
        Some(now)
    } else if let Ok(number) = text.parse::<i64>() {
        match number {
            SMALLEST_EPOCH_MILLISECONDS.. => Timestamp::from_millisecond(number).ok(),
            0 | SMALLEST_EPOCH_SECONDS.. => Timestamp::from_second(number).ok(),
            _ => None,
        }
    } else if let Some(length) = text.strip_suffix("ago").or(text.strip_prefix('-')) {
        duration(length.trim()).and_then(|length| now.checked_sub(length).ok())
    } else if let Some(time) = time_of_day(text) {
        return nearest_occurrence(time, now, Side::AtOrBefore, zone);
    } else if let Ok(pieces) = Pieces::parse(text) {
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        match (pieces.to_numeric_offset(), pieces.to_time_zone()) {
            (Some(offset), _) => offset.to_timestamp(local).ok(),
            (None, Ok(named)) => return resolve(local, named.as_ref().unwrap_or(zone)),
            (None, Err(_)) => None,
        }
    } else {
        None
    };
    instant.ok_or_else(|| {
        Failure::usage(format!("`{text}` is not a time")).then(
            "Use a form such as 14:05, \"2026-12-25 14:05\", 2026-12-25T14:05:00Z, \"15m ago\", \
             -15m, now, or epoch seconds or milliseconds.",
        )
    })
}

fn duration(text: &str) -> Option<SignedDuration> {
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok().filter(|span| !span.is_negative())
}

fn time_of_day(text: &str) -> Option<Time> {
    ["%H:%M", "%H:%M:%S%.f"].into_iter().find_map(|form| Time::strptime(form, text).ok())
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

fn resolve(local: DateTime, zone: &TimeZone) -> Result<Timestamp, Failure> {
    let readings = zone.to_ambiguous_timestamp(local);
    let (fault, before, after) = match readings.offset() {
        AmbiguousOffset::Unambiguous { .. } => {
            return readings.unambiguous().map_err(|error| Failure::usage(error.to_string()));
        }
        AmbiguousOffset::Gap { before, after } => {
            ("was skipped when the clocks went forward", before, after)
        }
        AmbiguousOffset::Fold { before, after } => {
            ("is ambiguous: it came twice when the clocks went back", before, after)
        }
    };
    let spelled = |offset: jiff::tz::Offset| Pieces::from(local).with_offset(offset).to_string();
    let zone = zone.iana_name().unwrap_or("the local zone");
    Err(Failure::usage(format!("{} in {zone} {fault}", local.strftime("%Y-%m-%d %H:%M")))
        .then(format!("Give an offset: {} or {}.", spelled(before), spelled(after))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    #[test]
    fn every_form_gives_its_instant() {
        let cases = [
            ("now", "2026-12-25T13:30:00Z"),
            ("2026-12-24T14:05:00.25-05:00", "2026-12-24T19:05:00.25Z"),
            ("2026-07-01T14:05:00Z", "2026-07-01T14:05:00Z"),
            ("2026-07-01 14:05", "2026-07-01T12:05:00Z"),
            ("2026-12-24", "2026-12-23T23:00:00Z"),
            ("14:05", "2026-12-25T13:05:00Z"),
            ("14:30", "2026-12-25T13:30:00Z"),
            ("14:30:01", "2026-12-24T13:30:01Z"),
            ("9:05", "2026-12-25T08:05:00Z"),
            ("15m ago", "2026-12-25T13:15:00Z"),
            ("-1h30m", "2026-12-25T12:00:00Z"),
            ("2 days ago", "2026-12-23T13:30:00Z"),
            ("1700000000", "2023-11-14T22:13:20Z"),
            ("1700000000123", "2023-11-14T22:13:20.123Z"),
        ];
        for (text, expected) in cases {
            assert_eq!(
                parse(text, at("2026-12-25T13:30:00Z"), &berlin()),
                Ok(at(expected)),
                "{text}"
            );
        }
    }

    #[test]
    fn doubtful_times_are_refused() {
        let cases = [
            ("2026-10-25 02:30", "2026-10-25T02:30:00+02:00 or 2026-10-25T02:30:00+01:00"),
            ("02:30", "clocks went back"),
            ("2026-03-29 02:30", "clocks went forward"),
            ("1405", "not a time"),
            ("15m", "not a time"),
            ("-15", "not a time"),
            ("-15m ago", "not a time"),
            ("25:00", "not a time"),
            ("99999999999999999", "not a time"),
            ("", "not a time"),
        ];
        for (text, reason) in cases {
            // The clock shows 02:10 for the second time.
            let refusal = parse(text, at("2026-10-25T01:10:00Z"), &berlin()).unwrap_err();
            assert!(refusal.to_string().contains(reason), "{text}: {refusal}");
        }
    }

    #[test]
    fn a_bare_end_is_the_first_after_the_start() {
        let window =
            |from, to| Window::parse(from, Some(to), at("2026-12-25T13:10:00Z"), &berlin());
        let end = |from, to| window(from, to).unwrap().to.unwrap();
        assert_eq!(end(Some("14:05"), "14:20"), at("2026-12-25T13:20:00Z"));
        assert_eq!(end(Some("2026-12-01 23:50"), "00:10"), at("2026-12-01T23:10:00Z"));
        assert_eq!(end(None, "14:20"), at("2026-12-24T13:20:00Z"));
        assert!(window(Some("now"), "5m ago").unwrap_err().cause.contains("14:05:00 CET"));
    }

    #[test]
    fn a_window_holds_its_start_but_not_its_end() {
        let [from, to] =
            ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"].map(|text| Some(at(text)));
        assert_eq!(
            [from, to, None].map(|time| Window { from, to }.contains(time)),
            [true, false, false]
        );
        assert!(Window::default().contains(None));
    }
}
