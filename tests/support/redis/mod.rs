//! A Redis server for one test, with redis-py as the independent client.

use std::process::{Child, Command, Stdio};

use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::network::is_free;
use super::python::Python;
use super::records::text;
use super::weir::{Weir, items, send_signal};
use super::{service_variable, wait_until};

/// As `WEIR_TEST_REDIS_…` names them: 6.2, 7.0, 8 and Valkey.
pub const VERSIONS: [&str; 4] = ["6", "7", "8", "VALKEY"];

pub struct Server {
    pub port: u16,
    process: Child,
    client: Python,
    _directory: TempDir,
}

/// Below the ports that the system gives out, so that nothing takes it before the server does.
pub fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(16_000);
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
    // A cluster's bus is 10,000 higher.
    ports.take(5000).find(|port| is_free(*port) && is_free(port + 10_000)).unwrap()
}

impl Server {
    pub fn new() -> Self {
        Self::start("8", "")
    }

    pub fn start(version: &str, options: &str) -> Self {
        let (port, directory) = (free_port(), TempDir::new().unwrap());
        let process = Command::new(service_variable(&format!("WEIR_TEST_REDIS_{version}")))
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(options.split_whitespace())
            .current_dir(directory.path())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let client = Python::start(include_str!("client.py"), vec![("PORT", port.to_string())]);
        let server = Self { port, process, client, _directory: directory };
        wait_until("Redis", || server.client.attempt(&json!([["PING"]])).is_ok());
        server
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn weir(&self, more: &str) -> Weir {
        Weir::connected_to(&self.url(), more)
    }

    pub fn signal(&self, name: &str) {
        send_signal(self.process.id(), name);
    }

    /// The words of `line` are one command.
    #[track_caller]
    pub fn run(&self, line: &str) -> Value {
        self.pipeline([json!(shlex::split(line).unwrap())]).remove(0)
    }

    #[track_caller]
    pub fn pipeline(&self, commands: impl IntoIterator<Item = Value>) -> Vec<Value> {
        items(&self.client.call(commands.into_iter().collect())).to_vec()
    }

    /// Entries whose `value` is each of `values`. Gives their ids.
    pub fn add(
        &self,
        stream: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Vec<String> {
        let commands =
            values.into_iter().map(|value| json!(["XADD", stream, "*", "value", value.as_ref()]));
        self.pipeline(commands).iter().map(text).collect()
    }

    /// This many entries of this size, made on the server.
    pub fn fill(&self, stream: &str, count: usize, bytes: usize) {
        let add = format!("redis.call('XADD', KEYS[1], '*', 'value', string.rep('x', {bytes}))");
        self.pipeline([json!(["EVAL", format!("for _ = 1, {count} do {add} end"), 1, stream])]);
    }

    /// A number from INFO.
    pub fn statistic(&self, name: &str) -> u64 {
        let (all, prefix) = (text(&self.run("INFO")), format!("{name}:"));
        all.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap()
    }

    pub fn group(&self, stream: &str, group: &str) {
        self.run(&format!("XGROUP CREATE {stream} {group} 0 MKSTREAM"));
    }

    /// Has a consumer be given this many, and gives their ids.
    pub fn deliver(&self, stream: &str, group: &str, count: usize) -> Vec<String> {
        let answer =
            self.run(&format!("XREADGROUP GROUP {group} worker COUNT {count} STREAMS {stream} >"));
        answer[0][1].as_array().into_iter().flatten().map(|entry| text(&entry[0])).collect()
    }

    /// The same, for a consumer that acknowledges them and then leaves.
    pub fn consume(&self, stream: &str, group: &str, count: usize) -> Vec<String> {
        let ids = self.deliver(stream, group, count);
        self.pipeline(ids.iter().map(|id| json!(["XACK", stream, group, id])));
        self.run(&format!("XGROUP DELCONSUMER {stream} {group} worker"));
        ids
    }

    /// The fields of each entry, as a flat list.
    pub fn entries(&self, stream: &str) -> Vec<Value> {
        items(&self.run(&format!("XRANGE {stream} - +")))
            .iter()
            .map(|entry| entry[1].clone())
            .collect()
    }

    pub fn values(&self, stream: &str) -> Vec<String> {
        self.entries(stream).iter().map(|fields| text(&object(fields)["value"])).collect()
    }

    pub fn group_info(&self, stream: &str) -> Value {
        object(&self.run(&format!("XINFO GROUPS {stream}"))[0])
    }

    /// How often each command has been run since the last call.
    pub fn take_calls(&self) -> Map<String, Value> {
        let statistics = text(&self.run("INFO commandstats"));
        self.run("CONFIG RESETSTAT");
        let count = |line: &str| {
            let (name, figures) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
            Some((name.to_owned(), figures.split(',').next()?.parse::<u64>().ok()?.into()))
        };
        let is_own = |name: &str| name == "info" || name.starts_with("config");
        statistics.lines().filter_map(count).filter(|(name, _)| !is_own(name)).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Of a flat list of names and values.
pub fn object(fields: &Value) -> Value {
    items(fields).chunks(2).map(|pair| (text(&pair[0]), pair[1].clone())).collect()
}
