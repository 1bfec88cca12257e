//! weir against the dead letters and topics that real frameworks write. Their applications are in
//! scripts/harness/frameworks.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod applications;
mod kafka_connect;
mod kafka_streams;
mod mirror_maker;
mod share_groups;
mod shop;
mod smallrye;
mod spring_amqp;
mod spring_cloud_stream;
mod spring_kafka;
