//! The contract's fixture for Pub/Sub: a subscription that has acknowledged nothing.

use std::cell::RefCell;

use serde_json::{Value, json};

use crate::support::contract::{Fixture, Records, Write, cases, values};
use crate::support::pubsub::{Project, RETAINED, data};
use crate::support::records::moment;
use crate::support::wait_until;
use crate::support::weir::Weir;

cases!(PubSub, records);

struct PubSub {
    project: Project,
    subscription: String,
    topic: String,
    /// What has been published since the start, and each call of weir's that was not a GET. No
    /// client can see a pull or a seek without pulling from the subscription itself.
    changes: RefCell<Vec<String>>,
}

impl PubSub {
    /// The messages that the topic has been sent since this was last asked.
    fn take_published(&self) -> Vec<String> {
        let pulls = std::iter::repeat_with(|| self.project.pull("audit", 1000, true));
        pulls.take_while(|pulled| !pulled.is_empty()).flatten().map(|it| data(&it)).collect()
    }
}

impl Fixture for PubSub {
    const HOSTILE_NAME: &str = "a~~b~~.__bold__.example";

    fn new(stem: &str) -> Self {
        let (project, topic) = (Project::new(), format!("{stem}-orders"));
        project.topic(&topic, Some(RETAINED));
        project.subscribe(stem, &topic, json!({}));
        project.subscribe("audit", &topic, json!({}));
        project.publish(&topic, values());
        let mut audited = 0;
        wait_until("the messages", || {
            audited += project.pull("audit", 1000, true).len();
            audited == values().len()
        });
        project.front.backlog(stem, values().len() as u64, 900);
        project.front.backlog("audit", 0, 0);
        moment();
        Self { project, subscription: stem.into(), topic, changes: RefCell::default() }
    }

    fn unreachable(address: &str) -> Weir {
        Weir::connected_to("pubsub://shop", &format!("monitoring_endpoint = 'http://{address}'"))
            .with_variable("PUBSUB_EMULATOR_HOST", address)
    }

    fn weir(&self, more: &str) -> Weir {
        self.project.weir(more)
    }

    fn consumer(&self) -> &str {
        &self.subscription
    }

    fn own_views(&self) -> Vec<String> {
        vec![format!("layout {}", self.topic)]
    }

    fn state(&self) -> Value {
        let calls = self.project.front.take_calls().into_iter().map(|call| call.line);
        let mut changes = self.changes.borrow_mut();
        changes.extend(calls.filter(|line| !line.starts_with("GET")).chain(self.take_published()));
        let names = ["topics", "subscriptions", "snapshots"].map(|kind| self.project.names(kind));
        json!([names, *changes])
    }

    /// The emulator has no metrics, so these are the figures that the fake of them was given.
    fn lag(&self) -> Vec<(&'static str, Value)> {
        vec![("/messages", values().len().into())]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new("seek --to-latest", consumer)
    }

    fn assert_applied(&self, plan: &Value) {
        assert_eq!(plan["consumer"], self.subscription);
        self.project.publish(&self.topic, ["later"]);
        assert_eq!(self.project.drain_data(&self.subscription), ["later"]);
    }

    fn writes(&self, weir: &Weir) -> Vec<Write> {
        let Self { project, subscription, topic, .. } = self;
        project.topic("failed", Some(RETAINED));
        project.subscribe("parked", "failed", json!({}));
        project.publish("failed", ["failed"]);
        project.front.backlog("parked", 1, 900);
        let redrive = format!("dlq redrive --all-consumers --into {topic}");
        vec![
            Write::new("read", subscription),
            Write::new("read --direct", subscription),
            Write::new("dlq show", "parked"),
            Write::undo(weir, subscription),
            self.main_write(subscription),
            Write::replay_of_export(weir, topic),
            Write::resume(weir, topic, || !self.take_published().is_empty()),
            self.copy_into(topic),
            Write::new(&redrive, "parked").confirmed_by(topic),
        ]
    }
}

impl Records for PubSub {
    fn stream(&self) -> &str {
        &self.topic
    }
}
