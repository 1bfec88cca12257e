//! `weir brokers`, and a broker's row on Triage.

use serde_json::{Value, json};

use super::column;
use crate::support::kafka::{Cluster, Membership, Relay, Trio, java};
use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::support::{MINUTE, service_variable, wait_for};

fn brokers(weir: &Weir) -> Value {
    weir.run("brokers --json").exits(0).json()
}

/// How many partitions of `TopicCommand --describe` have each of the three brokers under `heading`.
fn counts(table: &str, heading: &str) -> Value {
    let lists = table.split('\t').filter_map(|cell| cell.strip_prefix(heading));
    let ids = Vec::from_iter(lists.flat_map(|list| list.trim().split(',')));
    ["1", "2", "3"].map(|id| ids.iter().filter(|it| **it == id).count()).into()
}

#[test]
fn leaders_disks_the_quorum_and_reassignments_are_as_kafkas_tools_say() {
    let kafka = Trio::borrow();
    let tool = |name, arguments: &[&str]| java::tool_at(&kafka.address, name, arguments);
    let topic = kafka.topic_on("orders", &[&[2], &[2], &[1]]);
    (0..3).for_each(|_| kafka.write_each(&topic, 0, &"x".repeat(900_000), [MINUTE; 2]));
    let weir = kafka.weir();

    // A topic of an earlier test may still be on its way out, and leaders on their way back.
    let document = wait_for("the logs, leaders and replicas to agree", || {
        let output = tool("LogDirsCommand", &["--describe"]);
        let expected: Value = serde_json::from_str(output.lines().last()?).unwrap();
        let mut expected = items(&expected["brokers"]).to_vec();
        expected.sort_by_key(|broker| broker["broker"].as_u64());
        let sizes = expected.iter().map(|broker| {
            let logs = items(&broker["logDirs"][0]["partitions"]).iter();
            logs.map(|log| log["size"].as_u64().unwrap()).sum::<u64>()
        });
        let (document, table) = (brokers(&weir), tool("TopicCommand", &["--describe"]));
        let found =
            ["disk_bytes", "leaders", "replicas"].map(|it| column(&document["brokers"], it));
        let expected = [sizes.collect(), counts(&table, "Leader:"), counts(&table, "Replicas:")];
        (found == expected).then_some(document)
    });
    let found = &document["brokers"];
    assert!(found[1]["disk_bytes"].as_u64() > Some(5_400_000), "{found:#}");
    assert!(found[1]["disk_total_bytes"].as_u64() > found[1]["disk_free_bytes"].as_u64());
    assert_eq!(column(found, "address"), json!([1, 2, 3].map(|id| kafka.node_address(id))));
    assert_eq!(column(found, "up"), json!([true, true, true]));
    assert_has(&document["clusters"][0], json!({"controller": 1, "reassignments": []}));
    assert_eq!(column(&document["clusters"][0]["voters"], "id"), json!([1]));

    let moves =
        json!({"version": 1, "partitions": [{"topic": topic, "partition": 0, "replicas": [3]}]});
    let file = weir.write_file("moves.json", moves.to_string());
    let reassign = |action: &[&str]| {
        let arguments = [&["--reassignment-json-file", file.to_str().unwrap()], action].concat();
        java::tool_at(&kafka.address, "reassign.ReassignPartitionsCommand", &arguments)
    };
    reassign(&["--execute", "--throttle", "1"]);
    let (during, lag) = (brokers(&weir), weir.run("lag --json"));
    reassign(&["--cancel"]);
    let moving = json!([{"stream": topic, "partition": "0", "adding": [3], "removing": [2]}]);
    assert_has(&during["clusters"][0], json!({"reassignments": moving}));
    // A replica that is being added is no trouble.
    assert_eq!(column(&during["brokers"], "under_replicated"), json!([0, 0, 0]));
    assert_eq!(lag.exits(0).json()["consumers"], json!([]));
}

#[test]
fn a_broker_that_is_down_is_a_notice_until_it_does_harm_and_then_the_first_row() {
    let kafka = Trio::borrow();
    let (lone, safe) = (kafka.topic_on("lone", &[&[3], &[1]]), kafka.topic_on("safe", &[&[3, 1]]));
    let strict = kafka.replicated_topic("strict", 3, &[("min.insync.replicas", "3")]);
    let [reader, starved, fine] = [&lone, &strict, &safe].map(|topic| {
        kafka.write(topic, 0, 9, MINUTE);
        kafka.group_where(|node| node != 3, "reader", topic, &[9])
    });
    let member = kafka.join(&starved, &strict, Membership::default());
    kafka.kill(3);
    kafka.wait_until_fenced(3);

    let weir = kafka.weir();
    let found = brokers(&weir)["brokers"].take();
    assert_eq!(column(&found, "up"), json!([true, true, false]));
    let table = java::tool_at(kafka.node_address(1), "TopicCommand", &["--describe"]);
    let [replicas, in_sync] =
        ["Replicas:", "Isr:"].map(|it| counts(&table, it)[2].as_u64().unwrap());
    let expected = json!({"address": kafka.node_address(3), "leaders": 0, "replicas": replicas,
        "offline": 1, "under_min_isr": 1, "under_replicated": replicas - 1,
        "held_up": [starved, reader], "held_up_partial": false, "disk_bytes": null});
    assert_has(&found[2], expected);
    assert_eq!(in_sync, 0, "{table}");

    let document = weir.run("lag --json").exits(3).json();
    let row = named(&document["consumers"], "broker 3");
    assert_eq!(row, &document["consumers"][0]);
    assert_has(row, json!({"verdict": "stalled"}));
    assert_says(row, "reason", &format!("{lone}/0.*{strict}/0.*{starved} and {reader}\\."));
    assert!(!row.to_string().contains(&fine), "{row:#}");
    let wait = weir.run("lag --wait-until-caught-up 1ms").exits(1);
    wait.complains(&format!("still waiting for {reader}"));
    let mut console = weir.console("");
    console.resize(80, 24).shows("▸ stalled +broker 3").shows("1 partition offline");
    console.press("8").shows(r"3 +down").quit();

    drop(member);
    let survivors = kafka.survivors();
    [&reader, &starved].into_iter().for_each(|group| survivors.delete_group(group));
    [&lone, &strict].into_iter().for_each(|topic| survivors.delete_topic(topic));
    let document = weir.run("lag --json").exits(0).complains("broker 3 is down").json();
    assert!(items(&document["consumers"]).iter().all(|row| row["name"] != "broker 3"));
    assert_says(&brokers(&weir)["brokers"][2], "reason", "no partition is offline");
}

#[test]
fn a_disk_that_is_nearly_full_is_a_critical_row() {
    let relay = Relay::borrow();
    relay.report_free_bytes(1_000_000);
    let allowing = Weir::connected_to(&relay.url(), "").run("lag --no-age --json");
    assert!(!allowing.stdout.contains("nearly full"), "{allowing}");
    let weir = Weir::with_config(&format!("connections.main.url = '{}'", relay.url()));
    weir.run("check --for 100ms").exits(5).prints("critical +disk-full +broker 1");
    let document = weir.run("lag --no-age --json").json();
    let row = named(&document["consumers"], "broker 1");
    assert_has(row, json!({"verdict": "at-risk"}));
    assert_says(row, "reason", r"nearly full, with 9\d\d.* free \(0%\)");
}

#[test]
fn what_an_old_broker_or_an_acl_withholds_costs_only_its_own_figure() {
    let on_zookeeper = brokers(&Cluster::old(2).weir());
    let expected = json!({"controller": 1, "voters": null, "reassignments": []});
    assert_has(&on_zookeeper["clusters"][0], expected);
    assert_has(&on_zookeeper["brokers"][0], json!({"up": true, "disk_total_bytes": null}));
    assert!(on_zookeeper["brokers"][0]["disk_bytes"].is_u64(), "{on_zookeeper:#}");

    let relay = Relay::posing_as_event_hubs();
    let few_calls = brokers(&Weir::connected_to(&relay.url(), ""));
    assert_has(&few_calls["brokers"][0], json!({"up": true, "disk_bytes": null}));
    assert_has(&few_calls["clusters"][0], json!({"reassignments": null}));
    drop(relay);

    let address = service_variable("WEIR_TEST_KAFKA_SASL_PLAINTEXT");
    let limited = Weir::connected_to(
        &format!("kafka://limited:limited-s3cret@{address}"),
        "properties.security.protocol = 'SASL_PLAINTEXT'",
    );
    assert_has(&brokers(&limited)["brokers"][0], json!({"up": true, "disk_bytes": null}));
    limited.run("brokers").exits(0).prints("needs Describe on the cluster");
    limited.run("lag").complains("may describe only some groups and topics");
    let unlimited = Cluster::shared().weir().run("lag --no-age");
    assert!(!unlimited.stderr.contains("only some"), "{unlimited}");
}

#[test]
fn a_check_of_acls_that_is_not_answered_is_not_taken_for_a_whole_list() {
    let relay = Relay::borrow();
    relay.drop_acl_checks();
    let outcome = Weir::connected_to(&relay.url(), "").run("lag --no-age");
    outcome.complains("whether ACLs hide groups or topics is unknown");
}
