//! One endpoint in front of kinesis-local and moto. It gives a test an account of its own, notes
//! weir's calls, and stands in for the faults that no emulator has.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::http::{self, Request, Response};
use crate::support::service_variable;

pub type Reply = (u16, Value);
type Rule = Arc<dyn Fn(&Call, &dyn Fn(&Value) -> Reply) -> Option<Reply> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Call {
    pub at: Instant,
    /// Such as `GetRecords`.
    pub action: String,
    /// Null unless it is JSON.
    pub body: Value,
    pub access_key: String,
}

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    account: String,
    calls: Arc<Mutex<Vec<Call>>>,
    rule: Arc<Mutex<Option<Rule>>>,
}

pub fn error(code: &str) -> Option<Reply> {
    Some((400, json!({"__type": code, "message": "made up by the test's proxy"})))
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
            access_key: self.access_key().to_owned(),
        }
    }
}

impl Proxy {
    pub fn start(account: &str) -> Self {
        let (url, account) = (String::new(), account.to_owned());
        let proxy = Self { url, account, calls: Arc::default(), rule: Arc::default() };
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
            // CloudWatch speaks CBOR: a map of one short text to another.
            Some((status, body)) => {
                let code = body["__type"].as_str().unwrap();
                let map =
                    [b"\xa1\x66__type\x78", &[code.len() as u8][..], code.as_bytes()].concat();
                (status, "smithy-protocol: rpc-v2-cbor\r\n".to_owned(), map)
            }
            None => self.forward(request, &request.body),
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
                onward = match is_kinesis && name == "authorization" {
                    true => onward.header(name, value.replace(request.access_key(), &self.account)),
                    false => onward.header(name, value),
                };
            }
        }
        let (head, body) = http::send(onward.body(body).unwrap()).into_parts();
        let kept = head.headers.iter().filter(|(name, _)| {
            ["content-type", "smithy-protocol", "x-amzn-"]
                .iter()
                .any(|kept| name.as_str().starts_with(kept))
        });
        let headers =
            kept.map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap())).collect();
        (head.status.as_u16(), headers, body)
    }
}
