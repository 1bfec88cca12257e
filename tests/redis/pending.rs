//! Entries that were delivered and not acknowledged.

use serde_json::json;

use crate::support::console::{APPLY, ENTER};
use crate::support::manual::runbook;
use crate::support::records::{numbered, text};
use crate::support::redis::{Server, VERSIONS};
use crate::support::weir::{assert_has, items, named};

/// `dead` has held the first three for ten minutes, and `worker` has just been given the fourth.
fn with_dead_consumer(server: &Server) -> Vec<String> {
    server.group("orders", "billing");
    let ids = server.add("orders", numbered(4));
    server.deliver("orders", "billing", 4);
    server.run(&format!(
        "XCLAIM orders billing dead 0 {} IDLE 600000 RETRYCOUNT 3",
        ids[..3].join(" ")
    ));
    ids
}

/// Each entry's owner and how often it was delivered.
fn held(server: &Server) -> Vec<String> {
    let entries = server.run("XPENDING orders billing - + 100");
    items(&entries).iter().map(|it| format!("{} {}", text(&it[1]), it[3])).collect()
}

#[test]
fn they_are_listed_with_their_owners_and_claimed_or_acknowledged_with_an_undo() {
    for version in VERSIONS {
        let server = Server::start(version, "");
        let (ids, weir) = (with_dead_consumer(&server), server.weir(""));
        let before = held(&server);
        let listed = weir.run("pending billing --json").exits(0).json();
        assert_has(named(&listed["consumers"], "dead"), json!({"pending": 3}));
        let first = &listed["entries"][0];
        assert_has(first, json!({"id": ids[0], "consumer": "dead", "deliveries": 3}));
        assert!(first["idle_seconds"].as_f64().unwrap() >= 600.0);
        assert_eq!((&first["record"]["value"], &listed["pending"]), (&json!("m00"), &json!(4)));

        weir.run("pending claim billing --to heir").exits(0);
        weir.run("--read-only pending ack billing --from dead --execute").exits(4);
        weir.run("pending ack billing --from worker --execute").exits(4);
        assert_eq!(held(&server), before, "{version}");
        for (write, expected) in [
            ("claim billing --to heir".to_owned(), &["heir 3", "heir 3", "heir 3", "worker 1"][..]),
            (format!("ack billing --only {}", ids[1]), &["dead 3", "dead 3", "worker 1"]),
        ] {
            let run = weir.run(&format!("pending {write} --execute --json")).exits(0).json();
            assert_eq!(held(&server), expected, "{version}");
            weir.run(&format!("undo {} --execute", text(&run["receipt"]["id"]))).exits(0);
            assert_eq!(held(&server), before, "{version}");
        }
    }
}

#[test]
fn the_console_names_the_dead_consumer_and_gives_its_entries_to_a_live_one() {
    let server = Server::new();
    with_dead_consumer(&server);
    let mut console = server.weir("").console("");
    console.shows("▸ .*billing").press("I").shows("dead .*m00").press("L").shows("worker");
    console.press(ENTER).shows("▸Cancel").press(APPLY).shows("applied").quit();
    assert_eq!(held(&server), ["worker 3", "worker 3", "worker 3", "worker 1"]);
}

#[test]
fn to_a_trace_a_pending_entry_is_still_waiting() {
    let server = Server::new();
    server.group("orders", "billing");
    let ids = server.add("orders", ["4711 created", "4711 paid", "47110", "4711 shipped"]);
    server.deliver("orders", "billing", 2);
    server.run(&format!("XACK orders billing {}", ids[0]));
    let found = server.weir("").run("trace 4711 --json").exits(0).json();
    let states = items(&found["records"]).iter().map(|it| text(&it["consumers"][0]["state"]));
    assert_eq!(Vec::from_iter(states), ["read", "waiting", "waiting"]);
}

#[test]
fn the_runbook_gives_a_dead_consumers_entries_to_a_live_one() {
    let server = Server::new();
    with_dead_consumer(&server);
    let names = [("workers", "billing"), ("worker-2", "dead"), ("worker-1", "worker")];
    let [list, claim] = runbook("A dead Redis consumer", &names);
    server.weir("").run(&list).exits(0).prints("dead");
    server.weir("").run(&claim).exits(0);
    assert_eq!(held(&server), ["worker 3", "worker 3", "worker 3", "worker 1"]);
}
