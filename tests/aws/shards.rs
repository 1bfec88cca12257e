//! Layouts, and changing them.

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::aws::kinesis::{MIDDLE, shard};
use crate::support::records::command_of;
use crate::support::weir::{assert_has, assert_says, items, named};

#[test]
fn a_layout_has_the_lineage_and_finds_the_shard_of_a_key() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 2);
    stream.split(0, MIDDLE / 2);
    stream.merge(3, 1);
    stream.change("increase_stream_retention_period", json!({"RetentionPeriodHours": 48}));
    let weir = aws.weir("kinesis", "");

    let streams = weir.run("streams --json").exits(0).json();
    let orders = named(&streams["streams"], "orders");
    assert_has(orders, json!({"partitions": 2, "closed_partitions": 3, "messages": null}));
    assert_eq!(
        (&orders["retention"]["seconds"], &orders["settings"]["mode"]),
        (&json!(172_800.0), &json!("provisioned"))
    );
    let layout = weir.run("layout orders --json").exits(0).json();
    assert_eq!(items(&layout["partitions"]).len(), 5);
    for (shown, listed) in items(&layout["partitions"]).iter().zip(stream.shards()) {
        let mut parents: Vec<_> = ["ParentShardId", "AdjacentParentShardId"]
            .iter()
            .filter_map(|key| listed[key].as_str())
            .collect();
        parents.sort();
        let hashes = &listed["HashKeyRange"];
        let open = listed["SequenceNumberRange"]["EndingSequenceNumber"].is_null();
        let expected = json!({"id": listed["ShardId"], "open": open, "parents": parents, "hash_start": hashes["StartingHashKey"], "hash_end": hashes["EndingHashKey"]});
        assert_has(shown, expected);
    }
    assert!(aws.proxy.take_calls().iter().all(|call| call.action != "GetRecords"));
    for key in ["a", "b", "c", "é"] {
        let found = weir.run(&format!("layout orders --key {key} --json")).exits(0).json();
        assert_eq!(found["key"]["partition"], stream.put(key, "x").0);
    }
}

#[test]
fn a_hot_shard_shows_by_metrics_and_by_a_sample() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 2);
    stream.change(
        "enable_enhanced_monitoring",
        json!({"ShardLevelMetrics": ["IncomingBytes", "IncomingRecords"]}),
    );
    for (number, records, bytes) in [(0, 54_000.0, 60_000.0), (1, 60.0, 15_728_640.0)] {
        let dimensions = [("StreamName", "orders"), ("ShardId", &shard(number))];
        aws.put_metric("AWS/Kinesis", "IncomingRecords", &dimensions, records);
        aws.put_metric("AWS/Kinesis", "IncomingBytes", &dimensions, bytes);
    }
    let weir = aws.weir("kinesis", "");
    let layout = weir.run("layout orders --json").exits(0).json();
    assert_has(
        &layout["partitions"][0],
        json!({"write_per_second": 900.0, "load": 0.9, "hot": true}),
    );
    assert_has(
        &layout["partitions"][1],
        json!({"bytes_per_second": 262_144.0, "load": 0.25, "hot": false}),
    );
    weir.run("layout orders").prints("hot: near 1,000 records/s");
    weir.run("streams").prints("1 shard hot");

    (0..6).for_each(|_| _ = stream.put_at(0, &"x".repeat(100_000 - "placed".len())));
    let sampled = weir.run("layout orders --sample 10m --json").exits(0).json();
    let bytes = sampled["partitions"][0]["bytes_per_second"].as_f64().unwrap();
    assert!((900.0..=1000.0).contains(&bytes), "{bytes}");
    assert_has(&sampled["partitions"][1], json!({"bytes_per_second": 0.0}));
    assert_says(&sampled["partitions"][0], "load_basis", "sample from the last 10m");
}

#[test]
fn a_count_beyond_double_takes_steps() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let weir = aws.weir("kinesis", "");
    weir.run("reshard orders --to 4")
        .exits(0)
        .prints("1 → 2 → 4")
        .prints(r"^before +├─+0─+┤$")
        .prints(r"^after +├(─+┼){3}─+┤$");
    assert_eq!(stream.boundaries(), [0]);
    weir.run("reshard orders --to 4 --execute").exits(0).prints("active with 4 open shards");
    assert_eq!(
        (stream.boundaries().len(), &stream.summary()["StreamStatus"]),
        (4, &json!("ACTIVE"))
    );
    weir.run("reshard orders --to 1 --execute").exits(0).prints("4 → 2 → 1");
    assert_eq!(stream.boundaries(), [0]);
    weir.run("reshard orders --to 2000 --execute").exits(4).complains("11 steps");
    weir.run("reshard orders --to 0").exits(4);
}

#[test]
fn a_split_at_the_median_parts_the_keys_evenly_and_a_merge_joins_neighbours() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    stream.put_rounds(10, 0..2);
    let weir = aws.weir("kinesis", "");
    let plan = weir.run("reshard orders --split 0 --at median --json").exits(0).json();
    weir.run(&command_of(&plan)).exits(0);
    stream.put_rounds(10, 2..3);
    assert_eq!([1, 2].map(|number| stream.records_of(&shard(number)).len()), [5, 5]);

    let median = stream.boundaries()[1];
    weir.run(&format!("reshard orders --split {} --execute", shard(1))).exits(0);
    assert_eq!(stream.boundaries(), [0, (median - 1) / 2 + 1, median]);
    weir.run("reshard orders --merge 3 2 --execute").exits(4).complains("not adjacent");
    weir.run("reshard orders --split 0 --execute").exits(4).complains("is closed");
    weir.run("reshard orders --merge 2 4 --execute").exits(0);
    assert_eq!(stream.boundaries(), [0, (median - 1) / 2 + 1]);
}

#[test]
fn a_reshard_that_cannot_help_or_is_not_allowed_says_so() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    stream.put_rounds(1, 0..3);
    let weir = aws.weir("kinesis", "");
    weir.run("reshard orders --split 0").exits(0).prints("no: the one key \"k0\"");
    weir.run("reshard orders --split 0 --at median").exits(4).complains("fewer than two keys");

    aws.proxy.intercept(|call, _| (call.action == "SplitShard").then(|| (200, json!({}))));
    weir.run("reshard orders --split 0 --execute --timeout 3s")
        .exits(3)
        .complains("not what was planned");
    aws.proxy.behave();
    let mode = json!({"StreamARN": stream.summary()["StreamARN"], "StreamModeDetails": {"StreamMode": "ON_DEMAND"}});
    aws.call("kinesis", "update_stream_mode", mode);
    weir.run("reshard orders --to 2 --execute").exits(4).complains("on-demand");
}
