//! One endpoint in front of kinesis-local and moto. It gives a test an account of its own, notes
//! weir's calls, and stands in for the faults that no emulator has.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::http::{self, Request, Response};
use crate::support::records::text;
use crate::support::{PATIENCE, service_variable};

pub type Reply = (u16, Value);
type Rule = Arc<dyn Fn(&Call, &dyn Fn(&Value) -> Reply) -> Option<Reply> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Call {
    pub at: Instant,
    /// Such as `GetRecords`.
    pub action: String,
    /// Null unless it is JSON.
    pub body: Value,
    /// The body as it came.
    pub text: String,
    pub access_key: String,
}

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    account: String,
    calls: Arc<Mutex<Vec<Call>>>,
    bytes_answered: Arc<AtomicUsize>,
    rule: Arc<Mutex<Option<Rule>>>,
    /// By a message's id, the ARN of the queue whose redrive policy moved it.
    sources: Arc<Mutex<HashMap<String, String>>>,
    seconds_ahead: Arc<AtomicI64>,
}

pub fn error(code: &str) -> Option<Reply> {
    Some((400, json!({"__type": code, "message": "made up by the test's proxy"})))
}

/// CloudWatch speaks CBOR. This writes maps, lists and texts of fewer than 256 items.
fn cbor(value: &Value) -> Vec<u8> {
    let (kind, length, content): (u8, _, Vec<u8>) = match value {
        Value::String(text) => (3, text.len(), text.as_bytes().into()),
        Value::Array(items) => (4, items.len(), items.iter().flat_map(cbor).collect()),
        Value::Object(map) => {
            let pair = |(key, value): (&String, _)| [cbor(&json!(key)), cbor(value)].concat();
            (5, map.len(), map.iter().flat_map(pair).collect())
        }
        other => panic!("{other} is not written as CBOR"),
    };
    [vec![kind << 5 | 24, u8::try_from(length).unwrap()], content].concat()
}

impl Request {
    fn access_key(&self) -> &str {
        let credential =
            self.header("authorization").split_once("Credential=").unwrap_or_default().1;
        credential.split('/').next().unwrap()
    }

    fn call(&self) -> Call {
        let form = String::from_utf8_lossy(&self.body);
        let target = self.header("x-amz-target").rsplit_once('.').map(|(_, action)| action);
        let in_form = form.split('&').find_map(|pair| pair.strip_prefix("Action="));
        let in_path = self.path.trim_end_matches('/').rsplit('/').next();
        Call {
            at: Instant::now(),
            action: target.or(in_form).or(in_path).unwrap().to_owned(),
            body: serde_json::from_slice(&self.body).unwrap_or_default(),
            text: form.to_string(),
            access_key: self.access_key().to_owned(),
        }
    }
}

impl Proxy {
    pub fn start(account: &str) -> Self {
        let (url, account) = (String::new(), account.to_owned());
        let proxy = Self {
            url,
            account,
            calls: Arc::default(),
            bytes_answered: Arc::default(),
            rule: Arc::default(),
            sources: Arc::default(),
            seconds_ahead: Arc::default(),
        };
        let shared = proxy.clone();
        let address = http::serve(move |request| shared.answer(request), || None);
        Self { url: format!("http://{address}"), ..proxy }
    }

    /// For weir's calls alone. `rule` may pass a body on to the real service, and gives the reply,
    /// or `None` to leave the call alone.
    pub fn intercept(
        &self,
        rule: impl Fn(&Call, &dyn Fn(&Value) -> Reply) -> Option<Reply> + Send + Sync + 'static,
    ) {
        *self.rule.lock() = Some(Arc::new(rule));
    }

    pub fn deny(&self, action: &'static str) {
        self.intercept(move |call, _| {
            error("AccessDeniedException").filter(|_| call.action == action)
        });
    }

    /// Such calls get no answer while the test lasts.
    pub fn hang(&self, action: &'static str) {
        self.intercept(move |call, _| {
            (call.action == action).then(|| std::thread::sleep(PATIENCE))?;
            error("InternalFailure")
        });
    }

    /// The size of the bodies that the real services have answered weir with.
    pub fn bytes_answered(&self) -> usize {
        self.bytes_answered.load(Ordering::Relaxed)
    }

    /// SQS names the source of a message that it has moved, and moto does not.
    pub fn name_source(&self, message_id: String, arn: String) {
        self.sources.lock().insert(message_id, arn);
    }

    /// The times of answers and of SQS's messages are those of a clock that is ahead.
    pub fn set_clock_ahead(&self, seconds: i64) {
        self.seconds_ahead.store(seconds, Ordering::Relaxed);
    }

    fn as_sqs_would(&self, received: &[u8], ahead: SignedDuration) -> Vec<u8> {
        let mut answer: Value = serde_json::from_slice(received).unwrap();
        for message in
            answer.get_mut("Messages").and_then(Value::as_array_mut).into_iter().flatten()
        {
            let source = self.sources.lock().get(&text(&message["MessageId"])).cloned();
            let Some(sent) = message.pointer_mut("/Attributes/SentTimestamp") else { continue };
            *sent = (text(sent).parse::<i128>().unwrap() + ahead.as_millis()).to_string().into();
            if let Some(arn) = source {
                message["Attributes"]["DeadLetterQueueSourceArn"] = arn.into();
            }
        }
        answer.to_string().into_bytes()
    }

    pub fn behave(&self) {
        *self.rule.lock() = None;
    }

    /// Those that weir has made since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock())
    }

    fn answer(&self, request: &Request) -> Response {
        let agent = request.header("user-agent");
        if agent != "weir" && !agent.contains("aws-sdk-rust") {
            return self.forward(request, &request.body);
        }
        let call = request.call();
        self.calls.lock().push(call.clone());
        let pass_on = |body: &Value| {
            let (status, _, answer) = self.forward(request, body.to_string().as_bytes());
            (status, serde_json::from_slice(&answer).unwrap_or_default())
        };
        let rule = self.rule.lock().clone();
        match rule.and_then(|rule| rule(&call, &pass_on)) {
            Some((status, body)) if request.header("smithy-protocol").is_empty() => {
                (status, String::new(), body.to_string().into_bytes())
            }
            Some((status, body)) => {
                (status, "smithy-protocol: rpc-v2-cbor\r\n".to_owned(), cbor(&body))
            }
            None => {
                let response = self.forward(request, &request.body);
                self.bytes_answered.fetch_add(response.2.len(), Ordering::Relaxed);
                response
            }
        }
    }

    fn forward(&self, request: &Request, body: &[u8]) -> Response {
        let is_kinesis = request.header("x-amz-target").starts_with("Kinesis")
            && !request.header("user-agent").contains("moto-");
        let service =
            service_variable(if is_kinesis { "WEIR_TEST_KINESIS" } else { "WEIR_TEST_AWS" });
        let mut onward = ureq::http::Request::builder()
            .method(request.method.as_str())
            .uri(service + &request.path)
            .header("x-moto-account-id", &self.account);
        for (name, value) in &request.headers {
            if !["content-length", "accept-encoding", "expect", "connection"]
                .contains(&name.as_str())
            {
                // kinesis-local takes the account from the access key.
                onward = if is_kinesis && name == "authorization" {
                    onward.header(name, value.replace(request.access_key(), &self.account))
                } else {
                    onward.header(name, value)
                };
            }
        }
        let (head, mut body) = http::send(onward.body(body).unwrap()).into_parts();
        let ahead = SignedDuration::from_secs(self.seconds_ahead.load(Ordering::Relaxed));
        if request.header("x-amz-target") == "AmazonSQS.ReceiveMessage" && head.status.is_success()
        {
            body = self.as_sqs_would(&body, ahead);
        }
        let kept = head.headers.iter().filter(|(name, _)| {
            ["content-type", "smithy-protocol", "x-amzn-"]
                .iter()
                .any(|kept| name.as_str().starts_with(kept))
        });
        let headers = kept.map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
        let headers = headers.chain([http::date_header(Timestamp::now() + ahead)]).collect();
        (head.status.as_u16(), headers, body)
    }
}
