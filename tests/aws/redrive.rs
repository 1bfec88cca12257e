//! Moving dead letters back to their queues.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::aws::proxy::error;
use crate::support::records::{assert_same_by_key, numbered, sorted, text};
use crate::support::wait_until;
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
    weir.run("dlq redrive failed")
        .exits(0)
        .prints("Redrive failed to orders")
        .prints("^ *sample +none.*weir dlq show failed")
        .prints("^ *event times +not kept");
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
    failed.send_failures("orders", &all);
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
    failed.send_failures("orders.fifo", &all);

    let weir = aws.weir("sqs", "");
    weir.run("dlq redrive failed.fifo --grep :11 --execute")
        .exits(3)
        .complains("behind a held message");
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
    failed.send_failures("orders", &all);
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
    failed.send_failures("first", ["first"]);
    failed.send_failures("second", ["second"]);
    failed.send(["nameless"]);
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
    failed.send_failures("orders", numbered(40));
    let weir = aws.weir("sqs", "");
    weir.interrupt("dlq redrive failed --grep m --rate 2 --execute", || orders.counts()[0] > 0);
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

#[test]
fn another_services_failure_stays_though_only_one_queue_is_known_to_feed_the_queue() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    failed.send_failures("orders", ["order"]);
    let attributes = json!({"ErrorCode": {"DataType": "Number", "StringValue": "200"}});
    failed.call("send_message", json!({"MessageBody": "event", "MessageAttributes": attributes}));
    let weir = aws.weir("sqs", "");
    let run = weir.run("dlq redrive failed --execute").exits(3).prints("source of 1 message");
    assert!(!run.stdout.contains("Done"), "{}", run.stdout);
    assert_eq!([orders.drain_bodies(), failed.drain_bodies()], [["order"], ["event"]]);

    aws.queue("unfed", None).send(["event"]);
    weir.run("dlq redrive unfed --execute").exits(4).complains("Name a target with --into");
}

#[test]
fn what_a_framework_has_republished_goes_to_the_queue_that_it_names() {
    let aws = Aws::new();
    let [errors, orders, mail] = ["orders_error", "orders", "mail"].map(|it| aws.queue(it, None));
    for queue in ["orders", "mail"] {
        let attribute = |text: &str| json!({"DataType": "String", "StringValue": text});
        let attributes = json!({
            "MT-Reason": attribute("fault"),
            "MT-Fault-InputAddress": attribute(&format!("amazonsqs://eu-west-1/{queue}")),
            "own": attribute("kept"),
        });
        errors.call("send_message", json!({"MessageBody": queue, "MessageAttributes": attributes}));
    }
    let run = aws.weir("sqs", "").run("dlq redrive orders_error --execute");
    run.exits(3).prints("1 message from mail, which the plan did not name");
    let [back] = &orders.drain()[..] else { panic!("expected one message") };
    assert_eq!(back["Body"], "orders");
    assert_eq!(Vec::from_iter(back["MessageAttributes"].as_object().unwrap().keys()), ["own"]);
    assert_eq!((mail.counts(), errors.counts()), ([0, 0], [1, 0]));
}

#[test]
fn a_slow_clock_on_this_machine_leaves_no_message_behind() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    failed.send_failures("orders", numbered(3));
    aws.proxy.set_clock_ahead(120);
    aws.weir("sqs", "").run("dlq redrive failed --execute").exits(0);
    assert_eq!(sorted(orders.drain_bodies()), numbered(3));
}

#[test]
fn a_run_is_not_done_unless_about_as_many_messages_came_as_were_counted() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    failed.send_failures("orders", numbered(20));
    let count_as = |count: &'static str| {
        aws.proxy.intercept(move |call, pass_on| {
            let (status, mut answer) =
                (call.action == "GetQueueAttributes").then(|| pass_on(&call.body))?;
            answer["Attributes"]["ApproximateNumberOfMessages"] = count.into();
            Some((status, answer))
        });
    };
    // As when messages that were sent long ago go on failing during the run.
    count_as("3");
    let weir = aws.weir("sqs", "");
    weir.run("dlq redrive failed --execute").exits(3).prints("more messages came than the 3");
    assert_eq!(orders.counts(), [8, 0]);
    count_as("500");
    weir.run("dlq redrive failed --execute").exits(3).prints("Only 12 messages came");
    aws.proxy.behave();
    weir.run("dlq redrive failed --only 0:gone --execute").exits(3).prints("1 of the named");
    weir.run("dlq redrive failed --from -1h").exits(0).prints("dated by +when a message was first");
}

#[test]
fn a_run_is_not_done_if_its_target_was_replaced() {
    let aws = Aws::new();
    let (failed, _) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    failed.send_failures("orders", numbered(1));
    let deletes = AtomicUsize::new(0);
    aws.proxy.intercept(move |call, pass_on| {
        let deletes =
            deletes.fetch_add((call.action == "DeleteMessageBatch").into(), Ordering::Relaxed);
        let is_asked = call.action == "GetQueueAttributes" && call.text.contains("/orders");
        let (status, mut answer) = (is_asked && deletes > 0).then(|| pass_on(&call.body))?;
        answer["Attributes"]["CreatedTimestamp"] = "4000000000".into();
        Some((status, answer))
    });
    let run = aws.weir("sqs", "").run("dlq redrive failed --execute");
    run.exits(3).prints("orders was deleted and created again");
}

#[test]
fn a_kill_before_or_after_a_send_loses_nothing() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    let (all, weir) = (numbered(25), aws.weir("sqs", ""));
    failed.send_failures("orders", &all);
    for action in ["SendMessageBatch", "DeleteMessageBatch"] {
        let stuck = Arc::new(AtomicUsize::new(0));
        let count = stuck.clone();
        aws.proxy.intercept(move |call, pass_on| {
            if call.action == action {
                count.fetch_add(1, Ordering::Relaxed);
                std::thread::sleep(crate::support::PATIENCE);
                return error("InternalFailure");
            }
            // The killed run's leases end sooner than a test can wait for.
            let mut request = (call.action == "ReceiveMessage").then(|| call.body.clone())?;
            request["VisibilityTimeout"] = 2.into();
            Some(pass_on(&request))
        });
        let mut running = weir.spawn("dlq redrive failed --execute");
        wait_until(action, || stuck.load(Ordering::Relaxed) > 0);
        running.signal("KILL");
        running.wait();
        wait_until("the leases to end", || failed.counts() == [25, 0]);
    }
    aws.proxy.behave();
    weir.run("dlq redrive failed --execute").exits(0);
    let mut back = sorted(orders.drain_bodies());
    back.dedup();
    assert_eq!((back, failed.counts()), (all, [0, 0]));
}

#[test]
fn a_message_that_the_filter_cannot_judge_is_neither_sent_nor_passed_over_in_silence() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    let [open, done, broken] = [r#"{"status":"open"}"#, r#"{"status":"done"}"#, r#"{"status":"#];
    failed.send_failures("orders", [open, done, broken]);
    let weir = aws.weir("sqs", "");
    let filter = r#"failed --value-format json --where '.value.status != "done"' --execute"#;
    let shown = weir.run(&format!("dlq show {filter}")).exits(3).complains("not judge 1 message");
    assert_eq!(shown.lines().len(), 1);
    weir.run(&format!("dlq redrive {filter}")).exits(3).prints("not judge 1 message");
    assert_eq!((orders.drain_bodies(), failed.counts()), (vec![open.to_owned()], [2, 0]));
    weir.run(&format!("dlq redrive {filter} --accept undecided-records"))
        .exits(0)
        .prints("not judge 1 message");
    assert_eq!((orders.counts(), failed.counts()), ([0, 0], [2, 0]));
}

#[test]
fn messages_are_dropped_mended_edited_and_traced_and_one_that_cannot_be_mended_stays() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));

    failed.send_failures("orders", ["junk 4711", "text", "typo", r#"{"n":1.50}"#]);
    let weir = aws.weir("sqs", "").with_variable("EDITOR", "sed -i s/typo/type/");
    let unsearched = weir.run("trace 4711 --json").json();
    assert_has(&unsearched, json!({"complete": false, "records": []}));
    assert_eq!(items(&unsearched["not_searched"]).len(), 2);
    weir.run("trace 4711 --stream failed --execute").exits(0).prints("failed(?s:.*)dead letter");

    let dropped = weir.run("dlq drop failed --grep junk --execute --json").exits(0).json();
    assert_eq!((failed.counts(), orders.counts()), ([3, 0], [0, 0]));
    weir.run("dlq redrive failed --grep typo --edit --execute").exits(0);
    weir.run("dlq redrive failed --transform .value.c=1 --execute")
        .exits(3)
        .prints("cannot be edited");

    let file = text(&dropped["receipt"]["file"]);
    weir.run(&format!("dlq redrive failed --file {file} --execute")).exits(0);
    assert_eq!(sorted(orders.drain_bodies()), ["junk 4711", "type", r#"{"n":1.50,"c":1}"#]);
    assert_eq!(failed.drain_bodies(), ["text"]);
}

#[test]
fn on_production_an_edit_leases_nothing_without_the_right_name() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    failed.send_failures("orders", ["typo"]);
    let weir = aws.weir("sqs", "production = true").with_variable("EDITOR", "sed -i s/typo/type/");
    weir.run("dlq redrive failed --edit --execute --confirm other").exits(4);
    assert!(aws.proxy.take_calls().iter().all(|call| call.action != "ReceiveMessage"));
    let plan = weir.run("dlq redrive failed --json").exits(0).json();
    let name = text(&plan["plan"]["confirm"]);
    weir.run(&format!("dlq redrive failed --edit --execute --confirm {name}")).exits(0);
    assert_eq!(orders.drain_bodies(), ["type"]);
}
