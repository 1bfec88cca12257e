//! Redrives that could lose a message, or a part of one, or be called done when they are not.

use serde_json::{Value, json};

use crate::support::console::{APPLY, ENTER};
use crate::support::rabbitmq::{CURRENT, Vhost};
use crate::support::records::{numbered, sorted};
use crate::support::wait_until;
use crate::{fail, leading_to, quorum, shop};

fn live(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("live{number}")).collect()
}

#[test]
fn a_quorum_queue_whose_overflow_falls_back_to_dropping_loses_no_live_message() {
    let vhost = shop(Vhost::new(CURRENT), quorum(), json!({}));
    fail(&vhost, &numbered(3));
    let definition = json!({"overflow": "reject-publish-dlx", "max-length": 3});
    vhost.api("PUT", "policies/%/short", json!({"pattern": "^orders$", "definition": definition}));
    vhost.publish("", "orders", &live(3));
    vhost.reports("orders", "/effective_policy_definition/max-length", 3);
    vhost.weir("").run("dlq redrive failed --grep m --execute").exits(1).prints("nearly full");
    assert_eq!((vhost.drain("orders"), vhost.drain("failed")), (live(3), numbered(3)));
}

#[test]
fn a_fifth_of_a_target_that_drops_is_left_to_its_publishers_unless_that_is_accepted() {
    let vhost = shop(Vhost::new(CURRENT), json!({"x-max-length": 20}), json!({}));
    fail(&vhost, &numbered(20));
    let weir = vhost.weir("");
    weir.run("dlq redrive failed --execute").exits(4).complains("--accept fills-target");
    weir.run("dlq redrive failed --accept fills-target --execute").exits(0);
    vhost.take("orders", 20, "reject");
    wait_until("the second deaths", || vhost.ready("failed") == 20);
    weir.run("dlq redrive failed --grep m --execute").exits(3).prints("confirmed 16 messages");
}

#[test]
fn room_in_bytes_that_others_take_during_the_run_is_noticed() {
    let vhost = shop(Vhost::new(CURRENT), json!({"x-max-length-bytes": 300}), json!({}));
    fail(&vhost, &numbered(40));
    let slow = vhost.weir("").spawn("dlq redrive failed --rate 5 --execute");
    wait_until("the first message", || vhost.ready("orders") > 0);
    let others = Vec::from_iter((0..70).map(|number| format!("o{number:02}")));
    vhost.publish("", "orders", &others);
    slow.wait().exits(3).prints("nearly full");
    let (orders, failed) = (vhost.drain("orders"), vhost.drain("failed"));
    assert_eq!(orders[0], "m00");
    assert_eq!(sorted([orders, failed].concat()), [numbered(40), others].concat());
}

#[test]
fn kills_do_not_use_up_a_delivery_limit() {
    let limited = json!({"x-queue-type": "quorum", "x-delivery-limit": 2});
    let vhost = shop(Vhost::new(CURRENT), json!({}), limited);
    // This one names no origin, so each run holds it until it is killed.
    vhost.publish("", "failed", &["stray".to_owned()]);
    fail(&vhost, &numbered(30));
    let weir = vhost.weir("");
    for _ in 0..4 {
        let before = vhost.ready("orders");
        let mut running = weir.spawn("dlq redrive failed --rate 5 --execute");
        wait_until("two copies", || vhost.ready("orders") >= before + 2);
        running.signal("KILL");
        running.wait();
    }
    let mut all = vec![];
    wait_until("every message", || {
        all.extend([vhost.drain("orders"), vhost.drain("failed")].concat());
        numbered(30).iter().all(|body| all.contains(body)) && all.contains(&"stray".to_owned())
    });
}

#[test]
fn a_pass_ends_before_rabbitmq_would_take_its_messages_back() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({"x-consumer-timeout": 1000}));
    fail(&vhost, &numbered(40));
    let run = vhost.weir("").run("dlq redrive failed --grep m --rate 5 --execute");
    run.exits(3).prints("held for only 1s");
    assert_eq!(sorted([vhost.drain("orders"), vhost.drain("failed")].concat()), numbered(40));
}

#[test]
fn clients_on_amqp_1_0_block_a_redrive_to_a_queue_that_they_may_consume() {
    let vhost = shop(Vhost::new(CURRENT), json!({"x-message-ttl": 1}), json!({}));
    vhost.publish("events", "order.paid", &numbered(1));
    vhost.shows("failed", 1);
    vhost.call(json!(["take_over_amqp_1_0", "audit", 1]));
    wait_until("the client", || {
        vhost.api("GET", "vhosts/%/connections", Value::Null).to_string().contains("AMQP 1")
    });
    let (weir, line) = (vhost.weir(""), "dlq redrive failed --into audit --execute");
    weir.run(line).exits(4).complains("subject.*--accept loses-properties");
    weir.run(&format!("{line} --accept loses-properties")).exits(0);
    assert_eq!(vhost.drain("audit"), numbered(1));
}

#[test]
fn a_run_is_not_done_if_its_source_was_emptied() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(30));
    let slow = vhost.weir("").spawn("dlq redrive failed --rate 5 --execute");
    wait_until("the first message", || vhost.ready("orders") > 0);
    vhost.api("DELETE", "queues/%/failed/contents", Value::Null);
    slow.wait().exits(3).prints("of the messages that were there at the start did not arrive");
}

#[test]
fn a_run_is_not_done_if_a_target_was_replaced_after_its_last_message() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(1));
    // The dead letters of a second queue keep the run going.
    vhost.queue("refunds", leading_to("failed", None));
    vhost.publish("", "refunds", &live(40));
    vhost.take("refunds", 40, "reject");
    vhost.shows("failed", 41);
    let mut slow = vhost.weir("").spawn("dlq redrive failed --rate 5 --execute");
    wait_until("the run to move on", || vhost.ready("refunds") > 1);
    slow.signal("STOP");
    assert_eq!((vhost.ready("orders"), vhost.temporaries().len()), (1, 3));
    vhost.api("DELETE", "queues/%/orders", Value::Null);
    vhost.queue("orders", json!({}));
    wait_until("the exchange to go", || vhost.temporaries().len() == 2);
    slow.signal("CONT");
    slow.wait().exits(3).prints("orders was deleted or unbound during the run");
}

#[test]
fn a_filtered_redrive_pauses_at_once() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(40));
    let mut console = vhost.weir("").console("");
    console.shows("Triage").press("4").shows("failed .* orders").press("d").shows("Redrive");
    console.press("m\t\t\t\t\t5").press(ENTER).shows("filter +m").shows("5 a second");
    console.press(APPLY);
    wait_until("the first message", || vhost.ready("orders") > 0);
    console.shows("pause").press("p").shows("Paused");
    let sent = vhost.ready("orders");
    assert!(sent < 40, "all were sent before it paused");
    console.press("p");
    wait_until("it to go on", || vhost.ready("orders") > sent);
}

#[test]
fn nothing_is_taken_from_a_queue_that_has_replaced_the_source() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(30));
    let mut slow = vhost.weir("").spawn("dlq redrive failed --into orders --rate 1 --execute");
    wait_until("the first message", || vhost.ready("orders") > 0);
    slow.signal("STOP");
    vhost.api("DELETE", "queues/%/failed", Value::Null);
    vhost.queue("failed", json!({}));
    vhost.publish("", "failed", &live(40));
    wait_until("the exchange to go", || vhost.temporaries().len() == 1);
    slow.signal("CONT");
    slow.wait().exits(3).prints("failed was deleted or unbound during the run");
    wait_until("what was in hand", || vhost.ready("failed") == 40);
}

#[test]
fn a_filtered_redrive_keeps_no_body_that_it_will_only_give_back() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    let large = "x".repeat(1_000_000);
    for _ in 0..6 {
        vhost.publish("", "failed", &vec![large.clone(); 50]);
    }
    vhost.publish("", "failed", &["rare".to_owned()]);
    vhost.shows("failed", 301);
    let line = "dlq redrive failed --into orders --grep rare --execute";
    let peak = vhost.weir("").peak_megabytes(line);
    assert!(peak < 250, "{peak} MB");
    assert_eq!((vhost.drain("orders"), vhost.ready("failed")), (vec!["rare".to_owned()], 300));
}

#[test]
fn a_message_that_the_filter_cannot_judge_stays_and_is_counted() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    let [open, done, broken] =
        [r#"{"status":"open"}"#, r#"{"status":"done"}"#, r#"{"status":"#].map(str::to_owned);
    fail(&vhost, &[open.clone(), done.clone(), broken.clone()]);
    let line = r#"dlq redrive failed --where '.value.status != "done"'"#;
    let weir = vhost.weir("");
    weir.run(line).exits(0).prints("--accept undecided-records");
    weir.run(&format!("{line} --execute")).exits(3).prints("not judge 1 message");
    assert_eq!((vhost.drain("orders"), vhost.drain("failed")), (vec![open], vec![done, broken]));
}
