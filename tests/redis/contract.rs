//! The contract's fixture for Redis: a group that has read a part of its stream.

use serde_json::{Value, json};

use crate::support::contract::{self, Fixture, Login, Records, Write, cases, values};
use crate::support::records::{sorted, text};
use crate::support::redis::{Server, object};
use crate::support::weir::{Weir, items};

cases!(Redis, records, login, tunnel, url, bastion);

struct Redis {
    server: Server,
    stream: String,
    group: String,
}

impl Redis {
    fn call(&self, command: Value) -> Value {
        self.server.pipeline([command]).remove(0)
    }

    fn position(&self) -> Value {
        object(&self.call(json!(["XINFO", "GROUPS", self.stream]))[0])["last-delivered-id"].take()
    }

    fn unread(&self) -> usize {
        let after = format!("({}", text(&self.position()));
        items(&self.call(json!(["XRANGE", self.stream, after, "+"]))).len()
    }
}

impl Fixture for Redis {
    fn new(stem: &str) -> Self {
        let (server, stream) = (Server::new(), format!("{stem}-orders"));
        let ids = server.add(&stream, values());
        server.pipeline([json!(["XGROUP", "CREATE", stream, stem, ids[3]])]);
        server.run("XADD parked * value failed error timeout");
        Self { server, stream, group: stem.into() }
    }

    fn unreachable(address: &str) -> Weir {
        Weir::connected_to(&format!("redis://{address}"), "")
    }

    fn weir(&self, more: &str) -> Weir {
        self.server.weir(&format!("dead_letters.parked.from = {}\n{more}", json!(self.stream)))
    }

    fn consumer(&self) -> &str {
        &self.group
    }

    fn own_views(&self) -> Vec<String> {
        let stream = &self.stream;
        vec![format!("layout {stream}"), format!("read {stream}"), "dlq causes parked".into()]
    }

    fn state(&self) -> Value {
        let keys = sorted(items(&self.server.run("KEYS *")).iter().map(text).collect());
        let whole = |key| self.call(json!(["XINFO", "STREAM", key, "FULL", "COUNT", 0]));
        keys.iter().map(|key| (key, whole(key))).collect()
    }

    fn lag(&self) -> Vec<(&'static str, Value)> {
        vec![("/messages", self.unread().into()), ("/partitions/0/position", self.position())]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new("seek --to-latest", consumer)
    }

    fn assert_applied(&self, plan: &Value) {
        assert_eq!((&self.position(), self.unread()), (&plan["moves"][0]["after"], 0));
    }

    fn writes(&self, weir: &Weir) -> Vec<Write> {
        let stream = &self.stream;
        vec![
            Write::undo(weir, &self.group),
            self.main_write(&self.group),
            Write::resume(weir, stream, || self.server.values(stream).len() > values().len()),
            self.copy_into(stream),
            Write::replay_of_export(weir, stream),
            Write::new("dlq redrive", "parked").confirmed_by(stream),
        ]
    }
}

impl Records for Redis {
    fn stream(&self) -> &str {
        &self.stream
    }
}

impl Login for Redis {
    fn password(&self) -> String {
        self.server.run("ACL SETUSER weir on >redis-s3cret ~* +@all");
        "redis-s3cret".into()
    }

    fn weir_with_password(&self, password: &str) -> Weir {
        Weir::connected_to(&format!("redis://weir:{password}@{}", self.server.address()), "")
    }
}

impl contract::Server for Redis {
    fn url(&self) -> String {
        self.server.url()
    }
}
