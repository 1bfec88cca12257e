//! Apache Flink, through its REST API.
//!
//! A job is a row like any consumer. Its `RowKind` holds its checkpoints, failures and sources, by
//! which `health` judges it and links it to the rows of other connections.

mod adapter;
mod api;
mod checkpoints;
mod driver;
mod job;
mod metrics;
mod savepoint;
mod source;

pub use self::driver::FlinkDriver;
