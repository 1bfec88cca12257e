//! Watching and browsing SQS.

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::aws::kinesis::shard;
use crate::support::records::{command_of, text, values};
use crate::support::weir::{assert_has, items, named};

#[test]
fn watching_finds_depths_ages_and_every_kind_of_dead_letter_queue_and_receives_nothing() {
    let aws = Aws::new();
    for name in ["failed", "undelivered", "given-up"] {
        aws.queue(name, None).send(["dead"]);
        aws.put_metric("AWS/SQS", "ApproximateAgeOfOldestMessage", &[("QueueName", name)], 9000.0);
    }
    let orders = aws.queue("orders", Some("failed"));
    orders.send(["a", "b", "c"]);
    orders.receive(1, 600);
    aws.put_metric("AWS/SQS", "ApproximateAgeOfOldestMessage", &[("QueueName", "orders")], 700.0);
    let topic = aws.call("sns", "create_topic", json!({"Name": "alerts"}))["TopicArn"].take();
    let policy = json!({"deadLetterTargetArn": aws.arn("sqs", "undelivered")}).to_string();
    let subscription = json!({"TopicArn": topic, "Protocol": "sqs", "Endpoint": aws.arn("sqs", "orders"), "Attributes": {"RedrivePolicy": policy}});
    aws.call("sns", "subscribe", subscription);
    aws.map_function("enrich", "clicks", Some("given-up"));

    let weir = aws.weir("sqs", "");
    let lag = weir.run("lag --json").exits(0).json();
    assert_eq!(items(&lag["consumers"]).len(), 4);
    assert_has(
        named(&lag["consumers"], "failed"),
        json!({"messages": 1, "age_precision": "at-least", "verdict": "dormant", "low_priority": "holding"}),
    );
    let expected = json!({"messages": 2, "messages_precision": "approximate", "in_flight": 1, "age_seconds": 700.0, "verdict": "behind"});
    assert_has(named(&lag["consumers"], "orders"), expected);
    assert_has(
        named(&weir.run("streams --json").exits(0).json()["streams"], "orders"),
        json!({"messages": 2}),
    );
    let list = weir.run("dlq list --json").exits(0).json();
    assert_eq!(items(&list["queues"]).len(), 3);
    for (name, source) in [
        ("failed", "orders"),
        ("undelivered", "SNS topic alerts"),
        ("given-up", "Lambda function enrich"),
    ] {
        assert_has(named(&list["queues"], name), json!({"messages": 1, "sources": [source]}));
    }
    assert!(aws.proxy.take_calls().iter().all(|call| call.action != "ReceiveMessage"));
}

#[test]
fn browsing_takes_a_plan_and_gives_every_message_back() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    failed.send_failures("orders", (0..25).map(|number| format!("m{number}")));
    orders.send(["live"]);
    let weir = aws.weir("sqs", "production = true");

    let plan = weir.run("dlq show failed --grep m2 --json").exits(0).json();
    weir.run("read orders --execute --confirm orders").exits(4).complains("could dead-letter it");
    weir.run("replay failed --into orders --execute --confirm orders").exits(4);
    assert!(aws.proxy.take_calls().iter().all(|call| call.action != "ReceiveMessage"));

    let shown = weir.run(&command_of(&plan)).exits(0);
    assert_eq!(values(&shown), ["m2", "m20", "m21", "m22", "m23", "m24"]);
    assert_has(&shown.lines()[0]["dead_letter"], json!({"stream": "orders", "attempts": 1}));
    assert_eq!(failed.counts(), [25, 0]);
    let few = weir
        .run("dlq show failed --hold 12 --execute --confirm failed")
        .exits(3)
        .complains("--hold");
    assert_eq!((few.lines().len(), failed.counts()), (12, [25, 0]));
    weir.run("dlq causes failed --execute --confirm failed").exits(0).prints("25 records");
    weir.run("journal").exits(0).prints("Browse failed");
}

#[test]
fn a_limit_raises_the_receive_count_of_no_more_than_it_shows() {
    let aws = Aws::new();
    let failed = aws.queue("failed", None);
    failed.send((0..15).map(|number| format!("m{number}")));
    assert_eq!(
        aws.weir("sqs", "").run("dlq show failed --limit 3 --execute").exits(0).lines().len(),
        3
    );
    let seen = failed
        .drain()
        .into_iter()
        .filter(|message| message["Attributes"]["ApproximateReceiveCount"] != "1");
    assert_eq!(seen.count(), 3);
}

#[test]
fn a_lambda_failure_record_opens_the_records_that_it_points_to() {
    let aws = Aws::new();
    let stream = aws.stream("clicks", 1);
    stream.put("k", "before");
    let (_, first) = stream.put("k", "first");
    let (_, last) = stream.put_aggregate(&[("k", "second"), ("k", "third")]);
    stream.put("k", "after");
    let report = json!({
        "requestContext": {"functionArn": aws.arn("lambda", "function:enrich"), "condition": "RetryAttemptsExhausted", "approximateInvokeCount": 3},
        "responseContext": {"statusCode": 200, "functionError": "Unhandled"},
        "KinesisBatchInfo": {"streamArn": stream.summary()["StreamARN"], "shardId": shard(0), "startSequenceNumber": first, "endSequenceNumber": last, "batchSize": 2},
    });
    aws.queue("clicks-dlq", None).send([report.to_string()]);

    let weir = aws.weir("sqs", "");
    let letter = weir.run("dlq show clicks-dlq --execute").exits(0).lines().remove(0);
    let expected = json!({"stream": "clicks", "partition": shard(0), "offset": first, "consumer": "enrich", "attempts": 3});
    assert_has(&letter["dead_letter"], expected);
    assert_eq!(text(&letter["dead_letter"]["error"]), "RetryAttemptsExhausted");
    let originals = weir.run("dlq show clicks-dlq --originals --execute").exits(0);
    assert_eq!(values(&originals), ["first", "second", "third"]);

    let mut console = weir.console("");
    console.shows("Triage").press("4").shows("clicks-dlq").press("m").shows("Lease and look");
    console
        .press("\x1b[C\r")
        .shows("1 message seen")
        .shows("what the scan saw")
        .shows("RetryAttempts")
        .press("f")
        .shows("cannot be followed")
        .press("O");
    console.shows("3 matched").shows("third").quit();
}

#[test]
fn a_redrive_policy_whose_queue_is_gone_fails_the_check() {
    let aws = Aws::new();
    let failed = aws.queue("failed", None);
    aws.queue("orders", Some("failed"));
    let weir = aws.weir("sqs", "");
    weir.run("check --for 100ms").exits(0);
    failed.call("delete_queue", json!({}));
    weir.run("check --for 100ms").exits(5).prints("dead-end  orders.*\n.*failed does not exist");
}
