//! Spring AMQP on RabbitMQ: `RepublishMessageRecoverer`, and rejection to a dead-letter exchange.

use serde_json::{Value, json};

use crate::applications::{Application, EXCEPTIONS, FAILING_ORDERS, Release, Settings, causes};
use crate::support::rabbitmq::{CURRENT, Vhost};
use crate::support::wait_until;
use crate::support::weir::{Weir, assert_has, named};

/// How orders are published.
struct Route {
    exchange: &'static str,
    key: &'static str,
}

const BY_EXCHANGE: Route = Route { exchange: "events", key: "order.paid" };
const DIRECT: Route = Route { exchange: "", key: "orders" };

/// An application that reads `orders`, and whose failures end in `queue`.
struct Shop {
    // It comes first so that it stops before its virtual host is deleted.
    application: Application,
    vhost: Vhost,
    route: Route,
    queue: String,
}

impl Shop {
    fn republishing(variant: &str, route: Route) -> Self {
        let queue = format!("error.{}", route.key);
        Self::new(variant, route, queue, json!({}))
    }

    fn rejecting() -> Self {
        let arguments =
            json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders.dlq"});
        Self::new("reject", BY_EXCHANGE, "orders.dlq".to_owned(), arguments)
    }

    fn new(variant: &str, route: Route, queue: String, arguments: Value) -> Self {
        let vhost = Vhost::new(CURRENT);
        vhost.queue("orders", arguments);
        vhost.queue(&queue, json!({}));
        vhost.exchange("events", "topic");
        vhost.bind("events", "order.*", "orders");
        let application = Application::start(&Settings {
            framework: "spring-amqp",
            variant,
            broker: &format!("{}/{}", vhost.variable(""), vhost.name),
            group: "",
            inputs: &["orders"],
            dead_letters: "",
        });
        Self { application, vhost, route, queue }
    }

    fn fail(&self, orders: &[&str]) {
        let Route { exchange, key } = self.route;
        self.vhost.call(json!(["publish", exchange, key, orders, {"headers": {"trace": "abc"}}]));
        self.vhost.shows(&self.queue, orders.len());
        self.vhost.shows("orders", 0);
    }

    #[track_caller]
    fn causes(&self) -> Vec<String> {
        causes(self.vhost.weir("").run(&format!("dlq causes {} --execute --json", self.queue)))
    }

    /// An order fails, fails again after a redrive, and is processed after a second one.
    fn assert_round_trip(&self) {
        let (weir, redrive) =
            (self.vhost.weir(""), format!("dlq redrive {} --execute", self.queue));
        self.fail(&["rate 1"]);
        self.application.deploy(Release::Worse);
        weir.run(&redrive).exits(0);
        wait_until("the second failure", || self.vhost.ready(&self.queue) == 1);
        assert_eq!(self.application.attempts("rate 1").len(), 4);
        self.vhost.shows(&self.queue, 1);
        self.vhost.reports(&self.queue, "/consumers", 0);

        self.application.deploy(Release::Fixed);
        weir.run(&redrive).exits(0);
        let attempt = self.application.processed("rate 1");
        assert_eq!((&*attempt.source, attempt.key.as_deref()), ("orders", Some(self.route.key)));
        attempt.assert_has_original_headers();
        assert_eq!(self.vhost.ready(&self.queue), 0);
    }
}

#[test]
fn a_republished_message_goes_back_until_it_is_processed() {
    Shop::republishing("republish", BY_EXCHANGE).assert_round_trip();
}

#[test]
fn a_republished_message_from_the_default_exchange_goes_back_until_it_is_processed() {
    Shop::republishing("republish", DIRECT).assert_round_trip();
}

#[test]
fn a_rejected_message_goes_back_until_it_is_processed() {
    Shop::rejecting().assert_round_trip();
}

#[test]
fn the_default_error_queue_is_listed_and_its_causes_are_messages() {
    let shop = Shop::republishing("republish", DIRECT);
    shop.fail(&FAILING_ORDERS[..4]);
    let weir = shop.vhost.weir("");
    assert_has(
        named(&weir.run("dlq list --json").json()["queues"], "error.orders"),
        json!({"messages": 4}),
    );
    assert_eq!(shop.causes(), ["2 could not price the order", "2 no exchange rate *"]);
}

#[test]
fn with_a_stack_trace_causes_are_the_listeners_own_exceptions() {
    let shop = Shop::republishing("republish-with-trace", BY_EXCHANGE);
    shop.fail(&FAILING_ORDERS);
    assert_eq!(shop.causes(), EXCEPTIONS);
}

#[test]
fn a_message_goes_back_only_if_its_route_leads_to_one_queue() {
    let shop = Shop::republishing("republish", BY_EXCHANGE);
    let (vhost, name) = (&shop.vhost, &shop.vhost.name);
    vhost.call(json!(["declare", ["audit", "error.order.refunded"], {}]));
    vhost.bind("events", "order.refunded", "audit");
    vhost.publish("events", "order.refunded", &["rate 2".to_owned()]);
    shop.fail(&["rate 1"]);
    vhost.shows("error.order.refunded", 1);
    vhost.shows("audit", 1);
    shop.application.deploy(Release::Fixed);

    // With no virtual host in the URL, weir's names are not those in the headers.
    let settings = format!("management_url = {:?}", vhost.variable("_API"));
    let weir = Weir::connected_to(&vhost.variable(""), &settings);
    weir.run("dlq list").prints(&format!("^{name}/error.order.paid "));
    weir.run(&format!("dlq redrive {name}/error.order.paid --execute")).exits(0);
    assert_eq!(shop.application.processed("rate 1").key.as_deref(), Some("order.paid"));

    let ambiguous = weir.run(&format!("dlq redrive {name}/error.order.refunded --execute"));
    ambiguous.exits(3).prints("source of 1 message");
    wait_until("what was held", || vhost.ready("error.order.refunded") == 1);
    assert_eq!((shop.application.attempts("rate 2").len(), vhost.ready("audit")), (2, 1));
}
