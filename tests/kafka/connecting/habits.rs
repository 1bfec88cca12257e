//! Command lines from Kafka's own tools.

use super::backlog;
use crate::support::kafka::Cluster;
use crate::support::service_variable;
use crate::support::weir::{Weir, named};

#[test]
fn the_lines_that_list_and_describe_work() {
    let (kafka, weir) =
        (Cluster::shared(), Weir::with_config("[connections.other]\nurl = 'demo://'"));
    let (topic, group) = backlog(&kafka, "orders");
    weir.write_file("admin.properties", "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=weir\nsasl.password=weir-s3cret");
    let server = service_variable("WEIR_TEST_KAFKA_SASL_PLAINTEXT");
    let json = |line: &str| {
        let flags = format!(
            "--bootstrap-server SASL_PLAINTEXT://{server} --command-config admin.properties"
        );
        weir.run(&format!("{line} {flags} --json")).json()
    };
    named(&json("topics --list")["streams"], &topic);
    assert_eq!(json(&format!("topics --describe --topic {topic}"))["partitions"][0]["end"], "10");
    for line in [
        "groups --list",
        "groups --describe --all-groups",
        &format!("groups --describe --group {group}"),
    ] {
        let document = json(&format!("{line} --no-age"));
        assert_eq!(named(&document["consumers"], &group)["messages"], 7);
        assert!(!document.to_string().contains("\"other\""), "the config's connection was asked");
    }
}

#[test]
fn the_others_get_the_command_that_does_their_job() {
    let weir = Weir::with_config("");
    for (line, hint) in [
        ("groups --group billing --reset-offsets --to-earliest", "weir seek GROUP"),
        ("seek billing --to-datetime 2026-12-25T14:05:00.000", "--to-time TIME"),
        ("topics --alter --topic orders", "weir reshard TOPIC"),
        ("topics --create", "does not create or delete"),
        ("read --topic orders", "weir read TOPIC"),
        ("read orders --from-beginning", "from its start"),
        ("consume orders", "weir read TOPIC"),
        ("topics --zookeeper=zk:2181", "--bootstrap-server HOST:PORT"),
        ("lag kafka://me:s3cret@broker", "weir lag -c kafka://HOST"),
        ("group", "`weir groups`"),
    ] {
        weir.run(line).exits(2).complains(hint);
    }
}
