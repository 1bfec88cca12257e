//! weir against kinesis-local, moto and real KCL workers. docs/testing.md says how to start them.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod applications;
mod budget;
mod console;
mod contract;
mod faults;
mod figures;
mod history;
mod lag;
mod queues;
mod reading;
mod redrive;
mod replay;
mod seek;
mod shards;
mod slow;
