//! A service that does not answer costs only its own figure, and is named.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::aws::kinesis::shard;
use crate::support::wait_until;
use crate::support::weir::{assert_has, assert_says, items, named};

/// The application `app`, which is caught up, and the function `enrich`, which is behind.
fn account() -> Aws {
    let aws = Aws::new();
    let (_, sequence) = aws.stream("orders", 1).put("k", "done");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &sequence, json!({}));
    aws.table("customers", "id");
    aws.map_function("enrich", "orders", None);
    aws.put_metric("AWS/Lambda", "IteratorAge", &[("FunctionName", "enrich")], 900_000.0);
    aws
}

fn lag_without(aws: &Aws, action: &'static str) -> Value {
    aws.proxy.hang(action);
    let weir = aws.weir("kinesis", "applications.app.stream = 'orders'");
    weir.run("lag --json --timeout 10s").exits(3).json()
}

#[track_caller]
fn assert_only_error(lag: &Value, pattern: &str) {
    let [error] = items(&lag["errors"]) else { panic!("{lag:#}") };
    assert_says(error, "message", pattern);
}

#[test]
fn a_slow_lambda_costs_only_the_functions() {
    let lag = lag_without(&account(), "event-source-mappings");
    assert_has(named(&lag["consumers"], "app"), json!({"verdict": "ok", "age_seconds": 0.0}));
    assert_only_error(&lag, "lambda:ListEventSourceMappings was not answered in time");
}

#[test]
fn a_slow_search_for_tables_costs_only_the_applications_that_are_not_configured() {
    let lag = lag_without(&account(), "ListTables");
    assert_has(named(&lag["consumers"], "app"), json!({"verdict": "ok"}));
    assert_has(named(&lag["consumers"], "enrich"), json!({"verdict": "behind"}));
    assert_only_error(&lag, "dynamodb:ListTables was not answered in time");
}

#[test]
fn a_slow_cloudwatch_costs_only_the_ages_that_come_from_it() {
    let lag = lag_without(&account(), "GetMetricData");
    assert_has(named(&lag["consumers"], "app"), json!({"verdict": "ok", "age_seconds": 0.0}));
    let enrich = named(&lag["consumers"], "enrich");
    assert_says(enrich, "reason", "(?i)cloudwatch:GetMetricData was not answered in time");
}

#[test]
fn a_slow_call_is_made_once_while_rounds_go_on_and_its_late_answer_is_shown() {
    let aws = account();
    let is_released = Arc::new(AtomicBool::new(false));
    let released = is_released.clone();
    aws.proxy.intercept(move |call, _| {
        if ["event-source-mappings", "GetCallerIdentity"].contains(&&*call.action) {
            wait_until("the release", || released.load(Ordering::Relaxed));
        }
        None
    });
    let config = "applications.app.stream = 'orders'\n[watch]\ninterval = '500ms'";
    let mut console = aws.weir("kinesis", config).console("--timeout 5s");
    let mut calls = vec![];
    wait_until("some rounds", || {
        calls.extend(aws.proxy.take_calls());
        calls.iter().filter(|call| call.action == "Scan").count() >= 4
    });
    for slow in ["event-source-mappings", "GetCallerIdentity"] {
        assert_eq!(calls.iter().filter(|call| call.action == slow).count(), 1, "{slow}");
    }
    console.shows("Lambda functions are not listed");
    is_released.store(true, Ordering::Relaxed);
    console.shows("behind +enrich").quit();
}

#[test]
fn a_slow_sns_costs_no_age_of_a_queue_and_is_named() {
    let aws = Aws::new();
    aws.queue("orders.fifo", None).send(["a:1"]);
    let queue = [("QueueName", "orders.fifo")];
    aws.put_metric("AWS/SQS", "ApproximateAgeOfOldestMessage", &queue, 700.0);
    let topic = aws.call("sns", "create_topic", json!({"Name": "alerts"}))["TopicArn"].take();
    let subscription = json!({"TopicArn": topic, "Protocol": "email", "Endpoint": "a@example.com"});
    aws.call("sns", "subscribe", subscription);
    aws.proxy.hang("GetSubscriptionAttributes");
    let outcome = aws.weir("sqs", "").run("lag --json --timeout 8s").exits(0);
    let outcome = outcome.complains("sns:GetSubscriptionAttributes was not answered in time");
    let expected = json!({"age_seconds": 700.0, "age_precision": "approximate"});
    assert_has(named(&outcome.json()["consumers"], "orders.fifo"), expected);
}
