//! The contract's fixtures for Kafka and Event Hubs.

mod event_hubs;
mod few_versions;
mod group;
mod kafka;
mod old;
