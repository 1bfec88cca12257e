//! One of three brokers is down or hung.

use serde_json::{Value, json};

use super::{BRISK, column, lag};
use crate::support::MINUTE;
use crate::support::kafka::Trio;
use crate::support::weir::{Weir, assert_has, assert_says, named};

/// Each broker has the only replica of one partition, and they are 1, 20 and 300 behind.
fn spread(kafka: &Trio, victim: i32) -> (String, String) {
    let topic = kafka.topic_on("orders", &[&[1], &[2], &[3]]);
    (0..3).for_each(|partition| kafka.write(&topic, partition, 400, MINUTE));
    let group = kafka.group_where(|node| node != victim, "billing", &topic, &[399, 380, 100]);
    (topic, group)
}

/// The partition that was on `victim` is unknown, and the other two are counted.
#[track_caller]
fn assert_gap(weir: &Weir, topic: &str, group: &str, victim: usize, known: Value) {
    let gap = format!("broker {victim}.*missing:.*{topic}/{}", victim - 1);
    let document = weir.run("lag --json").exits(3).complains(&gap).json();
    let row = named(&document["consumers"], group);
    assert_eq!(column(&row["partitions"], "messages"), known);
    assert_has(
        row,
        json!({"verdict": "unknown", "messages_precision": "at-least", "partial": true}),
    );
    assert_says(&row["partitions"][victim - 1], "error", &format!("broker {victim}"));
    assert_says(&document["errors"][0], "message", &format!("broker {victim}"));
}

#[test]
fn with_a_broker_down_the_rest_is_shown_and_the_gap_is_named() {
    let kafka = Trio::borrow();
    let (topic, group) = spread(&kafka, 3);
    let mirrored = kafka.topic_on("mirrored", &[&[3, 1]]);
    kafka.write(&mirrored, 0, 9, MINUTE);
    let moved = kafka.group_at("audit", &mirrored, &[4]);
    let weir = kafka.weir().expecting_no_hang();
    assert_has(&lag(&weir, &group, "", 0), json!({"messages": 321}));

    kafka.kill(3);
    assert_gap(&weir, &topic, &group, 3, json!([1, 20, null]));

    kafka.wait_until_fenced(3);
    assert_gap(&weir, &topic, &group, 3, json!([1, 20, null]));
    weir.run("lag")
        .exits(3)
        .prints(&format!("{group} .*at least 21 +broker-down"))
        .complains("broker 3 is down");
    weir.run("streams").exits(3).prints(&format!("{topic} .*at least 800 "));
    let layout = weir.run(&format!("layout {topic} --json")).exits(3).json();
    assert_eq!(column(&layout["partitions"], "end"), json!(["400", "400", null]));
    assert_eq!(column(&layout["partitions"], "leader"), json!(["1", "2", null]));

    // Where a replica has taken over, nothing is missing.
    let outcome = weir.run(&format!("lag {moved} --json")).exits(0).complains("broker 3 is down");
    assert_has(&outcome.json()["consumers"][0], json!({"messages": 5, "partial": false}));
    assert_has(&lag(&weir, &moved, "--for 1s", 0), json!({"messages": 5}));
    let layout = weir.run(&format!("layout {mirrored} --json")).exits(0).json();
    assert_has(
        &layout["partitions"][0],
        json!({"leader": "1", "replicas": ["3", "1"], "in_sync": ["1"]}),
    );

    // A partition that is offline stops no pattern and no search that has nothing to do with it.
    let plan = weir.run(&format!("seek {moved}* --to-earliest --json")).exits(0).json();
    assert_says(&plan["plan"], "command", &moved);
    weir.run(&format!("trace 4711 --stream {mirrored}*")).exits(0).prints("not found in 1 stream");
    let partial = weir.run(&format!("trace 4711 --stream {topic}*")).exits(3).complains("broker 3");
    assert!(!partial.stdout.contains("not found"), "{partial}");

    // Event Hubs measures every hub for the namespace's throughput, and those were not asked about.
    let hubs = format!("eventhubs://{}", kafka.node_address(1));
    let hubs = Weir::connected_to(&hubs, "properties.security.protocol = 'PLAINTEXT'");
    assert_has(&lag(&hubs, &moved, "", 0), json!({"messages": 5}));
    let layout = hubs.run(&format!("layout {mirrored} --for 1s --json")).exits(0).json();
    assert_says(&layout["settings"], "ingress", "^0/s");
    assert_says(&layout["settings"], "namespace ingress", "^at least .*: at least .* units");
    let layout = hubs.run(&format!("layout {topic} --for 1s --json")).exits(3).json();
    assert_says(&layout["settings"], "ingress", "^unknown");
    for line in [format!("lag {group}"), format!("layout {topic}"), "streams".to_owned()] {
        hubs.run(&line).exits(3).complains(&format!("missing:.*{topic}/2"));
    }

    // A console that starts while its only known broker is down waits for it.
    let only_third = Weir::connected_to(&format!("kafka://{}", kafka.node_address(3)), "");
    let mut console = only_third.console("");
    console.shows("refused the connection.*Check the host and port");
    kafka.mend();
    console.shows(&format!("{group} +{topic} .* 321 ")).stops_showing("refused").quit();
}

#[test]
fn with_a_broker_hung_the_rest_is_shown_and_the_gap_is_named() {
    let kafka = Trio::borrow();
    let (topic, group) = spread(&kafka, 2);
    let weir = kafka.weir().expecting_no_hang();
    let mut console = weir.console("");
    console.shows(&format!("{group} +{topic} .* 321 "));

    kafka.freeze(2);
    assert_gap(&weir, &topic, &group, 2, json!([1, null, 300]));
    console.shows("broker 2").shows(&format!("{group} +{topic} .* ≥301 ")).shows("at least");

    kafka.mend();
    console.shows(&format!("{group} +{topic} .* 321 ")).stops_showing("at least|broker 2").quit();
}

#[test]
fn a_hung_broker_is_never_taken_for_a_cluster_that_does_not_answer() {
    let kafka = Trio::borrow();
    let (topic, group) = spread(&kafka, 2);
    // Each console takes its metadata from the broker that it is given.
    let weir = |node| Weir::connected_to(&format!("kafka://{}", kafka.node_address(node)), BRISK);
    let mut consoles = [1, 2, 3].map(|node| weir(node).expecting_no_hang().console(""));
    consoles.iter_mut().for_each(|it| _ = it.shows(&format!("{group} +{topic} .* 321 ")));

    kafka.freeze(2);
    for console in &mut consoles {
        console.shows("broker 2|no answer from");
        assert!(!console.output().contains("firewall"), "{}", console.screen());
    }
}
