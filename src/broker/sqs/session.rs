//! Holds a queue's messages for one session, and sends, deletes or releases them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::error::BuildError;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry,
    DeleteMessageBatchRequestEntry, Message, MessageAttributeValue,
    MessageSystemAttributeName as System, MessageSystemAttributeNameForSends,
    MessageSystemAttributeValue, SendMessageBatchRequestEntry,
};
use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::clock;
use super::dead_letters::{RECEIVES_HEADER, SOURCE_HEADER};
use super::queues::{Queue, Queues, find, whole_queue};
use crate::broker::{Delivery, HeldMessage, ReceiveSession, RecentIds};
use crate::cloud::aws::{CALLS_AT_ONCE, call, resource_of};
use crate::model::{Failure, Header, Name, Position, QueueScan, Record};

/// How long a message stays hidden if weir is killed.
const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BATCH: usize = 10;
/// Queues may be set to take less than SQS's limit, but an oversized batch fails as a whole.
const BATCH_BYTES: usize = 200 << 10;
const RECEIVES_AT_ONCE: usize = 4;
/// A long poll asks every server, though even that can come back empty once.
const POLL_SECONDS: i32 = 1;
const EMPTY_POLLS: usize = 2;

pub struct QueueSession {
    client: Client,
    queue: Arc<Queue>,
    /// The plan's targets. Each is looked up when it is first needed.
    targets: Mutex<HashMap<Name, Option<Arc<Queue>>>>,
    /// When the session was opened, by the clock of SQS.
    opened: Timestamp,
    timeout: Duration,
    held: Mutex<HashMap<String, Held>>,
    deleted: Mutex<RecentIds>,
}

type Attributes = HashMap<String, MessageAttributeValue>;

struct Held {
    receipt: String,
    since: Instant,
    /// The message's attributes with their types, which a record's headers lack.
    attributes: Option<Attributes>,
    trace: Option<String>,
}

fn build_failure(error: BuildError) -> Failure {
    Failure::other(error.to_string()).caused_by(&error)
}

/// A message's attributes in name order, and then what SQS knows about its failures.
fn headers(attributes: Option<&Attributes>, system: &HashMap<System, String>) -> Vec<Header> {
    let header = |name: &str, value: Option<&[u8]>| Header {
        name: Bytes::copy_from_slice(name.as_bytes()),
        value: value.map(Bytes::copy_from_slice),
    };
    let mut headers = vec![];
    for (name, value) in attributes.into_iter().flatten() {
        let binary = value.binary_value().map(AsRef::as_ref);
        headers.push(header(name, value.string_value().map(str::as_bytes).or(binary)));
    }
    headers.sort_by(|a, b| a.name.cmp(&b.name));
    let source =
        system.get(&System::DeadLetterQueueSourceArn).and_then(|it| resource_of(it, "sqs"));
    headers.extend(source.map(|queue| header(SOURCE_HEADER, Some(queue.as_bytes()))));
    let receives = system.get(&System::ApproximateReceiveCount).map_or("", String::as_str);
    headers.push(header(RECEIVES_HEADER, Some(receives.as_bytes())));
    headers
}

fn attribute(kind: &str, value: &[u8]) -> Result<MessageAttributeValue, Failure> {
    let typed = MessageAttributeValue::builder().data_type(kind);
    let whole = if kind.starts_with("Binary") {
        typed.binary_value(value.into())
    } else {
        typed.string_value(String::from_utf8_lossy(value))
    };
    whole.build().map_err(build_failure)
}

/// What a record lacks of its message. A drop stores it.
#[derive(Serialize, Deserialize)]
struct Saved {
    /// The type of each attribute.
    types: HashMap<String, String>,
    trace: Option<String>,
}

impl Saved {
    fn restore(saved: &[u8], record: &Record) -> Result<(Attributes, Option<String>), Failure> {
        let Self { types, trace } = serde_json::from_slice(saved)
            .map_err(|_| Failure::other("it was not saved from SQS"))?;
        let restored = |(name, kind): (String, String)| {
            let value = record.headers.iter().find(|header| header.name == name)?.value.as_ref()?;
            Some(attribute(&kind, value).map(|value| (name, value)))
        };
        Ok((types.into_iter().filter_map(restored).collect::<Result<_, _>>()?, trace))
    }
}

/// The outcome of each entry of a batch. Entries have their indexes as ids.
fn outcomes<'a>(
    count: usize,
    done: impl Iterator<Item = &'a str>,
    failed: &[BatchResultErrorEntry],
) -> Vec<Delivery> {
    let done: Vec<_> = done.collect();
    let outcome = |id: String| match failed.iter().find(|entry| entry.id() == id) {
        Some(entry) if entry.sender_fault() => {
            Delivery::Rejected(entry.message().unwrap_or(entry.code()).to_owned())
        }
        Some(entry) => Delivery::Failed(Failure::other(format!("SQS failed: {}", entry.code()))),
        None if done.contains(&id.as_str()) => Delivery::Confirmed,
        None => Delivery::Failed(Failure::other("SQS gave no result for it")),
    };
    (0..count).map(|index| index.to_string()).map(outcome).collect()
}

impl QueueSession {
    pub async fn open(
        queues: &Queues,
        scan: &QueueScan,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let deadline = Instant::now() + timeout;
        let queue = queues.get(&scan.queue, deadline).await?;
        let targets = scan.redrive().into_iter().flat_map(|redrive| &redrive.targets);
        Ok(Self {
            client: queues.client.clone(),
            opened: clock::now(&queues.client, &queue.url, deadline).await?,
            queue,
            targets: Mutex::new(targets.map(|name| (name.clone(), None)).collect()),
            timeout,
            held: Mutex::default(),
            deleted: Mutex::default(),
        })
    }

    async fn target(&self, name: &Name) -> Result<Arc<Queue>, Failure> {
        let known = self.targets.lock().get(name).cloned();
        if let Some(queue) = known.ok_or(Failure::refused(format!("{name} is not in the plan")))? {
            return Ok(queue);
        }
        let queue = find(&self.client, name, self.deadline()).await?;
        self.targets.lock().insert(name.clone(), Some(queue.clone()));
        Ok(queue)
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    async fn long_poll(&self, limit: usize) -> Result<Vec<Record>, Failure> {
        let request = (self.client.receive_message().queue_url(&self.queue.url))
            .max_number_of_messages(limit as i32)
            .wait_time_seconds(POLL_SECONDS)
            .visibility_timeout(VISIBILITY_TIMEOUT.as_secs() as i32)
            .message_system_attribute_names(System::All)
            .message_attribute_names("All");
        let since = Instant::now();
        let answer = call("sqs:ReceiveMessage", self.deadline(), request.send()).await?;
        let messages = answer.messages.into_iter().flatten();
        Ok(messages.filter_map(|message| self.hold(message, since)).collect())
    }

    /// Holds a message and gives its record, unless it has come before, as a standard queue's may.
    fn hold(&self, message: Message, since: Instant) -> Option<Record> {
        let id = message.message_id?;
        let mut system = message.attributes.unwrap_or_default();
        let headers = headers(message.message_attributes.as_ref(), &system);
        let trace = system.remove(&System::AwsTraceHeader);
        let attributes = message.message_attributes;
        let held = Held { receipt: message.receipt_handle?, since, attributes, trace };
        let earlier = self.held.lock().insert(id.clone(), held);
        let sent = system.get(&System::SentTimestamp).and_then(|millis| millis.parse().ok());
        (earlier.is_none() && !self.deleted.lock().contains(&id)).then(|| Record {
            stream: self.queue.name.clone(),
            partition: whole_queue(),
            position: Position::with_text(id, None),
            time: sent.and_then(|millis| Timestamp::from_millisecond(millis).ok()),
            key: system.remove(&System::MessageGroupId).map(Bytes::from),
            value: message.body.map(Bytes::from),
            headers,
        })
    }

    /// Sets the visibility timeout of the messages that have been held for at least `age`.
    async fn set_visibility(&self, age: Duration, timeout: Duration) -> Result<(), Failure> {
        let now = Instant::now();
        let receipts: Vec<_> = (self.held.lock().values_mut())
            .filter(|held| held.since.elapsed() >= age)
            .map(|held| {
                held.since = now;
                held.receipt.clone()
            })
            .collect();
        let batches: Vec<_> = receipts.chunks(MAX_BATCH).map(<[_]>::to_vec).collect();
        let changes = stream::iter(batches).map(|batch| async move {
            let entry = |(index, receipt): (usize, String)| {
                let entry =
                    ChangeMessageVisibilityBatchRequestEntry::builder().id(index.to_string());
                entry.receipt_handle(receipt).visibility_timeout(timeout.as_secs() as i32).build()
            };
            let entries = batch.into_iter().enumerate().map(entry).collect::<Result<_, _>>();
            let request = self.client.change_message_visibility_batch().queue_url(&self.queue.url);
            let request = request.set_entries(Some(entries.map_err(build_failure)?));
            let answer =
                call("sqs:ChangeMessageVisibility", self.deadline(), request.send()).await?;
            // The sender's fault is a message that has been deleted or has expired meanwhile.
            match answer.failed().iter().find(|entry| !entry.sender_fault()) {
                Some(entry) => Err(Failure::other(format!("SQS failed: {}", entry.code()))),
                None => Ok(()),
            }
        });
        changes.buffer_unordered(2 * CALLS_AT_ONCE).collect::<Vec<_>>().await.into_iter().collect()
    }

    fn copy(
        &self,
        index: usize,
        message: &HeldMessage,
        target: &Queue,
    ) -> Result<SendMessageBatchRequestEntry, Failure> {
        let record = message.record;
        let text = |it: &Bytes| {
            String::from_utf8(it.to_vec())
                .map_err(|_| Failure::other("SQS takes only text, and this is binary"))
        };
        let id = record.position.as_str();
        let (mut attributes, trace) = match message.saved() {
            Some(saved) => Saved::restore(saved, record)?,
            None => {
                let held = self.held.lock();
                let held = held.get(id).ok_or(Failure::other("the message is not held"))?;
                (held.attributes.clone().unwrap_or_default(), held.trace.clone())
            }
        };
        attributes.retain(|name, _| message.keeps(name.as_bytes()));
        for header in
            message.added.iter().filter(|it| it.name != SOURCE_HEADER && it.name != RECEIVES_HEADER)
        {
            let value = header.value.clone().unwrap_or_default();
            let kind = if str::from_utf8(&value).is_ok() { "String" } else { "Binary" };
            attributes.insert(text(&header.name)?, attribute(kind, &value)?);
        }
        let key = message.key.as_ref().map(text).transpose()?;
        let mut entry = SendMessageBatchRequestEntry::builder()
            .id(index.to_string())
            .set_message_body(message.value.as_ref().map(text).transpose()?)
            .set_message_attributes(Some(attributes).filter(|all| !all.is_empty()))
            .set_message_group_id(key.filter(|_| target.is_fifo() || !self.queue.is_fifo()))
            // With the id that it had, or with none, the copy could be dropped as a duplicate of
            // the original and still be confirmed.
            .set_message_deduplication_id(target.is_fifo().then(|| format!("weir-redrive-{id}")));
        if let Some(trace) = trace {
            let value =
                MessageSystemAttributeValue::builder().data_type("String").string_value(trace);
            let name = MessageSystemAttributeNameForSends::AwsTraceHeader;
            entry = entry.message_system_attributes(name, value.build().map_err(build_failure)?);
        }
        entry.build().map_err(build_failure)
    }

    async fn send(
        &self,
        messages: &[&HeldMessage<'_>],
        target: &Queue,
    ) -> Result<Vec<Delivery>, Failure> {
        let entries =
            messages.iter().enumerate().map(|(index, message)| self.copy(index, message, target));
        let request = self.client.send_message_batch().queue_url(&target.url);
        let request = request.set_entries(Some(entries.collect::<Result<_, _>>()?));
        let answer = call("sqs:SendMessage", self.deadline(), request.send()).await?;
        let done = answer.successful().iter().map(|entry| entry.id());
        Ok(outcomes(messages.len(), done, answer.failed()))
    }

    async fn remove(&self, records: &[&Record]) -> Result<Vec<Delivery>, Failure> {
        let entry = |(index, record): (usize, &&Record)| {
            let receipt =
                self.held.lock().get(record.position.as_str()).map(|held| held.receipt.clone());
            let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string());
            entry.set_receipt_handle(receipt).build()
        };
        let entries = records.iter().enumerate().map(entry).collect::<Result<_, _>>();
        let request = self.client.delete_message_batch().queue_url(&self.queue.url);
        let request = request.set_entries(Some(entries.map_err(build_failure)?));
        let answer = call("sqs:DeleteMessage", self.deadline(), request.send()).await?;
        let done = answer.successful().iter().map(|entry| entry.id());
        Ok(outcomes(records.len(), done, answer.failed()))
    }
}

/// Splits the messages into batches that each fit in one call.
fn batches<'a, 'l, 'r>(mut messages: &'a [&'l HeldMessage<'r>]) -> Vec<&'a [&'l HeldMessage<'r>]> {
    let mut batches = vec![];
    while !messages.is_empty() {
        let mut bytes = 0;
        let fitting = messages.iter().take(MAX_BATCH).take_while(|message| {
            bytes += message.record.size().max(message.value.as_ref().map_or(0, Bytes::len));
            bytes <= BATCH_BYTES
        });
        let batch;
        (batch, messages) = messages.split_at(fitting.count().max(1));
        batches.push(batch);
    }
    batches
}

fn or_all_failed(count: usize, outcome: Result<Vec<Delivery>, Failure>) -> Vec<Delivery> {
    outcome.unwrap_or_else(|failure| vec![Delivery::Failed(failure); count])
}

#[async_trait]
impl ReceiveSession for QueueSession {
    async fn receive(&self, limit: usize) -> Result<Option<Vec<Record>>, Failure> {
        self.held.lock().values_mut().for_each(|held| held.attributes = None);
        // Whole batches, one after another, keep a FIFO queue's groups in order.
        let calls = if self.queue.is_fifo() { 1 } else { RECEIVES_AT_ONCE };
        let sizes =
            (0..limit).step_by(MAX_BATCH).map(|taken| MAX_BATCH.min(limit - taken)).take(calls);
        for _ in 0..EMPTY_POLLS {
            let polls = join_all(sizes.clone().map(|size| self.long_poll(size))).await;
            let records = polls.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
            if !records.is_empty() {
                return Ok(Some(records));
            }
        }
        Ok(None)
    }

    async fn renew(&self) -> Result<(), Failure> {
        self.set_visibility(VISIBILITY_TIMEOUT / 3, VISIBILITY_TIMEOUT).await
    }

    fn is_late(&self, record: &Record) -> bool {
        record.time.is_some_and(|time| time >= self.opened)
    }

    async fn forward(&self, messages: &[&HeldMessage<'_>], target: &Name) -> Vec<Delivery> {
        let target = match self.target(target).await {
            Ok(target) => target,
            Err(failure) => return vec![Delivery::Rejected(failure.cause); messages.len()],
        };
        let mut sends = vec![];
        for batch in batches(messages) {
            let target = &target;
            sends.push(async move { or_all_failed(batch.len(), self.send(batch, target).await) });
        }
        join_all(sends).await.concat()
    }

    fn to_save(&self, record: &Record) -> Result<Bytes, Failure> {
        let held = self.held.lock();
        let held =
            held.get(record.position.as_str()).ok_or(Failure::other("the message is not held"))?;
        let types =
            held.attributes.iter().flatten().map(|(name, it)| (name.clone(), it.data_type.clone()));
        Ok(serde_json::json!(Saved { types: types.collect(), trace: held.trace.clone() })
            .to_string()
            .into())
    }

    async fn delete(&self, records: &[&Record]) -> Vec<Delivery> {
        let batches = records.chunks(MAX_BATCH);
        let removals = batches.map(async |it| or_all_failed(it.len(), self.remove(it).await));
        let outcomes = join_all(removals).await.concat();
        let mut held = self.held.lock();
        for (record, outcome) in records.iter().zip(&outcomes) {
            if *outcome == Delivery::Confirmed {
                held.remove(record.position.as_str());
                self.deleted.lock().insert(record.position.as_str());
            }
        }
        outcomes
    }

    async fn verify(&self) -> Result<(), Failure> {
        let targets: Vec<_> = self.targets.lock().values().flatten().cloned().collect();
        for queue in targets.iter().chain([&self.queue]) {
            let name = &queue.name;
            let now = find(&self.client, name, self.deadline()).await;
            let now = now.map_err(|it| it.failure.about(&format!("{name} was not found again")))?;
            if now.unique_id() != queue.unique_id() {
                return Err(Failure::other(format!(
                    "{name} was deleted and created again during the run, and what it held is gone"
                )));
            }
        }
        Ok(())
    }

    async fn release(&self) -> Result<(), Failure> {
        self.set_visibility(Duration::ZERO, Duration::ZERO).await
    }
}
