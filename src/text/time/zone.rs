//! Converts between instants and local times.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::model::Failure;

/// A time as `2026-12-25 14:05:00 CET`.
pub fn show(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

/// The instant of a local time. One that the clocks skipped or repeated is refused.
pub fn resolve(local: DateTime, zone: &TimeZone) -> Result<Timestamp, Failure> {
    let readings = zone.to_ambiguous_timestamp(local);
    let (problem, before, after) = match readings.offset() {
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
    Err(Failure::usage(format!("{} in {zone} {problem}", local.strftime("%Y-%m-%d %H:%M")))
        .then(format!("Give an offset: {} or {}.", spelled(before), spelled(after))))
}
