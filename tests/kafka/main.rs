//! weir against real Kafka. docs/testing.md says how to start the services.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod connecting;
mod contract;
mod faults;
mod managed;
mod manual;
mod reading;
mod watching;
mod writing;
