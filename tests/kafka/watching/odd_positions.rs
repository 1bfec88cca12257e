//! Positions where end minus commit is the wrong answer.

use std::time::Duration;

use rdkafka::producer::Producer;
use serde_json::json;

use super::{BRISK, column, lag};
use crate::support::kafka::{Cluster, Membership, Relay};
use crate::support::weir::{Weir, assert_has, assert_says, named};
use crate::support::{HOUR, MINUTE, PATIENCE, wait_until};

#[test]
fn a_partition_never_committed_has_an_unknown_backlog() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 3, &[]);
    (0..2).for_each(|partition| kafka.write(&topic, partition, 10, MINUTE));
    let group = kafka.group_at("billing", &topic, &[6]);

    let row = lag(&kafka.weir(), &group, "", 3);
    let total = json!({"verdict": "unknown", "messages": 4, "messages_precision": "at-least", "partial": true});
    assert_has(&row, total);
    assert_eq!(column(&row["partitions"], "position"), json!(["6", null, null]));
    // The third has never held a record.
    assert_eq!(column(&row["partitions"], "messages"), json!([4, null, 0]));
    assert_says(&row, "reason", "partition 1: never committed");
}

#[test]
fn a_member_that_never_committed_is_not_caught_up() {
    let kafka = Cluster::shared();
    let (topic, group) = (kafka.topic("orders", 1, &[]), kafka.group("billing"));
    kafka.write(&topic, 0, 10, MINUTE);
    let _member = kafka.join(&group, &topic, Membership::default());

    let row = lag(&kafka.weir(), &group, "", 3);
    assert_has(&row, json!({"stream": topic, "verdict": "unknown", "messages": null}));
    assert_says(&row, "reason", "never committed");
}

#[test]
fn a_commit_before_the_start_is_a_loss() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 100, MINUTE);
    let group = kafka.group_at("billing", &topic, &[10]);
    let weir = kafka.weir();

    kafka.delete_records_before(&topic, 0, 30);
    let row = lag(&weir, &group, "", 0);
    assert_has(&row, json!({"verdict": "lost", "expired": 20, "messages": 70}));
    assert_says(&row, "reason", "expired unread.* offset 10, before the start at 30");

    kafka.delete_records_before(&topic, 0, 100);
    let row = lag(&weir, &group, "", 0);
    assert_has(&row, json!({"verdict": "lost", "expired": 90, "messages": 0}));
}

#[test]
fn a_commit_past_the_end_is_unknown_and_names_both_offsets() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, MINUTE);
    let group = kafka.group_at("billing", &topic, &[5000]);

    let row = lag(&kafka.weir(), &group, "", 3);
    assert_has(&row, json!({"verdict": "unknown", "messages": null, "age_seconds": null}));
    assert_says(&row, "reason", "5,000 is past the end at 10");
    kafka.weir().run(&format!("lag {group}")).exits(3).prints("^0 +unknown +5000 +10 +unknown");
}

#[test]
fn markers_and_aborted_records_are_no_backlog() {
    let kafka = Cluster::shared();
    let (topic, weir) = (kafka.topic("ledger", 1, &[]), kafka.weir());
    let settled = |end| wait_until("the marker", || kafka.bounds(&topic, 0).1 == end);
    kafka.write_in_transaction(&topic, 3, HOUR).commit_transaction(PATIENCE).unwrap();
    settled(4);
    let group = kafka.group_at("billing", &topic, &[3]);
    let caught_up = json!({"verdict": "ok", "messages": 0, "age_seconds": 0.0});

    let row = lag(&weir, &group, "", 0);
    assert_has(&row, caught_up.clone());
    assert_says(&row["partitions"][0], "note", "only transaction markers");
    assert_has(&lag(&weir, &group, "--no-age", 0), json!({"messages": 1}));

    kafka.write_in_transaction(&topic, 2, HOUR).abort_transaction(PATIENCE).unwrap();
    settled(7);
    assert_has(&lag(&weir, &group, "", 0), caught_up);

    kafka.write(&topic, 0, 1, HOUR);
    let behind = json!({"verdict": "stopped", "messages": 5, "messages_precision": "at-most"});
    assert_has(&lag(&weir, &group, "", 0), behind);
}

#[test]
fn an_open_transaction_at_the_position_is_named() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("ledger", 1, &[]);
    let open = kafka.write_in_transaction(&topic, 3, HOUR);
    let group = kafka.group_at("billing", &topic, &[0]);

    let row = lag(&kafka.weir(), &group, "", 0);
    assert_has(&row, json!({"messages": 3}));
    assert_says(&row, "reason", "open transaction");
    open.abort_transaction(PATIENCE).unwrap();
}

#[test]
fn a_compacted_backlog_is_an_upper_bound_dated_by_a_surviving_record() {
    let kafka = Cluster::shared();
    let settings =
        [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    let topic = kafka.topic("stock", 1, &settings);
    kafka.write(&topic, 0, 49, 5 * HOUR);
    kafka.write(&topic, 0, 1, 2 * HOUR);
    kafka.write(&topic, 0, 1, Duration::ZERO);
    wait_until("compaction", || kafka.first_record(&topic) == 49);
    let group = kafka.group_at("cache", &topic, &[5]);

    let row = lag(&kafka.weir(), &group, "", 0);
    let bound = json!({
        "messages": 46, "messages_precision": "at-most", "expired": 0, "expires_in_seconds": null,
    });
    assert_has(&row, bound);
    assert_eq!(row["age_seconds"].as_f64().unwrap() as u64 / HOUR.as_secs(), 2);
    kafka.weir().run(&format!("lag {group}")).exits(0).prints("at most 46");
}

#[test]
fn a_deleted_or_recreated_topic_is_said_to_be_so() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 50, MINUTE);
    let group = kafka.group_at("billing", &topic, &[40]);
    let mut console = kafka.weir_with(BRISK).console("");
    console.shows("Triage").press(&format!("/{group}\r")).shows(&format!("ok +{group} +{topic} "));

    kafka.delete_topic(&topic);
    console.shows("The topic (was|has been) deleted").shows(&format!("unknown +{group} +{topic} "));

    kafka.create_topic(&topic, 1, &[]);
    kafka.write(&topic, 0, 500, MINUTE);
    console.shows("deleted and recreated").shows(&format!("unknown +{group} +{topic} ")).quit();
}

#[test]
fn a_topic_that_is_deleted_during_a_look_is_gone_and_no_gap() {
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let (doomed, kept) = (kafka.topic("doomed", 2, &[]), kafka.topic("kept", 1, &[]));
    let weir = Weir::connected_to(&relay.url(), "");
    let start = || weir.spawn("streams --json --timeout 60s");
    let outcome = relay.before_offsets_are_listed(start, || kafka.delete_topic(&doomed)).wait();
    named(&outcome.json()["streams"], &kept);
    assert!(!outcome.stdout.contains(&doomed) && !outcome.stderr.contains(&doomed), "{outcome}");
}

#[test]
fn one_look_after_a_recreation_finds_no_false_lag() {
    let kafka = Cluster::shared();
    let (topic, other) = (kafka.topic("orders", 1, &[]), kafka.topic("other", 1, &[]));
    kafka.write(&topic, 0, 50, MINUTE);
    let group = kafka.group_at("billing", &topic, &[40]);
    // Kafka forgets a group that has neither commits nor members, at a time of its choosing.
    let _member = kafka.join(&group, &other, Membership::default());
    let streams = || {
        let document = kafka.weir().run(&format!("lag {group} --json")).exits(0).json();
        column(&document["consumers"], "stream")
    };
    assert_eq!(streams().as_array().unwrap().len(), 2);
    let left_behind = lag(&kafka.weir(), &group, &format!("--stream {topic}"), 0);
    assert_says(&left_behind, "reason", "none is assigned this topic");

    kafka.delete_topic(&topic);
    kafka.create_topic(&topic, 1, &[]);
    kafka.write(&topic, 0, 500, MINUTE);
    wait_until("Kafka to drop the commit", || kafka.committed(&group, &topic, 1) == [None]);
    assert_eq!(streams(), json!([other]));
}
