//! A group that stopped an hour ago, in the middle of its topic. The fixtures differ only in its
//! broker, and in how weir connects to that.

use serde_json::{Value, json};

use crate::support::HOUR;
use crate::support::contract::{Fixture, Records, Write, values};
use crate::support::kafka::drafts::{draft, write};
use crate::support::kafka::{Cluster, timestamp};
use crate::support::weir::Weir;
use crate::writing::dead_letter;

/// A broker, and how weir connects to it.
pub trait Connection: Default {
    fn cluster() -> Cluster {
        Cluster::shared()
    }

    /// The same as [`Fixture::weir`].
    fn weir(&self, kafka: &Cluster, more: &str) -> Weir {
        kafka.weir_with(more)
    }

    /// The same as [`Fixture::unreachable`].
    fn unreachable(address: &str) -> Weir {
        Weir::connected_to(&format!("kafka://{address}"), "")
    }
}

pub struct Group<C> {
    pub kafka: Cluster,
    name: String,
    topic: String,
    connection: C,
}

impl<C> Group<C> {
    fn position(&self) -> i64 {
        self.kafka.committed(&self.name, &self.topic, 1)[0].unwrap()
    }

    fn end(&self) -> i64 {
        self.kafka.bounds(&self.topic, 0).1
    }
}

impl<C: Connection> Fixture for Group<C> {
    fn new(stem: &str) -> Self {
        let kafka = C::cluster();
        let topic = kafka.topic("orders", 1, &[]);
        write(&kafka, &topic, values().iter().map(|value| draft(value).at(timestamp(HOUR))));
        let name = kafka.group_at(stem, &topic, &[4]);
        Self { kafka, name, topic, connection: C::default() }
    }

    fn unreachable(address: &str) -> Weir {
        C::unreachable(address)
    }

    fn weir(&self, more: &str) -> Weir {
        self.connection.weir(&self.kafka, more)
    }

    fn consumer(&self) -> &str {
        &self.name
    }

    fn own_views(&self) -> Vec<String> {
        ["layout", "read"].map(|verb| format!("{verb} {}", self.topic)).into()
    }

    fn state(&self) -> Value {
        let Self { kafka, name, topic, .. } = self;
        let names = kafka.names_with(&[name, topic]);
        json!([names, self.position(), kafka.bounds(topic, 0), kafka.partition_count(topic)])
    }

    fn lag(&self) -> Vec<(&'static str, Value)> {
        let (position, end) = (self.position(), self.end());
        vec![
            ("/messages", (end - position).into()),
            ("/partitions/0/position", position.to_string().into()),
            ("/partitions/0/end", end.to_string().into()),
        ]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new(&format!("seek --to-latest --stream {}", self.topic), consumer)
    }

    fn assert_applied(&self, plan: &Value) {
        assert_eq!(plan["moves"][0]["after"], self.end().to_string());
        assert_eq!(self.position(), self.end());
    }

    fn writes(&self, weir: &Weir) -> Vec<Write> {
        let Self { kafka, name, topic, .. } = self;
        let (queue, end) = (kafka.topic("orders.dlq", 1, &[]), self.end());
        write(kafka, &queue, [dead_letter(1, topic, 0, "a.Timeout")]);
        vec![
            Write::undo(weir, name),
            Write::new("seek --partition 0 --skip-past 8", name),
            Write::new("seek --to-latest", name),
            Write::resume(weir, topic, || self.end() > end),
            self.copy_into(topic),
            Write::replay_of_export(weir, topic),
            Write::new("dlq redrive", &queue).confirmed_by(topic),
            Write::new("reshard --to 2 --for 100ms", topic),
        ]
    }
}

impl<C: Connection> Records for Group<C> {
    fn stream(&self) -> &str {
        &self.topic
    }
}
