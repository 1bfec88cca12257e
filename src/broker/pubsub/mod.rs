//! Google Cloud Pub/Sub. A topic is a stream, and its subscriptions are its consumers.
//!
//! The official crate lists, seeks and publishes. Pulls and metrics go by REST. Pub/Sub has no
//! positions, so a backlog comes from Cloud Monitoring, and brings its own history, which `health`
//! uses in place of what it has seen itself.

mod adapter;
mod admin;
mod attachment;
mod backlog;
mod catalog;
mod client;
mod config;
mod dead_letters;
mod doctor;
mod driver;
mod drop_snapshot;
mod history;
mod layout;
mod metrics;
mod names;
mod poll;
mod publish;
mod pull;
mod queues;
mod seek;
mod seek_plan;
mod series;
mod session;
mod settings;
mod temp_subscription;
mod transforms;

pub use self::driver::PubSubDriver;
