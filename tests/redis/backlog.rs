//! The figures of groups, and what watching costs the server.

use std::sync::Arc;

use serde_json::json;

use crate::row;
use crate::support::Background;
use crate::support::records::{numbered, text};
use crate::support::redis::{Server, VERSIONS};
use crate::support::weir::{assert_has, assert_says, items, named};

#[test]
fn the_backlog_is_what_a_consumer_would_be_given_after_any_deletes_trims_and_moves() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut own_lag_was_wrong = 0;
    for version in VERSIONS {
        let server = Server::start(version, "");
        let streams = Vec::from_iter((0..40).map(|number| format!("s{number}")));
        for stream in &streams {
            server.group(stream, stream);
            let ids = server.add(stream, numbered(random.usize(1..260)));
            for _ in 0..random.usize(1..6) {
                let id = random.choice(&ids).unwrap();
                match random.u8(0..6) {
                    0 => _ = server.run(&format!("XDEL {stream} {id}")),
                    1 => _ = server.run(&format!("XTRIM {stream} MINID {id}")),
                    2 => _ = server.run(&format!("XGROUP SETID {stream} {stream} {id}")),
                    3 if version != "6" => {
                        _ = server
                            .run(&format!("XGROUP SETID {stream} {stream} {id} ENTRIESREAD 1"))
                    }
                    4 => _ = server.add(stream, ["more"]),
                    _ => _ = server.consume(stream, stream, random.usize(1..90)),
                }
            }
        }
        let lag = server.weir("").run("lag --all --json").exits(0).json();
        for stream in &streams {
            let own = server.group_info(stream)["lag"].as_i64();
            let given = server.deliver(stream, stream, 1000).len();
            assert_has(
                named(&lag["consumers"], stream),
                json!({"messages": given, "messages_precision": "exact"}),
            );
            own_lag_was_wrong += usize::from(own.is_some_and(|own| own != given as i64));
        }
    }
    assert!(own_lag_was_wrong > 0, "the cases are too easy");
}

#[test]
fn pending_and_poison_entries_and_the_age_of_the_oldest_are_told() {
    for version in VERSIONS {
        let server = Server::start(version, "");
        server.group("orders", "billing");
        let old = format!("{}-0", jiff::Timestamp::now().as_millisecond() - 600_000);
        server.run(&format!("XADD orders {old} value first"));
        server.add("orders", numbered(9));
        server.deliver("orders", "billing", 3);
        server.run(&format!("XCLAIM orders billing worker 0 {old} RETRYCOUNT 7"));

        let billing = row(&server.weir(""), "billing");
        assert_has(&billing, json!({"stream": "orders", "messages": 10, "expired": 0}));
        assert_has(&billing["details"], json!({"undelivered": "7", "pending": "3", "poison": "1"}));
        assert!((600.0..700.0).contains(&billing["age_seconds"].as_f64().unwrap()), "{billing}");
        assert_says(
            &billing,
            "reason",
            &format!("1 entry may be poison: {old} has been delivered 7 times"),
        );
        assert_eq!(billing["members"][0]["name"], "worker");
        assert_eq!(row(&server.weir("poison_after = 8"), "billing")["details"]["poison"], "0");
    }
}

#[test]
fn a_backlog_past_the_count_limit_is_about_or_at_least_and_ids_that_are_no_times_give_no_age() {
    for version in VERSIONS {
        let server = Server::start(version, "");
        server.group("orders", "billing");
        server
            .pipeline((1..=501).map(|id| json!(["XADD", "orders", id.to_string(), "value", "x"])));
        server.consume("orders", "billing", 1);
        let lag = |limit| {
            let weir = server.weir(&format!("count_limit = {limit}"));
            weir.run("lag --json").json()["consumers"][0].take()
        };
        assert_has(
            &lag(500),
            json!({"messages": 500, "messages_precision": "exact", "age_seconds": null}),
        );
        let capped = lag(300);
        if version == "6" {
            assert_has(&capped, json!({"messages": 301, "messages_precision": "at-least"}));
            assert_says(&capped, "reason", "no trend, since Redis has no lag for it");
        } else {
            assert_has(&capped, json!({"messages": 500, "messages_precision": "approximate"}));
        }
    }
}

#[test]
fn a_backlog_past_the_count_limit_has_a_trend_and_a_stopped_group_reads_nothing() {
    let server = Arc::new(Server::new());
    server.group("orders", "billing");
    server.run("XGROUP CREATE orders audit 0");
    server.group("capped", "overtaken");
    let ids = server.add("orders", numbered(300));
    server.consume("orders", "billing", 1);
    // Redis has no lag for a group that has been moved.
    server.run(&format!("XGROUP SETID orders audit {}", ids[5]));
    server.add("capped", numbered(10));
    server.consume("capped", "overtaken", 1);
    let producer = server.clone();
    let _producing = Background::repeat(move |_| {
        producer.run("XADD orders * value x");
        producer.run("XADD capped MAXLEN 5 * value x");
    });
    let weir = server.weir("count_limit = 200\n[watch]\ninterval = '300ms'");
    let lag = weir.run("lag --all --json --for 10s").json();
    let [billing, audit, overtaken] =
        ["billing", "audit", "overtaken"].map(|name| named(&lag["consumers"], name));
    assert_has(billing, json!({"messages_precision": "approximate", "trend": "growing"}));
    assert_has(audit, json!({"messages_precision": "exact", "trend": "growing"}));
    assert!(overtaken.get("consume_per_second").unwrap().as_f64() <= Some(0.0), "{overtaken:#}");
}

#[test]
fn watching_and_reading_deliver_nothing() {
    let server = Server::new();
    server.group("orders", "billing");
    server.add("orders", numbered(20));
    server.deliver("orders", "billing", 5);
    let state = || server.run("XINFO STREAM orders FULL COUNT 0");
    let before = state();
    server.take_calls();

    let weir = server.weir("");
    for command in [
        "lag --for 2s",
        "streams",
        "layout orders",
        "read orders",
        "dlq list",
        "seek billing --to-earliest",
    ] {
        weir.run(command).exits(0);
    }
    let mut console = weir.console("");
    console.shows("Triage").press("3").shows("billing +orders").press("m").shows("m05").quit();
    let called = server.take_calls();
    let reads = ["hello", "scan", "xinfo", "xpending", "xrange", "xrevrange"];
    assert!(
        called.keys().all(|name| reads.contains(&name.split('|').next().unwrap())),
        "{called:?}"
    );
    assert_eq!(state(), before);
}

#[test]
fn a_thousand_streams_are_found_among_a_hundred_thousand_keys_in_short_calls() {
    let server = Server::start("8", "--enable-debug-command yes");
    server.run("DEBUG POPULATE 100000");
    server.pipeline(
        (0..1000)
            .map(|number| json!(["XGROUP", "CREATE", format!("s{number}"), "g", "0", "MKSTREAM"])),
    );
    server.take_calls();
    let lag = server.weir("").run("lag --all --json").exits(0).json();
    assert_eq!(items(&lag["consumers"]).len(), 1000);
    let called = server.take_calls();
    assert!(
        (50..150).contains(&called["scan"].as_u64().unwrap()) && !called.contains_key("keys"),
        "{called:?}"
    );

    let listed = server
        .weir("streams = ['s7', 'typo']")
        .run("streams --json")
        .exits(3)
        .complains("typo")
        .json();
    assert_eq!(
        Vec::from_iter(items(&listed["streams"]).iter().map(|it| text(&it["name"]))),
        ["s7"]
    );
    assert!(!server.take_calls().contains_key("scan"));
}

#[test]
fn a_console_marks_a_frozen_server_and_recovers() {
    let server = Server::new();
    server.group("orders", "billing");
    server.add("orders", numbered(17));
    let mut console = server.weir("").console("--timeout 2s");
    console.shows("Triage").press("3").shows("billing +orders .*17");
    server.signal("STOP");
    console.shows("stale");
    server.signal("CONT");
    server.add("orders", numbered(6));
    console.shows("billing +orders .*23").stops_showing("stale").quit();
}

#[test]
fn a_stream_that_has_been_trimmed_short_of_the_replay_horizon_fails_the_check() {
    let server = Server::new();
    server.add("orders", numbered(5));
    let check = || server.weir("[checks]\nreplay_horizon = '1h'").run("check --for 100ms");
    check().exits(0);
    server.run("XTRIM orders MAXLEN 2");
    check().exits(5).prints("It has been trimmed, and reaches back");
}
