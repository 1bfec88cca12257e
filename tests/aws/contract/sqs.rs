//! The dead-letter queue of `orders`, with messages in it.

use std::cell::Cell;

use serde_json::{Value, json};

use crate::support::aws::Aws;
use crate::support::aws::sqs::Queue;
use crate::support::contract::{Fixture, Records, Write, cases, values};
use crate::support::records::sorted;
use crate::support::weir::Weir;

cases!(Sqs, records, bastion);

struct Sqs {
    aws: Aws,
    queue: String,
    /// How often weir has asked for messages. No client can see that without receiving them itself.
    receives: Cell<usize>,
}

impl Sqs {
    /// The dead-letter queue, and then `orders`.
    fn queues(&self) -> [Queue<'_>; 2] {
        [&self.queue, "orders"].map(|name| self.aws.existing_queue(name))
    }
}

impl Fixture for Sqs {
    const HOSTILE_NAME: &str = "-a-__bold__";

    fn new(stem: &str) -> Self {
        let aws = Aws::new();
        aws.queue(stem, None).send_failures("orders", values());
        aws.queue("orders", Some(stem));
        aws.put_metric("AWS/SQS", "ApproximateAgeOfOldestMessage", &[("QueueName", stem)], 900.0);
        Self { aws, queue: stem.into(), receives: Cell::new(0) }
    }

    fn unreachable(address: &str) -> Weir {
        super::weir_at("sqs", address)
    }

    fn weir(&self, more: &str) -> Weir {
        self.aws.weir("sqs", more)
    }

    fn consumer(&self) -> &str {
        &self.queue
    }

    fn own_views(&self) -> Vec<String> {
        vec![format!("layout {}", self.queue)]
    }

    fn state(&self) -> Value {
        let calls = self.aws.proxy.take_calls();
        let receives = calls.iter().filter(|call| call.action == "ReceiveMessage").count();
        self.receives.set(self.receives.get() + receives);
        let names = self.aws.call("sqs", "list_queues", json!({}))["QueueUrls"].take();
        json!([names, self.queues().map(|queue| queue.counts()), self.receives.get()])
    }

    fn lag(&self) -> Vec<(&'static str, Value)> {
        let [visible, in_flight] = self.queues()[0].counts();
        vec![("/messages", visible.into()), ("/in_flight", in_flight.into())]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new("dlq redrive", consumer).confirmed_by("orders")
    }

    fn assert_applied(&self, plan: &Value) {
        let [failed, orders] = self.queues();
        assert_eq!(plan["targets"][0]["stream"], "orders");
        assert_eq!((sorted(orders.drain_bodies()), failed.counts()), (values(), [0, 0]));
    }

    fn writes(&self, _: &Weir) -> Vec<Write> {
        Write::all_of_queue(&self.queue, "orders")
    }
}

impl Records for Sqs {
    const COPY: fn(&str, &str) -> Write = Write::redrive;

    fn stream(&self) -> &str {
        &self.queue
    }
}
