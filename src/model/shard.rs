//! Shards: partitions that each take a range of the hash space, and split and merge.

use std::time::Duration;

use md5::{Digest, Md5};

use super::{Name, PartitionId, Reading};

#[derive(Clone, Debug, PartialEq)]
pub struct ShardRange {
    pub open: bool,
    pub parents: Vec<PartitionId>,
    pub hash_start: u128,
    pub hash_end: u128,
    /// False where the broker spreads the records by itself, so that a key tells no shard.
    pub is_keyed: bool,
    /// Absent until metrics or a sample tell.
    pub intake: Reading<ShardLoad>,
}

impl ShardRange {
    pub fn holds(&self, hash: u128) -> bool {
        (self.hash_start..=self.hash_end).contains(&hash)
    }
}

/// Where in the hash space a key lies.
pub fn hash_of_key(key: &[u8]) -> u128 {
    u128::from_be_bytes(Md5::digest(key).into())
}

/// How fast a shard is written to.
#[derive(Clone, Debug, PartialEq)]
pub struct ShardLoad {
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    /// Where the figures come from, such as `a sample of the last 10s`.
    pub basis: Name,
}

impl ShardLoad {
    pub const MAX_RECORDS_PER_SECOND: f64 = 1000.0;
    const MAX_BYTES_PER_SECOND: f64 = (1 << 20) as f64;
    const HOT: f64 = 0.8;

    /// The share of whichever limit is nearer.
    pub fn load(&self) -> f64 {
        let by_bytes = self.bytes_per_second / Self::MAX_BYTES_PER_SECOND;
        by_bytes.max(self.records_per_second / Self::MAX_RECORDS_PER_SECOND)
    }

    pub fn is_hot(&self) -> bool {
        self.load() >= Self::HOT
    }
}

/// How far back a sample of a shard's load reaches, unless the user chooses.
pub const SAMPLE_PERIOD: Duration = Duration::from_secs(10);
