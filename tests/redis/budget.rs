//! What watching costs the server in bytes and in commands.

use std::time::Instant;

use serde_json::json;

use crate::support::network::Tap;
use crate::support::records::numbered;
use crate::support::redis::Server;
use crate::support::weir::{Weir, assert_has, items, named};

const MIB: usize = 1 << 20;

/// Eight groups that have each read one entry.
fn lagging(version: &str, entries: usize, bytes: usize) -> Server {
    let server = Server::start(version, "");
    server.fill("orders", entries, bytes);
    for group in (0..8).map(|number| format!("g{number}")) {
        server.group("orders", &group);
        server.consume("orders", &group, 1);
    }
    server
}

fn through(tap: &Tap, more: &str) -> Weir {
    Weir::connected_to(&format!("redis://{}", tap.address), more)
}

#[test]
fn large_entries_evict_nothing_from_a_server_with_10_mb_of_room() {
    for version in ["6", "7", "8"] {
        let server = lagging(version, 600, 30_000);
        server.run("XADD parked 1000000000000 value old");
        server.fill("parked", 500, 30_000);
        (0..200).for_each(|number| server.fill(&format!("upload:{number}"), 1, 30_000));
        server.pipeline((0..2000).map(|key| json!(["SETEX", format!("session:{key}"), 3600, "x"])));
        let limit = server.statistic("used_memory") + 10_000_000;
        server.run("CONFIG SET maxmemory-policy volatile-lru");
        server.run(&format!("CONFIG SET maxmemory {limit}"));

        let weir = server.weir("dead_letters.parked.from = 'orders'");
        let lag = weir.run("lag --all --json").exits(0).json();
        assert_eq!(items(&lag["consumers"]).len(), 8);
        for row in items(&lag["consumers"]) {
            assert!(row["age_seconds"].is_number() && row["messages"].is_number(), "{row:#}");
            assert!(version == "6" || row["messages"] == 599, "{row:#}");
        }
        let queues = weir.run("dlq list --json").exits(0).json();
        assert_has(named(&queues["queues"], "parked"), json!({"messages": 501}));
        assert_eq!(server.statistic("evicted_keys"), 0, "on {version}");
    }
}

#[test]
fn a_look_fetches_one_entry_for_each_group_where_redis_has_the_lag() {
    let server = lagging("8", 300, 30_000);
    let tap = Tap::before(&server.address());
    server.take_calls();
    through(&tap, "").run("lag").exits(0);
    // The stream's first and last entries come with XINFO.
    assert!(tap.take_received() < 11 * 30_000);
    assert_has(&server.take_calls().into(), json!({"xrange": 8, "xinfo|stream": 1}));
}

#[test]
fn counting_keeps_to_the_bytes_a_second_of_the_config() {
    let server = lagging("6", 300, 30_000);
    let tap = Tap::before(&server.address());
    let weir = through(&tap, "[watch]\ninterval = '200ms'\nage_bytes_per_second = '512KiB'");
    let started = Instant::now();
    weir.run("lag --for 2s").prints("at least");
    // Four seconds' worth can be spent at once, and the last answer may overrun.
    let allowed = (4.0 + started.elapsed().as_secs_f64()) * 0.5 + 1.0;
    let received = tap.take_received() as f64 / MIB as f64;
    assert!((1.0..allowed).contains(&received), "{received} MiB of {allowed}");
}

#[test]
fn long_lists_of_pending_entries_are_cut_short_and_still_give_the_backlog() {
    let server = Server::new();
    server.fill("orders", 10_000, 1);
    for group in (0..20).map(|number| format!("g{number}")) {
        server.group("orders", &group);
        let read =
            format!("redis.call('XREADGROUP', 'GROUP', '{group}', 'w', 'STREAMS', KEYS[1], '>')");
        server.pipeline([json!(["EVAL", read, 1, "orders"])]);
    }
    let tap = Tap::before(&server.address());
    let lag = through(&tap, "").run("lag --all --json").exits(0).json();
    assert_has(named(&lag["consumers"], "g19"), json!({"messages": 10_000, "expired": 0}));
    assert!(tap.take_received() < 2 * MIB);
}

#[test]
fn a_count_that_hangs_costs_only_precision_and_is_not_tried_in_each_round() {
    let server = Server::new();
    server.group("orders", "billing");
    server.add("orders", numbered(9));
    server.consume("orders", "billing", 2);
    let tap = Tap::passing(&server.address(), |sent| !sent.contains("XRANGE"));
    let weir = through(&tap, "[watch]\ninterval = '200ms'");
    let lag = weir.run("lag --json --for 1s --timeout 6s").exits(0).json();
    let expected =
        json!({"messages": 7, "messages_precision": "approximate", "age_precision": "at-most"});
    assert_has(&lag["consumers"][0], expected);
    assert_eq!(tap.sent().matches("XRANGE").count(), 1);
    assert!(tap.sent().matches("STREAM").count() > 1);
}
