//! Share groups and Streams groups, with real Java members, and members that weir cannot parse.

use serde_json::{Value, json};

use super::{column, lag};
use crate::support::console::ENTER;
use crate::support::kafka::drafts::{draft, read, write};
use crate::support::kafka::java::{self, Application, Row};
use crate::support::kafka::{Cluster, Trio, timestamp};
use crate::support::weir::{assert_has, assert_says, named};
use crate::support::{HOUR, unique, wait_until};

const SHARE_TOOL: &str = "consumer.group.ShareGroupCommand";

fn describe(kafka: &Cluster, tool: &str, group: &str) -> Vec<Row> {
    let arguments = ["--describe", "--offsets", "--group", group, "--timeout", "60000"];
    java::rows(&java::tool_at(&kafka.address, tool, &arguments), "GROUP")
}

/// One column of the tool's table, as weir's JSON would have it.
fn numbers(rows: &[Row], heading: &str) -> Value {
    rows.iter().map(|row| row[heading].parse::<u64>().unwrap()).collect()
}

fn fill(kafka: &Cluster, topic: &str, values: &str) {
    write(kafka, topic, values.split(' ').map(|value| draft(value).at(timestamp(HOUR))));
}

#[test]
fn a_share_group_has_the_lag_of_kafkas_tool_is_in_plans_and_can_be_moved() {
    let kafka = Trio::borrow();
    let (topic, group) = (kafka.topic("jobs", 1, &[]), kafka.group("workers"));
    fill(&kafka, &topic, "ok ok slow ok ok ok");
    let member = Application::start(&kafka, "share", &[&group, &topic, "6"]);
    let weir = kafka.weir();

    // It has finished with three records after the oldest that it has not.
    let row = lag(&weir, &group, "", 0);
    assert_has(&row, json!({"messages": 1, "messages_precision": "exact"}));
    assert_eq!(column(&row["members"], "name"), json!(["worker"]));
    assert_has(&row, json!({"kind": "share group", "age_precision": "approximate"}));
    assert!(row["age_seconds"].as_f64() > Some(3599.0), "{row:#}");
    weir.run(&format!("lag {group}")).exits(0).prints("protocol: share").prints("worker");
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("/{group}{ENTER}")).shows(&format!("▸ .*{group}"));
    console.press("o").shows("worker .* sharing").quit();
    weir.run(&format!("seek {group} --to-earliest --execute")).exits(4).complains("is running");
    weir.run(&format!("replay {topic} --into {topic}")).prints(&group);
    weir.run(&format!("reshard {topic} --to 2 --for 100ms")).prints(&group);

    member.leave();
    fill(&kafka, &topic, "ok ok");
    let expected = describe(&kafka, SHARE_TOOL, &group);
    assert_eq!(numbers(&expected, "LAG"), json!([3]));
    let all = weir.run(&format!("lag --stream {topic} --json")).exits(0).json();
    let row = named(&all["consumers"], &group);
    assert_has(row, json!({"verdict": "stopped", "messages": 3, "members": []}));
    assert_has(&row["partitions"][0], json!({"position": expected[0]["START-OFFSET"], "end": "8"}));

    // Its stored position has not moved, and yet going back to it repeats what it has finished.
    let position = &expected[0]["START-OFFSET"];
    weir.run(&format!("seek {group} --to-offset {position} --execute")).exits(0);
    let left = 8 - position.parse::<u64>().unwrap();
    assert_eq!(numbers(&describe(&kafka, SHARE_TOOL, &group), "LAG"), json!([left]));

    let seek = weir.run(&format!("seek {group} --to-offset 7 --execute"));
    seek.exits(0).prints("forgets which later records");
    assert_eq!(describe(&kafka, SHARE_TOOL, &group)[0]["START-OFFSET"], "7");
    let id = weir.run("journal --json").exits(0).json()["runs"][0]["id"].take();
    weir.run(&format!("undo {} --execute", id.as_str().unwrap())).exits(0);
    assert_eq!(lag(&weir, &group, "", 0)["partitions"][0]["position"], expected[0]["START-OFFSET"]);
}

#[test]
fn the_dead_letters_of_a_share_group_are_grouped_and_redriven_with_or_without_copies() {
    let kafka = Trio::borrow();
    let weir = kafka.weir();
    std::thread::scope(|scope| {
        for has_copies in [true, false] {
            let (kafka, weir) = (&kafka, &weir);
            scope.spawn(move || {
                let (topic, group) = (kafka.topic("jobs", 1, &[]), kafka.group("workers"));
                let queue = format!("dlq.{}", unique("jobs"));
                kafka.create_topic(&queue, 1, &[("errors.deadletterqueue.group.enable", "true")]);
                fill(kafka, &topic, "ok bad bad ok");
                let named_queue = format!("errors.deadletterqueue.topic.name={queue}");
                let copies = format!("errors.deadletterqueue.copy.record.enable={has_copies}");
                let arguments = [&*group, &topic, "4", &named_queue, &copies];
                Application::start(kafka, "share", &arguments).leave();
                wait_until("the dead letters", || kafka.bounds(&queue, 0).1 == 2);

                weir.run("dlq list").prints(&format!("{queue} .* 2 "));
                let causes = weir.run(&format!("dlq causes {queue} --json")).exits(0).json();
                assert_eq!(column(&causes["causes"], "count"), json!([2]), "{causes:#}");
                weir.run(&format!("dlq causes {queue}")).exits(0).prints(&topic);
                assert_eq!(read(kafka, &queue, 1)[0].value.is_some(), has_copies);
                weir.run(&format!("dlq redrive {queue} --execute")).exits(0);
                let records = read(kafka, &topic, 1);
                assert_eq!(Vec::from_iter(records[4..].iter().map(|it| it.text())), ["bad"; 2]);
            });
        }
    });
}

#[test]
fn a_streams_group_has_the_lag_of_kafkas_tool_is_in_plans_and_can_be_moved() {
    let kafka = Cluster::shared();
    let (topic, group) = (kafka.topic("clicks", 2, &[]), kafka.group("counter"));
    (0..2).for_each(|partition| kafka.write(&topic, partition, 5, HOUR));
    let member = Application::start(&kafka, "streams", &[&group, &topic, "10"]);
    wait_until("its commits", || kafka.committed(&group, &topic, 2) == [Some(5); 2]);
    kafka.write(&topic, 1, 7, HOUR);

    let weir = kafka.weir();
    let expected = describe(&kafka, "streams.StreamsGroupCommand", &group);
    assert_eq!(numbers(&expected, "OFFSET-LAG"), json!([0, 7]));
    let row = lag(&weir, &group, "", 0);
    assert_eq!(column(&row["partitions"], "messages"), numbers(&expected, "OFFSET-LAG"));
    let id = &row["members"][0]["id"];
    assert!(id.is_string(), "{row:#}");
    assert_eq!(column(&row["partitions"], "owner"), json!([id, id]));
    weir.run(&format!("lag {group}")).exits(0).prints("protocol: streams");
    weir.run(&format!("seek {group} --to-earliest --execute")).exits(4).complains("is running");
    weir.run(&format!("replay {topic} --into {topic}")).prints(&group);
    weir.run(&format!("reshard {topic} --to 3 --for 100ms")).prints(&group);

    member.leave();
    assert_has(&lag(&weir, &group, "", 0), json!({"verdict": "stopped", "members": []}));
    weir.run(&format!("seek {group} --to-earliest --execute")).exits(0);
    assert_eq!(kafka.committed(&group, &topic, 2), [Some(0); 2]);
}

#[test]
fn a_member_that_cannot_be_parsed_costs_only_its_partitions_owner() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, HOUR);
    let weir = kafka.weir();
    for (protocol, reason) in [("consumer", "cannot be parsed"), ("chess", "protocol \"chess\"")] {
        let group = kafka.group_at("odd", &topic, &[4]);
        kafka.join_with_junk(&group, protocol);
        let row = lag(&weir, &group, "", 0);
        assert_has(&row, json!({"messages": 6, "partial": false}));
        assert_eq!(column(&row["members"], "name"), json!(["odd"]));
        assert_says(&row, "reason", reason);
        weir.run(&format!("seek {group} --to-earliest --execute")).exits(4).complains("is running");
    }
}
