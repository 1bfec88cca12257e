//! weir against a real Flink cluster, whose jobs read real Kafka. They are in scripts/harness/flink.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod causes;
mod contract;
mod job;
mod rewinding;
