//! weir against the Cloud Tasks emulator, and against a fake for what the emulator does not do.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod contract;
mod emulated;
mod faked;
mod queue;

use crate::support::service_variable;
use crate::support::weir::Weir;

const LOCATION: &str = "europe-west1";

fn front() -> String {
    service_variable("WEIR_TEST_CLOUD_TASKS")
}

fn weir_at(endpoint: &str, project: &str, more: &str) -> Weir {
    let production = if more.contains("production") { "" } else { "production = false" };
    let settings = format!("endpoint = '{endpoint}'\n{production}\n{more}");
    Weir::connected_to(&format!("cloudtasks://{project}/{LOCATION}"), &settings)
}
