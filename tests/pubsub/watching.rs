//! Topics, subscriptions and backlogs.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::shop;
use crate::support::pubsub::Project;
use crate::support::pubsub::front::{AGE, MESSAGES, SAMPLE_AGE, error};
use crate::support::weir::{Weir, assert_has, assert_says, items, named};

const DAY: u64 = 86_400;
const STREAMS: &str = "subscription/open_streaming_pulls";
const ACKNOWLEDGED: &str = "subscription/ack_message_count";

#[test]
fn a_layout_has_each_subscription_with_its_settings_and_the_snapshots() {
    let project = shop();
    let push = json!({"pushConfig": {"pushEndpoint": "http://127.0.0.1:1/in?token=s3cret"}});
    project.subscribe("mailer", "orders", push);
    let settings = json!({
        "enableMessageOrdering": true, "filter": "attributes.eu = \"1\"", "ackDeadlineSeconds": 45,
        "messageRetentionDuration": "172800s", "expirationPolicy": {"ttl": "259200s"},
    });
    project.subscribe("audit", "orders", settings);
    let source = json!({"subscription": project.path("subscriptions/billing")});
    project.call("PUT", "snapshots/before-deploy", source);

    let weir = project.weir("");
    let layout = weir.run("layout orders --json").exits(0).json();
    let expected = json!({
        "delivery": "pull", "ordered": "yes", "filter": "attributes.eu = \"1\"", "ack_deadline": "45s",
        "retention": "2d unacked, 1d replayable", "expiry": "3d idle", "dead_letters": null,
    });
    assert_has(named(&layout["subscriptions"], "audit"), expected);
    assert_has(
        named(&layout["subscriptions"], "billing"),
        json!({"dead_letters": "failed after 5", "retention": "7d unacked, 1d replayable"}),
    );
    assert_has(named(&layout["subscriptions"], "mailer"), json!({"delivery": "push to 127.0.0.1"}));
    assert_says(&layout["settings"], "snapshot before-deploy", "^expires 20");
    let streams = weir.run("streams --json").exits(0).json();
    let expected =
        json!({"partitions": 0, "messages": null, "consumers": ["audit", "billing", "mailer"]});
    assert_has(named(&streams["streams"], "orders"), expected);
    weir.run("layout order").exits(1).complains("orders");
    weir.run("reshard orders --to 4").exits(4).complains("subscribers.*ordering keys");
}

#[test]
fn regions_are_joined_and_a_trend_is_there_from_the_start() {
    let project = shop();
    let front = &project.front;
    front.meter(MESSAGES, "billing", "a", (1..=12).map(|minute| minute * 6000));
    front.meter(MESSAGES, "billing", "b", [500; 12]);
    front.meter(AGE, "billing", "a", (1..=12).map(|minute| 600 + minute * 20));
    front.meter(AGE, "billing", "b", [30; 12]);
    front.meter("subscription/backlog_bytes", "billing", "", [1 << 20]);
    front.meter(ACKNOWLEDGED, "billing", "", [3000; 12]);
    front.meter(STREAMS, "billing", "", [2; 12]);
    front.meter("topic/message_sizes", "orders", "", [9000; 12]);
    front.backlog("parked", 3, 7200);

    let lag = project.weir("").run("lag --json").exits(0).json();
    let billing = named(&lag["consumers"], "billing");
    let expected = json!({
        "messages": 72_500, "messages_precision": "approximate", "bytes": 1 << 20, "age_seconds": 840.0,
        "write_per_second": 150.0, "consume_per_second": 50.0, "trend": "growing", "verdict": "behind",
    });
    assert_has(billing, expected);
    assert_says(billing, "reason", r"sample from 2m( ?\d+s)? ago");
    let left = billing["expires_in_seconds"].as_f64().unwrap();
    let most = (7 * DAY - 840 - SAMPLE_AGE as u64) as f64;
    assert!((most - 100.0..=most).contains(&left), "{billing:#}");
    assert_has(
        named(&lag["consumers"], "parked"),
        json!({"messages": 3, "low_priority": "holding"}),
    );
    assert!(front.take_calls().iter().all(|call| call.line.starts_with("GET")));
}

#[test]
fn verdicts_tell_a_stall_from_a_stop_and_see_expiry_coming() {
    let project = shop();
    let front = &project.front;
    let expiring = json!({"expirationPolicy": {"ttl": format!("{}s", 10 * DAY)}});
    for name in ["stuck", "gone", "losing", "fine", "new"] {
        project.subscribe(name, "orders", json!({}));
    }
    project.subscribe("idle", "orders", expiring);
    front.backlog("stuck", 40, 3600);
    front.backlog("gone", 40, 3600);
    front.backlog("losing", 40, 7 * DAY - 1800);
    front.backlog("fine", 0, 0);
    front.backlog("idle", 0, 0);
    front.meter(STREAMS, "stuck", "", [1; 12]);
    front.meter(STREAMS, "fine", "", [1; 12]);
    front.meter(STREAMS, "losing", "", [1; 12]);
    front.sample(STREAMS, "idle", "", (10 * DAY - 7 * 3600) as i64, 1);

    let lag = project.weir("").run("lag --json").json();
    let of = |name| named(&lag["consumers"], name);
    let verdicts = ["stuck", "gone", "losing", "fine", "idle", "new"].map(|it| &of(it)["verdict"]);
    assert_eq!(verdicts, ["stalled", "stopped", "at-risk", "ok", "at-risk", "unknown"], "{lag:#}");
    assert_has(of("idle"), json!({"expiry_basis": "idle"}));
    assert!((3500.0..=3600.0).contains(&of("idle")["expires_in_seconds"].as_f64().unwrap()));
    assert_has(of("new"), json!({"messages": null, "age_seconds": null}));
    assert_says(of("new"), "reason", "no sample");
    project.weir("").run("check --for 100ms").exits(5).prints("^critical  expiring  idle");
}

#[test]
fn a_dead_letter_topic_without_a_subscription_and_a_topic_that_retains_nothing_fail_the_check() {
    let project = shop();
    project.topic("bare", None);
    let weir = project.weir("[[checks.streams]]\nstream = 'bare'\nreplay_horizon = '1h'");
    weir.run("check --for 100ms").exits(5).prints("^warning  retention  bare").prints("^1 finding");
    project.subscribe("lossy", "orders", project.failing_to("bare"));
    weir.run("check --for 100ms")
        .exits(5)
        .prints("^critical  dead-end  lossy")
        .prints("^2 findings");
}

#[test]
fn without_metrics_the_backlog_is_unknown_and_says_why() {
    let project = shop();
    project.publish("orders", ["waiting"]);
    let assert_unknown = |weir: Weir, reason| {
        let lag = weir.run("lag --json").exits(3).json();
        let billing = named(&lag["consumers"], "billing");
        assert_has(billing, json!({"verdict": "unknown", "messages": null, "age_seconds": null}));
        assert_says(billing, "reason", reason);
    };
    assert_unknown(
        project.equip(Weir::connected_to(&project.url(), "")),
        "emulator has no metrics",
    );
    assert!(project.front.take_calls().iter().all(|call| call.line != "GET timeSeries"));
    project.front.deny("timeSeries");
    assert_unknown(project.weir(""), "monitoring.timeSeries.list was denied");
}

#[test]
fn more_than_a_page_of_subscriptions_takes_the_same_few_queries_and_waits_out_a_quota() {
    let project = Project::new();
    project.topic("orders", None);
    (0..1005).for_each(|number| project.subscribe(&format!("sub-{number}"), "orders", json!({})));
    project.front.meter(MESSAGES, "sub-1004", "a", [7]);
    let refusals = AtomicUsize::new(0);
    project.front.intercept(move |call| {
        let is_over =
            call.line == "GET subscriptions" && refusals.fetch_add(1, Ordering::Relaxed) < 2;
        error(429, "RESOURCE_EXHAUSTED").filter(|_| is_over)
    });
    let lag = project.weir("").run("lag --json").json();
    assert_eq!(items(&lag["consumers"]).len(), 1005);
    assert_has(named(&lag["consumers"], "sub-1004"), json!({"messages": 7}));
    let calls = project.front.take_calls();
    let count = |line| calls.iter().filter(|call| call.line == line).count();
    assert_eq!((count("GET timeSeries"), count("GET subscriptions")), (9, 4));

    project.front.intercept(|_| error(429, "RESOURCE_EXHAUSTED"));
    project.weir("").run("lag --timeout 2s").exits(1).complains("over the project's quota");
}

#[test]
fn a_subscription_outlives_its_topic() {
    let project = shop();
    project.front.backlog("billing", 3, 60);
    project.call("DELETE", "topics/orders", Value::Null);
    let weir = project.weir("");
    let lag = weir.run("lag --json").json();
    let billing = named(&lag["consumers"], "billing");
    assert_has(billing, json!({"stream": null, "messages": 3}));
    assert_says(billing, "reason", "topic has been deleted");
    weir.run("read billing --execute").exits(4).complains("no topic any more");
    weir.run("seek billing --to-latest").exits(0).prints("cannot be undone");
}

#[test]
fn what_a_filter_drops_is_not_counted_as_consumed() {
    let project = shop();
    let front = &project.front;
    front.backlog("billing", 40, 3600);
    for seconds in (0..12).map(|minutes| SAMPLE_AGE + minutes * 60) {
        front.labelled_sample(
            ACKNOWLEDGED,
            "billing",
            json!({"delivery_type": "filter"}),
            seconds,
            5940,
        );
        front.labelled_sample(
            ACKNOWLEDGED,
            "billing",
            json!({"delivery_type": "pull"}),
            seconds,
            60,
        );
    }
    let lag = project.weir("").run("lag billing --json").json();
    assert_has(named(&lag["consumers"], "billing"), json!({"consume_per_second": 1.0}));
}

#[test]
fn the_backlog_of_a_region_that_is_down_does_not_vanish() {
    let project = shop();
    let front = &project.front;
    // How long ago the region `down` last reported, what it held, and what the other holds.
    let cases = [("lately", 9, 1_000_000, 0), ("long", 90, 1_000_000, 7), ("drained", 9, 0, 0)];
    for (name, minutes, held, elsewhere) in cases {
        project.subscribe(name, "orders", json!({}));
        front.backlog(name, elsewhere, 0);
        front.sample(MESSAGES, name, "down", minutes * 60, held);
    }
    let lag = project.weir("").run("lag --json").exits(3).json();
    let of = |name| named(&lag["consumers"], name);
    assert_has(of("lately"), json!({"verdict": "unknown", "messages": null, "age_seconds": null}));
    assert_has(
        of("long"),
        json!({"messages": 7, "messages_precision": "at-least", "age_seconds": null}),
    );
    for name in ["lately", "long"] {
        assert_says(of(name), "reason", "no recent sample for down, which last held 1,000,000");
    }
    assert_has(of("drained"), json!({"verdict": "ok", "messages": 0}));
}
