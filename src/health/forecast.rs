//! When a partition's unread data will be removed.

use std::time::Duration;

use jiff::Timestamp;

use super::clock::elapsed;
use super::streams::StreamMemory;
use crate::model::{Backlog, BacklogMetrics, Expiry, ExpiryBasis, Precision, Reading, Retention};

/// How long a distance takes at a rate. `None` for a rate that never gets there.
pub fn time_to_cover(distance: f64, per_second: f64) -> Option<Duration> {
    (per_second > 0.0).then(|| Duration::try_from_secs_f64(distance / per_second).ok())?
}

/// The broker removes whole segments, so the record may outlive this, but cannot go sooner. Of an
/// age that is only a lower bound, the opposite holds.
pub fn by_time(backlog: &Backlog, retention: &Retention) -> Option<Expiry> {
    let Reading::Known(age, precision) = backlog.age else { return None };
    let within = retention.time?.saturating_sub(age);
    let basis = if precision == Precision::AtLeast { ExpiryBasis::Ttl } else { ExpiryBasis::Time };
    (!age.is_zero()).then_some(Expiry { within, basis })
}

/// How many records the partition holds, read or not.
fn kept(backlog: &Backlog) -> Option<u64> {
    backlog.end().value()?.count()?.checked_sub(backlog.start()?.count()?)
}

/// The share of the records that a partition keeps which are unread.
pub fn unread_share(backlog: &Backlog) -> Option<f64> {
    Some(backlog.messages.get()? as f64 / kept(backlog)?.max(1) as f64)
}

/// How near a backlog is to its partition's size limit.
pub struct Capacity {
    unread: f64,
    /// How many records the partition keeps.
    capacity: f64,
    /// How fast the log's start has been seen to move, in records a second.
    removal_rate: Option<f64>,
}

impl Capacity {
    /// `None` without a size limit, a backlog, or any evidence of how full the partition is.
    pub fn of(backlog: &Backlog, retention: &Retention, stream: &StreamMemory) -> Option<Self> {
        let limit = retention.bytes_per_partition? as f64;
        let unread = backlog.messages.get().filter(|count| *count > 0)? as f64;
        let start = backlog.start()?.count()?;
        let kept = kept(backlog)? as f64;
        let by_size = backlog.record_size.map(|bytes| limit / f64::from(bytes.max(1)));
        // Time and clients move the start too, so a log that is far from its limit is not full.
        let may_be_full = by_size.is_none_or(|capacity| kept > capacity / 2.0);
        let removal_rate = stream.removal_rate(&backlog.partition).filter(|_| may_be_full);
        let is_full = removal_rate.is_some() || (start > 0 && may_be_full && by_size.is_some());
        let capacity = if is_full { kept } else { by_size?.max(kept) };
        Some(Self { unread, capacity, removal_rate })
    }

    pub fn fill(&self) -> f64 {
        self.unread / self.capacity
    }

    /// When the log's start overtakes the position. Until a write rate has been measured, the
    /// backlog over its age stands in for one, so that a single poll is enough.
    pub fn expiry(
        &self,
        backlog: &Backlog,
        write_rate: Option<f64>,
        consume_rate: Option<f64>,
    ) -> Option<Expiry> {
        let average = || Some(self.unread / backlog.age.get()?.as_secs_f64().max(1.0));
        let pushed =
            self.removal_rate.or(write_rate.filter(|rate| *rate > 0.0)).or_else(average)?;
        let closing = pushed - consume_rate.unwrap_or_default();
        let within = time_to_cover((self.capacity - self.unread).max(0.0), closing)?;
        Some(Expiry { within, basis: ExpiryBasis::Size })
    }
}

/// The age is that of the last sample, and the message has grown older since.
pub fn by_metrics(
    backlog: &Backlog,
    metrics: &BacklogMetrics,
    now: Timestamp,
) -> [Option<Expiry>; 2] {
    let stale = metrics.points.last().map_or(Duration::ZERO, |last| elapsed(last.at, now));
    let time = Some(metrics.retention.saturating_sub(stale));
    let idle = metrics.deleted_in.map(|within| Expiry { within, basis: ExpiryBasis::Idle });
    [by_time(backlog, &Retention { time, ..Retention::default() }), idle]
}
