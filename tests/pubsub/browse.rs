//! Looking at messages through a temporary subscription, or directly.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::shop;
use crate::support::pubsub::{Project, data, message};
use crate::support::records::{command_of, moment, numbered, sorted, values};
use crate::support::wait_until;
use crate::support::weir::assert_has;

#[test]
fn a_backlog_is_shown_and_its_subscription_is_none_the_wiser() {
    let project = shop();
    project.publish("orders", ["done"]);
    project.drain("billing");
    project.publish("orders", ["tried"]);
    project.pull("billing", 1, false);
    let mut whole = message("k:keyed");
    whole["attributes"] = json!({"trace": "t-1"});
    project.publish_whole("orders", json!([whole]));

    let weir = project.weir("production = true");
    let plan = weir.run("read orders --consumer billing --json").exits(0).json();
    assert!(project.front.take_calls().iter().all(|call| call.line.starts_with("GET")));

    let shown = weir.run(&command_of(&plan)).exits(0).complains("does not prove");
    assert_eq!(values(&shown), ["tried", "k:keyed"]);
    assert_has(&shown.lines()[1], json!({"stream": "orders", "key": "k"}));
    assert!(shown.lines()[1]["headers"].to_string().contains("t-1"));
    let calls = project.front.take_calls();
    assert!(calls.iter().all(|call| !call.line.starts_with("POST subscriptions/billing")));
    let attempts = |it: &serde_json::Value| format!("{} {}", data(it), it["deliveryAttempt"]);
    let left = sorted(project.drain("billing").iter().map(attempts).collect());
    assert_eq!(left, ["k:keyed 1", "tried 2"]);
    assert_eq!(project.temporaries(), [""; 0]);
}

#[test]
fn a_window_is_cut_by_publish_time_and_empty_pulls_do_not_end_it() {
    let project = shop();
    project.publish("orders", ["before"]);
    let from = moment();
    let all = numbered(1500);
    project.publish("orders", &all);
    let to = moment();
    project.publish("orders", ["after"]);
    project.drain("billing");
    let pulls = AtomicUsize::new(0);
    project.front.intercept(move |call| {
        let is_dry = call.line.ends_with(":pull") && pulls.fetch_add(1, Ordering::Relaxed) % 3 < 2;
        is_dry.then(|| (200, json!({})))
    });
    let weir = project.weir("");
    let line = format!("read orders --from {from} --to {to}");
    weir.run(&line).exits(0).prints("nothing has come for 1s, so it may miss");
    assert_eq!(sorted(values(&weir.run(&format!("{line} --execute")).exits(0))), sorted(all));
    assert_eq!(values(&weir.run("read orders --grep fter --execute").exits(0)), ["after"]);
    assert_eq!(project.temporaries(), [""; 0]);
}

#[test]
fn nothing_coming_is_not_taken_for_an_empty_backlog() {
    let project = shop();
    project.front.backlog("billing", 12, 60);
    project.weir("").run("read billing --execute").exits(3).complains("about 12 were counted");
}

#[test]
fn what_a_killed_run_leaves_would_expire_and_is_removed_by_the_next() {
    let project = shop();
    project.subscribe("weir-tmp-a-colleagues", "orders", json!({}));
    let patient =
        format!("monitoring_endpoint = 'http://{}'\nquiet_period = '60s'", project.front.address);
    let weir = project.equip(crate::support::weir::Weir::connected_to(&project.url(), &patient));
    let start = || {
        let running = weir.spawn("read billing --execute");
        wait_until("the temporaries", || project.temporaries().len() == 3);
        running
    };
    let mut interrupted = start();
    interrupted.signal("INT");
    interrupted.wait().exits(3);
    assert_eq!(project.temporaries(), ["weir-tmp-a-colleagues"]);

    drop(start());
    let name = project.names("snapshots").remove(0);
    let left = project.call("GET", &format!("subscriptions/{name}"), json!(null));
    assert_has(
        &left,
        json!({"expirationPolicy": {"ttl": "86400s"}, "labels": {"created-by": "weir"}}),
    );
    weir.run("lag").complains("weir's own temporary");
    project.publish("orders", ["one"]);
    weir.run("read billing --limit 1 --execute").exits(0).complains("left by an earlier run");
    assert_eq!(project.temporaries(), ["weir-tmp-a-colleagues"]);
}

#[test]
fn where_no_temporary_subscription_works_a_direct_pull_is_planned_with_its_cost() {
    let project = Project::new();
    project.topic("orders", None);
    project.topic("failed", None);
    project.subscribe("audit", "orders", json!({}));
    project.subscribe("billing", "orders", project.failing_to("failed"));
    project.publish("orders", ["a", "b"]);
    let weir = project.weir("");
    weir.run("read orders --execute").exits(4).complains("It has audit and billing.*--consumer");
    weir.run("read audit --execute")
        .exits(4)
        .complains("only if the topic has retention.*--direct");
    weir.run("read billing --direct --execute").exits(4).complains("could dead-letter it");
    weir.run("read audit --direct").exits(0).prints("hidden from others");
    assert!(project.front.take_calls().iter().all(|call| call.line.starts_with("GET")));
    assert_eq!(sorted(values(&weir.run("read audit --direct --execute").exits(0))), ["a", "b"]);
    assert_eq!(sorted(project.drain_data("audit")), ["a", "b"]);
}

#[test]
fn a_backlog_too_old_for_a_snapshot_or_a_denied_one_leaves_nothing_behind() {
    let project = shop();
    project.front.backlog("parked", 1, 7 * 86_400 - 600);
    let weir = project.weir("");
    weir.run("read parked --execute").exits(4).complains("over 6d 23h old");
    project.front.deny("PUT subscriptions");
    weir.run("read billing --execute").exits(1).complains("pubsub.subscriptions.create was denied");
    assert_eq!(project.temporaries(), [""; 0]);
}
