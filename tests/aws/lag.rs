//! Lag, from lease tables and from CloudWatch.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::Background;
use crate::support::aws::Aws;
use crate::support::aws::kinesis::{MIDDLE, shard};
use crate::support::weir::{assert_has, assert_says, items, named};

fn now() -> f64 {
    Timestamp::now().as_millisecond() as f64 / 1000.0
}

fn owned() -> Value {
    json!({"leaseOwner": {"S": "w1"}})
}

#[test]
fn age_is_that_of_the_first_record_beyond_each_checkpoint() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 3);
    let done = stream.put_at(0, "done");
    let only = stream.put_at(u128::MAX, "done too");
    std::thread::sleep(Duration::from_secs(2));
    stream.put_at(0, "unread");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &done, json!({}));
    aws.put_lease("app", &shard(1), "LATEST", json!({}));
    aws.put_lease("app", &shard(2), &only, json!({}));
    aws.put_lease("app", "Leader", "-", json!({"entityType": {"S": "LEADER"}}));
    let written = stream.records_of(&shard(0))[1]["ApproximateArrivalTimestamp"].as_f64().unwrap();

    let (leases, earliest) = (aws.leases("app"), now());
    let lag = aws.weir("kinesis", "").run("lag app --stream orders --json").exits(3).json();
    let app = named(&lag["consumers"], "app");
    assert_has(
        app,
        json!({"messages": null, "partial": true, "members": [], "age_precision": "at-least"}),
    );
    let [behind, unknown, current] = items(&app["partitions"]) else { panic!("{app:#}") };
    let age = behind["age_seconds"].as_f64().unwrap();
    assert!((earliest - written - 0.01..=now() - written).contains(&age), "{age}");
    assert_has(behind, json!({"id": shard(0), "position": done, "age_clock": "broker"}));
    assert_says(unknown, "error", "has not checkpointed");
    assert_has(current, json!({"age_seconds": 0.0, "verdict": "ok"}));
    assert_eq!(aws.leases("app"), leases);
}

#[test]
fn the_rest_of_an_aggregate_is_unread_and_a_child_waits_for_its_parent() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let (_, packed) = stream.put_aggregate(&[("a", "0"), ("b", "1"), ("c", "2")]);
    stream.split(0, MIDDLE);
    stream.put_at(0, "in the child");
    let key = format!("{}:orders:1:{}", aws.account, shard(0));
    for (table, part) in [("midway", "1"), ("through", "2")] {
        aws.lease_table(table);
        aws.put_lease(table, &key, &packed, json!({"checkpointSubSequenceNumber": {"N": part}}));
    }

    let weir = aws.weir("kinesis", "");
    let lag = weir.run("lag --json").exits(0).json();
    let shards = |name| items(&named(&lag["consumers"], name)["partitions"]);
    assert!(shards("midway")[0]["age_seconds"].as_f64() > Some(0.0));
    assert_has(
        &shards("through")[0],
        json!({"age_seconds": 0.0, "position": format!("{packed}.2")}),
    );
    assert_says(&shards("midway")[1], "note", "waits for its parent shardId-0+$");
    assert!(shards("midway")[1]["age_seconds"].as_f64() > Some(0.0));
    let unread = weir.run("read orders --consumer midway").exits(0);
    assert_eq!(crate::support::records::values(&unread), ["2", "in the child"]);
}

#[test]
fn only_a_counter_that_moves_is_a_live_worker() {
    let aws = Arc::new(Aws::new());
    let stream = aws.stream("orders", 1);
    stream.put("k", "unread");
    stream.split(0, MIDDLE);
    stream.put_at(0, "waiting");
    for table in ["hung", "dead"] {
        aws.lease_table(table);
        aws.put_lease(table, &shard(0), "TRIM_HORIZON", owned());
    }
    let renewing = aws.clone();
    let _worker = Background::repeat(move |elapsed| {
        let counter = json!({"leaseOwner": {"S": "w1"}, "leaseCounter": {"N": elapsed.as_millis().to_string()}});
        renewing.put_lease("hung", &shard(0), "TRIM_HORIZON", counter);
        std::thread::sleep(Duration::from_millis(300));
    });
    let config = "applications = { hung = { stream = 'orders' }, dead = { stream = 'orders', failover = '2s' } }
        [watch]\ninterval = '1s'\n[health]\nmax_age = '1s'\nstall_after_over_budget = '2s'";
    let weir = aws.weir("kinesis", config);

    let glance = weir.run("lag dead --json").exits(0).json();
    assert_has(&glance["consumers"][0], json!({"members_precision": "at-most"}));
    let lag = weir.run("lag --for 8s --json").exits(0).json();
    let (hung, dead) = (named(&lag["consumers"], "hung"), named(&lag["consumers"], "dead"));
    assert_has(
        hung,
        json!({"verdict": "stalled", "members_precision": "exact", "worst_partition": shard(0)}),
    );
    assert_has(&hung["partitions"][0], json!({"owner": "w1"}));
    assert_has(&hung["partitions"][1], json!({"verdict": "behind"}));
    assert_has(dead, json!({"verdict": "stopped", "members": []}));
    assert_says(dead, "reason", "w1 has had no heartbeat");
    let left = dead["expires_in_seconds"].as_f64().unwrap() + dead["age_seconds"].as_f64().unwrap();
    assert!((left - 86_400.0).abs() < 1.0, "{left}");
}

#[test]
fn a_guessed_stream_is_labelled_and_an_ambiguous_one_is_not_guessed() {
    let aws = Aws::new();
    aws.stream("first", 1).put("k", "other");
    // The emulator gives streams of the same second the same sequence numbers.
    std::thread::sleep(Duration::from_secs(1));
    let (_, sequence) = aws.stream("second", 1).put("k", "done");
    aws.table("customers", "id");
    for (table, checkpoint) in [("proven", sequence.as_str()), ("fresh", "TRIM_HORIZON")] {
        aws.lease_table(table);
        aws.put_lease(table, &shard(0), checkpoint, json!({}));
    }

    let weir = aws.weir("kinesis", "");
    let lag = weir.run("lag --json").exits(3).json();
    assert_eq!(items(&lag["consumers"]).len(), 2);
    let (proven, fresh) = (named(&lag["consumers"], "proven"), named(&lag["consumers"], "fresh"));
    assert_has(proven, json!({"stream": "second", "verdict": "ok"}));
    assert_says(proven, "reason", "its stream is a guess");
    assert_has(fresh, json!({"stream": null, "verdict": "unknown", "age_seconds": null}));
    assert_says(fresh, "reason", "one of first and second; name it.*--stream");

    let wrong = weir.run("lag proven --stream first --json").exits(3).json();
    assert_has(&wrong["consumers"][0], json!({"verdict": "unknown", "age_seconds": null}));
    weir.run("lag provn").exits(1).complains("Did you mean \"proven\"");
}

#[test]
fn functions_and_fan_out_consumers_go_by_cloudwatch() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    for name in ["search", "silent"] {
        let consumer = json!({"StreamARN": stream.summary()["StreamARN"], "ConsumerName": name});
        aws.call("kinesis", "register_stream_consumer", consumer);
    }
    aws.map_function("enrich", "orders", None);
    aws.put_metric("AWS/Lambda", "IteratorAge", &[("FunctionName", "enrich")], 900_000.0);
    let dimensions = [("StreamName", "orders"), ("ConsumerName", "search")];
    aws.put_metric("AWS/Kinesis", "SubscribeToShardEvent.MillisBehindLatest", &dimensions, 1500.0);

    let weir = aws.weir("kinesis", "");
    let lag = weir.run("lag --json").exits(3).json();
    let enrich = named(&lag["consumers"], "enrich");
    assert_has(
        enrich,
        json!({"kind": "function", "verdict": "behind", "age_seconds": 900.0, "age_precision": "approximate"}),
    );
    assert_says(enrich, "reason", r"CloudWatch's sample from [23]m \d\ds ago");
    assert_has(named(&lag["consumers"], "search"), json!({"verdict": "ok", "age_seconds": 1.5}));
    assert_has(
        named(&lag["consumers"], "silent"),
        json!({"verdict": "unknown", "age_seconds": null}),
    );
    assert!(aws.proxy.take_calls().iter().all(|call| call.action != "GetRecords"));

    weir.run("layout orders").exits(0).prints("fan-out consumers=search, silent");
    weir.run("seek enrich --to-earliest")
        .exits(4)
        .complains("Lambda function.*every consumer of orders");
}
