//! What CloudWatch tells of the time before weir was started.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::MINUTE;
use crate::support::aws::Aws;
use crate::support::history::{assert_began, assert_near, source_problem};
use crate::support::weir::assert_has;

/// One value for each of the last forty minutes, by how many minutes ago that minute began.
fn meter(aws: &Aws, [namespace, name]: [&str; 2], of: [&str; 2], value: impl Fn(i64) -> i64) {
    let now = Timestamp::now().as_second();
    let datum = |minutes| {
        let dimensions = [json!({"Name": of[0], "Value": of[1]})];
        let time = now - 60 * minutes;
        json!({"MetricName": name, "Dimensions": dimensions, "Value": value(minutes), "Timestamp": time})
    };
    let data = json!({"Namespace": namespace, "MetricData": Vec::from_iter((2..=40).map(datum))});
    aws.call("cloudwatch", "put_metric_data", data);
}

#[test]
fn a_queue_whose_writes_rose_a_quarter_of_an_hour_ago_has_that_as_its_cause() {
    let aws = Aws::new();
    aws.queue("orders", None).send((0..140).map(|number| number.to_string()));
    let meter = |name, value: fn(i64) -> i64| {
        meter(&aws, ["AWS/SQS", name], ["QueueName", "orders"], value)
    };
    meter("NumberOfMessagesSent", |ago| if ago <= 15 { 13 } else { 3 });
    meter("NumberOfMessagesDeleted", |_| 3);
    meter("ApproximateNumberOfMessagesVisible", |ago| (16 - ago).max(0) * 10);
    meter("ApproximateAgeOfOldestMessage", |ago| (16 - ago).max(0) * 46);

    let weir = aws.weir("sqs", "");
    let incident = weir.run("why --json").exits(0).json()["incidents"][0].take();
    assert_has(&incident, json!({"cause": "producer-spike", "subject": "orders"}));
    assert_began(&incident, 15 * MINUTE, 2 * MINUTE);
    let history = weir.run("history orders --since 1h --json").exits(0).json();
    assert_near(&history, "write_per_second", 30 * MINUTE, 0.05);
    assert_near(&history, "consume_per_second", 8 * MINUTE, 0.05);
    assert_eq!(source_problem(&history, "CloudWatch"), &Value::Null);

    aws.proxy.deny("GetMetricData");
    let history = aws.weir("sqs", "").run("history orders --json").json();
    assert!(source_problem(&history, "CloudWatch").is_string(), "{history:#}");
}

#[test]
fn a_function_has_its_past_ages_and_its_stream_s_past_writes() {
    let aws = Aws::new();
    aws.stream("clicks", 1).put("key", "one");
    aws.map_function("enrich", "clicks", None);
    let written = |ago| if ago <= 15 { 3000 } else { 600 };
    meter(&aws, ["AWS/Kinesis", "IncomingRecords"], ["StreamName", "clicks"], written);
    let age = |ago: i64| (16 - ago).max(0) * 48_000;
    meter(&aws, ["AWS/Lambda", "IteratorAge"], ["FunctionName", "enrich"], age);

    let weir = aws.weir("kinesis", "");
    let history = weir.run("history enrich --since 1h --json").exits(0).json();
    assert_near(&history, "write_per_second", 30 * MINUTE, 10.0);
    assert_near(&history, "write_per_second", 8 * MINUTE, 50.0);
    assert_near(&history, "age_seconds", 30 * MINUTE, 0.0);
    let incident = weir.run("why --json").exits(0).json()["incidents"][0].take();
    assert_has(&incident, json!({"cause": "producer-spike"}));
    assert_began(&incident, 15 * MINUTE, 2 * MINUTE);
}
