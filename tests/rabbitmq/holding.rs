//! Which queues are taken to be meant to hold messages.

use serde_json::{Value, json};

use crate::support::rabbitmq::{CURRENT, Vhost};
use crate::support::records::{numbered, text};
use crate::support::weir::{assert_has, assert_says, items, named};
use crate::{leading_to, rows};

const HOUR: Option<u64> = Some(3_600_000);

#[track_caller]
fn assert_is_live(row: &Value, verdict: &str) {
    assert_has(row, json!({"verdict": verdict, "low_priority": null}));
    assert!(!text(&row["reason"]).contains("looks like"), "{row:#}");
}

#[test]
fn every_queue_has_a_row_and_only_routes_and_counters_say_that_it_is_meant_to_hold() {
    let vhost = Vhost::new(CURRENT);
    vhost.exchange("everything", "fanout");
    vhost.exchange("events", "fanout");
    let queues = [
        ("payments.retry-handler", leading_to("payments.failed", HOUR)),
        ("payments.twin", leading_to("payments.failed", HOUR)),
        ("payments.failed", json!({})),
        ("scheduled", leading_to("work", HOUR)),
        ("work", json!({})),
        ("mail", leading_to("later", None)),
        ("later", leading_to("mail", HOUR)),
        ("deferred", leading_to("sms", HOUR)),
        ("sms", json!({})),
        ("orders", json!({"x-dead-letter-exchange": "everything"})),
        ("parked", json!({})),
        ("published-to", json!({})),
        ("bound-elsewhere", json!({})),
    ];
    queues.iter().for_each(|(name, arguments)| vhost.queue(name, arguments.clone()));
    for queue in ["parked", "published-to", "bound-elsewhere"] {
        vhost.bind("everything", "", queue);
    }
    vhost.bind("events", "", "bound-elsewhere");
    let filled =
        ["payments.retry-handler", "payments.twin", "work", "later", "deferred", "published-to"];
    for queue in filled.into_iter().chain(["sms", "orders"]) {
        vhost.publish("", queue, &numbered(3));
    }
    vhost.take("sms", 3, "hold");
    vhost.take("orders", 3, "reject");
    filled[..5]
        .iter()
        .chain(&["parked", "bound-elsewhere"])
        .for_each(|queue| vhost.shows(queue, 3));
    vhost.reports("published-to", "/message_stats/publish", 3);
    vhost.shows("published-to", 6);
    vhost.reports("sms", "/consumers", 1);

    let all = rows(&vhost.weir(""));
    assert_eq!(items(&all).len(), queues.len());
    for twin in ["payments.retry-handler", "payments.twin"] {
        assert_is_live(named(&all, twin), "at-risk");
    }
    for live in ["work", "published-to", "bound-elsewhere"] {
        assert_is_live(named(&all, live), "stopped");
    }
    for (queue, evidence) in [
        ("later", "loop with mail"),
        ("deferred", "consumed from sms"),
        ("parked", "queue of orders"),
    ] {
        assert_says(named(&all, queue), "reason", evidence);
        assert_has(named(&all, queue), json!({"verdict": "dormant", "low_priority": "holding"}));
    }
    let listed = vhost.weir("").run("dlq list --json").json()["queues"].take();
    let sources = json!({"sources": ["payments.retry-handler", "payments.twin"]});
    assert_has(named(&listed, "payments.failed"), sources);
}
