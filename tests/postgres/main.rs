//! weir against real PostgreSQL servers, and Kafka Connect with Debezium.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod causes;
mod changes;
mod connectors;
mod contract;
mod figures;
mod history;
mod outboxes;
mod refusals;

use std::sync::Arc;

use serde_json::Value;

use crate::support::postgres::{Server, slot};
use crate::support::weir::Weir;
use crate::support::{Background, eventually};

/// Ends a connection's table in the config.
const IMPATIENT: &str = "\n[watch]\ninterval = '300ms'\n[health]\nstall_after = '2s'\n";

fn keep_writing(server: &Arc<Server>, table: &'static str) -> Background {
    let server = server.clone();
    Background::repeat(move |_| {
        server.sql(&format!(
            "INSERT INTO {table} (body) SELECT repeat('x', 1000) FROM generate_series(1, 20)"
        ));
    })
}

/// The slot's entry, once watching it gives this cause.
#[track_caller]
fn with_cause(weir: &Weir, name: &str, cause: &str) -> Value {
    let mut last = Value::Null;
    eventually(|| {
        last = slot(weir, "--for 3s", name);
        (last["cause"] == cause).then_some(())
    });
    assert!(last["cause"] == cause, "expected the cause {cause} in {last}");
    last
}
