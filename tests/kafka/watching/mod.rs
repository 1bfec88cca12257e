//! `weir lag`, `streams` and `layout`, and the console that shows the same.

mod ages;
mod brokers;
mod budget;
mod checks;
mod console;
mod faults;
mod group_kinds;
mod handover;
mod history;
mod losses;
mod mistakes;
mod odd_positions;
mod positions;
mod ranking;
mod security;
mod transactions;

use serde_json::Value;

use crate::support::weir::{Weir, items, named};

/// Samples often, and calls a stall after seconds in place of minutes.
const BRISK: &str = r#"
[watch]
interval = "300ms"
max_requests_per_second = 2000
[health]
stall_after_over_budget = "3s"
"#;

/// The one row of `weir lag GROUP FLAGS`.
#[track_caller]
fn lag(weir: &Weir, group: &str, flags: &str, exit_code: i32) -> Value {
    let document = weir.run(&format!("lag {group} --json {flags}")).exits(exit_code).json();
    named(&document["consumers"], group).clone()
}

/// One field of every item.
fn column(list: &Value, key: &str) -> Value {
    items(list).iter().map(|item| item[key].clone()).collect()
}
