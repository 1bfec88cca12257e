//! A logical slot without a consumer, behind a megabyte of WAL.

use serde_json::Value;

use crate::support::contract::{self, Fixture, Login, Write, cases};
use crate::support::postgres::{PASSWORD, Server};
use crate::support::weir::Weir;

cases!(Postgres, login, tunnel, url, bastion);

struct Postgres {
    server: Server,
    slot: String,
    /// Where the log ended when the fixture was ready.
    end: String,
}

impl Fixture for Postgres {
    const HOSTILE_NAME: &str = "__bold__";

    fn new(stem: &str) -> Self {
        let server = Server::new();
        server.logical_slot(stem);
        server.write(1);
        Self { end: server.sql("SELECT pg_current_wal_flush_lsn()"), server, slot: stem.into() }
    }

    fn unreachable(address: &str) -> Weir {
        Weir::connected_to(&format!("postgres://weir@{address}"), "")
    }

    fn weir(&self, more: &str) -> Weir {
        self.server.weir(more)
    }

    fn consumer(&self) -> &str {
        &self.slot
    }

    fn own_views(&self) -> Vec<String> {
        vec!["slots".into(), format!("path {}", self.slot)]
    }

    fn state(&self) -> Value {
        let query = "SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM events),
            array_agg((slot_name, restart_lsn, confirmed_flush_lsn)) FROM pg_replication_slots";
        self.server.sql(query).into()
    }

    fn lag(&self) -> Vec<(&'static str, Value)> {
        let unconfirmed = "pg_current_wal_lsn() - confirmed_flush_lsn";
        vec![("/bytes", self.server.of_slot(&self.slot, unconfirmed))]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new(&format!("slots advance --to-lsn {}", self.end), consumer)
    }

    fn assert_applied(&self, plan: &Value) {
        assert_eq!(plan["after"], self.end);
        assert_eq!(self.server.of_slot(&self.slot, "confirmed_flush_lsn"), self.end);
    }

    fn writes(&self, _: &Weir) -> Vec<Write> {
        ["slots advance --to-latest", "slots drop"].map(|verb| Write::new(verb, &self.slot)).into()
    }
}

impl Login for Postgres {
    fn password(&self) -> String {
        PASSWORD.into()
    }

    fn weir_with_password(&self, password: &str) -> Weir {
        Weir::connected_to(&self.server.url().replace(PASSWORD, password), "")
    }
}

impl contract::Server for Postgres {
    fn url(&self) -> String {
        self.server.url()
    }
}
