//! Looking at messages, which a queue counts as delivering them.

use serde_json::json;

use crate::support::console::{APPLY, ENTER};
use crate::support::rabbitmq::{CURRENT, OLD, Vhost};
use crate::support::records::{numbered, sorted, text, values};
use crate::support::wait_until;
use crate::support::weir::{assert_has, items};
use crate::{fail, quorum, shop};

#[test]
fn deaths_are_decoded_and_grouped_by_cause_and_everything_is_given_back_in_order() {
    for node in [CURRENT, OLD] {
        let vhost = shop(Vhost::new(node), json!({}), json!({}));
        fail(&vhost, &numbered(3));
        vhost.call(json!(["publish", "events", "order.paid", ["late"], {"expiration": "1"}]));
        vhost.shows("failed", 4);
        let weir = vhost.weir("");
        weir.run("dlq show failed").prints("--execute");

        let shown = weir.run("dlq show failed --execute").exits(0);
        assert_eq!(sorted(values(&shown)), ["late", "m00", "m01", "m02"]);
        let first = shown.lines().into_iter().find(|it| it["value"] == "m00").unwrap();
        assert_has(
            &first["dead_letter"],
            json!({"stream": "orders", "convention": "rabbitmq", "attempts": 1}),
        );
        let causes =
            weir.run("dlq causes failed --execute --json").exits(0).json()["causes"].take();
        let causes = Vec::from_iter(
            items(&causes).iter().map(|it| format!("{} {}", it["count"], text(&it["error"]))),
        );
        assert_eq!(causes, ["3 rejected by a consumer of orders", "1 expired in orders"]);
        assert_eq!(vhost.drain("failed"), ["m00", "m01", "m02", "late"]);
    }
}

#[test]
fn browsing_a_default_quorum_queue_25_times_loses_nothing() {
    for node in [CURRENT, OLD] {
        let vhost = shop(Vhost::new(node), json!({}), quorum());
        fail(&vhost, &numbered(5));
        let weir = vhost.weir("");
        for _ in 0..25 {
            assert_eq!(
                sorted(values(&weir.run("dlq show failed --execute").exits(0))),
                numbered(5)
            );
        }
        vhost.shows("failed", 5);
        assert_eq!(sorted(vhost.drain("failed")), numbered(5));
    }
}

#[test]
fn a_default_quorum_queue_loses_nothing_to_25_looks_that_are_killed() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), quorum());
    fail(&vhost, &numbered(3));
    let weir = vhost.weir("");
    for _ in 0..25 {
        let mut looking = weir.spawn("dlq causes failed --execute");
        wait_until("the lease", || vhost.ready("failed") < 3 || looking.has_ended());
        drop(looking);
        wait_until("the messages to be back", || vhost.ready("failed") >= 3);
    }
    weir.run("dlq causes failed --execute").exits(0).prints("rejected by a consumer of orders");
    weir.run("dlq redrive failed --execute").exits(0);
    let mut back = sorted(vhost.drain("orders"));
    back.dedup();
    assert_eq!(back, numbered(3));
}

#[test]
fn the_console_goes_from_a_default_quorum_queue_to_its_causes_in_one_step() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), quorum());
    fail(&vhost, &numbered(3));
    let mut console = vhost.weir("").console("");
    console.shows("Triage").press("4").shows("▸ .*failed").press(ENTER).shows("▸Cancel");
    console.press(APPLY).shows("3 .*rejected by a consumer of orders").quit();
    assert_eq!(sorted(vhost.drain("failed")), numbered(3));
}

#[test]
fn a_message_at_its_limit_outlives_a_look_and_a_queue_that_deletes_itself_is_refused() {
    let vhost = shop(
        Vhost::new(CURRENT),
        json!({}),
        json!({"x-queue-type": "quorum", "x-delivery-limit": 1}),
    );
    fail(&vhost, &numbered(1));
    vhost.api("PUT", "queues/%/fleeting", json!({"auto_delete": true, "durable": true}));
    let weir = vhost.weir("");
    vhost.take("failed", 1, "return");
    weir.run("dlq redrive failed --grep other --execute").exits(0);
    assert_eq!(values(&weir.run("dlq show failed --execute").exits(0)), numbered(1));
    weir.run("dlq show fleeting --execute").exits(4).complains("when its last consumer leaves");
    // Any other client does lose it.
    vhost.shows("failed", 1);
    vhost.take("failed", 1, "return");
    vhost.take("failed", 1, "return");
    vhost.shows("failed", 0);
}
