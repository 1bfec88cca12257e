//! One poll of a connection: what it asks for, and what it finds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{BrokerCluster, Consumer, Failure, FailureKind, Name, Stream};

/// Narrows a poll. The default is everything. Slots, outboxes, connectors and jobs come whatever it
/// says, since they may explain the consumer that was asked about.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub consumer: Option<Name>,
    pub stream: Option<Name>,
    /// Leave out the streams that no poll has seen consumed, which saves asking for their ends.
    /// One that has been stays in, so that its absence means that it was deleted.
    pub consumed_only: bool,
}

impl Scope {
    pub fn has_consumer(&self, name: &str) -> bool {
        self.consumer.as_deref().is_none_or(|wanted| wanted == name)
    }

    pub fn has_row(&self, row: &Consumer) -> bool {
        self.has_consumer(&row.name) && (self.stream.is_none() || self.stream == row.stream)
    }

    /// Where each queue stands for its own consumer, either name means the queue.
    pub fn only_queue(&self) -> Result<Option<&Name>, Failure> {
        match self.consumer.as_ref().or(self.stream.as_ref()) {
            Some(name) if !self.has_stream(name) => Err(Failure::new(
                FailureKind::NotFound,
                "a queue's backlog has the queue's own name",
            )),
            only => Ok(only),
        }
    }

    pub fn has_stream(&self, name: &str) -> bool {
        self.stream.as_deref().is_none_or(|wanted| wanted == name)
    }
}

/// What a partial refresh measures.
#[derive(Debug, Default)]
pub struct RefreshSet {
    /// Consumers, each with those of its streams that are wanted.
    pub rows: BTreeMap<Name, BTreeSet<Name>>,
    /// The streams to measure, which include those of the rows.
    pub streams: BTreeSet<Name>,
}

#[derive(Clone, Debug)]
pub struct Poll {
    /// When the readings were taken.
    pub at: Timestamp,
    /// The streams, in name order.
    pub streams: Vec<Arc<Stream>>,
    pub consumers: Vec<Consumer>,
    /// The cluster's own brokers, where an operator runs them and the poll is of everything.
    pub brokers: Option<Arc<BrokerCluster>>,
    /// What could not be measured. While there is one, a missing row proves nothing.
    pub gaps: Vec<Failure>,
    /// The adapter is sure that the gaps cost only figures, and hide no stream or consumer.
    pub gaps_hide_no_row: bool,
    /// Worth knowing, though every figure is whole.
    pub notices: Vec<String>,
    /// Sources whose dead letters are not kept, each with why, as a clause.
    pub dead_ends: Vec<(Name, String)>,
    /// How many requests this took, which sets how soon the next may follow.
    pub requests: usize,
    /// It holds only a [`RefreshSet`], so what it lacks has not gone.
    pub is_partial_refresh: bool,
}

impl Poll {
    /// The gaps that matter to a caller that wants only the names of streams or consumers.
    pub fn gaps_in_names(&self) -> &[Failure] {
        if self.gaps_hide_no_row { &[] } else { &self.gaps }
    }

    pub fn new(at: Timestamp) -> Self {
        Self {
            at,
            streams: vec![],
            consumers: vec![],
            brokers: None,
            gaps: vec![],
            gaps_hide_no_row: false,
            notices: vec![],
            dead_ends: vec![],
            requests: 0,
            is_partial_refresh: false,
        }
    }

    pub fn stream(&self, name: &str) -> Option<&Arc<Stream>> {
        let found = self.streams.binary_search_by(|stream| (*stream.name).cmp(name));
        found.ok().map(|index| &self.streams[index])
    }
}

/// Where one backlog is in a poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BacklogIndex {
    pub consumer: usize,
    pub partition: usize,
}
