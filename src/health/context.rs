//! What is known around one consumer at one poll.

use jiff::Timestamp;

use super::limits::Limits;
use super::streams::StreamMemory;
use crate::model::{Backlog, Name, Note, Reading, Stream};

pub struct Context<'a> {
    pub connection: &'a Name,
    pub limits: Limits,
    pub stream: Option<(&'a Stream, &'a StreamMemory)>,
    pub note: Option<&'a Note>,
    pub now: Timestamp,
    /// How many rows the connection has.
    pub rows: usize,
}

impl Context<'_> {
    pub fn write_rate(&self, backlog: &Backlog) -> Reading<f64> {
        let rate =
            |(_, stream): (_, &StreamMemory)| stream.write_rate(&backlog.partition, backlog.end());
        let metrics = backlog.metrics().map(|metrics| metrics.write_rate.clone());
        let counted = backlog.counters().map(|counters| counters.write_rate.clone());
        metrics.or(counted).unwrap_or_else(|| self.stream.map_or(Reading::Absent, rate))
    }
}
