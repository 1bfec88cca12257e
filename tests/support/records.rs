//! Makes and compares the values of records, for any broker.

use serde_json::Value;

use super::weir::Outcome;

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("expected text: {value}")).to_owned()
}

/// A moment that no record shares, as RFC 3339.
pub fn moment() -> String {
    let pause = || std::thread::sleep(std::time::Duration::from_millis(30));
    pause();
    let now = format!("{:.3}", jiff::Timestamp::now());
    pause();
    now
}

/// The same `KEY:N` values, and each key's in the same order.
#[track_caller]
pub fn assert_same_by_key(actual: &[String], expected: &[String]) {
    let by_key = |values: &[String]| {
        let mut values = values.to_vec();
        values.sort_by_key(|value| value.split(':').next().map(str::to_owned));
        values
    };
    assert_eq!(by_key(actual), by_key(expected));
}

/// Of the records that `read` or `dlq show` printed.
pub fn values(outcome: &Outcome) -> Vec<String> {
    outcome.lines().iter().map(|record| text(&record["value"])).collect()
}

/// The arguments of the command that a printed plan ends with.
pub fn command_of(plan: &Value) -> String {
    text(&plan["plan"]["command"]).strip_prefix("weir ").unwrap().to_owned()
}

pub fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("m{number:02}")).collect()
}

pub fn sorted(mut values: Vec<String>) -> Vec<String> {
    values.sort();
    values
}
