//! Figures that AWS gives late, in part or not at all.

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::aws::kinesis::shard;
use crate::support::records::values;
use crate::support::weir::{assert_has, assert_says, items, named};

const AGE: &str = "ApproximateAgeOfOldestMessage";

#[test]
fn a_function_that_has_stopped_reporting_is_behind_by_what_was_written_since() {
    let aws = Aws::new();
    for (function, stream, minutes) in [("stopped", "busy", 70), ("idle", "quiet", 12)] {
        aws.stream(stream, 1);
        aws.map_function(function, stream, None);
        let dimensions = [("FunctionName", function)];
        aws.put_metric_ago("AWS/Lambda", "IteratorAge", &dimensions, 200.0, minutes * 60);
    }
    for minutes in [71, 52, 20, 3] {
        let stream = [("StreamName", "busy")];
        aws.put_metric_ago("AWS/Kinesis", "IncomingRecords", &stream, 10.0, minutes * 60);
    }

    let lag = aws.weir("kinesis", "").run("lag --json").exits(3).json();
    let (stopped, idle) = (named(&lag["consumers"], "stopped"), named(&lag["consumers"], "idle"));
    assert_has(stopped, json!({"verdict": "behind", "age_precision": "at-least"}));
    let minutes = stopped["age_seconds"].as_f64().unwrap() / 60.0;
    assert!((47.0..=53.0).contains(&minutes), "{stopped:#}");
    assert_says(stopped, "reason", "though records have been written since");
    assert_has(idle, json!({"verdict": "unknown", "age_seconds": null}));
    assert_says(idle, "reason", "last reported .* ago, and it may be idle or stopped");
}

#[test]
fn a_function_on_another_accounts_stream_is_not_shown_on_its_namesake() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    let foreign = "arn:aws:kinesis:us-east-1:999999999999:stream/orders";
    let mapping = json!({"FunctionArn": aws.arn("lambda", "function:enrich"), "EventSourceArn": foreign, "State": "Enabled"});
    aws.proxy.intercept(move |call, _| {
        let listing = json!({"EventSourceMappings": [mapping]});
        (call.action == "event-source-mappings").then_some((200, listing))
    });
    let lag = aws.weir("kinesis", "").run("lag --json").json();
    assert_has(named(&lag["consumers"], "enrich"), json!({"stream": foreign}));
}

#[test]
fn a_standard_queues_age_is_a_lower_bound_and_its_expiry_is_foreseen() {
    let aws = Aws::new();
    let orders = aws.queue("orders", None);
    orders.call("set_queue_attributes", json!({"Attributes": {"MessageRetentionPeriod": "3600"}}));
    orders.send(["poison"]);
    aws.put_metric("AWS/SQS", AGE, &[("QueueName", "orders")], 3000.0);
    let weir = aws.weir("sqs", "");
    let lag = weir.run("lag --json").exits(0).json();
    let row = named(&lag["consumers"], "orders");
    assert_has(
        row,
        json!({"age_seconds": 3000.0, "age_precision": "at-least", "verdict": "at-risk"}),
    );
    assert_says(row, "reason", "excludes messages that were received three times");
    // The message has aged by the 150 seconds since the sample.
    assert!(row["expires_in_seconds"].as_f64().unwrap() <= 450.0, "{row:#}");
    weir.run("read orders").exits(0).prints("drops out of\\s+ApproximateAgeOfOldestMessage");
}

#[test]
fn a_metric_that_cloudwatch_failed_to_fetch_is_not_taken_for_one_without_samples() {
    let aws = Aws::new();
    aws.queue("orders", None).send(["waiting"]);
    aws.proxy.intercept(|call, _| {
        let result =
            json!({"Id": "m0", "StatusCode": "InternalError", "Timestamps": [], "Values": []});
        (call.action == "GetMetricData").then(|| (200, json!({"MetricDataResults": [result]})))
    });
    let lag = aws.weir("sqs", "").run("lag --json").exits(3).json();
    assert_says(named(&lag["consumers"], "orders"), "reason", r"failed .*\(InternalError\)");
}

#[test]
fn queues_on_a_stream_are_pointed_out_and_a_stream_that_ignores_keys_places_none() {
    let aws = Aws::new();
    aws.stream("orders", 2);
    aws.proxy.intercept(|call, pass_on| {
        let is_summary = call.action == "DescribeStreamSummary";
        let (status, mut answer) = is_summary.then(|| pass_on(&call.body))?;
        answer["StreamDescriptionSummary"]["QueueCount"] = 2.into();
        answer["StreamDescriptionSummary"]["RecordDistributionStrategy"] = "AUTO".into();
        Some((status, answer))
    });
    let weir = aws.weir("kinesis", "");
    weir.run("lag").exits(0).complains("cannot see the backlog .* of 2 queues of orders");
    weir.run("layout orders --key k").exits(2).complains("orders ignores keys");
    aws.stream("source", 1).put_at(0, "one");
    weir.run("replay source --from -1h --into orders --execute")
        .exits(4)
        .prints("AUTO strategy")
        .complains("also has 2 queues.*--all-consumers");
}

#[test]
fn the_lease_table_of_a_dynamodb_stream_is_pointed_out_and_is_no_unknown_row() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    aws.lease_table("indexer");
    aws.put_lease("indexer", "shardId-00000001700000000000-1a2b3c4d", "TRIM_HORIZON", json!({}));
    let weir = aws.weir("kinesis", "");
    let lag =
        weir.run("lag --json").exits(0).complains("(?i)indexer reads a DynamoDB stream").json();
    assert_eq!(items(&lag["consumers"]).len(), 0);
    weir.run("lag indexer").exits(3).prints("reads a DynamoDB stream");
}

#[test]
fn an_application_whose_workers_have_not_been_seen_alive_says_so() {
    let aws = Aws::new();
    aws.stream("orders", 1).put("k", "unread");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), "TRIM_HORIZON", json!({"leaseOwner": {"S": "w1"}}));
    let lag = aws.weir("kinesis", "").run("lag app --stream orders --json").exits(0).json();
    assert_says(named(&lag["consumers"], "app"), "reason", "no worker has been seen alive yet");
}

/// Plays a shard without records, in which each empty page covers five minutes.
fn play_empty_pages(aws: &Aws) {
    let position = Mutex::new(0.0);
    aws.proxy.intercept(move |call, _| {
        let (now, mut position) = (Timestamp::now().as_second() as f64, position.lock());
        let answer: Value = match &*call.action {
            "GetShardIterator" => {
                *position = call.body["Timestamp"].as_f64().unwrap_or(now - 86_400.0);
                json!({"ShardIterator": "made-up"})
            }
            "GetRecords" => {
                *position = now.min(*position + 300.0);
                let behind = ((now - *position) * 1000.0) as u64;
                json!({"Records": [], "NextShardIterator": "made-up", "MillisBehindLatest": behind})
            }
            _ => return None,
        };
        Some((200, answer))
    });
}

#[test]
fn a_read_of_a_quiet_shard_ends_with_its_window_and_not_at_the_tip() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    play_empty_pages(&aws);
    let read = aws.weir("kinesis", "").run("read orders --from '60m ago' --to '56m ago'").exits(0);
    assert_eq!(values(&read), [""; 0]);
    let calls = aws.proxy.take_calls();
    assert_eq!(calls.iter().filter(|call| call.action == "GetRecords").count(), 2);
}

#[test]
fn a_read_that_gets_only_empty_pages_keeps_to_the_timeout_and_says_how_much_is_left() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    play_empty_pages(&aws);
    let read = aws.weir("kinesis", "").run("read orders --timeout 1s").exits(1);
    read.complains(r"only empty pages of shardId-0+ for \d+s, with the last 23h");
}
