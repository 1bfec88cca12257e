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
}

impl EventKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Verdict(verdict) => verdict.word(),
            Self::Rebalance => "rebalance",
            Self::Rewind => "rewind",
        }
    }
}
