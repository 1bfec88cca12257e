//! The contract's fixture for RabbitMQ: a queue that holds what `orders` has rejected.

use serde_json::{Value, json};

use crate::leading_to;
use crate::support::contract::{Fixture, Login, Records, Server, Write, cases, values};
use crate::support::rabbitmq::{CURRENT, Vhost};
use crate::support::wait_until;
use crate::support::weir::Weir;

// A URL alone cannot name the port of the management API, so the group `url` is left out.
cases!(RabbitMq, records, login, tunnel, bastion);

struct RabbitMq {
    vhost: Vhost,
    queue: String,
}

impl Fixture for RabbitMq {
    fn new(stem: &str) -> Self {
        let vhost = Vhost::new(CURRENT);
        vhost.queue(stem, json!({}));
        vhost.queue("orders", leading_to(stem, None));
        vhost.publish("", "orders", &values());
        vhost.take("orders", values().len(), "reject");
        wait_until("the dead letters", || vhost.ready(stem) == values().len());
        Self { vhost, queue: stem.into() }
    }

    fn unreachable(address: &str) -> Weir {
        let management = format!("management_url = 'http://{address}'");
        Weir::connected_to(&format!("amqp://{address}"), &management)
    }

    fn weir(&self, more: &str) -> Weir {
        self.vhost.weir(more)
    }

    fn consumer(&self) -> &str {
        &self.queue
    }

    fn wait_for_metrics(&self) {
        self.vhost.shows(&self.queue, values().len());
        self.vhost.shows("orders", 0);
    }

    fn own_views(&self) -> Vec<String> {
        vec![format!("layout {}", self.queue)]
    }

    fn state(&self) -> Value {
        let names = |kind| self.vhost.api("GET", &format!("{kind}/%?columns=name"), Value::Null);
        let messages = |queue| self.vhost.call(json!(["inspect", queue]));
        json!([names("queues"), names("exchanges"), messages(self.consumer()), messages("orders")])
    }

    fn lag(&self) -> Vec<(&'static str, Value)> {
        vec![("/messages", self.vhost.ready(&self.queue).into())]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new("dlq redrive", consumer).confirmed_by("orders")
    }

    fn assert_applied(&self, plan: &Value) {
        assert_eq!(plan["targets"][0]["stream"], "orders");
        assert_eq!((self.vhost.drain("orders"), self.vhost.ready(&self.queue)), (values(), 0));
    }

    fn writes(&self, _: &Weir) -> Vec<Write> {
        Write::all_of_queue(&self.queue, "orders")
    }
}

impl Login for RabbitMq {
    fn password(&self) -> String {
        let user = json!({"password": "rabbit-s3cret", "tags": "monitoring"});
        self.vhost.api("PUT", "users/contract", user);
        let everything = json!({"configure": ".*", "write": ".*", "read": ".*"});
        self.vhost.api("PUT", "permissions/%/contract", everything);
        "rabbit-s3cret".into()
    }

    fn weir_with_password(&self, password: &str) -> Weir {
        self.weir_at(&self.url().replace("//", &format!("//contract:{password}@")), "")
    }
}

impl Server for RabbitMq {
    fn url(&self) -> String {
        format!("{}/{}", self.vhost.variable(""), self.vhost.name)
    }

    fn weir_at(&self, url: &str, more: &str) -> Weir {
        let management = self.vhost.variable("_API");
        Weir::connected_to(url, &format!("management_url = {management:?}\n{more}"))
    }
}

impl Records for RabbitMq {
    const COPY: fn(&str, &str) -> Write = Write::redrive;

    fn stream(&self) -> &str {
        &self.queue
    }
}
