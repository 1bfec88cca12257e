//! Holds a real subscription's messages for one pass, and publishes, acknowledges or releases them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::PubSub;
use super::publish::Writer;
use super::pull::{Puller, Received};
use crate::broker::{Delivery, Outgoing, Pass, Publisher};
use crate::guard::Approved;
use crate::model::{Failure, Name, PUBSUB_FAILURE_PREFIX, Record};

/// How long a message stays hidden if weir is killed.
const LEASE: Duration = Duration::from_secs(60);

pub struct SubscriptionPass {
    puller: Puller,
    writers: HashMap<Name, Writer>,
    /// By message id: its latest acknowledgement id, and when its lease was last set.
    held: Mutex<HashMap<String, (String, Instant)>>,
}

impl SubscriptionPass {
    pub async fn open(
        pubsub: &PubSub,
        approved: &Approved,
        patience: Duration,
    ) -> Result<Self, Failure> {
        let (work, (tap, _)) = (approved.pass()?, approved.tap()?);
        let name = tap.subscription.as_ref().ok_or(Failure::refused("a topic cannot be pulled"))?;
        pubsub.tapped(tap, name, Instant::now() + patience).await?;
        let mut writers = HashMap::new();
        for topic in work.redrive.iter().flat_map(|redrive| &redrive.targets) {
            writers.insert(topic.clone(), Writer::open(pubsub, topic, patience).await?);
        }
        let puller = Puller::new(pubsub, name, tap, patience).await;
        Ok(Self { puller, writers, held: Mutex::default() })
    }

    /// Of the messages that have been held for at least `age`.
    async fn set_lease(&self, age: Duration, lease: Duration) -> Result<(), Failure> {
        let renewed = |(id, since): &mut (String, Instant)| {
            (since.elapsed() >= age).then(|| {
                *since = Instant::now();
                id.clone()
            })
        };
        let ids: Vec<_> = self.held.lock().values_mut().filter_map(renewed).collect();
        self.puller.hold(&ids, lease).await
    }
}

#[async_trait]
impl Pass for SubscriptionPass {
    async fn receive(&self, most: usize) -> Result<Option<Vec<Record>>, Failure> {
        let (began, mut ids, mut records) = (Instant::now(), vec![], vec![]);
        for Received { ack_id, message } in self.puller.pull(most).await? {
            self.held.lock().insert(message.message_id.clone(), (ack_id.clone(), Instant::now()));
            ids.push(ack_id);
            records.extend(self.puller.record(message));
        }
        // The subscription's own deadline may be as short as ten seconds.
        self.puller.hold(&ids, LEASE).await?;
        Ok(self.puller.unless_quiet(began, records))
    }

    async fn renew(&self) -> Result<(), Failure> {
        self.set_lease(LEASE / 3, LEASE).await
    }

    async fn forward(&self, records: &[&Record], target: &Name) -> Vec<Delivery> {
        let Some(writer) = self.writers.get(target) else {
            let failure = Failure::refused(format!("{target} is not in the plan"));
            return vec![Delivery::Failed(failure); records.len()];
        };
        let copy = |record: &&Record| {
            let mut headers = record.headers.clone();
            headers.retain(|header| !header.name.starts_with(PUBSUB_FAILURE_PREFIX.as_bytes()));
            let (key, value) = (record.key.clone(), record.value.clone());
            Outgoing { partition: None, time: None, key, value, headers }
        };
        writer.send(records.iter().map(copy).collect()).await
    }

    async fn delete(&self, records: &[&Record]) -> Vec<Delivery> {
        let id = |record: &&Record| Some(self.held.lock().remove(record.position.as_str())?.0);
        let ids: Vec<_> = records.iter().filter_map(id).collect();
        let outcome = self.puller.acknowledge(&ids).await;
        vec![outcome.map_or_else(Delivery::Failed, |()| Delivery::Confirmed); records.len()]
    }

    async fn release(&self) -> Result<(), Failure> {
        self.set_lease(Duration::ZERO, Duration::ZERO).await
    }
}
