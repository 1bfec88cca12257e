//! Numbered records on three partitions, and the check that a copy of them is whole.

use std::collections::BTreeSet;

use super::numbers;
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{draft, read, write};

/// The bound that the plan and the docs state.
const MOST_REPEATED: usize = 5000;

pub fn fill(kafka: &Cluster, topic: &str, records: u32) {
    write(kafka, topic, (0..records).map(|n| draft(n.to_string()).on(n as i32 % 3)));
}

pub fn written(kafka: &Cluster, topic: &str) -> i64 {
    (0..3).map(|partition| kafka.bounds(topic, partition).1).sum()
}

/// Every record is there, each partition's first copies are in order, and few came twice.
#[track_caller]
pub fn assert_whole(kafka: &Cluster, target: &str, records: u32, interruptions: usize) {
    let (mut copies, mut seen) = (numbers(&read(kafka, target, 3)), BTreeSet::new());
    let repeated = copies.len().saturating_sub(records as usize);
    assert!(repeated <= interruptions * MOST_REPEATED, "{repeated} were repeated");
    copies.retain(|n| seen.insert(*n));
    assert!(copies == Vec::from_iter((0..3).flat_map(|partition| (partition..records).step_by(3))));
}
