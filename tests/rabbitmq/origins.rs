//! Where a message is taken to have failed, and that it goes back there and nowhere else.

use serde_json::{Value, json};

use crate::support::rabbitmq::{CURRENT, OLD, Vhost};
use crate::support::records::{numbered, text};
use crate::support::wait_until;
use crate::support::weir::{Weir, assert_has, items};
use crate::{fail, leading_to, quorum, shop};

fn republish(vhost: &Vhost, queue: &str, body: &str, headers: Value) {
    vhost.call(json!(["publish", "", queue, [body], {"headers": headers}]));
}

#[test]
fn a_death_survives_being_moved_and_the_copy_can_be_grouped_and_sent_home() {
    for node in [CURRENT, OLD] {
        let vhost = shop(Vhost::new(node), json!({}), quorum());
        vhost.queue("mail", leading_to("failed", None));
        vhost.call(json!(["declare", ["look", "aside"], {}]));
        fail(&vhost, &numbered(2));
        vhost.call(json!(["publish", "", "mail", ["letter"], {"expiration": "1"}]));
        vhost.shows("failed", 3);
        vhost.shows("aside", 0);
        let weir = vhost.weir("");
        weir.run("dlq redrive failed --into aside --execute").exits(0);
        weir.run("dlq redrive aside --into look --execute").exits(0);

        let causes = weir.run("dlq causes look --execute --json").exits(0).json()["causes"].take();
        let cause = |it: &Value| format!("{} {}", it["count"], text(&it["error"]));
        let causes = Vec::from_iter(items(&causes).iter().map(cause));
        assert_eq!(causes, ["2 rejected by a consumer of orders", "1 expired in mail"]);
        let shown = weir.run("dlq show look --grep m00 --execute").exits(0).lines().remove(0);
        assert_has(&shown["dead_letter"], json!({"stream": "orders", "attempts": 1}));
        assert!(shown["time"].is_string(), "{shown}");

        vhost.reports("look", "/consumers", 0);
        weir.run("dlq redrive look --execute").exits(0);
        assert_eq!(vhost.drain("mail"), ["letter"]);
        let back = vhost.take("orders", 2, "ack").remove(0);
        assert_has(&back, json!({"body": "m00", "key": "order.paid"}));
        assert_eq!(back["headers"]["weir-redrive-attempt"], "1");
        assert_eq!(["look", "audit"].map(|queue| vhost.ready(queue)), [0, 2]);
    }
}

#[test]
fn a_parked_message_goes_to_the_work_queue_and_not_to_the_wait_queue() {
    let vhost = Vhost::new(CURRENT);
    vhost.queue("work", leading_to("work.wait", None));
    vhost.queue("work.wait", leading_to("work.dlq", Some(1)));
    vhost.queue("work.dlq", json!({}));
    vhost.publish("", "work", &numbered(1));
    vhost.take("work", 1, "reject");
    vhost.shows("work.dlq", 1);
    vhost.weir("").run("dlq redrive work.dlq --execute").exits(0);
    assert_eq!((vhost.drain("work"), vhost.ready("work.dlq")), (numbered(1), 0));
}

#[test]
fn what_a_framework_has_republished_goes_to_the_queue_that_failed_without_its_failure() {
    let vhost = Vhost::new(CURRENT);
    let queues = ["orders", "mail", "orders_error", "error"];
    vhost.call(json!(["declare", queues, {}]));
    let fault = |queue: &str| {
        json!({
            "MT-Reason": "fault", "MT-Fault-ExceptionType": "System.TimeoutException",
            "MT-Fault-InputAddress": format!("rabbitmq://mq/{}/{queue}", vhost.name), "own": 7,
        })
    };
    republish(&vhost, "orders_error", "masstransit", fault("orders"));
    republish(&vhost, "orders_error", "stray", fault("mail"));
    republish(&vhost, "error", "nservicebus", json!({"NServiceBus.FailedQ": "mail"}));
    vhost.shows("error", 1);
    vhost.shows("orders_error", 2);

    // With no virtual host in the URL, weir's names are not those in the headers.
    let settings = format!("management_url = {:?}", vhost.variable("_API"));
    let (weir, name) = (Weir::connected_to(&vhost.variable(""), &settings), &vhost.name);
    weir.run(&format!("dlq redrive {name}/orders_error --execute"))
        .exits(3)
        .prints(&format!("orders_error to {name}/orders$"))
        .prints("1 message from .*mail, which the plan did not name");
    let back = vhost.take("orders", 1, "ack").remove(0);
    assert_eq!((&back["body"], &back["headers"]["own"]), (&json!("masstransit"), &json!(7)));
    assert!(!back["headers"].to_string().contains("MT-Fault"), "{back}");

    weir.run(&format!("dlq redrive {name}/error --execute")).exits(0);
    wait_until("what was held", || vhost.ready("orders_error") == 1);
    assert_eq!(queues.map(|queue| vhost.drain(queue).join(",")), ["", "nservicebus", "stray", ""]);
}

#[test]
fn a_policy_that_makes_every_queue_a_source_costs_no_call_or_binding_for_each() {
    let vhost = Vhost::new(CURRENT);
    let names = Vec::from_iter((0..40).map(|number| format!("q{number:02}")));
    vhost.call(json!(["declare", names, {}]));
    vhost.queue("failed", json!({}));
    vhost.call(json!(["declare_exclusive", "replies"]));
    let definition = json!({"dead-letter-exchange": "", "dead-letter-routing-key": "failed"});
    vhost.api("PUT", "policies/%/all", json!({"pattern": ".*", "definition": definition}));
    vhost.publish("", "q07", &numbered(1));
    vhost.take("q07", 1, "reject");
    vhost.shows("failed", 1);
    wait_until("the policy", || {
        let all = vhost.api("GET", "queues/%", Value::Null);
        items(&all).iter().all(|it| it["effective_policy_definition"] == definition)
    });
    let tap = crate::support::network::Tap::before(&vhost.api_address());
    let url = format!("{}/{}", vhost.variable(""), vhost.name);
    let weir = Weir::connected_to(&url, &format!("management_url = 'http://{}'", tap.address));
    let run = weir.run("dlq redrive failed --execute --json").exits(0).json();
    assert_eq!(vhost.drain("q07"), numbered(1));
    assert!(tap.sent().matches("GET /api/queues").count() < 10, "{}", tap.sent());
    assert!(items(&run["plan"]["warnings"]).len() < 4, "{run:#}");
}
