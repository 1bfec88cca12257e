//! weir against Redis 6.2, 7.0 and 8, and Valkey. Each test starts servers of its own.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod backlog;
mod budget;
mod contract;
mod copying;
mod history;
mod loss;
mod pending;
mod seek;

use serde_json::Value;

use crate::support::weir::{Weir, named};

#[track_caller]
fn row(weir: &Weir, group: &str) -> Value {
    named(&weir.run("lag --all --json").exits(0).json()["consumers"], group).clone()
}
