//! Queues, their verdicts and their routes.

use serde_json::json;

use crate::support::rabbitmq::{CURRENT, OLD, Vhost};
use crate::support::records::numbered;
use crate::support::wait_until;
use crate::support::weir::{assert_has, assert_says, items, named};
use crate::{fail, quorum, shop};

#[test]
fn queues_have_their_counts_verdicts_bindings_and_dead_letter_queues() {
    for node in [CURRENT, OLD] {
        let vhost = shop(Vhost::new(node), quorum(), json!({}));
        fail(&vhost, &numbered(3));
        vhost.publish("events", "order.paid", &numbered(10));
        vhost.take("orders", 4, "hold");
        vhost.shows("orders", 6);
        vhost.shows("audit", 13);
        vhost.reports("orders", "/consumers", 1);

        let weir = vhost.weir("");
        let lag = weir.run("lag --all --json").exits(0).json();
        let orders = named(&lag["consumers"], "orders");
        assert_has(
            orders,
            json!({"messages": 6, "in_flight": 4, "messages_precision": "approximate", "age_seconds": null}),
        );
        assert_eq!(items(&orders["members"]).len(), 1);
        assert_has(
            named(&lag["consumers"], "audit"),
            json!({"messages": 13, "verdict": "stopped"}),
        );
        assert_says(named(&lag["consumers"], "failed"), "reason", "dead-letter queue of orders");

        let bindings = weir.run("layout orders --json").exits(0).json()["bindings"].take();
        assert_has(
            &bindings[1],
            json!({"exchange": "events", "type": "topic", "routing_key": "order.*"}),
        );
        let queues = weir.run("dlq list --json").exits(0).json()["queues"].take();
        assert_eq!(items(&queues).len(), 1);
        assert_has(&queues[0], json!({"name": "failed", "messages": 3, "sources": ["orders"]}));
        assert!(vhost.take("audit", 13, "ack").len() == 13 && vhost.ready("orders") == 6);
    }
}

#[test]
fn a_policy_makes_a_dead_letter_queue_and_a_route_that_leads_nowhere_is_told() {
    let vhost = Vhost::new(CURRENT);
    vhost.exchange("dead", "fanout");
    vhost.queue("graveyard", json!({}));
    vhost.bind("dead", "", "graveyard");
    vhost.queue("jobs", json!({}));
    vhost.queue("lossy", json!({"x-dead-letter-exchange": "typo"}));
    let policy = json!({"pattern": "^jobs$", "definition": {"dead-letter-exchange": "dead"}, "apply-to": "queues"});
    vhost.api("PUT", "policies/%/dead", policy);
    let weir = vhost.weir("");
    wait_until("the policy", || {
        weir.run("dlq list --json").json()["queues"][0]["sources"] == json!(["jobs"])
    });
    vhost.shows("lossy", 0);
    let lossy = weir.run("lag lossy --json").exits(0).json()["consumers"][0].take();
    assert_says(
        &lossy["details"],
        "dead letters",
        "dropped, since its dead-letter exchange typo does not exist",
    );
    weir.run("check --for 100ms")
        .exits(5)
        .prints("^critical  dead-end  lossy")
        .prints("^1 finding");
}

#[test]
fn a_dated_message_gives_an_age_and_a_stream_its_stored_offsets() {
    for node in [CURRENT, OLD] {
        let vhost = Vhost::new(node);
        vhost.queue("jobs", json!({}));
        vhost.queue("log", json!({"x-queue-type": "stream"}));
        let time = jiff::Timestamp::now().as_second() - 900;
        vhost.call(json!(["publish", "", "jobs", ["old"], {"timestamp": time}]));
        vhost.call(json!(["store_offset", "log", "billing", 41]));
        vhost.shows("jobs", 1);
        vhost.reports("jobs", "/head_message_timestamp", time.unsigned_abs());
        let weir = vhost.weir("");
        let age =
            weir.run("lag jobs --json").exits(0).json()["consumers"][0]["age_seconds"].as_f64();
        assert!((900.0..1000.0).contains(&age.unwrap()));
        weir.run("lag").exits(0).complains("lag on streams, so there is no row for log");
        weir.run("layout log").prints("stored offset of billing=41");
    }
}

#[test]
fn seek_and_replay_say_that_a_queue_keeps_no_history() {
    let vhost = shop(Vhost::new(CURRENT), json!({}), json!({}));
    for command in ["seek orders --to-earliest", "replay orders --into audit"] {
        vhost.weir("").run(command).exits(4).complains("a queue keeps no history");
    }
}

#[test]
fn an_alternate_exchange_from_a_policy_leads_to_the_dead_letter_queue() {
    let vhost = Vhost::new(CURRENT);
    vhost.exchange("dead", "direct");
    vhost.exchange("rest", "fanout");
    vhost.queue("jobs", json!({"x-dead-letter-exchange": "dead"}));
    vhost.queue("graveyard", json!({}));
    vhost.bind("rest", "", "graveyard");
    let definition = json!({"alternate-exchange": "rest"});
    let policy = json!({"pattern": "^dead$", "definition": definition, "apply-to": "exchanges"});
    vhost.api("PUT", "policies/%/rest", policy);
    vhost.publish("", "jobs", &numbered(1));
    vhost.take("jobs", 1, "reject");
    wait_until("the dead letter", || vhost.ready("graveyard") == 1);
    let weir = vhost.weir("");
    let queues = weir.run("dlq list --json").json()["queues"].take();
    assert_has(named(&queues, "graveyard"), json!({"sources": ["jobs"]}));
    weir.run("check --for 100ms").prints("^No findings");
}
