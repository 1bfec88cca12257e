//! Ordinary positions, ends and members, beside what Kafka's own tools say.

use serde_json::{Value, json};

use super::{column, lag};
use crate::support::kafka::{Cluster, Membership, Trio, java};
use crate::support::weir::{assert_has, items, named};
use crate::support::{MINUTE, wait_until};

#[test]
fn positions_and_ends_equal_those_of_consumer_group_command() {
    let kafka = Cluster::shared();
    // More partitions than weir asks about in one call.
    let (wide, narrow) = (kafka.topic("wide", 210, &[]), kafka.topic("narrow", 2, &[]));
    let mut positions = [0; 210];
    for (partition, count, position) in [(0, 10, 10), (9, 7, 0), (199, 30, 11), (209, 1500, 2)] {
        kafka.write(&wide, partition, count, MINUTE);
        positions[partition as usize] = position;
    }
    kafka.write(&narrow, 1, 5, MINUTE);
    let group = kafka.group_at("billing", &wide, &positions);
    kafka.commit(&group, &narrow, &[0, 3]);

    let headings = ["TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG"];
    let rows = java::describe_group(&kafka, &group, "--offsets");
    let mut expected: Vec<_> = rows.iter().map(|row| headings.map(|h| row[h].clone())).collect();
    expected.sort();
    assert_eq!(expected.len(), 212);
    for flags in ["", "--no-age"] {
        let document = kafka.weir().run(&format!("lag {group} --json {flags}")).exits(0).json();
        let mut found = vec![];
        for consumer in items(&document["consumers"]) {
            for p in items(&consumer["partitions"]) {
                let cells =
                    [&consumer["stream"], &p["id"], &p["position"], &p["end"], &p["messages"]];
                found.push(cells.map(|cell| cell.to_string().replace('"', "")));
            }
        }
        found.sort();
        assert_eq!(found, expected);
    }
    let totals = json!({"messages": 1524, "messages_precision": "exact", "partial": false});
    assert_has(&lag(&kafka.weir(), &group, &format!("--stream {wide}"), 0), totals);
    kafka.weir().run(&format!("lag {group}")).exits(0).prints("^209 +ok +2 +1500 +1,498 ");
}

fn members_own_what_kafka_says(next_generation: bool, protocol: &str) {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 4, &[]);
    (0..4).for_each(|partition| kafka.write(&topic, partition, 5, MINUTE));
    let group = kafka.group_at("billing", &topic, &[1, 2, 3, 5]);
    let members = ["left", "right"].map(|client_id| {
        let client_id = Some(client_id);
        kafka.join(&group, &topic, Membership { client_id, next_generation, ..Default::default() })
    });
    wait_until("an even share", || members.iter().all(|member| member.partitions().len() == 2));

    let mut rows = java::describe_group(&kafka, &group, "--offsets");
    rows.sort_by_key(|row| row["PARTITION"].clone());
    let expected = |heading: &str| rows.iter().map(|row| &*row[heading]).collect::<Value>();
    let row = lag(&kafka.weir(), &group, "", 0);
    assert_eq!(column(&row["partitions"], "owner"), expected("CONSUMER-ID"));
    assert_eq!(column(&row["partitions"], "position"), expected("CURRENT-OFFSET"));
    assert_eq!(column(&row["members"], "name"), json!(["left", "right"]));
    assert_has(&row["details"], json!({"state": "stable", "protocol": protocol}));
    assert_has(&row, json!({"messages": 9, "verdict": "ok"}));

    drop(members);
    wait_until("the members to leave", || {
        java::describe_group(&kafka, &group, "--offsets")[0]["CONSUMER-ID"] == "-"
    });
    let row = lag(&kafka.weir(), &group, "", 0);
    assert_has(&row, json!({"members": [], "messages": 9}));
    assert_has(&row["details"], json!({"state": "empty"}));
}

#[test]
fn members_of_a_classic_group_own_what_kafka_says() {
    members_own_what_kafka_says(false, "classic");
}

#[test]
fn members_of_a_kip_848_group_own_what_kafka_says() {
    members_own_what_kafka_says(true, "consumer");
}

#[test]
fn streams_and_layout_give_size_retention_and_consumers() {
    let kafka = Cluster::shared();
    let settings = [("retention.ms", "7200000"), ("retention.bytes", "5000000")];
    let topic = kafka.topic("orders", 2, &settings);
    kafka.write(&topic, 0, 10, MINUTE);
    kafka.write(&topic, 1, 3, MINUTE);
    kafka.delete_records_before(&topic, 0, 4);
    let group = kafka.group_at("billing", &topic, &[5, 3]);
    let retention = json!({"seconds": 7200.0, "bytes_per_partition": 5000000, "compacted": false});
    let weir = kafka.weir();

    // Other tests' topics come and go meanwhile, so the exit code may be that of a gap.
    let streams =
        |flags: &str| weir.run(&format!("streams --json {flags}")).json()["streams"].take();
    let (usual, all) = (streams(""), streams("--all"));
    let expected =
        json!({"partitions": 2, "messages": 9, "consumers": [group], "retention": retention});
    assert_has(named(&usual, &topic), expected);
    assert_has(named(&all, "__consumer_offsets"), json!({"internal": true}));
    assert!(items(&usual).iter().all(|stream| stream["name"] != "__consumer_offsets"));

    let layout = weir.run(&format!("layout {topic} --json")).exits(0).json();
    assert_has(&layout, json!({"schema": 1, "errors": [], "retention": retention}));
    assert_eq!(column(&layout["partitions"], "start"), json!(["4", "0"]));
    assert_eq!(column(&layout["partitions"], "end"), json!(["10", "3"]));
    assert_eq!(column(&layout["partitions"], "write_per_second"), json!([null, null]));
}

#[test]
fn watching_creates_and_commits_nothing_even_for_a_mistyped_name() {
    let kafka = Trio::borrow();
    let topic = kafka.topic_on("orders", &[&[1, 2], &[3, 1]]);
    (0..2).for_each(|partition| kafka.write(&topic, partition, 10, MINUTE));
    let group = kafka.group_at("billing", &topic, &[3, 4]);
    let state = || (java::topics(&kafka), java::groups(&kafka), kafka.committed(&group, &topic, 2));
    let before = state();

    // An application's own file, which asks for every side effect.
    let weir = kafka.weir_with("properties_file = \"client.properties\"");
    let copied =
        "enable.auto.commit=true\nauto.commit.interval.ms=1\nallow.auto.create.topics=true";
    weir.write_file("client.properties", format!("group.id={group}\n{copied}"));
    assert_has(&lag(&weir, &group, "--for 1s", 0), json!({"messages": 13, "members": []}));
    weir.run("streams").exits(0).prints(&topic);
    let layout = weir.run(&format!("layout {topic} --json")).exits(0).json();
    assert_eq!(column(&layout["partitions"], "replicas"), json!([["1", "2"], ["3", "1"]]));
    assert_eq!(column(&layout["partitions"], "leader"), json!(["1", "3"]));
    for (command, meant) in [("layout", &topic), ("lag --stream", &topic), ("lag", &group)] {
        let suggestion = format!("Did you mean .?{meant}.?\\?");
        weir.run(&format!("{command} {meant}x")).exits(1).complains(&suggestion);
    }
    weir.console("").shows(&format!("ok +{group} +{topic} +1m")).quit();
    assert_eq!(state(), before);
}
