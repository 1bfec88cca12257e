//! Shards: partitions that each take a range of the hash space, and split and merge.

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use super::{Name, PartitionId, Reading};

#[derive(Clone, Debug, PartialEq)]
pub struct Lineage {
    pub open: bool,
    pub parents: Vec<PartitionId>,
    pub hash_start: u128,
    pub hash_end: u128,
    /// False where the broker spreads the records by itself, so that a key tells no shard.
    pub is_keyed: bool,
    /// Absent until metrics or a sample tell.
    pub intake: Reading<Intake>,
}

impl Lineage {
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
pub struct Intake {
    pub records_per_second: f64,
    pub bytes_per_second: f64,
    /// Where the figures come from, such as `a sample of the last 10s`.
    pub basis: Name,
}

impl Intake {
    pub const MOST_RECORDS_PER_SECOND: f64 = 1000.0;
    pub const MOST_BYTES_PER_SECOND: f64 = (1 << 20) as f64;
    const HOT: f64 = 0.8;

    /// The share of whichever limit is nearer.
    pub fn load(&self) -> f64 {
        let by_bytes = self.bytes_per_second / Self::MOST_BYTES_PER_SECOND;
        by_bytes.max(self.records_per_second / Self::MOST_RECORDS_PER_SECOND)
    }

    pub fn is_hot(&self) -> bool {
        self.load() >= Self::HOT
    }
}

/// One call that changes a layout of shards. Hashes are text, since JSON has no such numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum ShardStep {
    Count { to: usize },
    Split { shard: PartitionId, at: String },
    Merge { lower: PartitionId, upper: PartitionId },
}
