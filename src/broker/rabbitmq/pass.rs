//! Holds a queue's messages unacknowledged, so that RabbitMQ takes them back if weir is killed.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::future::join_all;
use jiff::Timestamp;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::ShortString;
use lapin::{Channel, Connection};
use parking_lot::Mutex;

use super::amqp::call;
use super::estate::Estate;
use super::message::Envelope;
use super::outlet::{Copy, Outlet};
use super::{RabbitMq, whole_queue};
use crate::broker::{Delivery, Pass};
use crate::guard::Approved;
use crate::model::{Failure, Name, Position, Record, provenance};

const BATCH: u64 = 1000;
/// Batches grow from this until they hold about [`BATCH_BYTES`].
const FIRST_BATCH: u64 = 50;
const BATCH_BYTES: u64 = 16 << 20;
/// Another consumer may take the messages that were counted.
const QUIET: Duration = Duration::from_secs(2);

pub struct QueuePass {
    connection: Connection,
    channel: Channel,
    outlet: Option<Outlet>,
    name: ShortString,
    title: Name,
    /// In front of a queue's name, it makes that queue's title.
    prefix: Name,
    returns_allowed: Option<u64>,
    user: String,
    run: [String; 2],
    opened: Timestamp,
    patience: Duration,
    hand: Mutex<Hand>,
}

struct Hand {
    /// Of those that were there at the start. Later ones may be this pass's own, which failed again.
    left: u64,
    batch: u64,
    held: HashMap<String, Held>,
}

struct Held {
    tag: u64,
    envelope: Envelope,
    body: Bytes,
}

impl QueuePass {
    pub async fn open(
        broker: &RabbitMq,
        approved: &Approved,
        estate: &Estate,
        patience: Duration,
    ) -> Result<Self, Failure> {
        let work = approved.pass()?;
        let queue = estate.queue(&work.queue)?;
        let connection = broker.connect(&queue.vhost, patience).await?;
        let mut pass = Self {
            channel: call(patience, connection.create_channel()).await?,
            connection,
            outlet: None,
            name: ShortString::truncated(&*queue.name),
            title: queue.title.clone(),
            prefix: broker.title(&queue.vhost, ""),
            returns_allowed: queue.returns_allowed(estate.topology.major_version),
            user: broker.login.username.clone(),
            run: [approved.id(), approved.operator()].map(str::to_owned),
            opened: Timestamp::now(),
            patience,
            hand: Mutex::new(Hand { left: 0, batch: FIRST_BATCH, held: HashMap::new() }),
        };
        pass.hand.get_mut().left = pass.ready().await?;
        if let Some(redrive) = &work.redrive {
            let targets: Vec<_> =
                redrive.targets.iter().map(|it| estate.queue(it)).collect::<Result<_, _>>()?;
            let connection = broker.connect(&queue.vhost, patience).await?;
            pass.outlet = Some(Outlet::open(connection, approved.id(), &targets, patience).await?);
        }
        Ok(pass)
    }

    async fn ready(&self) -> Result<u64, Failure> {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.channel.queue_declare(self.name.clone(), options, Default::default());
        Ok(call(self.patience, queue).await?.message_count().into())
    }

    /// A consumer that lasted would be sent a message for each one acknowledged, wanted or not.
    async fn take(&self, count: u64) -> Result<Vec<lapin::message::Delivery>, Failure> {
        let (channel, patience) = (&self.channel, self.patience);
        call(patience, channel.basic_qos(count as u16, Default::default())).await?;
        let consume = channel.basic_consume(
            self.name.clone(),
            "".into(),
            Default::default(),
            Default::default(),
        );
        let (mut consumer, mut taken) = (call(patience, consume).await?, vec![]);
        while (taken.len() as u64) < count
            && let Ok(Some(Ok(delivery))) = tokio::time::timeout(QUIET, consumer.next()).await
        {
            taken.push(delivery);
        }
        call(patience, channel.basic_cancel(consumer.tag(), Default::default())).await?;
        while let Ok(Some(Ok(delivery))) = tokio::time::timeout(QUIET, consumer.next()).await {
            taken.push(delivery);
        }
        Ok(taken)
    }

    fn hold(&self, hand: &mut Hand, delivery: lapin::message::Delivery) -> Record {
        let lapin::message::Delivery {
            delivery_tag: tag,
            exchange,
            routing_key,
            properties,
            data,
            ..
        } = delivery;
        let (envelope, body) = (Envelope { exchange, routing_key, properties }, Bytes::from(data));
        let death = envelope.death();
        let mut id = envelope.fingerprint(&death, &body);
        if hand.held.contains_key(&id) {
            id = format!("{id}.{tag}");
        }
        let record = Record {
            stream: self.title.clone(),
            partition: whole_queue(),
            position: Position::spelled(&id, None),
            // It was there before the pass, whatever the two clocks say.
            time: death.time().map(|time| time.min(self.opened)),
            key: None,
            value: Some(body.clone()),
            headers: envelope
                .headers(&death, death.queue().map(|it| format!("{}{it}", self.prefix).into())),
        };
        hand.held.insert(id, Held { tag, envelope, body });
        record
    }

    async fn acknowledge(&self, ids: &[&str]) -> Result<(), Failure> {
        let (tags, is_all): (Vec<_>, _) = {
            let held = &mut self.hand.lock().held;
            (ids.iter().filter_map(|id| Some(held.remove(*id)?.tag)).collect(), held.is_empty())
        };
        let tags = if is_all { Vec::from_iter(tags.into_iter().max()) } else { tags };
        let acks = tags.iter().map(|tag| {
            call(self.patience, self.channel.basic_ack(*tag, BasicAckOptions { multiple: is_all }))
        });
        join_all(acks.collect::<Vec<_>>()).await.into_iter().collect::<Result<(), _>>()?;
        // An acknowledgement has no answer, but the call after it has.
        self.ready().await.map(drop)
    }

    /// Those that giving back would take to the delivery limit are put at the queue's end instead.
    async fn rescue(&self, outlet: &Outlet, limit: u64) -> Result<(), Failure> {
        let (ids, copies): (Vec<_>, Vec<_>) = (self.hand.lock().held.iter())
            .filter(|(_, held)| held.envelope.returns() + 1 >= limit)
            .map(|(id, held)| {
                let properties = held.envelope.for_rescue(&self.user, id);
                (
                    id.clone(),
                    Copy { routing_key: self.name.clone(), properties, body: held.body.clone() },
                )
            })
            .unzip();
        let deliveries = outlet.publish(&"".into(), copies).await;
        let saved = ids.iter().zip(&deliveries).filter(|(_, it)| **it == Delivery::Confirmed);
        let saved: Vec<_> = saved.map(|(id, _)| id.as_str()).collect();
        self.acknowledge(&saved).await?;
        match ids.len() - saved.len() {
            0 => Ok(()),
            count => Err(Failure::other(format!(
                "{count} of them were at or next to the delivery limit, and could not be spared it"
            ))),
        }
    }
}

#[async_trait]
impl Pass for QueuePass {
    async fn receive(&self, most: usize) -> Result<Option<Vec<Record>>, Failure> {
        let ready = self.ready().await?;
        let count = {
            let hand = self.hand.lock();
            ready.min(hand.left).min(hand.batch).min(most as u64)
        };
        if count == 0 {
            return Ok(None);
        }
        let taken = self.take(count).await?;
        if taken.is_empty() && self.ready().await? > 0 {
            return Err(Failure::other(format!(
                "{} has messages, but gives them to another consumer",
                self.title
            )));
        }
        let hand = &mut self.hand.lock();
        let mean_size = taken.iter().map(|it| it.data.len()).sum::<usize>() / taken.len().max(1);
        hand.batch = (BATCH_BYTES / mean_size.max(1) as u64).clamp(1, BATCH);
        hand.left = hand.left.saturating_sub(taken.len() as u64);
        Ok(Some(taken.into_iter().map(|delivery| self.hold(hand, delivery)).collect()))
    }

    /// A message is held for as long as the channel is open.
    async fn renew(&self) -> Result<(), Failure> {
        Ok(())
    }

    async fn forward(&self, records: &[&Record], target: &Name) -> Vec<Delivery> {
        let copy = |record: &&Record| {
            let source = format!("{}/{}/{}", record.stream, record.partition, record.position);
            let [run, operator] = &self.run;
            let signature = [
                (provenance::SOURCE, &*source),
                (provenance::RUN, run),
                (provenance::OPERATOR, operator),
            ];
            let hand = self.hand.lock();
            let held = hand.held.get(record.position.as_str())?;
            let (routing_key, properties) = held.envelope.for_redrive(&self.user, &signature);
            Some(Copy { routing_key, properties, body: held.body.clone() })
        };
        match self.outlet.as_ref().zip(records.iter().map(copy).collect::<Option<Vec<_>>>()) {
            Some((outlet, copies)) => outlet.send(target, copies).await,
            None => {
                vec![Delivery::Rejected("it is not held for a redrive".to_owned()); records.len()]
            }
        }
    }

    async fn delete(&self, records: &[&Record]) -> Vec<Delivery> {
        let ids: Vec<_> = records.iter().map(|record| record.position.as_str()).collect();
        vec![
            self.acknowledge(&ids).await.map_or_else(Delivery::Failed, |()| Delivery::Confirmed);
            ids.len()
        ]
    }

    async fn release(&self) -> Result<(), Failure> {
        let mut outcome = Ok(());
        if let Some(outlet) = &self.outlet {
            if let Some(limit) = self.returns_allowed {
                outcome = self.rescue(outlet, limit).await;
            }
            // The next run removes an exchange that is left.
            let _ = outlet.close().await;
        }
        // Whether or not this is answered, the connection's end gives everything back.
        let _ = call(self.patience, self.connection.close(200, "done".into())).await;
        outcome
    }
}
