//! The calls that change a layout of shards.

use serde::{Deserialize, Serialize};

use crate::model::{Name, PartitionId};

#[derive(Serialize, Deserialize)]
pub struct ShardsOperation {
    pub stream: Name,
    pub unique_id: Option<Name>,
    /// The shards that were open when it was planned.
    pub open: Vec<PartitionId>,
    /// The calls to make, one after another.
    pub steps: Vec<ShardStep>,
}

/// One call that changes a layout of shards. Hashes are text, since JSON has no such numbers.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum ShardStep {
    Count { to: usize },
    Split { shard: PartitionId, at: String },
    Merge { lower: PartitionId, upper: PartitionId },
}

/// The count of shards after each step, since one call may at most double or halve a stream.
pub fn counts_between(from: usize, to: usize) -> Vec<usize> {
    let next = |now: &usize| (*now != to).then(|| to.clamp(now.div_ceil(2), now.saturating_mul(2)));
    let counts = std::iter::successors(Some(from.max(1)), next).skip(1);
    counts.take(usize::BITS as usize).collect()
}
