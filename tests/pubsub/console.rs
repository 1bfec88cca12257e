//! Pub/Sub by keyboard, in a pseudo-terminal.

use crate::shop;
use crate::support::console::{APPLY, ENTER};
use crate::support::records::{moment, sorted};

const PLANNED: &str = "▸Cancel";

#[test]
fn a_stopped_subscription_is_browsed_from_triage_and_the_metrics_are_asked_once() {
    let project = shop();
    project.publish("orders", ["poison", "next"]);
    project.front.backlog("billing", 2, 3600);
    let mut console = project.weir("").console("");
    console.shows("stopped +billing +orders").shows("sample from").press("m").shows("Backlog of");
    console.press(ENTER).shows("Fetch and look").press(APPLY);
    console.shows("2 matched +the queue may hold more").shows("poison").quit();
    let calls = project.front.take_calls();
    let is_first_page = |call: &&crate::support::pubsub::front::Call| {
        call.line == "GET timeSeries" && !call.query.contains_key("pageToken")
    };
    // Four of them are for the hour of the row that is in trouble.
    assert_eq!(calls.iter().filter(is_first_page).count(), 9 + 4);
    assert_eq!(sorted(project.drain_data("billing")), ["next", "poison"]);
    assert_eq!(project.temporaries(), [""; 0]);
}

#[test]
fn a_subscription_is_rewound() {
    let project = shop();
    project.publish("orders", ["again"]);
    project.drain("billing");
    project.front.backlog("billing", 0, 0);
    moment();
    let mut console = project.weir("").console("");
    console.shows("Triage").press("3").shows("billing").press("s").shows("Consumer +billing");
    console.press(&format!("-1h{ENTER}")).shows(PLANNED).press(APPLY).shows("accepted").quit();
    assert_eq!(project.drain_data("billing"), ["again"]);
}

#[test]
fn dead_letters_are_redriven() {
    let project = shop();
    project.publish("orders", ["dead"]);
    project.fail_all("billing");
    let mut console = project.weir("").console("");
    console.shows("Triage").press("4").shows("parked .* billing").press("d").shows("Redrive");
    console.press(ENTER).shows(PLANNED).press(APPLY).shows("confirmed 1 message").quit();
    assert_eq!(project.drain_data("billing"), ["dead"]);
}

#[test]
fn an_undo_snapshot_is_dropped_from_its_topics_layout() {
    let project = shop();
    let weir = project.weir("");
    weir.run("seek billing --to-latest --execute").exits(0);
    let name = project.names("snapshots").remove(0);
    let mut console = weir.console("");
    console
        .shows("Triage")
        .press("2")
        .shows("orders")
        .press(":stream orders\r")
        .shows("D drop snapshot");
    console
        .press(&format!("D{ENTER}"))
        .shows(PLANNED)
        .press(&name)
        .press(APPLY)
        .shows("is gone")
        .quit();
    assert_eq!(project.names("snapshots"), [""; 0]);
}
