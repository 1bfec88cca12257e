//! Starts and steers applications in the JVM of the `frameworks` service.
//!
//! All of them process orders such as `rate 7`. Until the fix is deployed, the first word says how
//! an order fails:
//!
//! - `rate`: an `IllegalStateException` that names the order;
//! - `tax` and `stock`: a `PricingException`, each with a different cause;
//! - `silent`: a `NullPointerException` without a message;
//! - `garbled`: it cannot be deserialized.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::weir::{Outcome, items};
use crate::support::{http, service_variable, unique, wait_for};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings<'a> {
    pub framework: &'a str,
    /// The Java class of each framework describes its variants.
    pub variant: &'a str,
    pub broker: &'a str,
    pub group: &'a str,
    pub inputs: &'a [&'a str],
    pub dead_letters: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Release {
    /// Every order fails with an `UnsupportedOperationException`.
    Worse,
    Fixed,
}

/// One call of an application's business logic.
#[derive(Debug, Deserialize)]
pub struct Attempt {
    /// The topic or queue.
    pub source: String,
    /// On RabbitMQ, the routing key.
    pub key: Option<String>,
    value: Option<String>,
    headers: Vec<(String, String)>,
    succeeded: bool,
}

impl Attempt {
    /// Apart from weir's, it has the one header that the tests give to every order.
    #[track_caller]
    pub fn assert_has_original_headers(&self) {
        let others = self.headers.iter().filter(|(name, _)| !name.starts_with("weir-"));
        let others = Vec::from_iter(others.map(|(name, value)| format!("{name}={value}")));
        assert_eq!(others, ["trace=abc"], "{self:?}");
    }
}

/// Stopped when it is dropped.
pub struct Application {
    url: String,
}

impl Application {
    #[track_caller]
    pub fn start(settings: &Settings) -> Self {
        let server = service_variable("WEIR_TEST_FRAMEWORKS");
        let application = Self { url: format!("{server}/{}", unique(settings.framework)) };
        application.call("PUT", &json!(settings));
        application
    }

    pub fn deploy(&self, release: Release) {
        self.call("POST", &json!(release));
    }

    pub fn attempts(&self, order: &str) -> Vec<Attempt> {
        let all: Vec<Attempt> = serde_json::from_value(self.call("GET", &Value::Null)).unwrap();
        all.into_iter().filter(|attempt| attempt.value.as_deref() == Some(order)).collect()
    }

    /// Waits for the attempt that succeeds.
    #[track_caller]
    pub fn processed(&self, order: &str) -> Attempt {
        wait_for(&format!("{order} to be processed"), || {
            self.attempts(order).into_iter().find(|attempt| attempt.succeeded)
        })
    }

    #[track_caller]
    fn call(&self, method: &str, body: &Value) -> Value {
        let (status, answer) = http::json(method, &self.url, body);
        assert!(status == 200, "{method} {}: {answer}", self.url);
        answer
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        http::json("DELETE", &self.url, &Value::Null);
    }
}

/// Orders that fail in each way that the business logic has.
pub const FAILING_ORDERS: [&str; 5] = ["rate 1", "rate 2", "tax 3", "stock 4", "silent 5"];

/// Their [`causes`], if the framework records the exception.
pub const EXCEPTIONS: [&str; 3] = [
    "1 java.lang.NullPointerException",
    "2 java.lang.IllegalStateException: no exchange rate *",
    "2 shop.Orders$PricingException: could not price the order",
];

/// What `dlq causes --json` printed, each as `COUNT ERROR: MESSAGE`, sorted.
#[track_caller]
pub fn causes(outcome: Outcome) -> Vec<String> {
    let document = outcome.exits(0).json();
    let line = |cause: &Value| {
        let parts = ["error", "message"].into_iter().filter_map(|part| cause[part].as_str());
        format!("{} {}", cause["count"], Vec::from_iter(parts).join(": "))
    };
    let mut lines = Vec::from_iter(items(&document["causes"]).iter().map(line));
    lines.sort();
    lines
}
