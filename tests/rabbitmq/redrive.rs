//! Sending dead letters back, and what can go wrong on the way.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::console::{APPLY, ENTER};
use crate::support::manual::runbook;
use crate::support::rabbitmq::{CURRENT, OLD, OLD_NODE, Vhost};
use crate::support::records::{numbered, sorted, text};
use crate::support::wait_until;
use crate::support::weir::assert_has;
use crate::{fail, quorum, shop};

#[test]
fn a_message_goes_to_the_queue_that_failed_alone_and_can_die_again() {
    for (node, failed) in [(CURRENT, quorum()), (OLD, json!({}))] {
        let vhost = shop(Vhost::new(node), json!({}), failed);
        let properties = json!({
            "message_id": "id-1", "content_type": "text/plain", "priority": 3, "delivery_mode": 2, "user_id": "guest",
        });
        let mut sent = properties.clone();
        sent["headers"] = json!({"count": 7, "nested": {"list": [true, "x"]}});
        vhost.call(json!(["publish", "events", "order.paid", [{"base64": "/wA="}], sent]));
        vhost.take("orders", 1, "reject");
        vhost.shows("failed", 1);
        let weir = vhost.weir("");
        weir.run("dlq redrive failed")
            .exits(0)
            .prints("Redrive failed to orders")
            .prints("^ *sample +none.*To look first")
            .prints("^ *event times +kept");
        assert_eq!(vhost.ready("failed"), 1);

        for attempt in ["1", "2"] {
            let run = weir.run("dlq redrive failed --execute --json").exits(0).json();
            assert_has(&run["receipt"], json!({"status": "applied", "written": 1}));
            assert_eq!(["failed", "orders", "audit"].map(|queue| vhost.ready(queue)), [0, 1, 1]);
            let back = vhost.take("orders", 1, "reject").remove(0);
            assert_has(&back, properties.clone());
            assert_has(&back, json!({"body": {"base64": "/wA="}, "key": "order.paid"}));
            assert_has(&back["headers"], sent["headers"].clone());
            assert_has(
                &back["headers"],
                json!({"weir-redrive-attempt": attempt, "weir-original-exchange": "events"}),
            );
            wait_until("the second death", || vhost.ready("failed") == 1);
        }
        assert_eq!(vhost.temporaries(), [""; 0]);
    }
}

#[test]
fn a_shared_queue_routes_each_message_by_its_death_and_a_filter_leaves_the_rest() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    vhost.queue(
        "mail",
        json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"}),
    );
    vhost.publish("", "mail", &["letter".into(), "keep".into()]);
    vhost.take("mail", 2, "reject");
    vhost.shows("failed", 2);
    fail(&vhost, &numbered(1200));
    vhost.weir("").run("dlq redrive failed --where '.value != \"keep\"' --execute").exits(0);
    assert_eq!(
        (vhost.drain("mail"), vhost.drain("orders")),
        (vec!["letter".to_owned()], numbered(1200))
    );
    assert_eq!(vhost.drain("failed"), ["keep"]);
}

#[test]
fn messages_that_never_died_stay_until_a_target_is_named() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    vhost.publish("", "failed", &numbered(20));
    vhost.shows("failed", 20);
    let weir = vhost.weir("");
    let stopped = weir.run("dlq redrive failed --hold 20 --execute").exits(3);
    stopped.prints("source of 20 messages is not known").prints("Name a target with --into");
    vhost.shows("failed", 20);
    weir.run("dlq redrive failed --into orders --execute").exits(0);
    assert_eq!(sorted(vhost.drain("orders")), sorted(numbered(20)));
}

#[test]
fn a_target_without_room_is_refused_and_one_that_fills_meanwhile_loses_nothing() {
    for overflow in ["drop-head", "reject-publish"] {
        let vhost = shop(
            Vhost::new(CURRENT),
            json!({"x-max-length": 20, "x-overflow": overflow}),
            json!({}),
        );
        fail(&vhost, &numbered(15));
        fail(&vhost, &numbered(30)[15..]);
        let weir = vhost.weir("");
        weir.run("dlq redrive failed --execute").exits(4).complains("room for about 20 more");

        let slow = weir.spawn("dlq redrive failed --limit 16 --rate 4 --execute");
        wait_until("the first message", || vhost.ready("orders") > 0);
        let others = Vec::from_iter((0..8).map(|number| format!("other{number}")));
        vhost.publish("", "orders", &others);
        slow.wait().exits(3).prints("full");
        let (orders, failed) = (vhost.drain("orders"), vhost.drain("failed"));
        assert!(others.iter().all(|other| orders.contains(other)), "{overflow}: {orders:?}");
        assert_eq!(
            sorted([orders, failed].concat()),
            [numbered(30), others].concat(),
            "{overflow}"
        );
    }
}

#[test]
fn a_limited_redrive_that_is_cancelled_in_its_last_batch_does_not_say_done() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(40));
    let mut slow =
        vhost.weir("").spawn("dlq redrive failed --grep m --limit 30 --rate 2 --execute --json");
    wait_until("the first message", || vhost.ready("orders") > 0);
    slow.signal("INT");
    assert_eq!(slow.wait().exits(3).json()["receipt"]["status"], "cancelled");
}

#[test]
fn a_target_that_becomes_unroutable_loses_nothing() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(40));
    // This would take the copies that their target no longer does.
    let definition = json!({"alternate-exchange": "events"});
    vhost.api("PUT", "policies/%/catch", json!({"pattern": "weir", "definition": definition}));
    let slow = vhost.weir("").spawn("dlq redrive failed --rate 5 --execute");
    wait_until("the first message", || vhost.ready("orders") > 0);
    // Another binding keeps the exchange from deleting itself, and its target has none.
    let exchange = vhost.temporaries().remove(0);
    vhost.exchange("void", "fanout");
    vhost.api("POST", &format!("bindings/%/e/{exchange}/e/void"), json!({}));
    vhost.api("DELETE", &format!("bindings/%/e/{exchange}/q/orders/~"), Value::Null);
    slow.wait().exits(3).prints("no queue took it");
    assert_eq!(sorted([vhost.drain("orders"), vhost.drain("failed")].concat()), numbered(40));
}

#[test]
fn a_kill_during_a_redrive_loses_nothing_and_the_next_one_finishes_and_tidies_up() {
    for failed in [json!({}), quorum()] {
        let vhost = shop(Vhost::new(CURRENT), json!({}), failed);
        let all = numbered(4000);
        fail(&vhost, &all);
        let weir = vhost.weir("");
        for _ in 0..3 {
            let before = vhost.ready("orders");
            let mut running = weir.spawn("dlq redrive failed --rate 1000 --execute");
            wait_until("some copies", || vhost.ready("orders") > before + 100);
            running.signal("KILL");
            running.wait();
        }
        assert!(vhost.ready("orders") < all.len() && !vhost.temporaries().is_empty());
        let held =
            || vhost.api("GET", "queues/%/failed", Value::Null)["messages_unacknowledged"].take();
        vhost.shows("failed", vhost.ready("failed"));
        wait_until("what weir held", || held() == 0);
        weir.run("dlq redrive failed --execute").exits(0);
        assert_eq!(BTreeSet::from_iter(vhost.drain("orders")), BTreeSet::from_iter(all));
        assert_eq!((vhost.ready("failed"), vhost.temporaries()), (0, vec![]));
    }
}

#[test]
fn redrives_that_fail_do_not_use_up_a_delivery_limit() {
    let limited = json!({"x-queue-type": "quorum", "x-delivery-limit": 2});
    let vhost = shop(Vhost::new(CURRENT), json!({}), limited);
    // With no x-death and two queues that feed it, these have nowhere to go.
    vhost.queue(
        "mail",
        json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"}),
    );
    vhost.publish("", "failed", &numbered(3));
    vhost.shows("failed", 3);
    let weir = vhost.weir("");
    for _ in 0..5 {
        weir.run("dlq redrive failed --execute").prints("source of 3 messages is not known");
        wait_until("the messages", || vhost.ready("failed") == 3);
    }
    assert_eq!(sorted(vhost.drain("failed")), numbered(3));
}

#[test]
fn an_alarm_refuses_a_redrive() {
    let _alone = OLD_NODE.write();
    let vhost = shop(Vhost::unguarded(OLD), json!({}), json!({}));
    fail(&vhost, &numbered(2));
    vhost.control("set_vm_memory_high_watermark 0");
    let outcome = vhost.weir("").run("dlq redrive failed --execute");
    vhost.control("set_vm_memory_high_watermark 0.4");
    outcome.exits(4).complains("memory or disk alarm");
    assert_eq!(vhost.ready("failed"), 2);
}

#[test]
fn dead_letters_are_redriven_by_keyboard() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    fail(&vhost, &numbered(2));
    let mut console = vhost.weir("").console("");
    console.shows("Triage").press("4").shows("failed .* orders").press("d").shows("Redrive");
    console.press(ENTER).shows("▸Cancel").press(APPLY).shows("confirmed 2 messages").quit();
    assert_eq!(vhost.drain("orders"), numbered(2));
}

#[test]
fn a_drop_saves_its_matches_which_an_undo_puts_back_and_the_file_sends_home() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), quorum());
    fail(&vhost, &numbered(4));
    let weir = vhost.weir("");
    let drop = |word: &str| {
        weir.run(&format!("dlq drop failed --grep {word} --execute --json")).exits(0).json()["receipt"].take()
    };
    let (first, second) = (drop("m01"), drop("m02"));
    vhost.shows("failed", 2);
    weir.run(&format!("undo {} --execute", text(&first["id"]))).exits(0);
    weir.run(&format!("dlq redrive failed --file {} --execute", text(&second["file"]))).exits(0);
    assert_eq!(vhost.drain("orders"), ["m02"]);
    weir.run("dlq redrive failed --grep m01 --transform '.value += \"!\"' --execute").exits(0);
    assert_eq!(vhost.drain("orders"), ["m01!"]);
    assert_eq!(
        (sorted(vhost.drain("failed")), vhost.ready("audit")),
        (vec!["m00".into(), "m03".into()], 4)
    );
}

#[test]
fn the_runbook_browses_and_redrives_a_quorum_queue() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({"x-queue-type": "quorum"}));
    fail(&vhost, &numbered(3));
    vhost.reports("failed", "/delivery_limit", 20);
    let [causes, redrive] =
        runbook("RabbitMQ's quorum dead-letter queue", &[("mail.dlq", "failed")]);
    vhost.weir("").run(&causes).exits(0).prints("rejected");
    vhost.weir("").run(&redrive).exits(0);
    // A browse may change the order of a quorum queue.
    let mut arrived = vhost.drain("orders");
    arrived.sort();
    assert_eq!(arrived, numbered(3));
}
