//! Holds a real subscription's messages for one scan, and publishes, acknowledges or releases them.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::adapter::PubSub;
use super::attachment::Attachment;
use super::dead_letters::FAILURE_PREFIX;
use super::names::{Kind, temporary_run};
use super::publish::TopicPublisher;
use super::pull::{Puller, Received};
use crate::broker::{Delivery, HeldMessage, Outgoing, Publisher, ReceiveSession, RecentIds};
use crate::guard::Approved;
use crate::model::{Failure, Name, Record};

/// How long a message stays hidden if weir is killed.
const ACK_DEADLINE: Duration = Duration::from_secs(60);

pub struct SubscriptionSession {
    puller: Puller,
    attachment: Attachment,
    /// For each target topic, its publisher and the subscriptions that it had at the start.
    targets: HashMap<Name, (TopicPublisher, Vec<Attachment>)>,
    written_to: Mutex<HashSet<Name>>,
    acknowledged: Mutex<RecentIds>,
    /// For each message id, its latest ack id and when its ack deadline was last set.
    held: Mutex<HashMap<String, (String, Instant)>>,
}

impl SubscriptionSession {
    pub async fn open(
        pubsub: &PubSub,
        approved: &Approved,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let (operation, (source, _)) = (approved.queue_scan()?, approved.subscription()?);
        let name = source.name.as_ref().ok_or(Failure::refused("a topic cannot be pulled"))?;
        let (catalog, deadline) = (&pubsub.catalog, || Instant::now() + timeout);
        let subscription = catalog.planned_subscription(name, &source.topic, deadline()).await?;
        let all = catalog.subscriptions(deadline()).await.unwrap_or_default();
        let mut targets = HashMap::new();
        for topic in operation.redrive().into_iter().flat_map(|redrive| &redrive.targets) {
            let path = pubsub.project.path_of(Kind::Topic, topic);
            let attached =
                all.iter().filter(|it| it.topic == path && temporary_run(&it.name).is_none());
            let attached = attached.map(Attachment::of).collect();
            let publisher = TopicPublisher::open(pubsub, topic, timeout).await?;
            targets.insert(topic.clone(), (publisher, attached));
        }
        Ok(Self {
            puller: Puller::new(pubsub, name, source, timeout).await,
            attachment: Attachment::of(&subscription),
            targets,
            written_to: Mutex::default(),
            acknowledged: Mutex::default(),
            held: Mutex::default(),
        })
    }

    /// Sets the ack deadline of the messages for which it was last set at least `age` ago.
    async fn set_ack_deadline(&self, age: Duration, ack_deadline: Duration) -> Result<(), Failure> {
        let renewed = |(id, since): &mut (String, Instant)| {
            (since.elapsed() >= age).then(|| {
                *since = Instant::now();
                id.clone()
            })
        };
        let ids: Vec<_> = self.held.lock().values_mut().filter_map(renewed).collect();
        self.puller.hold(&ids, ack_deadline).await
    }
}

#[async_trait]
impl ReceiveSession for SubscriptionSession {
    async fn receive(&self, limit: usize) -> Result<Option<Vec<Record>>, Failure> {
        let began = Instant::now();
        let (mut ids, mut records) = (vec![], vec![]);
        for Received { ack_id, message } in self.puller.pull(limit).await? {
            let id = &message.message_id;
            let earlier = self.held.lock().insert(id.clone(), (ack_id.clone(), Instant::now()));
            ids.push(ack_id);
            if earlier.is_none() && !self.acknowledged.lock().contains(id) {
                records.push(self.puller.record(message));
            }
        }
        // The subscription's own deadline may be as short as ten seconds.
        self.puller.hold(&ids, ACK_DEADLINE).await?;
        let has_found = records.iter().any(|record| !self.is_late(record));
        Ok((!self.puller.is_quiet(began, has_found)).then_some(records))
    }

    fn is_late(&self, record: &Record) -> bool {
        self.puller.is_late(record)
    }

    async fn renew(&self) -> Result<(), Failure> {
        self.set_ack_deadline(ACK_DEADLINE / 3, ACK_DEADLINE).await
    }

    async fn forward(&self, letters: &[&HeldMessage<'_>], target: &Name) -> Vec<Delivery> {
        let Some((publisher, _)) = self.targets.get(target) else {
            let failure = Failure::refused(format!("{target} is not in the plan"));
            return vec![Delivery::Failed(failure); letters.len()];
        };
        self.written_to.lock().insert(target.clone());
        let copy = |letter: &&HeldMessage| {
            let kept = letter.record.headers.iter().filter(|header| letter.keeps(&header.name));
            let headers = kept
                .chain(&letter.added)
                .filter(|it| !it.name.starts_with(FAILURE_PREFIX.as_bytes()));
            let (key, value, headers) =
                (letter.key.clone(), letter.value.clone(), headers.cloned().collect());
            Outgoing { partition: None, time: None, key, value, headers }
        };
        publisher.send(letters.iter().map(copy).collect()).await
    }

    async fn delete(&self, records: &[&Record]) -> Vec<Delivery> {
        let id = |record: &&Record| Some(self.held.lock().remove(record.position.as_str())?.0);
        let ids: Vec<_> = records.iter().filter_map(id).collect();
        records.iter().for_each(|it| _ = self.acknowledged.lock().insert(it.position.as_str()));
        let outcome = self.puller.acknowledge(&ids).await;
        vec![outcome.map_or_else(Delivery::Failed, |()| Delivery::Confirmed); records.len()]
    }

    async fn verify(&self) -> Result<(), Failure> {
        let mut all = vec![self.attachment.clone()];
        for (_, attached) in self.written_to.lock().iter().filter_map(|it| self.targets.get(it)) {
            all.extend_from_slice(attached);
        }
        for attachment in all {
            attachment.verify(&self.puller).await?;
        }
        Ok(())
    }

    async fn release(&self) -> Result<(), Failure> {
        self.set_ack_deadline(Duration::ZERO, Duration::ZERO).await
    }
}
