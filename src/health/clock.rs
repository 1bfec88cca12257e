//! Time between polls.

use std::time::Duration;

use jiff::Timestamp;

/// How long a rewind, or a deleted or recreated stream, stays worth mentioning.
pub const EVENT_SHOWN: Duration = Duration::from_secs(600);

/// The time from `since` to `now`, or zero if the clock has stepped back.
pub fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    Duration::try_from(now.duration_since(since)).unwrap_or_default()
}
