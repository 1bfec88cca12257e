//! A project on Google's emulator. The independent client is its REST interface.

pub mod front;

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use self::front::Front;
use super::records::text;
use super::weir::Weir;
use super::{http, service_variable, unique};

pub const RETAINED: &str = "86400s";

/// No other test sees what is in it.
pub struct Project {
    pub id: String,
    pub front: Front,
}

pub fn data(received: &Value) -> String {
    let encoded = received["message"]["data"].as_str().unwrap_or_default();
    String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap()).into_owned()
}

/// What comes before a colon in `data` is its ordering key.
pub fn message(data: &str) -> Value {
    let key = data.split_once(':').map_or("", |(key, _)| key);
    json!({"data": BASE64_STANDARD.encode(data), "orderingKey": key})
}

impl Project {
    pub fn new() -> Self {
        Self { id: unique("shop"), front: Front::start() }
    }

    pub fn url(&self) -> String {
        format!("pubsub://{}", self.id)
    }

    /// `more` continues the table of the connection, `main`.
    pub fn weir(&self, more: &str) -> Weir {
        let metrics = format!("monitoring_endpoint = 'http://{}'", self.front.address);
        let settings = format!("{metrics}\nquiet_period = '1s'\n{more}");
        self.equip(Weir::connected_to(&self.url(), &settings))
    }

    pub fn equip(&self, weir: Weir) -> Weir {
        weir.with_variable("PUBSUB_EMULATOR_HOST", &self.front.address)
    }

    pub fn path(&self, rest: &str) -> String {
        format!("projects/{}/{rest}", self.id)
    }

    #[track_caller]
    pub fn call(&self, method: &str, rest: &str, body: Value) -> Value {
        let url = format!("http://{}/v1/{}", service_variable("WEIR_TEST_PUBSUB"), self.path(rest));
        let (status, answer) = http::json(method, &url, &body);
        assert_eq!(status, 200, "{method} {rest}: {answer}");
        answer
    }

    pub fn topic(&self, name: &str, retention: Option<&str>) {
        self.call("PUT", &format!("topics/{name}"), json!({"messageRetentionDuration": retention}));
    }

    pub fn subscribe(&self, name: &str, topic: &str, mut settings: Value) {
        settings["topic"] = self.path(&format!("topics/{topic}")).into();
        self.call("PUT", &format!("subscriptions/{name}"), settings);
    }

    /// The settings that send failures to `topic`.
    pub fn failing_to(&self, topic: &str) -> Value {
        let topic = self.path(&format!("topics/{topic}"));
        json!({"deadLetterPolicy": {"deadLetterTopic": topic, "maxDeliveryAttempts": 5}})
    }

    pub fn publish(&self, topic: &str, all: impl IntoIterator<Item = impl AsRef<str>>) {
        let messages: Vec<_> = all.into_iter().map(|data| message(data.as_ref())).collect();
        messages.chunks(1000).for_each(|chunk| self.publish_whole(topic, chunk.into()));
    }

    pub fn publish_whole(&self, topic: &str, messages: Value) {
        self.call("POST", &format!("topics/{topic}:publish"), json!({"messages": messages}));
    }

    /// Each is then acknowledged, or else given back.
    pub fn pull(&self, name: &str, most: usize, acknowledge: bool) -> Vec<Value> {
        let post = |verb, body| self.call("POST", &format!("subscriptions/{name}:{verb}"), body);
        let pulled = post("pull", json!({"maxMessages": most, "returnImmediately": true}));
        let all = pulled["receivedMessages"].as_array().cloned().unwrap_or_default();
        let ids: Vec<_> = all.iter().map(|received| &received["ackId"]).collect();
        if ids.is_empty() {
            return all;
        }
        if acknowledge {
            post("acknowledge", json!({"ackIds": ids}));
        } else {
            post("modifyAckDeadline", json!({"ackIds": ids, "ackDeadlineSeconds": 0}));
        }
        all
    }

    pub fn drain(&self, name: &str) -> Vec<Value> {
        let (mut all, mut misses) = (vec![], 0);
        while misses < 3 {
            let more = self.pull(name, 1000, true);
            misses = if more.is_empty() { misses + 1 } else { 0 };
            std::thread::sleep(Duration::from_millis(misses * 50));
            all.extend(more);
        }
        all
    }

    pub fn drain_data(&self, name: &str) -> Vec<String> {
        self.drain(name).iter().map(data).collect()
    }

    /// Refuses every message until the emulator has dead-lettered it.
    pub fn fail_all(&self, name: &str) {
        while (0..3).any(|_| !self.pull(name, 1000, false).is_empty()) {}
    }

    /// `kind` is `subscriptions` or `snapshots`.
    pub fn names(&self, kind: &str) -> Vec<String> {
        let listed = self.call("GET", kind, Value::Null);
        let name = |item: &Value| text(&item["name"]).rsplit('/').next().unwrap().to_owned();
        super::records::sorted(listed[kind].as_array().into_iter().flatten().map(name).collect())
    }

    pub fn temporaries(&self) -> Vec<String> {
        let all = [self.names("subscriptions"), self.names("snapshots")].concat();
        all.into_iter().filter(|name| name.starts_with("weir-tmp-")).collect()
    }
}
