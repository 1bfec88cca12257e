//! The topic in which Kafka keeps its groups.

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// Kafka places a group by Java's hash of its name.
pub fn partition_of(group: &str, partitions: usize) -> usize {
    let hash = group
        .encode_utf16()
        .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) as usize % partitions.max(1)
}
