//! Publishes records: keys become ordering keys, and headers attributes.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use google_cloud_gax::error::rpc::Code;
use google_cloud_gax::retry_policy::RetryPolicyExt;
use google_cloud_pubsub::client::BasePublisher;
use google_cloud_pubsub::error::PublishError;
use google_cloud_pubsub::model::Message;
use google_cloud_pubsub::retry_policy::RetryableErrors;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::adapter::PubSub;
use super::client::build_failure;
use super::dead_letters::SOURCE_HEADER;
use super::names::Kind;
use crate::broker::{Delivery, LARGEST_BATCH, Outgoing, Partitioner, Publish, Publisher};
use crate::cloud::google::explain;
use crate::guard::Approved;
use crate::model::{Failure, Header, PlanFinding, Record, Stream};

const MAX_ATTRIBUTES: usize = 100;
const MAX_NAME_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 10_000_000;
/// The client keeps a task for each ordering key that it has ever seen, so it is replaced.
const KEYS_FOR_ONE_CLIENT: usize = 10_000;

#[async_trait]
impl Publish for PubSub {
    fn partitioners(&self, _stream: &Stream) -> &'static [Partitioner] {
        &[]
    }

    fn keeps_times(&self, _: &Stream) -> bool {
        false
    }

    fn findings(&self) -> Vec<PlanFinding> {
        vec![PlanFinding::warning(
            "headers-converted",
            "Keys become ordering keys, and headers become attributes. Only a subscription with \
           ordering gets a key's messages in order.",
        )]
    }

    async fn preflight(
        &self,
        stream: &Stream,
        deadline: Instant,
    ) -> Result<Vec<PlanFinding>, Failure> {
        let text = self.topic_transforms(&stream.name, deadline).await?;
        Ok(Vec::from_iter(text.map(|text| PlanFinding::warning("transforms-copies", text))))
    }

    fn lossy_conversions(&self, record: &Record) -> Vec<&'static str> {
        let headers = || record.headers.iter();
        let names: HashSet<_> = headers().map(|header| &header.name).collect();
        let changes = [
            (names.len() < record.headers.len(), "only the last header of a name is kept"),
            (headers().any(|it| it.value.is_none()), "a null header becomes empty"),
            (headers().any(is_reserved), "a header that starts with goog is dropped"),
            (record.key.as_ref().is_some_and(Bytes::is_empty), "an empty key becomes none"),
        ];
        let changes = changes.into_iter().filter_map(|(holds, text)| holds.then_some(text));
        validate(&record.key, &record.value, &record.headers).into_iter().chain(changes).collect()
    }

    async fn open(
        &self,
        approved: &Approved,
        stream: &Stream,
        timeout: Duration,
    ) -> Result<Box<dyn Publisher>, Failure> {
        Ok(Box::new(
            TopicPublisher::open(self, &approved.target(&stream.name)?.stream, timeout).await?,
        ))
    }
}

fn is_reserved(header: &Header) -> bool {
    header.name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"goog"))
}

fn attributes(headers: &[Header]) -> impl Iterator<Item = &Header> + Clone {
    headers.iter().filter(|header| !is_reserved(header) && header.name != SOURCE_HEADER)
}

fn validate(
    key: &Option<Bytes>,
    value: &Option<Bytes>,
    headers: &[Header],
) -> Option<&'static str> {
    let fits = |bytes: &[u8], limit| bytes.len() <= limit && str::from_utf8(bytes).is_ok();
    let bytes = |bytes: &Option<Bytes>| bytes.clone().unwrap_or_default();
    let headers = attributes(headers);
    let size: usize = headers.clone().map(|it| it.name.len() + bytes(&it.value).len()).sum();
    Some(match value {
        None => "Pub/Sub rejects a tombstone",
        Some(value) if value.is_empty() && size == 0 => "Pub/Sub rejects an empty message",
        Some(value) if value.len() + size > MAX_MESSAGE_BYTES => {
            "Pub/Sub rejects a message over 10 MB"
        }
        _ if !fits(&bytes(key), MAX_VALUE_BYTES) => {
            "Pub/Sub rejects a key that is not text of up to 1 KB"
        }
        _ if headers.clone().count() > MAX_ATTRIBUTES => "Pub/Sub rejects more than 100 headers",
        _ if !headers.clone().all(|it| !it.name.is_empty() && fits(&it.name, MAX_NAME_BYTES)) => {
            "Pub/Sub rejects a header's name that is not text of 1 to 256 bytes"
        }
        _ if !headers.clone().all(|it| fits(&bytes(&it.value), MAX_VALUE_BYTES)) => {
            "Pub/Sub rejects a header's value that is not text of up to 1 KB"
        }
        _ => return None,
    })
}

fn message(record: Outgoing) -> Message {
    let text = |bytes: Option<&Bytes>| {
        String::from_utf8_lossy(bytes.map_or(&[], |bytes| bytes)).into_owned()
    };
    let pairs =
        attributes(&record.headers).map(|it| (text(Some(&it.name)), text(it.value.as_ref())));
    Message::new()
        .set_attributes(pairs)
        .set_ordering_key(text(record.key.as_ref()))
        .set_data(record.value.unwrap_or_default())
}

type Batch = (Vec<Message>, oneshot::Sender<Vec<Delivery>>);

pub struct TopicPublisher {
    /// This needs no bound, since a copy limits how much it has in flight.
    batches: mpsc::UnboundedSender<Batch>,
}

impl TopicPublisher {
    pub async fn open(pubsub: &PubSub, topic: &str, timeout: Duration) -> Result<Self, Failure> {
        let client = BasePublisher::builder()
            .with_endpoint(&pubsub.client.endpoint)
            .with_credentials(pubsub.client.rest.credentials.clone())
            .with_retry_policy(RetryableErrors.with_time_limit(timeout));
        let (batches, arrivals) = mpsc::unbounded_channel();
        let topic = pubsub.project.path_of(Kind::Topic, topic);
        tokio::spawn(publish_all(client.build().await.map_err(build_failure)?, topic, arrivals));
        Ok(Self { batches })
    }
}

impl Publisher for TopicPublisher {
    fn validate(&self, record: &Outgoing) -> Option<String> {
        validate(&record.key, &record.value, &record.headers).map(str::to_owned)
    }

    fn send(&self, records: Vec<Outgoing>) -> BoxFuture<'static, Vec<Delivery>> {
        let count = records.len();
        let (outcomes, answer) = oneshot::channel();
        // If the task has ended, the answer says so.
        let _ = self.batches.send((records.into_iter().map(message).collect(), outcomes));
        let stopped = Delivery::Failed(Failure::other("it was not sent, after an earlier failure"));
        answer.map(move |outcomes| outcomes.unwrap_or_else(|_| vec![stopped; count])).boxed()
    }
}

/// A client sends nothing more of a key once one of its messages has failed, so none overtakes it.
/// A new client would, so none is made after a failure.
async fn publish_all(
    client: BasePublisher,
    topic: String,
    mut arrivals: mpsc::UnboundedReceiver<Batch>,
) {
    loop {
        let publisher =
            client.publisher(&topic).set_message_count_threshold(LARGEST_BATCH as u32).build();
        let (mut keys, mut waits) = (HashSet::new(), JoinSet::new());
        let mut all_confirmed = true;
        while keys.len() < KEYS_FOR_ONE_CLIENT {
            let Some((messages, outcomes)) = arrivals.recv().await else {
                return waits.detach_all();
            };
            keys.extend(messages.iter().map(|message| message.ordering_key.clone()));
            let sent = join_all(messages.into_iter().map(|it| publisher.publish(it).map(delivery)));
            waits.spawn(sent.map(|deliveries| {
                let is_confirmed =
                    deliveries.iter().all(|delivery| *delivery == Delivery::Confirmed);
                outcomes.send(deliveries).is_ok() && is_confirmed
            }));
            while let Some(ended) = waits.try_join_next() {
                all_confirmed &= ended.unwrap_or(false);
            }
        }
        if !(waits.join_all().await.into_iter().all(|is_confirmed| is_confirmed) && all_confirmed) {
            return;
        }
    }
}

fn delivery(outcome: Result<String, PublishError>) -> Delivery {
    match outcome {
        Ok(_) => Delivery::Confirmed,
        Err(PublishError::Rpc(error)) => match explain("pubsub.topics.publish", &error) {
            error if error.code == Code::InvalidArgument => Delivery::Rejected(error.failure.cause),
            error => Delivery::Failed(error.failure),
        },
        Err(_) => Delivery::Failed(Failure::other("an earlier message of its key has failed")),
    }
}
