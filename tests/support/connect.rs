//! Connectors on the shared Kafka Connect worker, driven through its REST interface.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::kafka::Cluster;
use super::postgres::{PASSWORD, Server};
use super::{http, service_variable, unique, wait_for, wait_until};

/// Deleted when it is dropped.
pub struct Connector {
    pub name: String,
}

pub fn url() -> String {
    service_variable("WEIR_TEST_CONNECT").replace("http://", "connect://")
}

impl Connector {
    pub fn new(stem: &str, settings: &Value) -> Self {
        let connector = Self { name: unique(stem) };
        connector.call("PUT", "config", settings);
        connector
    }

    /// Streams `events` through the slot `slot` to the topic `PREFIX.public.events`.
    pub fn debezium(server: &Server, slot: &str, prefix: &str, more: Value) -> Self {
        let mut settings = json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": server.port.to_string(),
            "database.user": "postgres",
            "database.password": PASSWORD,
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "slot.name": slot,
            "topic.prefix": prefix,
            "table.include.list": "public.events",
            "publication.autocreate.mode": "filtered",
            "snapshot.mode": "no_data",
            "status.update.interval.ms": "500",
        });
        settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let connector = Self::new("cdc", &settings);
        server.wait_until("bool_or(state = 'streaming') FROM pg_stat_replication");
        connector.wait_for_task("RUNNING");
        connector
    }

    /// A sink whose task has failed, and would run if it were restarted while the directory exists.
    pub fn mended_sink(stem: &str, kafka: &Cluster) -> (Self, TempDir) {
        let scratch = TempDir::new().unwrap();
        let directory = scratch.path().join("missing");
        let settings = json!({
            "connector.class": "org.apache.kafka.connect.file.FileStreamSinkConnector",
            "topics": kafka.topic("invoices", 1, &[]),
            "file": directory.join("out"),
        });
        let connector = Self::new(stem, &settings);
        connector.wait_for_task("FAILED");
        std::fs::create_dir(&directory).unwrap();
        (connector, scratch)
    }

    fn url(&self) -> String {
        let name = utf8_percent_encode(&self.name, NON_ALPHANUMERIC);
        format!("{}/connectors/{name}", service_variable("WEIR_TEST_CONNECT"))
    }

    /// Tries again while the worker is in a rebalance.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        let url = format!("{}/{path}", self.url());
        wait_for(&url, || match http::json(method, &url, body) {
            (200..300, answer) => Some(answer),
            (400 | 500, answer) if !answer.to_string().contains("rebalance") => panic!("{answer}"),
            _ => None,
        })
    }

    pub fn status(&self) -> Value {
        self.call("GET", "status", &Value::Null)
    }

    #[track_caller]
    pub fn wait_for_task(&self, state: &str) {
        wait_until(state, || self.status()["tasks"][0]["state"] == state);
    }
}

impl Drop for Connector {
    fn drop(&mut self) {
        http::json("DELETE", &self.url(), &Value::Null);
    }
}
