//! A sink connector that tolerates errors, on the real worker.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::shop::{PARTITIONS, Shop};
use crate::support::connect::Connector;
use crate::support::kafka::drafts::{Draft, read};
use crate::support::wait_until;
use crate::support::weir::{assert_has, assert_says};

const ORDERS: [&str; 3] = ["{broken 0", "oops 1", r#"{"schemaless": 2}"#];

#[test]
fn what_a_converter_refused_is_explained_and_goes_back_to_a_mended_sink() {
    let (shop, directory) = (Shop::new("TOPIC-dlq"), TempDir::new().unwrap());
    let file = directory.path().join("orders");
    let mut settings = json!({
        "connector.class": "org.apache.kafka.connect.file.FileStreamSinkConnector",
        "topics": shop.topic,
        "file": file,
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "true",
        "errors.tolerance": "all",
        "errors.deadletterqueue.topic.name": shop.queue,
        "errors.deadletterqueue.context.headers.enable": "true",
    });
    shop.order(&ORDERS);
    // With the group's name in its own, the connector's group is deleted with the shop.
    let sink = Connector::new(&shop.group, &settings);
    shop.wait_for_letters(3);
    let letter = shop.letter("oops 1");
    let facts = json!({
        "convention": "kafka-connect", "stream": shop.topic, "partition": "1", "offset": "1",
        "consumer": sink.name, "error": "org.apache.kafka.connect.errors.DataException",
    });
    assert_has(&letter, facts);
    assert_says(&letter, "message", "serialization error");
    let causes = shop.weir.run(&format!("dlq causes {}", shop.queue)).exits(0);
    causes.prints("3 records, 2 causes").prints("Times are those of the records that failed");

    shop.redrive(&format!("--key key-1 --consumer {} --keep-times", sink.name));
    shop.wait_for_letters(4);
    assert_has(&shop.letter("oops 1"), json!({"stream": shop.topic, "offset": "3"}));

    // A task opens its file when it starts, so a new file shows that the new settings are in use.
    let mended = directory.path().join("mended");
    settings["file"] = json!(mended);
    settings["value.converter"] = json!("org.apache.kafka.connect.storage.StringConverter");
    sink.call("PUT", "config", &settings);
    wait_until("the mended task", || mended.exists());
    shop.redrive("--keep-times");
    wait_until("the orders in the file", || {
        let text = fs::read_to_string(&mended).unwrap();
        ORDERS.iter().all(|order| text.lines().any(|line| line == *order))
    });

    let mut copies = read(&shop.kafka, &shop.topic, PARTITIONS).split_off(4);
    copies.iter_mut().for_each(|copy| copy.headers.retain(|(name, _)| !name.starts_with("weir-")));
    let originals: [Draft; 3] = ORDERS.map(|order| shop.draft(order));
    assert!(copies.len() == 3 && originals.iter().all(|it| copies.contains(it)), "{copies:?}");
}
