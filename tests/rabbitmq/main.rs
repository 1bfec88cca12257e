//! weir against RabbitMQ 4 and 3.13. Each test has a virtual host of its own.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod access;
mod browse;
mod budget;
mod contract;
mod counters;
mod guards;
mod harm;
mod history;
mod holding;
mod loss;
mod origins;
mod redrive;
mod watching;

use serde_json::{Value, json};

use crate::support::rabbitmq::Vhost;
use crate::support::weir::Weir;

/// `orders` and its sibling `audit` take `order.paid` from `events`. What `orders` rejects goes by
/// that same key to `failed`. The arguments are added to those of `orders` and of `failed`.
fn shop(vhost: Vhost, mut orders: Value, failed: Value) -> Vhost {
    vhost.exchange("events", "topic");
    vhost.exchange("dead", "direct");
    orders["x-dead-letter-exchange"] = "dead".into();
    for (queue, arguments) in [("orders", orders), ("audit", json!({})), ("failed", failed)] {
        vhost.queue(queue, arguments);
    }
    vhost.bind("events", "order.*", "orders");
    vhost.bind("events", "#", "audit");
    vhost.bind("dead", "order.paid", "failed");
    vhost
}

/// Has the consumer of `orders` reject these.
fn fail(vhost: &Vhost, bodies: &[String]) {
    let before = vhost.ready("failed");
    vhost.publish("events", "order.paid", bodies);
    vhost.take("orders", bodies.len(), "reject");
    vhost.shows("failed", before + bodies.len());
    vhost.shows("orders", 0);
}

fn quorum() -> Value {
    json!({"x-queue-type": "quorum"})
}

/// The arguments of a queue whose dead letters go straight to another.
fn leading_to(queue: &str, ttl: Option<u64>) -> Value {
    let mut arguments = json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue});
    ttl.inspect(|milliseconds| arguments["x-message-ttl"] = (*milliseconds).into());
    arguments
}

#[track_caller]
fn rows(weir: &Weir) -> Value {
    weir.run("lag --all --json").json()["consumers"].take()
}
