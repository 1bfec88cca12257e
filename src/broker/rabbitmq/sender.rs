//! Sends messages to one queue and no other, and waits for RabbitMQ to confirm each.
//!
//! The exchange that a message first came through would give it to sibling queues too. The default
//! exchange would replace its routing key, by which a second failure is dead-lettered. So each
//! target gets a temporary exchange that is bound to it alone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use lapin::ExchangeKind::Fanout;
use lapin::options::{BasicPublishOptions, ExchangeDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use tokio::sync::Mutex;

use super::amqp::{call, ready_count};
use super::api::Api;
use super::headroom::Headroom;
use super::queue::Queue;
use crate::broker::Delivery;
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, Name, Risk, provenance};

const EXCHANGE_PREFIX: &str = "weir.redrive.";

pub struct MessageCopy {
    pub routing_key: ShortString,
    /// Its header [`provenance::SOURCE`] tells it from the others of its batch.
    pub properties: BasicProperties,
    pub body: Bytes,
}

/// Publishes copies, on a connection of its own, since an alarm blocks a connection that publishes.
pub struct Sender {
    connection: Connection,
    channel: Channel,
    targets: HashMap<Name, Mutex<Target>>,
    /// A queue has no id. So the source gets an exchange too, which goes if the source is deleted.
    source: Target,
    timeout: Duration,
}

struct Target {
    name: ShortString,
    exchange: ShortString,
    /// Whether its exchange has been made. A queue may have a thousand possible targets, so each is
    /// bound only when it is needed.
    is_bound: bool,
    was_written_to: bool,
    headroom: Option<Headroom>,
}

/// The id of the run that made an exchange, if it is one of weir's temporary ones.
pub fn run_of(exchange: &str) -> Option<&str> {
    Some(exchange.strip_prefix(EXCHANGE_PREFIX)?.rsplit_once('.')?.0)
}

impl Sender {
    pub async fn open(
        connection: Connection,
        api: &Arc<Api>,
        approved: &Approved,
        source: &Queue,
        queues: &[&Queue],
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let channel = call(timeout, connection.create_channel()).await?;
        call(timeout, channel.confirm_select(Default::default())).await?;
        let prefix = format!("{EXCHANGE_PREFIX}{}", approved.id());
        let target = |queue: &Queue, label: &str| Target {
            name: ShortString::truncated(&*queue.name),
            exchange: ShortString::truncated(&*format!("{prefix}.{label}")),
            is_bound: false,
            was_written_to: false,
            headroom: Headroom::of(queue, api, approved.plan().has_accepted(Risk::FillsTarget)),
        };
        let targets = queues.iter().enumerate();
        let targets =
            targets.map(|(index, it)| (it.title.clone(), target(it, &index.to_string()).into()));
        let mut sender = Self {
            connection,
            channel,
            targets: targets.collect(),
            source: target(source, "source"),
            timeout,
        };
        // Where the target is certain, a missing permission shows before any message is taken.
        if let [only] = queues
            && let Some(target) = sender.targets.get(&only.title)
        {
            let bound = sender.bind(&mut *target.lock().await).await;
            if let Err(failure) = bound {
                let _ = sender.close().await;
                return Err(failure);
            }
        }
        // Binding needs write on the source, and a redrive can do without that.
        let mut bound = target(source, "source");
        if !queues.is_empty() {
            let _ = sender.bind(&mut bound).await;
        }
        sender.source = bound;
        Ok(sender)
    }

    /// Fails unless a message can be copied to the end of its own queue. The message that finds that
    /// out is for a queue that does not exist.
    pub async fn check_default_exchange(&self) -> Result<(), Failure> {
        let (channel, nowhere) = (self.new_channel().await?, self.source.exchange.clone());
        let probe = async {
            channel
                .basic_publish("".into(), nowhere, Default::default(), &[], Default::default())
                .await?;
            channel.confirm_select(Default::default()).await
        };
        call(self.timeout, probe).await.map_err(|failure| {
            failure
                .about("a message near its delivery limit could not be kept safe")
                .then("Browsing a queue with a delivery limit needs write on amq.default.")
        })
    }

    /// A refusal closes the channel that it came on, so a call that may meet one gets its own.
    async fn new_channel(&self) -> Result<Channel, Failure> {
        call(self.timeout, self.connection.create_channel()).await
    }

    async fn bind(&self, target: &mut Target) -> Result<(), Failure> {
        let Target { name, exchange, is_bound, .. } = target;
        // An argument wins over a policy. With an alternate from a policy, a copy whose target has
        // gone would be routed elsewhere, and confirmed.
        let mut arguments = FieldTable::default();
        arguments
            .insert("alternate-exchange".into(), AMQPValue::LongString(exchange.as_str().into()));
        let options = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
        let bound = async {
            let channel = self.new_channel().await?;
            let declare = channel.exchange_declare(exchange.clone(), Fanout, options, arguments);
            call(self.timeout, declare).await?;
            *is_bound = true;
            let (options, table) = Default::default();
            let bind =
                channel.queue_bind(name.clone(), exchange.clone(), "".into(), options, table);
            call(self.timeout, bind).await?;
            call(self.timeout, channel.close(200, "done".into())).await
        };
        bound.await.map_err(|failure| match failure.kind {
            FailureKind::Denied => failure.then(format!(
                "A redrive needs configure, write and read on {EXCHANGE_PREFIX}*, and write on its target."
            )),
            _ => failure,
        })
    }

    pub async fn send(&self, name: &Name, mut copies: Vec<MessageCopy>) -> Vec<Delivery> {
        let count = copies.len();
        let Some(target) = self.targets.get(name) else {
            return vec![Delivery::Rejected(format!("{name} is not in the plan")); count];
        };
        let target = &mut *target.lock().await;
        match self.prepare(target, &copies).await {
            Ok(fitting) => copies.truncate(fitting),
            Err(failure) => return vec![Delivery::Rejected(failure.to_string()); count],
        }
        target.was_written_to |= !copies.is_empty();
        let mut deliveries = self.publish(&target.exchange, copies).await;
        let full = format!("{name} is nearly full, and drops its oldest messages when it is full");
        deliveries.resize(count, Delivery::Rejected(full));
        deliveries
    }

    /// Gives how many of the copies the target has room for.
    async fn prepare(&self, target: &mut Target, copies: &[MessageCopy]) -> Result<usize, Failure> {
        if !target.is_bound {
            self.bind(target).await?;
        }
        let Some(headroom) = &mut target.headroom else { return Ok(copies.len()) };
        let sizes: Vec<_> = copies.iter().map(|copy| copy.body.len() as u64).collect();
        let ready = ready_count(&self.channel, &target.name, self.timeout).await?;
        headroom.take(ready, &sizes, Instant::now() + self.timeout).await
    }

    /// Deleting a queue deletes its binding, and with that its temporary exchange.
    async fn check_is_same(&self, queue: &Target, channel: &Channel) -> Result<(), Failure> {
        let (name, exchange) = (&queue.name, queue.exchange.clone());
        let options = ExchangeDeclareOptions { passive: true, ..Default::default() };
        let found = channel.exchange_declare(exchange, Fanout, options, Default::default());
        call(self.timeout, found).await.map_err(|failure| match failure.kind {
            FailureKind::Other => Failure::other(format!(
                "{name} was deleted or unbound during the run, so what it held may be gone"
            )),
            _ => failure.about(&format!("{name} could not be checked")),
        })
    }

    pub async fn check_source(&self) -> Result<(), Failure> {
        if !self.source.is_bound {
            return Ok(());
        }
        let channel = self.new_channel().await?;
        self.check_is_same(&self.source, &channel).await?;
        call(self.timeout, channel.close(200, "done".into())).await
    }

    pub async fn verify(&self) -> Result<(), Failure> {
        self.check_source().await?;
        let channel = self.new_channel().await?;
        for (title, target) in &self.targets {
            let target = target.lock().await;
            if !target.was_written_to {
                continue;
            }
            self.check_is_same(&target, &channel).await?;
            if let Some(headroom) = &target.headroom
                && headroom.is_overrun(ready_count(&channel, &target.name, self.timeout).await?)
            {
                let cause = format!("{title} is full, and may have dropped its oldest messages");
                return Err(Failure::other(cause));
            }
        }
        Ok(())
    }

    /// Sends all the copies before the first confirm is awaited.
    pub async fn publish(&self, exchange: &ShortString, copies: Vec<MessageCopy>) -> Vec<Delivery> {
        let labels: Vec<_> = copies.iter().map(|copy| label(&copy.properties)).collect();
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let publish = |MessageCopy { routing_key: key, properties, body }| {
            call(self.timeout, async move {
                let exchange = exchange.clone();
                self.channel.basic_publish(exchange, key, options, &body, properties).await?.await
            })
        };
        let answers = join_all(copies.into_iter().map(publish).collect::<Vec<_>>()).await;
        // lapin pins a returned message to whichever confirm comes next, which may be another's.
        let returned = |answer: &Result<Confirmation, Failure>| match answer {
            Ok(Confirmation::Ack(Some(it)) | Confirmation::Nack(Some(it))) => {
                Some(label(&it.delivery.properties))
            }
            _ => None,
        };
        let returned: HashSet<_> = answers.iter().filter_map(returned).collect();
        // So with any confirm missing, a return may be missing too.
        let first_failure = answers.iter().find_map(|answer| answer.as_ref().err());
        let delivery =
            |(answer, label): (&Result<Confirmation, Failure>, _)| match (answer, first_failure) {
                _ if returned.contains(&label) => {
                    Delivery::Rejected("no queue took it: the target has gone".to_owned())
                }
                (_, Some(failure)) => Delivery::Failed(failure.clone()),
                (Ok(Confirmation::Ack(_)), _) => Delivery::Confirmed,
                _ => Delivery::Rejected("the target refused it, as a full queue does".to_owned()),
            };
        answers.iter().zip(labels).map(delivery).collect()
    }

    pub async fn close(&self) -> Result<(), Failure> {
        let channel = self.new_channel().await?;
        let bound = |queue: &Target| queue.is_bound.then(|| queue.exchange.clone());
        let mut exchanges = Vec::from_iter(bound(&self.source));
        for target in self.targets.values() {
            exchanges.extend(bound(&*target.lock().await));
        }
        for exchange in exchanges {
            call(self.timeout, channel.exchange_delete(exchange, Default::default())).await?;
        }
        call(self.timeout, self.connection.close(200, "done".into())).await
    }
}

fn label(properties: &BasicProperties) -> Vec<u8> {
    match properties.headers().as_ref().and_then(|table| table.inner().get(provenance::SOURCE)) {
        Some(AMQPValue::LongString(text)) => text.as_bytes().to_vec(),
        _ => vec![],
    }
}
