//! Consumers that have lost data or soon will, met by a weir that starts afterwards.

use rdkafka::producer::Producer;
use serde_json::json;

use super::lag;
use crate::support::kafka::Cluster;
use crate::support::weir::{assert_has, assert_says};
use crate::support::{DAY, HOUR, MINUTE, PATIENCE, wait_until};

#[test]
fn a_loss_is_remembered_after_the_group_reads_on_until_weir_moves_it() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 100, HOUR);
    let (group, weir) = (kafka.group_at("billing", &topic, &[10]), kafka.weir());
    kafka.delete_records_before(&topic, 0, 30);
    weir.run(&format!("lag --stream {topic}"))
        .exits(0)
        .prints(&format!("^lost +{group} .* 20 lost +consumer-stopped"));

    kafka.commit(&group, &topic, &[100]);
    let row = lag(&weir, &group, "", 0);
    assert_has(&row, json!({"verdict": "lost", "expired": 0, "messages": 0}));
    assert_says(&row, "reason", "^20 messages expired unread, as seen .* ago; now caught up");
    weir.run(&format!("lag {group} --wait-until-caught-up 1m")).exits(0);

    weir.run(&format!("seek {group} --shift-by -1 --execute")).exits(0);
    assert_has(&lag(&weir, &group, "", 0), json!({"verdict": "stopped", "lost_at": null}));
}

#[test]
fn a_removed_transaction_marker_is_no_loss_and_a_single_record_is_one() {
    let kafka = Cluster::shared();
    let [ledger, plain] = ["ledger", "plain"].map(|stem| kafka.topic(stem, 1, &[]));
    kafka.write_in_transaction(&ledger, 3, HOUR).commit_transaction(PATIENCE).unwrap();
    wait_until("the marker", || kafka.bounds(&ledger, 0).1 == 4);
    let group = kafka.group_at("billing", &ledger, &[3]);
    kafka.delete_records_before(&ledger, 0, 4);
    assert_has(&lag(&kafka.weir(), &group, "", 0), json!({"verdict": "ok", "expired": null}));
    kafka
        .weir()
        .run(&format!("lag --stream {ledger}"))
        .exits(0)
        .prints("only a transaction marker");

    kafka.write(&plain, 0, 10, HOUR);
    let group = kafka.group_at("billing", &plain, &[3]);
    kafka.delete_records_before(&plain, 0, 4);
    assert_has(&lag(&kafka.weir(), &group, "", 0), json!({"verdict": "lost", "expired": 1}));
}

#[test]
fn one_look_foresees_a_loss_by_size() {
    let kafka = Cluster::shared();
    let limits = [("retention.bytes", "2000000"), ("segment.bytes", "1048576")];
    let topic = kafka.topic("orders", 1, &limits);
    let value = "x".repeat(10_000);
    (0..10).for_each(|_| kafka.write_each(&topic, 0, &value, [2 * MINUTE; 45]));
    wait_until("the size limit to apply", || kafka.bounds(&topic, 0).0 > 150);
    let (start, end) = kafka.bounds(&topic, 0);
    let [near, far] = [start + 20, end - 2].map(|at| kafka.group_at("billing", &topic, &[at]));

    let row = lag(&kafka.weir(), &near, "", 0);
    assert_has(&row, json!({"verdict": "at-risk", "expiry_basis": "size"}));
    let expected = 20.0 / (end - start - 20) as f64 * row["age_seconds"].as_f64().unwrap();
    assert!((row["expires_in_seconds"].as_f64().unwrap() - expected).abs() < 0.1, "{row:#}");
    assert_has(&lag(&kafka.weir(), &far, "", 0), json!({"verdict": "ok"}));
}

#[test]
fn a_log_far_from_its_size_limit_is_no_risk_though_its_start_has_moved() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[("retention.bytes", "1000000000")]);
    kafka.write(&topic, 0, 100, HOUR);
    kafka.delete_records_before(&topic, 0, 50);
    let row = lag(&kafka.weir(), &kafka.group_at("billing", &topic, &[50]), "", 0);
    assert_has(&row, json!({"verdict": "stopped", "expiry_basis": "time"}));
}

#[test]
fn the_expiry_of_a_stopped_groups_commits_is_foreseen() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[("retention.ms", "-1")]);
    kafka.write_each(&topic, 0, "value", [7 * DAY - 2 * HOUR, 2 * DAY]);
    let [soon, later] = [0, 1].map(|at| kafka.group_at("billing", &topic, &[at]));

    let row = lag(&kafka.weir(), &soon, "", 0);
    assert_has(&row, json!({"verdict": "at-risk", "expiry_basis": "commits"}));
    assert_has(&row["details"], json!({"commits kept": "7d"}));
    let [age, left] = ["age_seconds", "expires_in_seconds"].map(|key| row[key].as_f64().unwrap());
    assert_eq!((age + left).round(), (7 * DAY).as_secs_f64());
    assert_says(&lag(&kafka.weir(), &later, "", 0), "reason", "commits may expire in about 4d 23h");
}
