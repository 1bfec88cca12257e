//! What is known around one consumer at one poll.

use jiff::Timestamp;

use super::history::RowHistory;
use super::limits::Limits;
use super::streams::StreamMemory;
use crate::model::{Backlog, BrokerCluster, Name, Note, Precision, Reading, Stream};

pub struct Context<'a> {
    pub connection: &'a Name,
    pub limits: Limits,
    pub stream: Option<(&'a Stream, &'a StreamMemory)>,
    pub history: Option<&'a RowHistory>,
    pub brokers: Option<&'a BrokerCluster>,
    pub note: Option<&'a Note>,
    pub now: Timestamp,
    /// The time of the connection's first poll.
    pub watching_since: Timestamp,
    pub looks_for_causes: bool,
    /// How many rows the connection has.
    pub rows: usize,
}

impl Context<'_> {
    pub fn write_rate(&self, backlog: &Backlog) -> Reading<f64> {
        let rate =
            |(_, stream): (_, &StreamMemory)| stream.write_rate(&backlog.partition, backlog.end());
        let metrics = backlog.metrics().map(|metrics| metrics.write_rate.clone());
        let counted = backlog.counters().map(|counters| counters.write_rate.clone());
        let seen = metrics.or(counted).unwrap_or_else(|| self.stream.map_or(Reading::Absent, rate));
        let is_first_look = seen.reason().is_some() && backlog.end().value().is_some();
        let past = self.history.filter(|_| is_first_look).and_then(|it| it.write_rate(backlog));
        past.map_or(seen, |rate| Reading::Known(rate, Precision::Approximate))
    }
}
