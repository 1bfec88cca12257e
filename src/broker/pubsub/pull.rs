//! Bounded pulls, by REST. The official client has only a stream, which leases all that it can.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::model::Message;
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Response;
use reqwest::header::DATE;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::adapter::PubSub;
use super::client::Client;
use super::dead_letters::{FAILURE_PREFIX, SOURCE_HEADER};
use super::names::Kind;
use crate::broker::broker_time;
use crate::cloud::google::{call, read_json};
use crate::model::{Failure, Header, Name, PartitionId, Position, Record, SubscriptionSource};

const PERMISSION: &str = "pubsub.subscriptions.consume";
const MAX_MESSAGES: usize = 1000;
/// This many ack ids keep a request under its limit of 512 KB.
const MAX_IDS: usize = 1000;
/// After this long a pull is given up, so that a cancellation is noticed.
const MAX_PULL_WAIT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_EMPTY_PULL: Duration = Duration::from_millis(100);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pulled {
    received_messages: Vec<Received>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Received {
    pub ack_id: String,
    pub message: Message,
}

pub struct Puller {
    pub client: Arc<Client>,
    url: String,
    timeout: Duration,
    /// When it was opened, by the clock of Pub/Sub.
    opened: Timestamp,
    stream: Name,
    /// The topic of each subscription that sends its failures here, by the subscription's path.
    source_topics: HashMap<String, Name>,
    quiet: Duration,
    /// How long pulls have been made without finding anything.
    waited: Mutex<Duration>,
}

impl Puller {
    pub async fn new(
        pubsub: &PubSub,
        subscription: &str,
        source: &SubscriptionSource,
        timeout: Duration,
    ) -> Self {
        let project = &pubsub.project;
        let all = pubsub.catalog.subscriptions(Instant::now() + timeout).await.unwrap_or_default();
        let sources =
            all.iter().filter_map(|it| Some((it.name.clone(), project.topic(&it.topic)?)));
        let path = project.path_of(Kind::Subscription, subscription).replace('%', "%25");
        let url = format!("{}/v1/{path}", pubsub.client.endpoint);
        Self {
            client: pubsub.client.clone(),
            opened: server_time(&pubsub.client, &url, timeout).await,
            url,
            stream: source.topic.clone().unwrap_or(subscription.into()),
            source_topics: sources.collect(),
            quiet: source.quiet,
            waited: Mutex::default(),
            timeout,
        }
    }

    async fn post(&self, verb: &str, body: &Value) -> Result<Response, Error> {
        self.client
            .rest
            .send(self.client.rest.http.post(format!("{}:{verb}", self.url)).json(body))
            .await
    }

    /// An empty answer proves nothing: see [`Self::is_quiet`].
    pub async fn pull(&self, limit: usize) -> Result<Vec<Received>, Failure> {
        // The emulator would go on with a pull that was given up, and hide what it took.
        let at_once = self.client.is_emulated;
        let body = json!({"maxMessages": limit.min(MAX_MESSAGES), "returnImmediately": at_once});
        let wait = if at_once { self.timeout } else { MAX_PULL_WAIT };
        let pull = || async {
            match tokio::time::timeout(wait, self.post("pull", &body)).await {
                Ok(response) => Ok(read_json(response?).await?.0),
                Err(elapsed) if at_once => Err(Error::timeout(elapsed)),
                Err(_) => Ok(Pulled::default()),
            }
        };
        let pulled: Pulled = call(PERMISSION, self.deadline() + wait, pull).await?;
        if pulled.received_messages.is_empty() {
            tokio::time::sleep(PAUSE_AFTER_EMPTY_PULL).await;
        }
        Ok(pulled.received_messages)
    }

    /// Whether nothing has been found for the quiet period. `began` is when the last pull started.
    pub fn is_quiet(&self, began: Instant, has_found: bool) -> bool {
        let mut waited = self.waited.lock();
        *waited = if has_found { Duration::ZERO } else { *waited + began.elapsed() };
        *waited >= self.quiet
    }

    /// Whether the record was published after this was opened. A busy topic would never fall quiet
    /// if those counted.
    pub fn is_late(&self, record: &Record) -> bool {
        record.time.is_some_and(|time| time >= self.opened)
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    pub async fn acknowledge(&self, ids: &[String]) -> Result<(), Failure> {
        self.for_each_chunk("acknowledge", ids, json!({})).await
    }

    /// Sets the ack deadline of messages. Zero gives them back.
    pub async fn hold(&self, ids: &[String], ack_deadline: Duration) -> Result<(), Failure> {
        let body = json!({"ackDeadlineSeconds": ack_deadline.as_secs()});
        self.for_each_chunk("modifyAckDeadline", ids, body).await
    }

    async fn for_each_chunk(
        &self,
        verb: &str,
        ids: &[String],
        mut body: Value,
    ) -> Result<(), Failure> {
        // One expired id can fail its whole call, and the later chunks are still good.
        let mut outcome = Ok(());
        for chunk in ids.chunks(MAX_IDS) {
            body["ackIds"] = chunk.into();
            let request = || async { read_json::<IgnoredAny>(self.post(verb, &body).await?).await };
            match call(PERMISSION, self.deadline(), request).await {
                Err(error) if error.code == Code::InvalidArgument => outcome = Err(error.into()),
                answer => _ = answer?,
            }
        }
        outcome
    }

    pub fn record(&self, message: Message) -> Record {
        let Message { data, attributes, message_id, publish_time, ordering_key, .. } = message;
        let source = ["SubscriptionProject", "Subscription"]
            .map(|name| attributes.get(&format!("{FAILURE_PREFIX}{name}")));
        let source = source[0].zip(source[1]).and_then(|(project, subscription)| {
            self.source_topics.get(&format!("projects/{project}/subscriptions/{subscription}"))
        });
        let source = source.map(|topic| (SOURCE_HEADER.to_owned(), topic.to_string()));
        let mut pairs: Vec<_> =
            attributes.into_iter().filter(|(name, _)| name != SOURCE_HEADER).collect();
        pairs.sort();
        let header = |(name, value): (String, String)| Header {
            name: name.into(),
            value: Some(value.into()),
        };
        Record {
            stream: self.stream.clone(),
            partition: PartitionId::new(0),
            position: Position::with_text(message_id, None),
            time: publish_time.and_then(|at| Timestamp::new(at.seconds(), at.nanos()).ok()),
            key: Some(Bytes::from(ordering_key)).filter(|key| !key.is_empty()),
            value: Some(data),
            headers: pairs.into_iter().chain(source).map(header).collect(),
        }
    }
}

/// The time by the clock of Pub/Sub, which dates the messages. Any answer tells it, even a refusal.
async fn server_time(client: &Client, url: &str, timeout: Duration) -> Timestamp {
    let asked = Timestamp::now();
    let answer = client.rest.send(client.rest.http.get(url).timeout(timeout)).await.ok();
    broker_time(answer.as_ref().and_then(|it| it.headers().get(DATE)?.to_str().ok()), asked).await
}
