//! Servers that refuse some functions of the WAL, as Aurora does.

use serde_json::json;

use crate::support::postgres::{Server, slot};
use crate::support::weir::{assert_has, assert_says, named};

const OUTBOX: &str = "outboxes.mail.time_column = 'at'\n[watch]\ninterval = '200ms'";
const REFUSAL: &str = "not supported here";

/// A built-in function is found by its id, so it has to be moved out of the way.
fn refuse(server: &Server, name: &str, arguments: &str, result: &str) {
    server.sql(&format!(
        "ALTER FUNCTION pg_catalog.{name}({arguments}) RENAME TO {name}_before;
         CREATE FUNCTION pg_catalog.{name}({arguments}) RETURNS {result} LANGUAGE plpgsql
         AS $$ BEGIN RAISE EXCEPTION '{REFUSAL}' USING ERRCODE = '0A000'; END $$"
    ));
}

#[test]
fn a_function_that_fails_costs_only_its_own_figure_and_is_not_called_in_each_round() {
    let server = Server::of("DEBIAN", "allow_system_table_mods = on");
    server.sql("CREATE TABLE mail AS SELECT now() AS at FROM generate_series(1, 7)");
    server.logical_slot("feed");
    server.write(1);
    let weir = server.weir(OUTBOX);

    refuse(&server, "pg_walfile_name", "pg_lsn", "text");
    weir.run("slots --for 1s").exits(0).complains("a failover cannot be noticed");
    // Once in the whole query, and once by itself.
    assert_eq!(server.log().matches(&format!("ERROR:  {REFUSAL}")).count(), 2);
    assert!(slot(&weir, "", "feed")["retained_bytes"].as_u64() > Some(1_000_000));
    weir.run("slots drop feed --execute --confirm feed").exits(4);

    refuse(&server, "pg_current_wal_lsn", "", "pg_lsn");
    let lag = weir.run("lag --all --json").exits(3).json();
    assert_has(named(&lag["consumers"], "mail"), json!({"messages": 7, "verdict": "ok"}));
    let slots = weir.run("slots --json").json();
    let feed = named(&slots["slots"], "feed");
    assert_has(feed, json!({"verdict": "stopped", "retained_bytes": null, "lag_bytes": null}));
    assert_says(feed, "reason", REFUSAL);
    assert_has(&slots["servers"][0], json!({"retained_bytes": null}));

    server.sql("SELECT pg_drop_replication_slot('feed')");
    weir.run("lag --all").exits(0).prints("^ok +mail");
    server.sql("ALTER VIEW pg_catalog.pg_replication_slots RENAME TO hidden");
    weir.run("lag --all").exits(3).prints("^ok +mail").complains("the slots cannot be listed");
}

#[test]
fn a_standby_that_does_not_tell_what_it_has_received_gives_a_lower_bound() {
    let primary = Server::new();
    refuse(&primary, "pg_last_wal_receive_lsn", "", "pg_lsn");
    let standby = primary.standby("replica");
    standby.sql("SELECT pg_create_physical_replication_slot('cascade', true)");
    assert_has(&slot(&standby.weir(""), "", "cascade"), json!({"lag_precision": "at-least"}));
}
