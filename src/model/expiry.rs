//! When unread data will be removed, and how that is known.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub within: Duration,
    pub basis: ExpiryBasis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExpiryBasis {
    /// No sooner than this: the oldest unread record's time plus the retention.
    Time,
    /// An estimate of when the log's size limit reaches the position.
    Size,
    /// An estimate from how fast a slot's WAL grows towards the server's limit on it.
    Limit,
    /// The same, towards the disk budget in the config.
    Disk,
    /// No sooner than this, the consumer itself is deleted for being idle.
    Idle,
    /// No later than this: the retention or time to live, less the age that is known so far.
    Ttl,
    /// An estimate of when a queue reaches its limit, and drops or refuses messages. Zero if it has.
    Full,
    /// An estimate of when the broker deletes the commits of a group that has no members.
    Commits,
    /// An estimate of when a failing task has had its last attempt, and is deleted.
    Attempts,
}
