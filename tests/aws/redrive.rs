//! Moving dead letters back to their queues.

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::aws::proxy::error;
use crate::support::records::{assert_same_by_key, numbered, sorted, text};
use crate::support::weir::{assert_has, items};

#[test]
fn a_whole_queue_goes_back_with_its_attributes() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    let attributes = json!({
        "price": {"DataType": "Number.euro", "StringValue": "1.50"},
        "token": {"DataType": "Binary", "BinaryValue": {"base64": "/wA="}},
    });
    orders.call("send_message", json!({"MessageBody": "typed", "MessageAttributes": attributes}));
    orders.send(numbered(24));
    orders.fail_all();

    let weir = aws.weir("sqs", "");
    weir.run("dlq redrive failed").exits(0).prints("Redrive failed to orders");
    assert_eq!(failed.counts(), [25, 0]);
    let run = weir.run("dlq redrive failed --execute --json").exits(0).json();
    assert_has(&run["receipt"], json!({"status": "applied", "written": 25}));
    let back = orders.drain();
    assert_eq!((back.len(), failed.counts()), (25, [0, 0]));
    assert_eq!(
        back.iter().find(|message| message["Body"] == "typed").unwrap()["MessageAttributes"],
        attributes
    );
}

#[test]
fn a_filter_takes_its_matches_and_releases_the_rest() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    let all = numbered(30);
    failed.send(&all);
    let weir = aws.weir("sqs", "");
    weir.run("dlq redrive failed --grep m2 --limit 1 --execute").exits(0);
    assert_eq!(orders.counts(), [1, 0]);
    weir.run("dlq redrive failed --grep m2 --execute").exits(0);
    assert_eq!(sorted(orders.drain_bodies()), all[20..]);
    assert_eq!(sorted(failed.drain_bodies()), all[..20]);
}

#[test]
fn fifo_messages_keep_their_order_and_are_not_swallowed_as_duplicates() {
    let aws = Aws::new();
    let (failed, orders) =
        (aws.queue("failed.fifo", None), aws.queue("orders.fifo", Some("failed.fifo")));
    let all: Vec<_> =
        (0..12).flat_map(|number| ["a", "b"].map(|group| format!("{group}:{number}"))).collect();
    // The target has just seen these very bodies, so it would drop them under their own ids.
    orders.send(&all);
    orders.drain();
    failed.send(&all);

    let weir = aws.weir("sqs", "");
    weir.run("dlq redrive failed.fifo --grep :11 --execute")
        .exits(3)
        .complains("behind a held one");
    weir.run("dlq redrive failed.fifo --execute").exits(0);
    let back = orders.drain();
    assert_same_by_key(&Vec::from_iter(back.iter().map(|message| text(&message["Body"]))), &all);
    assert!(back.iter().all(|message| {
        text(&message["Body"]).starts_with(&text(&message["Attributes"]["MessageGroupId"]))
    }));
    assert_eq!(failed.counts(), [0, 0]);
}

#[test]
fn only_a_message_whose_send_is_confirmed_is_deleted() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    let all = numbered(6);
    failed.send(&all);
    let weir = aws.weir("sqs", "");

    aws.proxy.deny("SendMessageBatch");
    weir.run("dlq redrive failed --execute").exits(1).complains("sqs:SendMessage was denied");
    assert_eq!((failed.counts(), orders.counts()), ([6, 0], [0, 0]));

    aws.proxy.intercept(|call, pass_on| {
        let mut request = (call.action == "SendMessageBatch").then(|| call.body.clone())?;
        let (lost, kept): (Vec<_>, Vec<_>) =
            items(&call.body["Entries"]).iter().partition(|entry| entry["MessageBody"] == "m03");
        request["Entries"] = json!(kept);
        let mut answer =
            if kept.is_empty() { json!({"Successful": []}) } else { pass_on(&request).1 };
        answer["Failed"] = lost
            .iter()
            .map(|entry| json!({"Id": entry["Id"], "SenderFault": false, "Code": "InternalError"}))
            .collect();
        Some((200, answer))
    });
    weir.run("dlq redrive failed --execute").exits(3);
    assert_eq!(failed.counts(), [1, 0]);

    aws.proxy
        .intercept(|call, _| error("AccessDenied").filter(|_| call.action == "DeleteMessageBatch"));
    weir.run("dlq redrive failed --execute").exits(3).prints("may still be in the queue too");
    assert_eq!(
        (sorted(orders.drain_bodies()), failed.drain_bodies()),
        (all, vec!["m03".to_owned()])
    );
}

#[test]
fn a_shared_queue_routes_by_the_source_that_sqs_names_and_guesses_none() {
    let aws = Aws::new();
    let failed = aws.queue("failed", None);
    let (first, second) = (aws.queue("first", Some("failed")), aws.queue("second", Some("failed")));
    failed.send(["first", "second", "nameless"]);
    // moto leaves out the attribute that SQS sets.
    let prefix = aws.arn("sqs", "");
    aws.proxy.intercept(move |call, pass_on| {
        let (status, mut answer) =
            (call.action == "ReceiveMessage").then(|| pass_on(&call.body))?;
        let messages = answer.get_mut("Messages").and_then(|messages| messages.as_array_mut());
        for message in
            messages.into_iter().flatten().filter(|message| message["Body"] != "nameless")
        {
            message["Attributes"]["DeadLetterQueueSourceArn"] =
                format!("{prefix}{}", text(&message["Body"])).into();
        }
        Some((status, answer))
    });
    let weir = aws.weir("sqs", "");
    weir.run("dlq redrive failed --execute").exits(3).prints("source of 1 message is not known");
    assert_eq!([first.drain_bodies(), second.drain_bodies()], [["first"], ["second"]]);
    weir.run("dlq redrive failed --into failed --execute").exits(4);
    weir.run("dlq redrive failed --into second --execute").exits(0);
    assert_eq!((second.drain_bodies(), failed.counts()), (vec!["nameless".to_owned()], [0, 0]));
}

#[test]
fn a_cancelled_pass_releases_what_it_holds_and_one_that_fails_again_is_not_sent_again() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    failed.send(numbered(40));
    let weir = aws.weir("sqs", "");
    let mut slow = weir.spawn("dlq redrive failed --grep m --rate 2 --execute");
    crate::support::wait_until("the first message", || orders.counts()[0] > 0);
    slow.signal("INT");
    slow.wait().exits(3);
    let sent = orders.drain().len() as u64;
    assert_eq!(failed.counts(), [40 - sent, 0]);

    // As a consumer that is still broken would, at once.
    aws.proxy.intercept(|call, pass_on| {
        let mut request = (call.action == "SendMessageBatch").then(|| call.body.clone())?;
        request["QueueUrl"] = text(&request["QueueUrl"]).replace("/orders", "/failed").into();
        Some(pass_on(&request))
    });
    let run = weir.run("dlq redrive failed --execute --json").exits(0).json();
    assert_eq!((&run["receipt"]["written"], failed.counts()), (&json!(40 - sent), [40 - sent, 0]));
}
