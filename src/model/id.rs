//! Names, partition ids and positions.

use std::cmp::Ordering;
use std::fmt;

use compact_str::{CompactString, ToCompactString};
use nonmax::NonMaxU64;
use serde::{Deserialize, Serialize};

/// The name of a connection, stream or consumer. Shared, since thousands of rows repeat it, and one
/// word wide, since each row has many.
pub type Name = arcstr::ArcStr;

/// A map for look-ups that are made for each partition, where the usual hash is too slow.
pub type QuickMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// A partition or shard within its stream. Ordered so that `2` comes before `10`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PartitionId(CompactString);

impl PartitionId {
    pub fn new(id: impl ToCompactString) -> Self {
        Self(id.to_compact_string())
    }

    /// Its index among `items`, which are in id order. A number is mostly its own index.
    pub fn index_in<T>(&self, items: &[T], id_of: impl Fn(&T) -> &Self) -> Option<usize> {
        let is_at = |index: &usize| items.get(*index).is_some_and(|item| id_of(item) == self);
        let guess = self.0.parse().ok().filter(is_at);
        guess.or_else(|| items.binary_search_by(|item| id_of(item).cmp(self)).ok())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `typed` names it, in full or by its number alone, as `7` for `shardId-000000000007`.
    pub fn answers_to(&self, typed: &Self) -> bool {
        let number = self.0.rsplit('-').next().and_then(|digits| digits.parse::<u64>().ok());
        self == typed || (number.is_some() && number == typed.0.parse().ok())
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
    count: Option<NonMaxU64>,
}

impl Position {
    /// A position that is the number of messages before it, such as a Kafka offset.
    pub fn counted(count: u64) -> Self {
        Self { text: count.to_compact_string(), count: NonMaxU64::new(count) }
    }

    /// A position with a spelling of its own, such as a log sequence number (which counts bytes)
    /// or a Kinesis sequence number (which counts nothing).
    pub fn with_text(text: impl ToCompactString, count: Option<u64>) -> Self {
        Self { text: text.to_compact_string(), count: count.and_then(NonMaxU64::new) }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// How many of the stream's units lie before this position, where positions can be subtracted.
    pub fn count(&self) -> Option<u64> {
        self.count.map(u64::from)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// A row's identity across polls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConsumerKey {
    pub name: Name,
    pub stream: Option<Name>,
    pub connection: Name,
}
