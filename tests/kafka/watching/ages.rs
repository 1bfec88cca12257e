//! Lag in time, and the verdicts that rest on it.

use std::time::{Duration, Instant};

use rdkafka::Message;
use serde_json::{Value, json};

use super::{BRISK, column, lag};
use crate::support::kafka::drafts::{self, Draft, draft};
use crate::support::kafka::{Cluster, Membership, Relay, timestamp};
use crate::support::weir::{Weir, assert_has, assert_says, items};
use crate::support::{DAY, HOUR, MINUTE, wait_until};

/// The timestamp that an age implies, in milliseconds. How long weir took has no bearing on it.
fn implied_time(row: &Value, age: &Value) -> i64 {
    let measured: jiff::Timestamp = row["measured_at"].as_str().unwrap().parse().unwrap();
    measured.as_millisecond() - (age.as_f64().unwrap() * 1000.0).round() as i64
}

#[track_caller]
fn assert_dated_by_record(kafka: &Cluster, row: &Value, partition: i32, offset: usize) {
    let record = &kafka.records(row["stream"].as_str().unwrap(), partition)[offset];
    let implied = implied_time(row, &row["partitions"][partition as usize]["age_seconds"]);
    let error = implied - record.timestamp().to_millis().unwrap();
    assert!(error.abs() <= 2, "the age is {error} ms from the record's, in {row:#}");
}

#[test]
fn an_age_is_that_of_the_oldest_unread_record() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 3, &[]);
    // Each is one batch, so the record at the position is not the first that a fetch brings.
    kafka.write_each(&topic, 0, "value", [9 * HOUR, 8 * HOUR, HOUR, MINUTE]);
    kafka.write_each(&topic, 1, "value", [9 * HOUR, 3 * HOUR, 2 * HOUR]);
    kafka.write(&topic, 2, 2, 9 * HOUR);
    let group = kafka.group_at("billing", &topic, &[2, 1, 2]);

    let row = lag(&kafka.weir(), &group, "", 0);
    assert_dated_by_record(&kafka, &row, 0, 2);
    assert_dated_by_record(&kafka, &row, 1, 1);
    assert_has(&row["partitions"][2], json!({"age_seconds": 0.0, "verdict": "ok"}));
    assert_eq!(column(&row["partitions"], "age_clock"), json!(["producer", "producer", null]));
    let worst = &row["partitions"][1]["age_seconds"];
    assert_has(&row, json!({"verdict": "stopped", "worst_partition": "1", "age_seconds": worst}));

    let unprobed = json!({"verdict": "unknown", "age_seconds": null, "messages": 4});
    assert_has(&lag(&kafka.weir(), &group, "--no-age", 0), unprobed);
}

#[test]
fn log_append_time_overrules_the_producers_clock() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[("message.timestamp.type", "LogAppendTime")]);
    kafka.write(&topic, 0, 1, 9 * HOUR);
    let row = lag(&kafka.weir(), &kafka.group_at("billing", &topic, &[0]), "", 0);
    assert_dated_by_record(&kafka, &row, 0, 0);
    assert_has(&row["partitions"][0], json!({"age_clock": "broker"}));
}

#[test]
fn a_time_in_seconds_is_read_as_such_and_one_that_is_no_time_gives_no_age() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    let timed = |time| Draft { millisecond: Some(time), ..draft("value") };
    drafts::write(&kafka, &topic, [timestamp(HOUR) / 1000, 1, timestamp(MINUTE)].map(timed));
    let [seconds, unreal] = [0, 1].map(|at| kafka.group_at("billing", &topic, &[at]));

    let row = lag(&kafka.weir(), &seconds, "", 0);
    assert_has(&row, json!({"verdict": "stopped", "age_precision": "approximate"}));
    assert_eq!(row["age_seconds"].as_f64().unwrap() as u64 / 600, 6);
    assert_says(&row, "reason", "timestamp is in seconds");
    assert_has(
        &lag(&kafka.weir(), &unreal, "", 3),
        json!({"verdict": "unknown", "age_seconds": null}),
    );
}

#[test]
fn ages_of_large_records_are_read_within_the_byte_budget() {
    const PER_SECOND: u64 = 1 << 20;
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let topic = kafka.topic("scans", 40, &[]);
    // The largest backlog is probed first, and says nothing of the size of the others' records.
    (0..6).for_each(|partition| kafka.write(&topic, partition, 5, HOUR));
    (6..40).for_each(|partition| kafka.write_each(&topic, partition, &"x".repeat(900_000), [HOUR]));
    let group = kafka.group_at("billing", &topic, &[0; 40]);

    let weir =
        Weir::connected_to(&relay.url(), &format!("[watch]\nage_bytes_per_second = {PER_SECOND}"));
    let started = Instant::now();
    assert_has(&lag(&weir, &group, "--timeout 4s", 3), json!({"verdict": "stopped"}));
    // Four seconds are allowed at once, and two answers may be on their way when it is spent.
    let allowed = PER_SECOND * (started.elapsed().as_secs() + 5) + (4 << 20);
    assert!(relay.answered_bytes() <= allowed, "{} of {allowed}", relay.answered_bytes());
}

#[test]
fn a_broker_that_needs_a_long_fetch_wait_still_gives_an_age() {
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 5, HOUR);
    let group = kafka.group_at("billing", &topic, &[2]);
    relay.drop_fetches_that_wait_less_than(1000);
    let row = lag(&Weir::connected_to(&relay.url(), ""), &group, "", 0);
    assert_dated_by_record(&kafka, &row, 0, 2);
}

#[test]
fn a_record_larger_than_a_probes_fetch_still_has_an_age() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("scans", 1, &[]);
    kafka.write_each(&topic, 0, &"x".repeat(900_000), [2 * HOUR, HOUR]);
    let row = lag(&kafka.weir(), &kafka.group_at("billing", &topic, &[1]), "", 0);
    assert_dated_by_record(&kafka, &row, 0, 1);
}

#[test]
fn budgets_and_membership_decide_the_verdict_and_the_order() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write_each(&topic, 0, "value", [3 * DAY, HOUR]);
    let [abandoned, stopped, relaxed, slow, muted] =
        [("abandoned", 0), ("stopped", 1), ("relaxed", 1), ("slow", 1), ("muted", 1)]
            .map(|(stem, position)| kafka.group_at(stem, &topic, &[position]));
    let _member = kafka.join(&slow, &topic, Membership::default());
    let weir = kafka.weir_with(
        "[[budgets]]\nconsumer = \"relaxed-*\"\nmax_age = \"2h\"\n\
         [[budgets]]\nconsumer = \"muted-*\"\nmute = true",
    );

    let rows = &weir.run(&format!("lag --stream {topic} --json")).exits(0).json()["consumers"];
    assert_eq!(column(rows, "name"), json!([stopped, slow, abandoned, relaxed, muted]));
    assert_eq!(column(rows, "verdict"), json!(["stopped", "behind", "dormant", "ok", "dormant"]));
    let table = weir.run(&format!("lag --stream {topic}")).exits(0).prints(&abandoned);
    assert!(!table.stdout.contains(&muted), "{table}");
}

#[test]
fn unread_data_near_its_retention_is_at_risk() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[("retention.ms", "10800000")]);
    kafka.write(&topic, 0, 3, 2 * HOUR);
    let row = lag(&kafka.weir(), &kafka.group_at("billing", &topic, &[0]), "", 0);
    assert_has(&row, json!({"verdict": "at-risk", "expiry_basis": "time"}));
    let [age, left] = ["age_seconds", "expires_in_seconds"].map(|key| row[key].as_f64().unwrap());
    assert_eq!((age + left).round(), 10_800.0);
}

#[test]
fn a_consumer_that_hangs_on_one_partition_is_stalled_there() {
    let kafka = Cluster::shared();
    let (topic, group) = (kafka.topic("orders", 3, &[]), kafka.group("billing"));
    kafka.write(&topic, 1, 10, HOUR);
    let _traffic = kafka.keep_writing(&topic, 3, "value", 20.0);
    let hanging = Membership { reads: true, hangs_at: Some((1, 7)), ..Membership::default() };
    let _member = kafka.join(&group, &topic, hanging);
    wait_until("commits", || {
        matches!(kafka.committed(&group, &topic, 3)[..], [Some(_), Some(7), Some(_)])
    });
    let weir = kafka.weir_with(BRISK);

    let first_look = lag(&weir, &group, "", 0);
    assert_has(&first_look, json!({"verdict": "behind", "write_per_second": null}));
    assert_says(&first_look, "reason", "still observing");

    let row = lag(&weir, &group, "--for 8s", 0);
    assert_has(&row, json!({"verdict": "stalled", "worst_partition": "1"}));
    assert_eq!(column(&row["partitions"], "verdict"), json!(["ok", "stalled", "ok"]));
    assert_says(&row, "reason", "Partition 1 is not moving from offset 7.*the other 2 are current");
    let [written, read] = ["write_per_second", "consume_per_second"].map(|key| row[key].as_f64());
    assert!(written > read && read > Some(0.0), "{row:#}");
}

#[test]
fn skew_shows_the_partition_that_takes_the_writes() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 4, &[]);
    kafka.write(&topic, 3, 100, Duration::ZERO);
    let _traffic = kafka.keep_writing(&topic, 1, "value", 50.0);
    let layout =
        kafka.weir_with(BRISK).run(&format!("layout {topic} --for 3s --json")).exits(0).json();
    assert_eq!(column(&layout["partitions"], "skew"), json!([4.0, 0.0, 0.0, 0.0]));
    assert!(items(&layout["partitions"])[0]["write_per_second"].as_f64() > Some(0.0));
}
