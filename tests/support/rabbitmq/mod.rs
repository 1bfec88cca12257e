//! A virtual host for one test, with pika as the independent client.

use std::process::Command;

use parking_lot::{RwLock, RwLockReadGuard};
use serde_json::{Value, json};

use super::network::dead_address;
use super::python::Python;
use super::records::text;
use super::weir::{Weir, items, named};
use super::{output_of, service_variable, unique, wait_until};

pub const CURRENT: &str = "WEIR_TEST_RABBITMQ";
pub const OLD: &str = "WEIR_TEST_RABBITMQ_OLD";

/// An alarm stops the whole of a node, so it is raised on the old one, and only while that is unused.
pub static OLD_NODE: RwLock<()> = RwLock::new(());

pub struct Vhost {
    pub name: String,
    node: &'static str,
    client: Python,
    _calm: Option<RwLockReadGuard<'static, ()>>,
}

impl Vhost {
    pub fn new(node: &'static str) -> Self {
        let calm = (node == OLD).then(|| OLD_NODE.read());
        let mut vhost = Self::unguarded(node);
        vhost._calm = calm;
        vhost
    }

    pub fn unguarded(node: &'static str) -> Self {
        let (name, variable) =
            (unique("shop"), |suffix| service_variable(&format!("{node}{suffix}")));
        let variables = vec![
            ("VHOST", name.clone()),
            ("URL", variable("")),
            ("API", variable("_API")),
            ("STREAM_PORT", variable("_STREAM_PORT")),
        ];
        let vhost = Self {
            name,
            node,
            client: Python::start(include_str!("client.py"), variables),
            _calm: None,
        };
        vhost.api("PUT", "vhosts/%", json!({}));
        vhost
    }

    pub fn variable(&self, suffix: &str) -> String {
        service_variable(&format!("{}{suffix}", self.node))
    }

    pub fn weir(&self, more: &str) -> Weir {
        let url = format!("{}/{}", self.variable(""), self.name);
        Weir::connected_to(&url, &format!("management_url = {:?}\n{more}", self.variable("_API")))
    }

    /// The `HOST:PORT` of the management API, for a proxy.
    pub fn api_address(&self) -> String {
        self.variable("_API").trim_start_matches("http://").to_owned()
    }

    /// It reaches the management API through a proxy, and cannot reach AMQP.
    pub fn weir_through(&self, proxy: &str, more: &str) -> Weir {
        let url = format!("amqp://{}/{}", dead_address(), self.name);
        Weir::connected_to(&url, &format!("management_url = 'http://{proxy}'\n{more}"))
    }

    #[track_caller]
    pub fn call(&self, arguments: Value) -> Value {
        self.client.call(arguments)
    }

    /// `%` in `path` is the virtual host.
    #[track_caller]
    pub fn api(&self, method: &str, path: &str, body: Value) -> Value {
        self.call(json!(["api", method, path.replace('%', &self.name), body]))
    }

    pub fn control(&self, arguments: &str) {
        output_of(Command::new(self.variable("_CONTROL")).args(arguments.split(' ')));
    }

    pub fn queue(&self, name: &str, arguments: Value) {
        self.call(json!(["declare", [name], arguments]));
    }

    pub fn exchange(&self, name: &str, kind: &str) {
        self.api("PUT", &format!("exchanges/%/{name}"), json!({"type": kind}));
    }

    pub fn bind(&self, exchange: &str, key: &str, queue: &str) {
        self.api(
            "POST",
            &format!("bindings/%/e/{exchange}/q/{queue}"),
            json!({"routing_key": key}),
        );
    }

    pub fn publish(&self, exchange: &str, key: &str, bodies: &[String]) {
        self.call(json!(["publish", exchange, key, bodies, {"delivery_mode": 2}]));
    }

    pub fn ready(&self, queue: &str) -> usize {
        self.call(json!(["ready", queue])).as_u64().unwrap() as usize
    }

    /// `fate` is `ack`, `reject`, `return` or `hold`.
    pub fn take(&self, queue: &str, count: usize, fate: &str) -> Vec<Value> {
        if count == 0 {
            vec![]
        } else {
            items(&self.call(json!(["take", queue, count, fate]))).to_vec()
        }
    }

    pub fn drain(&self, queue: &str) -> Vec<String> {
        self.take(queue, self.ready(queue), "ack")
            .iter()
            .map(|message| text(&message["body"]))
            .collect()
    }

    /// Waits until the management API, which is seconds behind, has this count.
    #[track_caller]
    pub fn shows(&self, queue: &str, ready: usize) {
        wait_until(&format!("{ready} ready in {queue}"), || {
            let all =
                self.api("GET", "queues/%?columns=name,messages_ready,consumers", Value::Null);
            items(&all).iter().any(|it| {
                it["name"] == queue && it["messages_ready"] == ready && it["consumers"].is_u64()
            })
        });
    }

    /// Waits until the management API has this value, at a JSON pointer into the queue.
    #[track_caller]
    pub fn reports(&self, queue: &str, pointer: &str, value: u64) {
        wait_until(&format!("{pointer} of {queue} to be {value}"), || {
            let all = self.api("GET", "queues/%", Value::Null);
            named(&all, queue).pointer(pointer).and_then(Value::as_u64) == Some(value)
        });
    }

    pub fn temporaries(&self) -> Vec<String> {
        let all = self.api("GET", "exchanges/%", Value::Null);
        items(&all)
            .iter()
            .map(|it| text(&it["name"]))
            .filter(|name| name.starts_with("weir"))
            .collect()
    }
}

impl Drop for Vhost {
    fn drop(&mut self) {
        let _ = self.client.attempt(&json!(["api", "DELETE", format!("vhosts/{}", self.name)]));
    }
}
