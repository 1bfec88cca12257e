//! How the bytes of a shard's newest records are spread over its keys.

use crate::model::{PartitionId, Remedy, ShardRange};

pub type OpenShard<'s> = (&'s PartitionId, &'s ShardRange);

/// One key, and the bytes that it has among the sampled records.
pub struct KeyWeight {
    pub hash: u128,
    pub bytes: usize,
    pub text: String,
}

/// The hash between the two neighbouring keys that divide the bytes most evenly.
pub fn median(weights: &[KeyWeight]) -> Option<u128> {
    let total: usize = weights.iter().map(|key| key.bytes).sum();
    let mut below = 0;
    let cuts = weights.array_windows().map(|[lower, upper]| {
        below += lower.bytes;
        ((below * 2).abs_diff(total), lower.hash.midpoint(upper.hash) + 1)
    });
    cuts.min().map(|(_, at)| at)
}

/// Whether a split at `at` would help, and what would do better.
pub fn balance(weights: &[KeyWeight], at: u128) -> (String, Option<Remedy>) {
    let Some(heaviest) = weights.iter().max_by_key(|key| (key.bytes, &key.text)) else {
        return ("unknown: the shard has no records".to_owned(), None);
    };
    let total: usize = weights.iter().map(|key| key.bytes).sum();
    let percent = |bytes: usize| bytes * 100 / total.max(1);
    let (key, share) = (&heaviest.text, percent(heaviest.bytes));
    let below = percent(weights.iter().filter(|key| key.hash < at).map(|key| key.bytes).sum());
    let halves = format!("its newest bytes would split {below}% to {}%", 100 - below);
    if share >= 75 {
        let why = format!("the one key \"{key}\" has {share}% of its newest bytes");
        (format!("no: {why}, and a key stays in one shard"), None)
    } else if (25..=75).contains(&below) {
        (format!("yes: {halves}"), None)
    } else {
        (format!("only a little: {halves}"), Some(Remedy::SplitAtMedian))
    }
}
