//! What has been seen to happen to a consumer.

use jiff::Timestamp;

use super::{ConsumerKey, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub at: Timestamp,
    pub row: ConsumerKey,
    pub kind: EventKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventKind {
    /// Its verdict has become this.
    Verdict(Verdict),
    Rebalance,
    Rewind,
    /// A partition has a new leader.
    Leader,
    /// Its records have a new schema id.
    Schema,
    /// One of weir's own writes.
    Write,
}

impl EventKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Verdict(verdict) => verdict.word(),
            Self::Rebalance => "rebalance",
            Self::Rewind => "rewind",
            Self::Leader => "leader",
            Self::Schema => "schema",
            Self::Write => "write",
        }
    }
}
