//! A leader or a coordinator moves while weir asks.

use std::time::Duration;

use kafka_protocol::messages::ApiKey::{ListGroups, ListOffsets, ListTransactions, OffsetFetch};
use serde_json::json;

use super::BRISK;
use crate::support::kafka::{Cluster, Relay};
use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::support::{MINUTE, service_variable};

/// The group is 6 records behind.
fn behind(kafka: &Cluster) -> (String, String) {
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, MINUTE);
    let group = kafka.group_at("billing", &topic, &[4]);
    (topic, group)
}

#[test]
fn a_move_that_ends_soon_leaves_no_gap() {
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let (topic, group) = behind(&kafka);
    let weir = Weir::connected_to(&relay.url(), "");
    let during = |call, answers, line: String| {
        relay.answer_as_in_a_move(call, answers);
        weir.run(&format!("{line} --timeout 60s")).exits(0)
    };

    for (call, answers) in [(ListGroups, 1), (ListGroups, 2), (OffsetFetch, 1), (ListOffsets, 2)] {
        for subject in [group.clone(), format!("--stream {topic}")] {
            let document = during(call, answers, format!("lag {subject} --json")).json();
            let row = named(&document["consumers"], &group);
            assert_has(row, json!({"messages": 6, "partial": false}));
        }
    }
    let layout = during(ListOffsets, 2, format!("layout {topic} --json")).json();
    assert_has(&layout["partitions"][0], json!({"start": "0", "end": "10"}));
    assert_eq!(during(ListOffsets, 2, format!("read {topic} --json")).stdout.lines().count(), 10);
    during(ListGroups, 2, format!("seek {group} --to-offset 2 --execute"));
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(2)]);
}

#[test]
fn a_move_that_lasts_is_a_gap_and_never_a_shorter_list() {
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let (topic, group) = behind(&kafka);
    let weir = Weir::connected_to(&relay.url(), BRISK);
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("/{group}")).shows(&format!("{group} +{topic} .* 6 "));

    relay.answer_as_in_a_move(ListGroups, usize::MAX);
    let gap = "a partition of __consumer_offsets has no coordinator";
    console.shows(gap).shows(&format!("{group} +{topic} "));
    weir.run(&format!("lag {group}")).exits(3).complains(gap);
    weir.run(&format!("lag --stream {topic}")).exits(3).prints("^Partial").complains(gap);

    kafka.write(&topic, 0, 1, Duration::ZERO);
    relay.answer_as_in_a_move(OffsetFetch, usize::MAX);
    weir.run(&format!("lag {group}")).exits(3).complains("not coordinator");

    relay.answer_as_in_a_move(OffsetFetch, 0);
    console.shows(&format!("{group} +{topic} .* 7 ")).stops_showing("not? coordinator");
}

#[test]
fn a_transaction_is_called_hanging_only_if_its_coordinator_is_not_moving() {
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let topic = kafka.topic("ledger", 1, &[]);
    let _open = kafka.write_in_transaction(&topic, 3, MINUTE);
    let weir = Weir::connected_to(&relay.url(), "");
    let during = |answers| {
        relay.answer_as_in_a_move(ListTransactions, answers);
        let document = weir.run("transactions --json --timeout 60s").json();
        let mut all = items(&document["transactions"]).iter();
        all.find(|it| it["partitions"][0]["stream"] == topic).unwrap().clone()
    };
    let id = during(0)["transactional_id"].clone();
    assert!(id.is_string());
    for answers in [1, 2] {
        assert_eq!(during(answers)["transactional_id"], id);
    }
    assert_says(&during(usize::MAX), "note", "^a coordinator did not give its list");
    relay.hide_transactions();
    assert_says(&during(0), "note", "it is hanging");
}

#[test]
fn credentials_for_only_some_groups_are_denied_once_and_have_no_gap() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    let group = kafka.group_at("visible-billing", &topic, &[0]);
    let address = service_variable("WEIR_TEST_KAFKA_SASL_PLAINTEXT");
    let viewer = Weir::connected_to(
        &format!("kafka://viewer:viewer-s3cret@{address}"),
        "properties.security.protocol = 'SASL_PLAINTEXT'",
    );
    let viewer = viewer.with_variable("WEIR_LOG", "weir=trace");
    let line = format!("lag --stream {topic} --no-age --log-file weir.log");
    viewer.run(&line).exits(0).prints(&group);
    // The names for the empty partitions would have been sent with a second list.
    let log = std::fs::read_to_string(viewer.home().join("weir.log")).unwrap();
    assert_eq!(log.matches("call=ListGroups").count(), 1, "{log}");
}
