//! weir against Google's Pub/Sub emulator, and a fake of Cloud Monitoring.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod browse;
mod completeness;
mod console;
mod contract;
mod history;
mod redrive;
mod replay;
mod seek;
mod slow;
mod watching;

use serde_json::json;

use crate::support::pubsub::{Project, RETAINED};

/// The topic `orders` with the subscription `billing`, whose failures go through the topic `failed`
/// to the subscription `parked`.
fn shop() -> Project {
    let project = Project::new();
    project.topic("orders", Some(RETAINED));
    project.topic("failed", Some(RETAINED));
    project.subscribe("billing", "orders", project.failing_to("failed"));
    project.subscribe("parked", "failed", json!({}));
    project
}
