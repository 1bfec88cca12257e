//! `weir read` and `weir dlq`.

mod dead_letters;
mod memory;
mod payloads;
mod ranges;
mod registry;
mod schemas;
mod trace;
mod undecided;
mod windows;

use serde_json::Value;

use crate::support::kafka::drafts::{Draft, draft, write};
use crate::support::weir::Outcome;

const DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/reading");

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// `partition:offset` of each line, with spaces between.
fn places(outcome: &Outcome) -> String {
    let place = |line: &Value| format!("{}:{}", line["partition"], line["offset"]).replace('"', "");
    lines(&outcome.stdout).iter().map(place).collect::<Vec<_>>().join(" ")
}
