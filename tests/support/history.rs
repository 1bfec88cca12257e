//! Checks on what `weir history --json` and `weir why --json` have printed.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::weir::{items, named};

/// The point nearest to that long before the last has this figure, give or take a tenth.
#[track_caller]
pub fn assert_near(history: &Value, field: &str, ago: Duration, expected: f64) {
    let time = |point: &Value| point["time"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let points = items(&history["points"]);
    let then = time(points.last().unwrap()) - ago;
    let point = points.iter().min_by_key(|point| time(point).duration_since(then).abs()).unwrap();
    let is_near = point[field].as_f64().is_some_and(|it| (it - expected).abs() <= expected / 10.0);
    assert!(is_near, "expected {field} near {expected} in {point}, from {}", history["sources"]);
}

#[track_caller]
pub fn assert_began(incident: &Value, ago: Duration, tolerance: Duration) {
    let since = incident["since"].as_str().map(|it| it.parse::<Timestamp>().unwrap());
    let error = since.map(|it| it.duration_since(Timestamp::now() - ago).unsigned_abs());
    assert!(error.is_some_and(|it| it <= tolerance), "expected {ago:?} ago in {incident:#}");
}

#[track_caller]
pub fn source_problem<'a>(history: &'a Value, name: &str) -> &'a Value {
    &named(&history["sources"], name)["problem"]
}
