//! Advancing and dropping slots.

use serde_json::{Value, json};

use crate::support::console::{APPLY, ENTER};
use crate::support::postgres::{Server, VERSIONS};
use crate::support::weir::{Weir, assert_has};

const POSITION: &str = "confirmed_flush_lsn";

fn with_slot() -> Server {
    let server = Server::new();
    server.logical_slot("feed");
    server.write(1);
    server
}

#[test]
fn an_advance_skips_exactly_what_was_planned_from_any_database() {
    for version in VERSIONS {
        let server = Server::of(version, "");
        server.sql("CREATE DATABASE \"Shop floor\"");
        let sql = |statement| server.sql_in("Shop floor", statement);
        sql("CREATE TABLE t (body text)");
        sql("SELECT pg_create_logical_replication_slot('feed', 'test_decoding')");
        sql("INSERT INTO t VALUES ('skipped')");
        let (weir, before) = (server.weir(""), server.of_slot("feed", POSITION));
        let plan = weir.run("slots advance feed --to-latest --json").exits(0).json()["plan"].take();
        assert_eq!(server.of_slot("feed", POSITION), before);
        sql("INSERT INTO t VALUES ('kept')");
        let command = plan["command"].as_str().unwrap().strip_prefix("weir ").unwrap();
        weir.run(command)
            .exits(0)
            .prints("consumer will never get")
            .prints("new snapshot")
            .prints("feed is at");
        assert_eq!(server.of_slot("feed", POSITION), plan["after"]);
        let changes = sql("SELECT data FROM pg_logical_slot_peek_changes('feed', NULL, NULL)");
        assert!(changes.contains("kept") && !changes.contains("skipped"), "{changes}");
        weir.run("slots drop feed --execute --confirm feed").exits(0).prints("feed is dropped");
        assert_eq!(server.of_slot("feed", "slot_name"), Value::Null);
        weir.run("journal").exits(0).prints("Drop the slot feed").prints("Advance the slot feed");
    }
}

#[test]
fn a_drop_frees_only_the_gap_to_the_next_oldest_slot() {
    let server = with_slot();
    server.logical_slot("newer");
    server.write(2);
    let weir = server.weir("");
    let plan = |slot| weir.run(&format!("slots drop {slot} --json")).exits(0).json()["plan"].take();
    let gap = server.sql("SELECT max(restart_lsn) - min(restart_lsn) FROM pg_replication_slots");
    assert_has(
        &plan("feed"),
        json!({"action": "drop", "freed_bytes": gap.parse::<u64>().unwrap()}),
    );
    assert_has(&plan("newer"), json!({"freed_bytes": 0, "undoable": false}));
    weir.run("slots drop newer").exits(0).prints("nothing of the .* the slot feed keeps");
}

#[test]
fn every_guard_leaves_the_slot_where_it_is() {
    let server = with_slot();
    let (weir, before) = (server.weir(""), server.of_slot("feed", POSITION));
    let watcher = Weir::connected_to(&server.role("watcher", "IN ROLE pg_monitor"), "");
    for change in ["slots drop feed --execute", "slots advance feed --to-latest --execute"] {
        weir.run(change).exits(4).complains("--confirm feed");
        weir.run(&format!("{change} --confirm other")).exits(4);
        let confirmed = format!("{change} --confirm feed");
        watcher.run(&confirmed).exits(4).complains("ALTER ROLE watcher REPLICATION");
    }
    weir.run("slots advance feed --to-lsn 0/1").exits(4).complains("cannot be rewound");
    weir.run("seek feed --to-earliest").exits(4).complains("cannot be rewound");
    weir.run("slots advance feed --to-lsn FF/0").exits(4).complains("past the end");
    weir.run("slots advance feed --to-lsn 12").exits(2).complains("not an LSN");
    weir.run("slots drop \"feed'; --\"").exits(1).complains("there is no slot");
    assert_eq!(server.of_slot("feed", POSITION), before);

    let _consumer = server.consume("feed");
    let pid = server.of_slot("feed", "active_pid");
    weir.run("slots drop feed --execute --confirm feed")
        .exits(4)
        .complains(&format!(r"in use by pg_recvlogical.*pg_terminate_backend\({pid}\)"));
}

#[test]
fn a_lost_slot_can_only_be_dropped() {
    let server = Server::of("DEBIAN", "max_slot_wal_keep_size = 1MB");
    server.logical_slot("feed");
    server.write(4);
    server.sql("CHECKPOINT");
    let weir = Weir::connected_to(&server.role("keeper", "REPLICATION"), "");
    weir.run("slots advance feed --to-latest").exits(4).complains("only be dropped");
    weir.run("slots drop feed --execute --confirm feed").exits(0);
    assert_eq!(server.of_slot("feed", "slot_name"), Value::Null);
}

#[test]
fn the_console_asks_for_the_name_and_refuses_a_slot_that_has_moved() {
    let server = with_slot();
    let mut console = server.weir("").console("");
    console.shows("Triage").press("5").shows("feed").press("D").shows("Type feed:");
    console.press(APPLY).shows("Type feed first");
    server.sql("SELECT pg_replication_slot_advance('feed', pg_current_wal_lsn())");
    console.press(&format!("feed{ENTER}")).shows("moved or gone since the plan");
    assert_eq!(server.of_slot("feed", "slot_name"), "feed");
    console.press("5").shows("RETAINED").press("D").shows("Type feed:");
    console.press(&format!("feed{APPLY}")).shows("feed is dropped").quit();
    assert_eq!(server.of_slot("feed", "slot_name"), Value::Null);
}

#[test]
fn a_roles_own_time_limit_does_not_cut_an_advance_short() {
    let server = with_slot();
    server.sql("INSERT INTO events (body) SELECT 'x' FROM generate_series(1, 300000)");
    let url = server.role("hurried", "REPLICATION");
    server.sql("ALTER ROLE hurried SET statement_timeout = '15ms'");
    let before = server.of_slot("feed", POSITION);
    Weir::connected_to(&url, "")
        .run("slots advance feed --to-latest --execute --confirm feed")
        .exits(0);
    assert_ne!(server.of_slot("feed", POSITION), before);
}
