//! When a partition's unread data will be removed.

use std::time::Duration;

use jiff::Timestamp;

use super::streams::StreamMemory;
use crate::model::{Backlog, Expiry, ExpiryBasis, Metered, Precision, Reading, Retention};

/// `None` for a rate that never gets there.
pub fn time_to_cover(distance: f64, per_second: f64) -> Option<Duration> {
    (per_second > 0.0).then(|| Duration::try_from_secs_f64(distance / per_second).ok())?
}

/// The broker removes whole segments, so the record may outlive this, but cannot go sooner.
pub fn by_time(backlog: &Backlog, retention: &Retention) -> Option<Expiry> {
    let Reading::Known(age, precision) = backlog.age else { return None };
    let within = retention.time?.saturating_sub(age);
    (!age.is_zero() && precision != Precision::AtLeast)
        .then_some(Expiry { within, basis: ExpiryBasis::Time })
}

/// When the log's start, at the pace it has been seen to move, overtakes the position.
pub fn by_size(
    backlog: &Backlog,
    retention: &Retention,
    stream: &StreamMemory,
    consume_rate: f64,
) -> Option<Expiry> {
    retention.bytes_per_partition?;
    backlog.is_waiting().filter(|waiting| *waiting)?;
    let lead = backlog.position.value()?.count()?.checked_sub(backlog.start.as_ref()?.count()?)?;
    let closing = stream.removal_rate(&backlog.partition)? - consume_rate;
    Some(Expiry { within: time_to_cover(lead as f64, closing)?, basis: ExpiryBasis::Size })
}

/// The age is that of the last sample, and the message has grown older since.
pub fn by_metrics(backlog: &Backlog, metered: &Metered, now: Timestamp) -> [Option<Expiry>; 2] {
    let stale = metered.points.last().map_or(Duration::ZERO, |last| super::elapsed(last.at, now));
    let time = Some(metered.retention.saturating_sub(stale));
    let idle = metered.deleted_in.map(|within| Expiry { within, basis: ExpiryBasis::Idle });
    [by_time(backlog, &Retention { time, ..Retention::default() }), idle]
}
