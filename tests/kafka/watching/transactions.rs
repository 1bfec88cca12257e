//! `weir transactions`, and a consumer that one holds back.

use serde_json::{Value, json};

use super::lag;
use crate::support::console::ENTER;
use crate::support::kafka::{Cluster, Membership, java};
use crate::support::weir::{Weir, assert_has, assert_says, items};
use crate::support::{HOUR, wait_until};

/// The open transaction that has written to the topic, if there is one.
fn open_on(weir: &Weir, topic: &str) -> Option<Value> {
    // Another test's topic may be a gap, as it comes or goes.
    let document = weir.run("transactions --json").json();
    let mut all = items(&document["transactions"]).iter();
    all.find(|it| it["partitions"][0]["stream"] == topic).cloned()
}

fn tool(kafka: &Cluster, arguments: &[&str]) -> String {
    java::tool_at(&kafka.address, "TransactionsCommand", arguments)
}

fn run_abort_command(kafka: &Cluster, transaction: &Value) {
    let words = shlex::split(transaction["abort_commands"][0].as_str().unwrap()).unwrap();
    assert_eq!(words[..3], ["kafka-transactions.sh", "--bootstrap-server", &kafka.address]);
    tool(kafka, &Vec::from_iter(words[3..].iter().map(String::as_str)));
}

#[test]
fn an_open_transaction_is_as_kafkas_tool_says_and_the_printed_command_ends_it() {
    for kafka in [Cluster::shared(), Cluster::old(3)] {
        let topic = kafka.topic("ledger", 1, &[]);
        kafka.write(&topic, 0, 4, HOUR);
        let group = kafka.group_at("books", &topic, &[4]);
        let _open = kafka.write_in_transaction(&topic, 3, HOUR);
        let _member = kafka.join(&group, &topic, Membership::default());
        let weir = kafka.weir();

        let found = open_on(&weir, &topic).unwrap();
        let id = found["transactional_id"].as_str().unwrap();
        let table = tool(&kafka, &["describe", "--transactional-id", id]);
        let expected = &java::rows(&table, "CoordinatorId")[0];
        let number = |heading: &str| expected[heading].parse::<u64>().unwrap();
        assert_eq!(expected["TopicPartitions"], format!("{topic}-0"));
        let partitions = json!([{"stream": topic, "partition": "0", "first_offset": "4"}]);
        assert_has(&found, json!({"producer_id": number("ProducerId"), "partitions": partitions}));
        assert_eq!(found["timeout_seconds"], number("TransactionTimeoutMs") as f64 / 1000.0);
        // The age is the transaction's own, and not that of its records.
        let age = found["age_seconds"].as_f64().unwrap();
        assert!(age > 0.0 && age * 1000.0 < number("TransactionDurationMs") as f64, "{table}");

        let producer = number("ProducerId");
        let held = format!("{id}, producer {producer}, open for .*, with a timeout of 10m");
        assert_says(&lag(&weir, &group, "", 0), "reason", &held);
        weir.run("transactions").prints(&format!("{id} .* {topic}/0 at 4")).prints("Flink");
        weir.run("check --for 100ms").exits(5).prints(&format!("open-transaction +{group}"));
        let mut console = weir.console("");
        console.shows("Triage").press(&format!("/{group}{ENTER}")).shows("open transaction");
        console.press("X").shows(&format!("{id} .* {topic}/0")).shows("Flink").quit();

        run_abort_command(&kafka, &found);
        wait_until("the transaction to end", || open_on(&weir, &topic).is_none());
        assert_eq!(kafka.records(&topic, 0).len(), 4);
    }
}

#[test]
fn kafka_2_tells_the_producer_and_the_offset_and_the_first_record_tells_the_age() {
    let kafka = Cluster::old(2);
    let topic = kafka.topic("ledger", 1, &[]);
    kafka.write(&topic, 0, 4, HOUR);
    let _open = kafka.write_in_transaction(&topic, 3, HOUR);
    let found = open_on(&kafka.weir(), &topic).unwrap();

    let table = tool(&kafka, &["describe-producers", "--topic", &topic, "--partition", "0"]);
    let producers = java::rows(&table, "ProducerId");
    let expected = producers.iter().find(|it| it["CurrentTransactionStartOffset"] == "4").unwrap();
    assert_eq!(found["producer_id"].to_string(), expected["ProducerId"]);
    let unknown = json!({"transactional_id": null, "timeout_seconds": null});
    assert_has(&found, unknown);
    assert_has(&found, json!({"age_precision": "approximate"}));
    assert!(found["age_seconds"].as_f64() > Some(3599.0), "{found:#}");
    assert_says(&found, "note", "only in Kafka 3.0 or later");
}
