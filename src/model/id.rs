//! Names, partition ids and positions.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Serialize};

/// The name of a connection, stream or consumer. Shared, since thousands of rows repeat it.
pub type Name = Arc<str>;

/// For look-ups that are made for each partition of a cluster, where the usual hash shows.
pub type QuickMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// A partition or shard within its stream. Ordered so that `2` comes before `10`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PartitionId(CompactString);

impl PartitionId {
    pub fn new(id: impl ToCompactString) -> Self {
        Self(id.to_compact_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Also by its number alone, as `7` for `shardId-000000000007`.
    pub fn answers_to(&self, typed: &Self) -> bool {
        let number = self.0.rsplit('-').next().and_then(|digits| digits.parse::<u64>().ok());
        self == typed || number.is_some() && number == typed.0.parse().ok()
    }
}

impl Ord for PartitionId {
    fn cmp(&self, other: &Self) -> Ordering {
        let rank = |id: &Self| {
            if id.0.starts_with(|c: char| c.is_ascii_digit()) { id.0.len() } else { usize::MAX }
        };
        (rank(self), &self.0).cmp(&(rank(other), &other.0))
    }
}

impl PartialOrd for PartitionId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A place in a partition. Only the adapter that made it can say what its text means.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    text: CompactString,
    count: Option<u64>,
}

impl Position {
    /// A position that is the number of messages before it, such as a Kafka offset.
    pub fn counted(count: u64) -> Self {
        Self { text: count.to_compact_string(), count: Some(count) }
    }

    /// A position with a spelling of its own, such as a log sequence number (which counts bytes)
    /// or a Kinesis sequence number (which counts nothing).
    pub fn spelled(text: impl ToCompactString, count: Option<u64>) -> Self {
        Self { text: text.to_compact_string(), count }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// How many of the stream's units lie before this position, where positions can be subtracted.
    pub fn count(&self) -> Option<u64> {
        self.count
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
