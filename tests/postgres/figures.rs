//! What `weir slots` shows, against what psql shows.

use serde_json::json;

use crate::support::network::Tap;
use crate::support::postgres::{Server, VERSIONS, slot};
use crate::support::wait_for;
use crate::support::weir::{Weir, assert_has, assert_says, items, named};

const RETAINED: &str = "pg_current_wal_lsn() - restart_lsn";

#[test]
fn figures_equal_those_of_psql_on_every_version() {
    for version in VERSIONS {
        let server = Server::of(version, "");
        server.logical_slot("debezium");
        server.write(2);
        server.sql("SELECT pg_create_physical_replication_slot('replica', true)");
        server.sql("SELECT pg_create_physical_replication_slot('spare')");
        server.sql("SELECT pg_replication_slot_advance('debezium', pg_current_wal_lsn())");
        server.write(1);
        let expected = || {
            json!({
                "retained_bytes": server.of_slot("debezium", RETAINED),
                "lag_bytes": server.of_slot("debezium", "pg_current_wal_lsn() - confirmed_flush_lsn"),
                "catalog_xmin_age": server.of_slot("debezium", "age(catalog_xmin)"),
                "lsn": server.of_slot("debezium", "confirmed_flush_lsn"),
            })
        };
        let weir = server.weir("slot_owners.replica = 'reporting'");
        // The server writes a little now and then by itself.
        let (shown, physical, expected) = wait_for("a quiet moment", || {
            let (before, physical) = (expected(), server.of_slot("replica", RETAINED));
            let shown = weir.run("slots --json").exits(0).json();
            (expected() == before).then_some((shown, physical, before))
        });
        assert!(expected["retained_bytes"].as_u64() > expected["lag_bytes"].as_u64());
        let greatest = expected["retained_bytes"].as_u64().max(physical.as_u64());
        assert_has(&shown["servers"][0], json!({"retained_bytes": greatest, "standby": false}));
        let [logical, replica, spare] =
            ["debezium", "replica", "spare"].map(|it| named(&shown["slots"], it));
        assert_has(logical, expected);
        assert_has(
            logical,
            json!({"active": false, "type": "logical", "owner": "Debezium", "owner_is_guess": true}),
        );
        assert_has(
            replica,
            json!({"retained_bytes": physical, "owner": "reporting", "owner_is_guess": false}),
        );
        assert_has(spare, json!({"verdict": "ok", "wal_status": "unused", "lag_bytes": null}));
        weir.run("lag debezium").exits(0).prints("^stopped +debezium").prints("retained: ");
        weir.run("lag debezum").exits(1).complains("Did you mean \"debezium\"");
    }
}

#[test]
fn a_slot_past_the_limit_can_be_saved_and_a_lost_one_is_the_worst_row() {
    for version in ["DEBIAN", "NEWEST"] {
        let server = Server::of(version, "max_slot_wal_keep_size = 4MB");
        server.logical_slot("doomed");
        let weir = server.weir("");
        let safe = slot(&weir, "", "doomed")["safe_wal_bytes"].as_u64().unwrap();
        assert!(
            safe.abs_diff(server.of_slot("doomed", "safe_wal_size").as_u64().unwrap()) < 10_000
        );
        server.write(7);
        let doomed = slot(&weir, "", "doomed");
        assert_has(
            &doomed,
            json!({"verdict": "at-risk", "wal_status": "unreserved", "invalidated_in_seconds": 0.0}),
        );
        assert_says(&doomed, "reason", "Raise max_slot_wal_keep_size");

        server.sql("CHECKPOINT");
        server.logical_slot("after");
        server.write(1);
        let lost = json!({"name": "doomed", "verdict": "lost", "lag_bytes": null, "retained_bytes": null, "catalog_xmin_age": null});
        assert_has(&weir.run("slots --json").exits(0).json()["slots"][0], lost);
        weir.run("lag").exits(0).prints(r"\A.*\nlost +doomed +wal +unknown +invalidated");
    }
}

#[test]
fn a_slot_that_was_idle_for_too_long_is_lost_though_it_keeps_its_lsn() {
    let server = Server::of("NEWEST", "idle_replication_slot_timeout = 1s");
    server.logical_slot("idle");
    wait_for("the timeout", || {
        server.sql("CHECKPOINT");
        server.of_slot("idle", "invalidation_reason").as_str().map(str::to_owned)
    });
    let idle = slot(&server.weir(""), "", "idle");
    assert_has(&idle, json!({"verdict": "lost", "retained_bytes": null}));
    assert_says(&idle, "reason", "idle_replication_slot_timeout");
}

#[test]
fn the_idle_timeout_of_a_slot_without_a_client_is_forecast() {
    let server = Server::of("NEWEST", "idle_replication_slot_timeout = 1h");
    server.logical_slot("idle");
    server.logical_slot("used");
    let (_consumer, weir) = (server.consume("used"), server.weir(""));
    let left = || {
        server
            .of_slot("idle", "3600 - extract(epoch FROM clock_timestamp() - inactive_since)")
            .as_f64()
    };
    let (before, idle, after) = (left(), slot(&weir, "", "idle"), left());
    assert_has(&idle, json!({"verdict": "at-risk"}));
    assert!((after..=before).contains(&idle["invalidated_in_seconds"].as_f64()), "{idle:#}");
    assert_says(&idle, "reason", "idle_replication_slot_timeout invalidates it in about");
    assert_has(&slot(&weir, "", "used"), json!({"verdict": "ok", "invalidated_in_seconds": null}));
}

#[test]
fn a_poll_takes_under_a_kilobyte_for_each_slot() {
    let server = Server::of("NEWEST", "");
    server.sql(
        "SELECT pg_create_physical_replication_slot('s' || n, true) FROM generate_series(1, 100) n",
    );
    let address = format!("127.0.0.1:{}", server.port);
    let tap = Tap::before(&address);
    let weir = Weir::connected_to(&server.url().replace(&address, &tap.address), "");
    weir.run("lag --no-age").exits(0);
    assert!((10_000..100_000).contains(&tap.take_received()));
    assert_eq!(tap.sent().matches("FROM pg_replication_slots").count(), 1);
}

#[test]
fn a_standby_is_labelled_and_has_slots_of_its_own() {
    for version in VERSIONS {
        let primary = Server::of(version, "");
        let standby = primary.standby("replica");
        let weir = standby.weir("");
        weir.run("slots")
            .exits(0)
            .prints("No replication slots")
            .complains("standby: the primary's");
        standby.sql("SELECT pg_create_physical_replication_slot('cascade', true)");
        primary.write(1);
        wait_for("the same figure", || {
            let retained = standby.of_slot("cascade", "pg_last_wal_receive_lsn() - restart_lsn");
            let shown = slot(&weir, "", "cascade");
            assert_has(&shown, json!({"standby": true}));
            (retained.as_u64() > Some(1_000_000) && shown["retained_bytes"] == retained)
                .then_some(())
        });
        let replica = slot(&primary.weir(""), "", "replica");
        assert_has(&replica, json!({"verdict": "ok", "type": "physical", "owner": "a replica"}));
        let pid = primary.of_slot("replica", "active_pid");
        assert_has(&replica["client"], json!({"pid": pid, "address": "127.0.0.1"}));
    }
}

#[test]
fn a_poll_is_one_query_on_one_connection_for_any_number_of_slots() {
    let server = Server::of("DEBIAN", "log_statement = all\nlog_line_prefix = '%a %p '");
    server.sql(
        "SELECT pg_create_physical_replication_slot('s' || n, true) FROM generate_series(1, 100) n",
    );
    let weir = server.weir("");
    assert_eq!(items(&weir.run("slots --json").exits(0).json()["slots"]).len(), 100);
    let statements = || {
        let log = server.log();
        let own =
            log.lines().filter(|line| line.starts_with("weir ") && line.contains("statement:"));
        own.map(str::to_owned).collect::<Vec<_>>()
    };
    // The others are asked once: for the cluster's id, and two for the history of all slots.
    assert_eq!(statements().len(), 4);

    let weir = server.weir("[watch]\ninterval = '200ms'");
    let mut console = weir.console("");
    console.shows("100 critical");
    wait_for("a few polls", || (statements().len() > 12).then_some(()));
    let sessions = "SELECT count(*), count(*) FILTER (WHERE state ~ 'in transaction') \
                    FROM pg_stat_activity WHERE application_name = 'weir'";
    assert_eq!(server.sql(sessions), "1|0");
    console.quit();
    let mut processes: Vec<_> =
        statements().iter().map(|it| it.split(' ').nth(1).unwrap().to_owned()).collect();
    processes.dedup();
    assert_eq!(processes.len(), 2);
    assert!(
        statements()
            .iter()
            .all(|it| it.contains("statement_timeout") && it.contains("lock_timeout"))
    );
}

#[test]
fn a_slot_without_a_consumer_and_a_server_without_a_wal_limit_fail_the_check() {
    let server = Server::new();
    server.logical_slot("debezium");
    server.write(1);
    let check = || server.weir("").run("check --for 100ms");
    check()
        .exits(5)
        .prints("^critical  unused-slot  debezium")
        .prints("^warning  no-wal-limit  main");
    server.sql("ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'");
    server.sql("SELECT pg_reload_conf()");
    let _consumer = server.consume("debezium");
    server.wait_until("current_setting('max_slot_wal_keep_size') = '10GB'");
    check().exits(0).prints("^No findings.$");
}
