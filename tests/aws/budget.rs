//! What watching costs an account, counted at the proxy.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::aws::kinesis::shard;
use crate::support::aws::proxy::{Call, error};
use crate::support::weir::{assert_has, assert_says, items, named};

fn calls_of(aws: &Aws, action: &str) -> Vec<Call> {
    aws.proxy.take_calls().into_iter().filter(|call| call.action == action).collect()
}

#[test]
fn many_streams_are_described_within_the_accounts_quota() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    let names = Vec::from_iter((0..30).map(|number| format!("stream-{number:02}")));
    let (accepted, answers) = (Mutex::new(vec![]), Mutex::new(HashMap::new()));
    aws.proxy.intercept(move |call, pass_on| {
        if call.action == "ListStreams" {
            return Some((200, json!({"StreamNames": names, "HasMoreStreams": false})));
        }
        if call.action == "DescribeStreamSummary" {
            let mut accepted = accepted.lock();
            accepted.retain(|at| call.at.duration_since(*at) < Duration::from_secs(1));
            if accepted.len() >= 20 {
                return error("LimitExceededException");
            }
            accepted.push(call.at);
        }
        // The emulator is asked once, since it is slow enough to keep any client within the quota.
        call.body.get("StreamName")?;
        let of_orders = || pass_on(&json!({"StreamName": "orders"}));
        Some(answers.lock().entry(call.action.clone()).or_insert_with(of_orders).clone())
    });
    let weir = aws.weir("kinesis", "");
    assert_eq!(items(&weir.run("streams --json").exits(0).json()["streams"]).len(), 30);
    let calls = calls_of(&aws, "DescribeStreamSummary");
    let took = calls[calls.len() - 1].at - calls[0].at;
    assert!(calls.len() == 30 && took >= Duration::from_secs(2), "{} in {took:?}", calls.len());
}

#[test]
fn a_throttled_description_is_called_throttling() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    aws.proxy.intercept(|call, _| {
        error("LimitExceededException").filter(|_| call.action == "DescribeStreamSummary")
    });
    let weir = aws.weir("kinesis", "");
    weir.run("layout orders").exits(1).complains("DescribeStreamSummary is being throttled");
}

#[test]
fn a_read_asks_for_two_records_until_it_knows_their_size() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    (0..6).for_each(|_| _ = stream.put("k", "x".repeat(150_000)));
    let read = aws.weir("kinesis", "").run("read orders").exits(0);
    assert_eq!(read.lines().len(), 6);
    let reads = calls_of(&aws, "GetRecords");
    assert!(reads.iter().all(|call| call.body["Limit"] == 2), "{reads:#?}");
}

#[test]
fn the_probes_of_all_shards_together_keep_to_the_byte_budget() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 8);
    aws.lease_table("app");
    for number in 0..8 {
        stream.put_at(((number as u128) << 125) + (1 << 120), &"x".repeat(100_000));
        aws.put_lease("app", &shard(number), "TRIM_HORIZON", json!({}));
    }
    let config = "applications.app.stream = 'orders'\n[watch]\nage_bytes_per_second = 30_000";
    let lag = aws.weir("kinesis", config).run("lag app --json --timeout 4s").exits(3).json();
    // Four seconds' worth is there at the start, four more are earned, and the last may overrun.
    let reads = calls_of(&aws, "GetRecords").len();
    assert!((1..=3).contains(&reads), "{reads} records of 100 KB");
    assert_says(named(&lag["consumers"], "app"), "reason", "waits for weir's byte budget");
}

/// Gives its row after some seconds, and how often its table was scanned. The proxy adds finished
/// leases, so that it has 250.
fn watch_a_large_table(billing: Value) -> (Value, usize) {
    let aws = Aws::new();
    aws.stream("orders", 1).put("k", "unread");
    let mut table = json!({
        "TableName": "app",
        "KeySchema": [{"AttributeName": "leaseKey", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "leaseKey", "AttributeType": "S"}],
    });
    table.as_object_mut().unwrap().extend(billing.as_object().unwrap().clone());
    aws.call("dynamodb", "create_table", table);
    aws.put_lease("app", &shard(0), "TRIM_HORIZON", json!({"leaseOwner": {"S": "w1"}}));
    aws.proxy.intercept(|call, pass_on| {
        let (status, mut page) = (call.action == "Scan").then(|| pass_on(&call.body))?;
        let finished = |number| {
            json!({"leaseKey": {"S": shard(number)}, "checkpoint": {"S": "SHARD_END"}, "leaseCounter": {"N": "1"}})
        };
        page["Items"].as_array_mut().unwrap().extend((1..250).map(finished));
        Some((status, page))
    });
    let config = "applications.app.stream = 'orders'\n[watch]\ninterval = '1s'\n\
                  [health]\nstall_after = '3s'";
    let lag = aws.weir("kinesis", config).run("lag app --for 6s --json").exits(0).json();
    (named(&lag["consumers"], "app").clone(), calls_of(&aws, "Scan").len())
}

#[test]
fn a_provisioned_table_is_scanned_seldom_and_its_lag_says_so() {
    let units = json!({"ReadCapacityUnits": 5, "WriteCapacityUnits": 5});
    let (row, scans) = watch_a_large_table(json!({"ProvisionedThroughput": units}));
    assert_eq!(scans, 1);
    assert_has(&row, json!({"age_precision": "approximate", "verdict": "ok"}));
    assert_says(&row, "reason", r"based on a scan of its lease table \d+s ago");
}

#[test]
fn a_table_that_is_on_demand_is_scanned_each_round() {
    let (row, scans) = watch_a_large_table(json!({"BillingMode": "PAY_PER_REQUEST"}));
    assert!(scans >= 3, "{scans}");
    assert_has(&row, json!({"age_precision": "exact", "verdict": "stalled"}));
}

#[test]
fn watching_a_queue_costs_a_small_request_every_four_seconds() {
    let aws = Aws::new();
    aws.queue("orders", None).send(["x".repeat(200_000)]);
    aws.put_metric("AWS/SQS", "ApproximateAgeOfOldestMessage", &[("QueueName", "orders")], 1.0);
    aws.weir("sqs", "[watch]\ninterval = '200ms'").run("lag --for 2s").exits(0);
    let calls = aws.proxy.take_calls();
    let of = |action| Vec::from_iter(calls.iter().filter(|call| call.action == action));
    assert_eq!((of("ListQueues").len(), of("GetMetricData").len()), (1, 1));
    let described = of("GetQueueAttributes");
    assert!(described.len() <= 2, "{described:#?}");
    assert!(!items(&described[0].body["AttributeNames"]).contains(&json!("All")));
    let bytes = aws.proxy.bytes_answered();
    assert!(bytes < 5000, "{bytes}");
}
