//! Sends messages to one queue and no other, and waits for RabbitMQ's word on each.
//!
//! The exchange that a message first came through would give it to sibling queues too. The default
//! exchange would replace its routing key, by which a second failure is dead-lettered. So each
//! target gets a temporary exchange that is bound to it alone.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use lapin::options::{BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ExchangeKind};
use parking_lot::Mutex;

use super::amqp::call;
use super::queue::Queue;
use crate::broker::Delivery;
use crate::model::{Failure, FailureKind, Name, provenance};

const EXCHANGE_PREFIX: &str = "weir.redrive.";

pub struct Copy {
    pub routing_key: ShortString,
    /// Its header [`provenance::SOURCE`] tells it from the others of its batch.
    pub properties: BasicProperties,
    pub body: Bytes,
}

/// It has a connection of its own, since an alarm blocks one that publishes.
pub struct Outlet {
    connection: Connection,
    channel: Channel,
    targets: HashMap<Name, Target>,
    patience: Duration,
}

struct Target {
    name: ShortString,
    exchange: ShortString,
    /// Set where a full queue would confirm a message and drop an older one for it.
    most_messages: Option<u64>,
    room_in_bytes: Mutex<Option<u64>>,
}

/// The run that made an exchange, if it is one of these.
pub fn run_of(exchange: &str) -> Option<&str> {
    Some(exchange.strip_prefix(EXCHANGE_PREFIX)?.rsplit_once('.')?.0)
}

impl Outlet {
    pub async fn open(
        connection: Connection,
        run: &str,
        queues: &[&Queue],
        patience: Duration,
    ) -> Result<Self, Failure> {
        let channel = call(patience, connection.create_channel()).await?;
        call(patience, channel.confirm_select(Default::default())).await?;
        let mut outlet = Self { connection, channel, targets: HashMap::new(), patience };
        for (index, queue) in queues.iter().enumerate() {
            if let Err(failure) =
                outlet.bind(queue, &format!("{EXCHANGE_PREFIX}{run}.{index}")).await
            {
                let _ = outlet.close().await;
                return Err(match failure.kind {
                    FailureKind::Denied => failure.then(format!(
                        "A redrive needs configure, write and read on {EXCHANGE_PREFIX}*, and write on its target."
                    )),
                    _ => failure,
                });
            }
        }
        Ok(outlet)
    }

    async fn bind(&mut self, queue: &Queue, exchange: &str) -> Result<(), Failure> {
        let [name, exchange] = [&*queue.name, exchange].map(ShortString::truncated);
        let options = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
        let declare = self.channel.exchange_declare(
            exchange.clone(),
            ExchangeKind::Fanout,
            options,
            Default::default(),
        );
        call(self.patience, declare).await?;
        let evicts = queue.evicts_when_full() && !queue.is_stream();
        let target = Target {
            name: name.clone(),
            exchange: exchange.clone(),
            most_messages: queue.limit("max-length").filter(|_| evicts),
            room_in_bytes: queue.room_in_bytes().filter(|_| evicts).into(),
        };
        self.targets.insert(queue.title.clone(), target);
        let bind = self.channel.queue_bind(
            name,
            exchange,
            "".into(),
            Default::default(),
            Default::default(),
        );
        call(self.patience, bind).await
    }

    pub async fn send(&self, target: &Name, mut copies: Vec<Copy>) -> Vec<Delivery> {
        let count = copies.len();
        let planned = self
            .targets
            .get(target)
            .ok_or(Failure::refused(format!("{target} is not in the plan")));
        let fitting =
            async { Ok::<_, Failure>((self.fitting(planned.clone()?, &copies).await?, planned?)) };
        let mut deliveries = match fitting.await {
            Ok((fitting, target)) => {
                copies.truncate(fitting);
                self.publish(&target.exchange, copies).await
            }
            Err(failure) => vec![Delivery::Rejected(failure.cause); count],
        };
        deliveries.resize(
            count,
            Delivery::Rejected(format!("{target} is full, and would drop an older message")),
        );
        deliveries
    }

    /// How many of the copies the target has room for.
    async fn fitting(&self, target: &Target, copies: &[Copy]) -> Result<usize, Failure> {
        let mut room = usize::MAX;
        if let Some(most) = target.most_messages {
            // The management API's count is seconds old.
            let options = QueueDeclareOptions { passive: true, ..Default::default() };
            let queue = call(
                self.patience,
                self.channel.queue_declare(target.name.clone(), options, Default::default()),
            );
            room = most.saturating_sub(queue.await?.message_count().into()) as usize;
        }
        let mut bytes = target.room_in_bytes.lock();
        let fits = |copy: &&Copy| match bytes.map(|left| left.checked_sub(copy.body.len() as u64)) {
            Some(None) => false,
            left => {
                *bytes = left.flatten();
                true
            }
        };
        Ok(copies.iter().take(room).take_while(fits).count())
    }

    /// All are on their way before the first confirm is awaited.
    pub async fn publish(&self, exchange: &ShortString, copies: Vec<Copy>) -> Vec<Delivery> {
        let labels: Vec<_> = copies.iter().map(|copy| label(&copy.properties)).collect();
        let publish = |copy: Copy| {
            call(self.patience, async move {
                let options = BasicPublishOptions { mandatory: true, immediate: false };
                let sent = self.channel.basic_publish(
                    exchange.clone(),
                    copy.routing_key,
                    options,
                    &copy.body,
                    copy.properties,
                );
                sent.await?.await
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
        let doubt = answers.iter().find_map(|answer| answer.as_ref().err());
        let delivery = |(answer, label): (&Result<Confirmation, Failure>, _)| match (answer, doubt)
        {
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
        // A refusal closes the channel that it came on.
        let channel = call(self.patience, self.connection.create_channel()).await?;
        for target in self.targets.values() {
            call(
                self.patience,
                channel.exchange_delete(target.exchange.clone(), Default::default()),
            )
            .await?;
        }
        call(self.patience, self.connection.close(200, "done".into())).await
    }
}

fn label(properties: &BasicProperties) -> Vec<u8> {
    match properties.headers().as_ref().and_then(|table| table.inner().get(provenance::SOURCE)) {
        Some(AMQPValue::LongString(text)) => text.as_bytes().to_vec(),
        _ => vec![],
    }
}
