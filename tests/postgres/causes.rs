//! Each cause of a growing slot, reproduced. The idle database is among the connectors' tests.

use std::sync::Arc;

use serde_json::json;

use crate::support::postgres::{Server, slot};
use crate::support::weir::{assert_has, assert_says};
use crate::support::{Background, wait_for, wait_until};
use crate::{IMPATIENT, keep_writing, with_cause};

#[test]
fn a_growing_slot_without_a_consumer_is_at_risk_by_whichever_limit_there_is() {
    let server = Arc::new(Server::new());
    server.logical_slot("orphan");
    let _writing = keep_writing(&server, "events");
    let growing = |more: &str| {
        let weir = server.weir(&format!("{more}{IMPATIENT}"));
        let look = || Some(slot(&weir, "--for 1s", "orphan"));
        wait_for("growth", || {
            look().filter(|it| it["growth_bytes_per_second"].as_f64() > Some(0.0))
        })
    };
    let unbounded = growing("");
    assert_has(
        &unbounded,
        json!({"verdict": "at-risk", "cause": "consumer-gone", "invalidated_in_seconds": null}),
    );
    assert_says(&unbounded, "reason", "consumer is gone.*free disk is unknown. Start the consumer");

    let budgeted = growing("disk_budget = '100MiB'");
    assert_says(&budgeted, "reason", "uses up the 100 MiB disk budget in about");
    assert_has(&growing("disk_budget = '900TiB'"), json!({"verdict": "stopped"}));

    server.sql("ALTER SYSTEM SET max_slot_wal_keep_size = '200MB'");
    server.sql("SELECT pg_reload_conf()");
    let limited = growing("");
    let [safe, growth, left] =
        ["safe_wal_bytes", "growth_bytes_per_second", "invalidated_in_seconds"]
            .map(|key| limited[key].as_f64().unwrap());
    assert!((left * growth / safe - 1.0).abs() < 0.01, "{limited:#}");
    assert_says(&limited, "reason", "is invalidated in about");
}

#[test]
fn a_slot_that_moves_but_keeps_falling_behind_with_no_limit_is_at_risk() {
    let server = Arc::new(Server::new());
    server.logical_slot("slow");
    server.write(2);
    let _writing = keep_writing(&server, "events");
    let reader = server.clone();
    let _reading = Background::repeat(move |_| {
        reader
            .of_slot("slow", "pg_replication_slot_advance(slot_name, confirmed_flush_lsn + 1000)");
    });
    let weir = server.weir(IMPATIENT);
    let slow = wait_for("a look that sees it move", || {
        Some(slot(&weir, "--for 4s", "slow")).filter(|slow| slow["cause"].is_null())
    });
    assert_has(&slow, json!({"verdict": "at-risk"}));
    assert_says(&slow, "reason", "keeps falling behind.*with no limit");
}

#[test]
fn a_slot_whose_consumer_has_just_gone_has_no_read_rate() {
    let server = Arc::new(Server::of("DEBIAN", "log_statement = all"));
    server.logical_slot("feed");
    let (consumer, _writing) = (server.consume("feed"), keep_writing(&server, "events"));
    let watch = server.weir("[watch]\ninterval = '300ms'").spawn("lag feed --json --for 7s");
    wait_until("four seconds of polls", || server.log().matches("'may_change'").count() > 12);
    drop(consumer);
    let feed = watch.wait().json()["consumers"][0].take();
    assert_says(&feed, "reason", "consumer is gone");
    assert_has(&feed, json!({"consume_per_second": 0.0}));
}

#[test]
fn a_frozen_consumer_is_told_from_a_healthy_one() {
    let server = Server::new();
    server.logical_slot("feed");
    // Without a limit, its growth would put it at risk.
    let weir = server.weir(&format!("disk_budget = '900TiB'{IMPATIENT}"));
    let consumer = server.consume("feed");
    server.write(2);
    server
        .wait_until("pg_current_wal_lsn() - confirmed_flush_lsn < 1000 FROM pg_replication_slots");
    assert_has(
        &slot(&weir, "--for 4s", "feed"),
        json!({"verdict": "ok", "active": true, "cause": null}),
    );
    consumer.freeze();
    server.write(2);
    let pid = server.of_slot("feed", "active_pid");
    let reason = format!("frozen: process {pid} has not replied.*Restart the consumer");
    assert_says(&with_cause(&weir, "feed", "consumer-frozen"), "reason", &reason);
    assert_has(&slot(&weir, "", "feed"), json!({"verdict": "stalled", "cause": "consumer-frozen"}));
}

#[test]
fn a_long_transaction_is_named_and_its_statement_is_not_shown() {
    let server = Server::new();
    server.logical_slot("feed");
    let (_consumer, weir) = (server.consume("feed"), server.weir(IMPATIENT));
    let session = server.hold("backfill", "INSERT INTO events (body) VALUES ('s3cret')");
    server.write(3);
    let pid = server.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'backfill'");
    let held = with_cause(&weir, "feed", "long-transaction");
    assert_says(
        &held,
        "reason",
        &format!(r"process {pid} \(backfill\) of postgres.*pg_terminate_backend\({pid}\)"),
    );
    assert!(
        held["retained_bytes"].as_u64() > Some(3_000_000)
            && held["lag_bytes"].as_u64() < Some(100_000)
    );

    server.sql("BEGIN; INSERT INTO events DEFAULT VALUES; PREPARE TRANSACTION 'forgotten'");
    drop(session);
    server.write(2);
    assert_says(
        &with_cause(&weir, "feed", "long-transaction"),
        "reason",
        "'forgotten'.*ROLLBACK PREPARED",
    );
}

#[test]
fn a_standby_that_does_not_replay_is_stalled() {
    let primary = Server::new();
    let standby = primary.standby("replica");
    standby.sql("SELECT pg_wal_replay_pause()");
    primary.write(3);
    let replica = with_cause(&primary.weir(IMPATIENT), "replica", "consumer-blocked");
    assert_says(&replica, "reason", "replayed nothing.*paused replay");
    assert!(
        replica["lag_bytes"].as_u64() > Some(3_000_000)
            && replica["retained_bytes"].as_u64() < Some(100_000)
    );
}

#[test]
fn a_failover_slot_that_waits_for_a_standby_names_it_and_not_its_own_consumer() {
    let primary = Server::of("NEWEST", "");
    let mut standby = primary.standby("replica");
    primary.sql("ALTER SYSTEM SET synchronized_standby_slots = 'Replica'");
    primary.sql("SELECT pg_reload_conf()");
    primary.sql(
        "SELECT pg_create_logical_replication_slot('feed', 'test_decoding', failover => true)",
    );
    let (_consumer, weir) = (primary.consume("feed"), primary.weir(IMPATIENT));
    standby.stop();
    primary.sql("INSERT INTO events DEFAULT VALUES");

    let waiting = with_cause(&weir, "feed", "waiting-for-standby");
    assert_says(&waiting, "reason", "standby of the slot replica.*synchronized_standby_slots");
    assert_says(&slot(&weir, "", "feed"), "reason", "waits for the standby of the slot replica");
    assert_says(&slot(&weir, "", "replica"), "reason", "failover slots get no changes");
    weir.run("slots drop replica --execute --confirm replica")
        .exits(0)
        .prints("synchronized_standby_slots names this slot");
    assert_says(&with_cause(&weir, "feed", "waiting-for-standby"), "reason", "the slot replica");

    let end = primary.sql("SELECT pg_current_wal_lsn()");
    primary.sql("ALTER SYSTEM RESET synchronized_standby_slots");
    primary.sql("SELECT pg_reload_conf()");
    primary.wait_until(&format!("confirmed_flush_lsn >= '{end}' FROM pg_replication_slots"));
    assert_has(&slot(&weir, "", "feed"), json!({"verdict": "ok", "cause": null}));
}
