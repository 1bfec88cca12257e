//! Seeks, judged by what a real KCL worker is then given.

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::aws::kcl::Worker;
use crate::support::aws::kinesis::{MIDDLE, shard};
use crate::support::records::{assert_same_by_key, moment, text};
use crate::support::wait_until;
use crate::support::weir::{assert_has, named};

const APPLICATION: &str = "[connections.main.applications.app]\nfailover = '4s'";

fn rewind_across_a_split(major: u8, mode: &str) {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let before = stream.put_rounds(6, 0..2);
    let time = moment();
    // KCL must deliver the first part of the first record too.
    stream.put_aggregate(&[("k0", "k0:a"), ("k1", "k1:b")]);
    let mut after = vec!["k0:a".to_owned(), "k1:b".to_owned()];
    after.extend(stream.put_rounds(6, 2..4));
    // The emulator's shard filters are wrong after a split, so KCL must have its first lease by then.
    let worker = Worker::start(&aws, major, "app", "orders", mode);
    worker.wait_for(1);
    stream.split(0, MIDDLE);
    after.extend(stream.put_rounds(6, 4..6));
    worker.wait_for(before.len() + after.len());
    let weir = aws.weir("kinesis", APPLICATION);
    wait_until("it to be caught up and alive", || {
        let lag = weir.run("lag app --stream orders --for 2s --json").json();
        let app = named(&lag["consumers"], "app");
        app["age_seconds"] == 0.0 && app["details"]["heartbeat"] == "seen"
    });

    let seek = format!("seek app --stream orders --to-time {time} --execute");
    let found = aws.checkpoints("app");
    weir.run(&seek).exits(4).complains("worker-1");
    assert_eq!(aws.checkpoints("app"), found);

    // As KCL's own clean-up would, minutes later.
    let parent = &found.first().filter(|(key, _)| key.ends_with(&shard(0))).unwrap().0;
    aws.call(
        "dynamodb",
        "delete_item",
        json!({"TableName": "app", "Key": {"leaseKey": {"S": parent}}}),
    );
    let mut waiting = weir.spawn(&format!("{seek} --wait --json"));
    waiting.says("Waiting for worker-1");
    drop(worker);
    assert_has(&waiting.wait().exits(0).json()["receipt"], json!({"status": "applied"}));

    // A leader that was killed holds its lock for two minutes.
    for table in aws.call("dynamodb", "list_tables", json!({}))["TableNames"].as_array().unwrap() {
        let key = if table == "app" { "leaseKey" } else { "key" };
        if !text(table).ends_with("Stats") {
            aws.call(
                "dynamodb",
                "delete_item",
                json!({"TableName": table, "Key": {key: {"S": "Leader"}}}),
            );
        }
    }
    let worker = Worker::start(&aws, major, "app", "orders", mode);
    worker.wait_for(after.len());
    let records = worker.records();
    assert_same_by_key(&records, &after);
    assert_eq!(records[..14], after[..14], "all of the parent comes first");
}

#[test]
fn kcl_2_reprocesses_exactly_from_the_time() {
    rewind_across_a_split(2, "single");
}

#[test]
fn kcl_3_reprocesses_exactly_from_the_time() {
    rewind_across_a_split(3, "single");
}

#[test]
fn kcl_3_with_several_streams_reprocesses_exactly_from_the_time() {
    rewind_across_a_split(3, "multi");
}

#[test]
fn a_skip_across_a_split_and_a_merge_leaves_only_what_comes_later() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let (_, first) = stream.put("k0", "k0:0");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &first, json!({}));
    stream.put_rounds(4, 1..2);
    stream.split(0, MIDDLE);
    stream.put_rounds(4, 2..3);
    stream.merge(1, 2);
    stream.put_aggregate(&[("k0", "k0:3"), ("k1", "k1:3")]);

    aws.weir("kinesis", APPLICATION)
        .run("seek app --to-latest --execute")
        .exits(0)
        .prints("never read");
    let later = stream.put_rounds(4, 4..5);
    let worker = Worker::start(&aws, 2, "app", "orders", "single");
    worker.wait_for(later.len());
    assert_eq!(worker.records(), later);
}
