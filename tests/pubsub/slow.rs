//! What watching costs, and what a call that is not answered costs.

use serde_json::json;

use crate::shop;
use crate::support::weir::{assert_has, assert_says, named};

#[test]
fn a_slow_cloud_monitoring_does_not_keep_a_browse_from_being_planned() {
    let project = shop();
    project.front.hang("timeSeries");
    let plan = project.weir("").run("read billing --timeout 5s").exits(0);
    plan.prints("monitoring.timeSeries.list was not answered in time");
}

#[test]
fn a_slow_list_of_topics_is_asked_for_once_and_costs_no_backlog() {
    let project = shop();
    project.front.backlog("billing", 5, 30);
    project.front.hang("GET topics");
    let lag = project.weir("").run("lag --for 1s --json --timeout 4s").exits(3).json();
    assert_has(named(&lag["consumers"], "billing"), json!({"messages": 5}));
    assert_says(&lag["errors"][0], "message", "pubsub.topics.list was not answered in time");
    let calls = project.front.take_calls();
    assert_eq!(calls.iter().filter(|call| call.line == "GET topics").count(), 1);
}

#[test]
fn many_rounds_cost_one_set_of_queries_and_no_byte_of_a_message() {
    let project = shop();
    project.publish("orders", ["x".repeat(500_000)]);
    project.front.backlog("billing", 1, 30);
    project.weir("[watch]\ninterval = '200ms'").run("lag --for 2s");
    let calls = project.front.take_calls();
    let count = |line| calls.iter().filter(|call| call.line == line).count();
    assert_eq!(["GET timeSeries", "GET subscriptions", "GET topics"].map(count), [9, 1, 1]);
    let bytes = project.front.bytes_answered();
    assert!(calls.len() == 11 && bytes < 20_000, "{bytes} bytes in {calls:#?}");
}
