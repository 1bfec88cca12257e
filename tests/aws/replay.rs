//! Copies within Kinesis, and to and from Kafka.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::aws::kinesis::MIDDLE;
use crate::support::aws::proxy::error;
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{Draft, draft, read, write};
use crate::support::records::{assert_same_by_key, command_of, moment, text};
use crate::support::weir::items;

const QUICK: &str = "shard_reads_per_second = 5";

#[test]
fn a_window_across_a_split_goes_to_kafka_with_its_aggregates_unpacked() {
    let (aws, kafka) = (Aws::new(), Cluster::shared());
    let (stream, topic) = (aws.stream("orders", 1), kafka.topic("copy", 3, &[]));
    stream.put_rounds(5, 0..1);
    let from = moment();
    stream.put_aggregate(&[("k0", "k0:a"), ("k1", "k1:b")]);
    stream.split(0, MIDDLE);
    let expected =
        [vec!["k0:a".to_owned(), "k1:b".to_owned()], stream.put_rounds(5, 1..3)].concat();

    let weir = aws.weir("kinesis", QUICK);
    let line = format!(
        "replay orders --from {from} --into {topic} --into-connection {} --json",
        kafka.url()
    );
    let plan = weir.run(&line).exits(0).json();
    assert_eq!(plan["plan"]["records"], expected.len());
    stream.put_rounds(5, 3..4);
    weir.run(&command_of(&plan)).exits(0);
    let copies = read(&kafka, &topic, 3);
    assert_same_by_key(
        &Vec::from_iter(copies.iter().map(|copy| copy.text().to_owned())),
        &expected,
    );
    assert!(
        copies
            .iter()
            .all(|copy| copy.header_text("weir-source").unwrap().starts_with("orders/shardId-"))
    );
}

#[test]
fn from_kafka_the_plan_names_what_kinesis_cannot_hold() {
    let (aws, kafka) = (Aws::new(), Cluster::shared());
    let (stream, topic) = (aws.stream("orders", 2), kafka.topic("source", 1, &[]));
    let records = [
        draft("a:0").key("a").header("trace", "1"),
        draft("keyless:0"),
        Draft::default().key("tombstone"),
        draft("binary:0").key(b"\xff"),
        draft("a:1").key("a"),
    ];
    write(&kafka, &topic, records);
    let weir = aws.equip(kafka.weir());
    let line = format!("replay {topic} --into orders --into-connection kinesis://us-east-1");
    weir.run(&line)
        .exits(0)
        .prints("headers, which orders cannot hold")
        .prints("without a key gets a random one");
    weir.run(&format!("{line} --keep-times --execute")).exits(4);
    weir.run(&format!("{line} --skip-rejected --execute"))
        .exits(3)
        .prints("tombstone")
        .prints("key is not text");
    assert_same_by_key(&stream.values(), &["a:0", "a:1", "keyless:0"].map(str::to_owned));
}

#[test]
fn a_replay_into_its_own_stream_ends_and_needs_leave_for_several_consumers() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let all = stream.put_rounds(3, 0..2);
    for name in ["one", "two"] {
        aws.call(
            "kinesis",
            "register_stream_consumer",
            json!({"StreamARN": stream.summary()["StreamARN"], "ConsumerName": name}),
        );
    }
    let weir = aws.weir("kinesis", QUICK);
    weir.run("replay orders --into orders --execute").exits(4).complains("--all-consumers");
    weir.run("replay orders --into orders --execute --all-consumers").exits(0);
    assert_same_by_key(&stream.values(), &[all.clone(), all].concat());
}

#[test]
fn order_within_a_key_survives_records_that_fail_one_by_one() {
    let aws = Aws::new();
    let (source, target) = (aws.stream("source", 1), aws.stream("target", 2));
    let all = source.put_rounds(7, 0..8);
    let count = AtomicUsize::new(0);
    aws.proxy.intercept(move |call, pass_on| {
        let records = call.body["Records"].as_array()?;
        if count.fetch_add(1, Ordering::Relaxed) == 0 {
            return error("ProvisionedThroughputExceededException");
        }
        let fails: Vec<_> = records.iter().map(|_| count.fetch_add(1, Ordering::Relaxed).is_multiple_of(3)).collect();
        let kept: Vec<_> = records.iter().zip(&fails).filter(|(_, fails)| !**fails).map(|(record, _)| record).collect();
        let written = if kept.is_empty() { json!([]) } else { pass_on(&json!({"StreamName": "target", "Records": kept})).1["Records"].take() };
        let mut written = items(&written).iter().cloned();
        let throttled =
            json!({"ErrorCode": "ProvisionedThroughputExceededException", "ErrorMessage": "slow down"});
        let result = |fails: &bool| if *fails { throttled.clone() } else { written.next().unwrap() };
        let results: Vec<Value> = fails.iter().map(result).collect();
        Some((200, json!({"FailedRecordCount": records.len() - kept.len(), "Records": results})))
    });
    aws.weir("kinesis", QUICK).run("replay source --into target --execute").exits(0);
    assert_same_by_key(&target.values(), &all);
    assert!(aws.proxy.take_calls().iter().filter(|call| call.action == "PutRecords").count() > 9);
}

#[test]
fn a_copy_that_is_denied_midway_resumes_in_order() {
    let aws = Aws::new();
    let (source, target) = (aws.stream("source", 1), aws.stream("target", 1));
    let mut all = source.put_rounds(2, 0..3);
    source.split(0, MIDDLE);
    all.extend(source.put_rounds(2, 3..5));
    let count = AtomicUsize::new(0);
    aws.proxy.intercept(move |call, _| {
        error("AccessDeniedException")
            .filter(|_| call.action == "PutRecords" && count.fetch_add(1, Ordering::Relaxed) == 2)
    });
    let weir = aws.weir("kinesis", QUICK);
    let stopped = weir
        .run("replay source --into target --execute --json")
        .exits(3)
        .complains("kinesis:PutRecords was denied");
    assert_same_by_key(&target.values(), &all[..4]);
    weir.run(&format!("resume {} --execute", text(&stopped.json()["receipt"]["id"]))).exits(0);
    assert_same_by_key(&target.values(), &all);
}
