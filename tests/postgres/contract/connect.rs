//! A sink connector whose task has failed, and would run if it were restarted.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::connect::{self, Connector};
use crate::support::contract::{Fixture, Write, cases};
use crate::support::kafka::Cluster;
use crate::support::records::text;
use crate::support::weir::{Weir, items};
use crate::support::{http, service_variable};

cases!(Connect, bastion);

struct Connect {
    connector: Connector,
    _directory: TempDir,
    _kafka: Cluster,
}

impl Fixture for Connect {
    /// A worker refuses control characters, and its HTTP server refuses `/`, `%` and `\` in a name.
    const HOSTILE_NAME: &str =
        "-a=1,b?c $(touch MARK)';touch MARK;#\"\u{202e}é ` __bold__ [a](b) <i>|@here";

    fn new(stem: &str) -> Self {
        let kafka = Cluster::shared();
        let (connector, directory) = Connector::mended_sink(stem, &kafka);
        Self { connector, _directory: directory, _kafka: kafka }
    }

    fn unreachable(address: &str) -> Weir {
        Weir::connected_to(&format!("connect://{address}"), "")
    }

    fn weir(&self, more: &str) -> Weir {
        Weir::connected_to(&connect::url(), more)
    }

    fn consumer(&self) -> &str {
        &self.connector.name
    }

    fn own_views(&self) -> Vec<String> {
        let name = self.consumer();
        vec!["connectors".into(), format!("connectors show {name}"), format!("path {name}")]
    }

    fn state(&self) -> Value {
        let url = service_variable("WEIR_TEST_CONNECT") + "/connectors";
        let (_, all) = http::json("GET", &url, &Value::Null);
        let namesakes = items(&all).iter().filter(|name| text(name).contains(self.consumer()));
        let settings = self.connector.call("GET", "config", &Value::Null);
        json!([namesakes.count(), settings, self.connector.status()])
    }

    /// A connector has no backlog, so its row has the state of its tasks.
    fn lag(&self) -> Vec<(&'static str, Value)> {
        let has_failed = self.connector.status()["tasks"][0]["state"] == "FAILED";
        vec![("/verdict", if has_failed { "stopped" } else { "ok" }.into())]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new("connectors restart", consumer)
    }

    fn assert_applied(&self, plan: &Value) {
        let task = &self.connector.status()["tasks"][0];
        assert_eq!((&plan["tasks"], &task["state"]), (&json!([task["id"]]), &json!("RUNNING")));
    }

    fn writes(&self, _: &Weir) -> Vec<Write> {
        vec![self.main_write(self.consumer())]
    }
}
