//! Holds a queue's messages unacknowledged, so that RabbitMQ takes them back if weir is killed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::future::join_all;
use lapin::message::Delivery as Message;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use lapin::types::ShortString;
use lapin::{Channel, Connection, Consumer};
use parking_lot::Mutex;

use super::adapter::{RabbitMq, whole_queue};
use super::amqp::{call, ready_count};
use super::inventory::Inventory;
use super::message::{Envelope, Origin, RedriveInfo};
use super::routes::Topology;
use super::sender::{MessageCopy, Sender};
use crate::broker::{Delivery, HeldMessage, ReceiveSession};
use crate::guard::Approved;
use crate::model::{Failure, Name, Position, Record, provenance};
use crate::text::human;

const MAX_BATCH: u64 = 1000;
/// Batches grow from this, and hold no more than about [`BATCH_BYTES`].
const FIRST_BATCH: u64 = 50;
const BATCH_BYTES: u64 = 16 << 20;
/// The limit for the bodies that must be kept until the end, since giving them back could drop
/// them.
const MAX_KEPT_BYTES: usize = 128 << 20;
/// How long to wait for the next delivery. Another consumer may take those that were counted.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

const TAKEN_BACK: &str = "RabbitMQ has requeued it";

pub struct QueueSession {
    connection: Connection,
    channel: Channel,
    sender: Option<Sender>,
    topology: Arc<Topology>,
    vhost: String,
    name: ShortString,
    title: Name,
    /// What goes in front of a queue's name to make its title.
    prefix: Name,
    returns_allowed: Option<u64>,
    user: String,
    run_id: String,
    operator: String,
    waiting: u64,
    /// The mean size of a message by the management API, which may not have counted them yet.
    mean_size: u64,
    consumer_timeout: Duration,
    timeout: Duration,
    in_flight: Mutex<InFlight>,
}

struct InFlight {
    /// How many of the messages that were there at the start are still to come. Later ones may be
    /// this session's own copies, which failed again.
    left: u64,
    batch: u64,
    held: HashMap<String, Held>,
    /// When the oldest held message was taken.
    since: Option<Instant>,
}

struct Held {
    tag: u64,
    /// The content is dropped once the message can only be given back.
    content: Option<Content>,
}

struct Content {
    envelope: Envelope,
    origin: Origin,
    body: Bytes,
}

fn batch_length(mean_size: u64) -> u64 {
    (BATCH_BYTES / mean_size.max(1)).clamp(1, MAX_BATCH)
}

impl QueueSession {
    pub async fn open(
        broker: &RabbitMq,
        approved: &Approved,
        inventory: &Inventory,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let scan = approved.queue_scan()?;
        let queue = inventory.queue(&scan.queue)?;
        let connection = broker.connect(&queue.vhost, timeout).await?;
        let counted = queue.message_bytes_ready.zip(queue.ready().get());
        let mean_size = counted.map_or(0, |(bytes, count)| bytes / count.max(1));
        let returns_allowed = queue.returns_allowed(inventory.topology.major_version);
        let batch =
            if returns_allowed.is_some() { 1 } else { batch_length(mean_size).min(FIRST_BATCH) };
        let mut session = Self {
            channel: call(timeout, connection.create_channel()).await?,
            connection,
            sender: None,
            topology: inventory.topology.clone(),
            vhost: queue.vhost.clone(),
            name: ShortString::truncated(&*queue.name),
            title: queue.title.clone(),
            prefix: broker.title(&queue.vhost, ""),
            returns_allowed,
            user: broker.api.login.username.clone(),
            run_id: approved.id().to_owned(),
            operator: approved.operator().to_owned(),
            waiting: 0,
            mean_size,
            consumer_timeout: queue.consumer_timeout(),
            timeout,
            in_flight: Mutex::new(InFlight { left: 0, batch, held: HashMap::new(), since: None }),
        };
        session.waiting = session.ready().await?;
        session.in_flight.get_mut().left = session.waiting;
        if scan.redrive().is_some() || returns_allowed.is_some() {
            let targets = scan.redrive().into_iter().flat_map(|redrive| &redrive.targets);
            let targets: Vec<_> =
                targets.map(|it| inventory.queue(it)).collect::<Result<_, _>>()?;
            let connection = broker.connect(&queue.vhost, timeout).await?;
            let sender =
                Sender::open(connection, &broker.api, approved, queue, &targets, timeout).await?;
            if returns_allowed.is_some() && scan.releases() {
                sender.check_default_exchange().await?;
            }
            session.sender = Some(sender);
        }
        Ok(session)
    }

    async fn ready(&self) -> Result<u64, Failure> {
        ready_count(&self.channel, &self.name, self.timeout).await
    }

    /// Each batch has its own consumer, since a lasting one gets a message for each
    /// acknowledgement.
    async fn take(&self, count: u64) -> Result<(Consumer, Vec<Message>), Failure> {
        let (channel, timeout) = (&self.channel, self.timeout);
        call(timeout, channel.basic_qos(count as u16, Default::default())).await?;
        let (queue, tag) = (self.name.clone(), "".into());
        let consume = channel.basic_consume(queue, tag, Default::default(), Default::default());
        let mut consumer = call(timeout, consume).await?;
        let mut taken = vec![];
        while (taken.len() as u64) < count
            && let Ok(Some(Ok(delivery))) =
                tokio::time::timeout(IDLE_TIMEOUT, consumer.next()).await
        {
            taken.push(delivery);
        }
        Ok((consumer, taken))
    }

    /// Gives the messages that were still on their way.
    async fn cancel(&self, mut consumer: Consumer) -> Result<Vec<Message>, Failure> {
        call(self.timeout, self.channel.basic_cancel(consumer.tag(), Default::default())).await?;
        let mut taken = vec![];
        while let Ok(Some(Ok(delivery))) = tokio::time::timeout(IDLE_TIMEOUT, consumer.next()).await
        {
            taken.push(delivery);
        }
        Ok(taken)
    }

    /// Also sets the length of the next batch.
    fn hold_all(&self, taken: Vec<Message>) -> Vec<Record> {
        if taken.is_empty() {
            return vec![];
        }
        let in_flight = &mut self.in_flight.lock();
        let bytes = taken.iter().map(|it| it.data.len() as u64).sum::<u64>();
        in_flight.batch = batch_length(self.mean_size.max(bytes / taken.len() as u64));
        in_flight.left = in_flight.left.saturating_sub(taken.len() as u64);
        let records =
            Vec::from_iter(taken.into_iter().map(|delivery| self.hold(in_flight, delivery)));
        // Other tools' looks wear the oldest messages most. While those come, one is in hand at a time.
        let mut contents = in_flight.held.values().filter_map(|held| held.content.as_ref());
        if contents.any(|it| Some(it.envelope.returns()) == self.returns_allowed) {
            in_flight.batch = 1;
        }
        records
    }

    fn hold(&self, in_flight: &mut InFlight, message: Message) -> Record {
        let Message { delivery_tag: tag, exchange, routing_key, properties, data, .. } = message;
        let envelope = Envelope::new(exchange, routing_key, properties);
        let body = Bytes::from(data);
        let origin = envelope.origin(&self.vhost, self.name.as_str(), &self.topology.routes);
        let mut id = envelope.fingerprint(&body);
        if in_flight.held.contains_key(&id) {
            id = format!("{id}.{tag}");
        }
        let record = Record {
            stream: self.title.clone(),
            partition: whole_queue(),
            position: Position::with_text(&id, None),
            time: origin.death.time(),
            key: None,
            value: Some(body.clone()),
            headers: envelope.headers(&origin, &self.prefix),
        };
        if in_flight.held.is_empty() {
            in_flight.since = Some(Instant::now());
        }
        in_flight.held.insert(id, Held { tag, content: Some(Content { envelope, origin, body }) });
        record
    }

    async fn acknowledge(&self, ids: &[&str]) -> Result<(), Failure> {
        let (tags, is_all): (Vec<_>, _) = {
            let held = &mut self.in_flight.lock().held;
            (ids.iter().filter_map(|id| Some(held.remove(*id)?.tag)).collect(), held.is_empty())
        };
        let tags = if is_all { Vec::from_iter(tags.into_iter().max()) } else { tags };
        let acks = tags.iter().map(|tag| {
            call(self.timeout, self.channel.basic_ack(*tag, BasicAckOptions { multiple: is_all }))
        });
        join_all(acks.collect::<Vec<_>>()).await.into_iter().collect::<Result<(), _>>()?;
        // An acknowledgement has no answer, but the call after it has.
        self.ready().await.map(drop)
    }

    /// Whether giving it back would take it to the delivery limit, or beyond.
    fn is_near_limit(&self, content: &Content) -> bool {
        self.returns_allowed.is_some_and(|limit| content.envelope.returns() + 1 >= limit)
    }

    /// Whether it has used up half of its returns. Only a kill in the moment before its copy can add
    /// one more, so it would take many such kills in a row to lose it.
    fn is_worn(&self, content: &Content) -> bool {
        let returns = content.envelope.returns();
        returns > 0 && self.returns_allowed.is_some_and(|limit| returns >= limit / 2)
    }

    /// The key, properties and body of the copy of a message.
    fn copy(&self, message: &HeldMessage, target: &Name) -> Result<MessageCopy, &'static str> {
        if message.added.iter().any(|header| header.name.starts_with(b"amqp:")) {
            return Err("weir cannot change properties, which are the headers named amqp:…");
        }
        let Record { stream, partition, position, .. } = message.record;
        let source = format!("{stream}/{partition}/{position}");
        let info = RedriveInfo {
            user: &self.user,
            failed_in: message.origin.as_deref().map(|title| self.plain_name(title)),
            target: self.plain_name(target),
            provenance: &[
                (provenance::SOURCE, &source),
                (provenance::RUN, &self.run_id),
                (provenance::OPERATOR, &self.operator),
            ],
        };
        let (routing_key, properties) = if let Some(saved) = message.saved() {
            let envelope = Envelope::from_bytes(saved).ok_or("it was not saved from RabbitMQ")?;
            let origin = envelope.origin(&self.vhost, self.name.as_str(), &self.topology.routes);
            envelope.for_redrive(&origin, &info, message)
        } else {
            let in_flight = self.in_flight.lock();
            let content = in_flight.held.get(position.as_str()).and_then(|it| it.content.as_ref());
            let Content { envelope, origin, .. } = content.ok_or(TAKEN_BACK)?;
            envelope.for_redrive(origin, &info, message)
        };
        Ok(MessageCopy { routing_key, properties, body: message.value.clone().unwrap_or_default() })
    }

    /// Copies the chosen messages to the queue's end, where their count starts anew, and gives how
    /// many it has and has not copied.
    async fn copy_to_end(
        &self,
        is_chosen: impl Fn(&Content) -> bool + Send,
    ) -> Result<(u64, u64), Failure> {
        let (copied, failed) = self.publish_copies(is_chosen).await;
        Ok((self.remove_originals(&copied).await?, failed))
    }

    async fn remove_originals(&self, ids: &[String]) -> Result<u64, Failure> {
        if !ids.is_empty() {
            self.acknowledge(&Vec::from_iter(ids.iter().map(String::as_str))).await?;
        }
        Ok(ids.len() as u64)
    }

    /// Gives the ids of the messages whose copies were confirmed, and the number of the others.
    async fn publish_copies(
        &self,
        is_chosen: impl Fn(&Content) -> bool + Send,
    ) -> (Vec<String>, u64) {
        let Some(sender) = &self.sender else { return (vec![], 0) };
        let copy = |(id, held): (&String, &Held)| {
            let content = held.content.as_ref().filter(|it| is_chosen(it))?;
            let properties = content.envelope.for_own_queue(&self.user, id);
            let body = content.body.clone();
            Some((id.clone(), MessageCopy { routing_key: self.name.clone(), properties, body }))
        };
        let (ids, copies): (Vec<_>, Vec<_>) =
            self.in_flight.lock().held.iter().filter_map(copy).unzip();
        if ids.is_empty() {
            return (vec![], 0);
        }
        let deliveries = sender.publish(&"".into(), copies).await;
        let saved = ids.iter().zip(&deliveries).filter(|(_, it)| **it == Delivery::Confirmed);
        let saved = Vec::from_iter(saved.map(|(id, _)| id.clone()));
        let failed = (ids.len() - saved.len()) as u64;
        (saved, failed)
    }

    /// What is still held from earlier batches will only be given back.
    fn drop_contents(&self) -> Result<(), Failure> {
        let mut kept = 0;
        for held in self.in_flight.lock().held.values_mut() {
            held.content.take_if(|content| !self.is_near_limit(content));
            kept += held.content.as_ref().map_or(0, |content| content.body.len());
        }
        if kept > MAX_KEPT_BYTES {
            let limit = human::bytes(MAX_KEPT_BYTES as u64);
            let cause = format!("weir holds over {limit} of messages that it cannot send");
            return Err(Failure::other(cause));
        }
        Ok(())
    }

    fn plain_name<'a>(&self, title: &'a str) -> &'a str {
        title.strip_prefix(&*self.prefix).unwrap_or(title)
    }
}

#[async_trait]
impl ReceiveSession for QueueSession {
    fn waiting(&self) -> Option<u64> {
        Some(self.waiting)
    }

    async fn receive(&self, limit: usize) -> Result<Option<Vec<Record>>, Failure> {
        self.drop_contents()?;
        let ready = self.ready().await?;
        let count = {
            let in_flight = self.in_flight.lock();
            ready.min(in_flight.left).min(in_flight.batch).min(limit as u64)
        };
        if count == 0 {
            return Ok(None);
        }
        let (consumer, taken) = self.take(count).await?;
        let mut records = self.hold_all(taken);
        // If weir is killed, every held message is given back. So one that earlier returns have
        // worn is not held: it comes again from the queue's end. Its copy waits for no other call.
        let is_worn = |it: &Content| self.is_worn(it);
        let ((copied, _), late) = tokio::join!(self.publish_copies(is_worn), self.cancel(consumer));
        records.extend(self.hold_all(late?));
        if records.is_empty() && self.ready().await? > 0 {
            let cause = format!("{} has messages, but gives them to another consumer", self.title);
            return Err(Failure::other(cause));
        }
        if let Some(sender) = &self.sender {
            sender.check_source().await?;
        }
        let copied = self.remove_originals(&copied).await? + self.copy_to_end(is_worn).await?.0;
        let in_flight = &mut self.in_flight.lock();
        in_flight.left += copied;
        records.retain(|record| in_flight.held.contains_key(record.position.as_str()));
        Ok(Some(records))
    }

    fn is_late(&self, record: &Record) -> bool {
        record.last_header(provenance::RUN).is_some_and(|run| run == self.run_id)
    }

    fn qualified(&self, name: &str) -> Name {
        format!("{}{}", self.prefix, self.plain_name(name)).into()
    }

    /// RabbitMQ has no way to extend a delivery.
    async fn renew(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn must_release(&self) -> Option<String> {
        let in_flight = self.in_flight.lock();
        let held_for = in_flight.since.filter(|_| !in_flight.held.is_empty())?.elapsed();
        (held_for >= self.consumer_timeout.mul_f64(0.9)).then(|| {
            let timeout = human::setting(self.consumer_timeout);
            format!("Stopped, since RabbitMQ lets a message be held for only {timeout}.")
        })
    }

    async fn forward(&self, messages: &[&HeldMessage<'_>], target: &Name) -> Vec<Delivery> {
        // With the channel closed, as by a shorter `consumer_timeout`, they are back in the queue.
        let sender =
            self.sender.as_ref().filter(|_| self.channel.status().connected()).ok_or(TAKEN_BACK);
        let copies: Result<Vec<_>, _> = messages.iter().map(|it| self.copy(it, target)).collect();
        match (sender, copies) {
            (Ok(sender), Ok(copies)) => sender.send(target, copies).await,
            (Err(why), _) | (_, Err(why)) => {
                vec![Delivery::Rejected(why.to_owned()); messages.len()]
            }
        }
    }

    fn to_save(&self, record: &Record) -> Result<Bytes, Failure> {
        let in_flight = self.in_flight.lock();
        let content =
            in_flight.held.get(record.position.as_str()).and_then(|it| it.content.as_ref());
        content.ok_or(Failure::other(TAKEN_BACK))?.envelope.to_bytes()
    }

    async fn delete(&self, records: &[&Record]) -> Vec<Delivery> {
        let ids: Vec<_> = records.iter().map(|record| record.position.as_str()).collect();
        let outcome = self.acknowledge(&ids).await;
        vec![outcome.map_or_else(Delivery::Failed, |()| Delivery::Confirmed); ids.len()]
    }

    /// For a browse, a source that has been replaced shows only as messages that did not come.
    async fn verify(&self) -> Result<(), Failure> {
        match &self.sender {
            Some(sender) => sender.verify().await,
            None => Ok(()),
        }
    }

    async fn release(&self) -> Result<(), Failure> {
        let outcome = match self.copy_to_end(|content| self.is_near_limit(content)).await {
            Ok((_, count @ 1..)) => Err(Failure::other(format!(
                "{count} of them were at or just below the delivery limit, and could not be copied first"
            ))),
            outcome => outcome.map(drop),
        };
        if let Some(sender) = &self.sender {
            // The next run removes an exchange that is left.
            let _ = sender.close().await;
        }
        // From RabbitMQ 4.3 this does not count against a delivery limit, as a closed channel does.
        if !self.in_flight.lock().held.is_empty() {
            let all = BasicNackOptions { multiple: true, requeue: true };
            let _ = call(self.timeout, self.channel.basic_nack(0, all)).await;
        }
        // Whether or not this is answered, the connection's end gives everything back.
        let _ = call(self.timeout, self.connection.close(200, "done".into())).await;
        outcome
    }
}
