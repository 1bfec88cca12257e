//! A temporary subscription that shows another's backlog, or a topic's past, and disturbs neither.
//!
//! It is a `ReceiveSession`, so browsing it takes the same code as browsing a queue.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::model::{ExpirationPolicy, Subscription};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::adapter::PubSub;
use super::admin::CREATED_BY_WEIR;
use super::attachment::Attachment;
use super::names::{Kind, TEMP_PREFIX};
use super::pull::Puller;
use super::seek_plan::SeekGoal;
use crate::broker::{Delivery, HeldMessage, ReceiveSession, RecentIds};
use crate::cloud::google::{call, tolerate};
use crate::guard::Approved;
use crate::model::{Failure, Name, Record, Remedy, Selection, SubscriptionSource, Via};
use crate::text::time::Window;

/// How long a seek may take to have its full effect.
const SEEK_SETTLE_TIME: Duration = Duration::from_secs(60);

pub struct TempSubscription {
    puller: Puller,
    subscription: String,
    snapshot: Option<String>,
    topic: String,
    window: Window,
    /// Until this moment, silence may only mean that the seek has not taken effect.
    settles_at: Instant,
    /// About how many messages it should give.
    backlog: Option<u64>,
    seen: Mutex<RecentIds>,
    /// How many messages have come from before it was opened.
    received: AtomicU64,
    /// How many of those were outside the window.
    passed_over: AtomicU64,
}

impl TempSubscription {
    pub async fn open(
        pubsub: &PubSub,
        approved: &Approved,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let (source, selection) = approved.subscription()?;
        let name = format!("{TEMP_PREFIX}{}", approved.id());
        let topic =
            source.topic.as_deref().ok_or(Failure::refused("its topic has been deleted"))?;
        let mut session = Self {
            puller: Puller::new(pubsub, &name, source, timeout).await,
            topic: pubsub.project.path_of(Kind::Topic, topic),
            subscription: pubsub.project.path_of(Kind::Subscription, &name),
            snapshot: source.name.as_ref().map(|_| pubsub.project.path_of(Kind::Snapshot, &name)),
            window: Window { from: selection.from, to: selection.to },
            settles_at: Instant::now(),
            backlog: source.backlog,
            seen: Mutex::default(),
            received: AtomicU64::new(0),
            passed_over: AtomicU64::new(0),
        };
        // That clears what an earlier attempt has left, and proves that cleaning up is allowed.
        session.release().await?;
        // A browse shows what the subscriber gets. A copy is of what was published.
        let transforms = approved.queue_scan().is_ok();
        match session.create(pubsub, source, selection, transforms).await {
            Ok(()) => {
                // The emulator seeks at once, so the same proportion is enough there.
                let wait =
                    if pubsub.client.is_emulated { 3 * source.quiet } else { SEEK_SETTLE_TIME };
                session.settles_at = Instant::now() + wait;
                Ok(session)
            }
            Err(failure) => {
                // Whatever this misses is removed by the next run.
                let _ = session.release().await;
                Err(failure)
            }
        }
    }

    async fn create(
        &self,
        pubsub: &PubSub,
        source: &SubscriptionSource,
        selection: &Selection,
        transforms: bool,
    ) -> Result<(), Failure> {
        let (client, deadline) = (&pubsub.client, || self.puller.deadline());
        let days = if let Via::Temporary { days } = source.via { days } else { 1 };
        let lifetime = google_cloud_wkt::Duration::clamp(days as i64 * 86_400, 0);
        let mut wanted = Subscription::new()
            .set_name(&self.subscription)
            .set_topic(&self.topic)
            .set_labels(CREATED_BY_WEIR)
            .set_enable_message_ordering(true)
            .set_message_retention_duration(lifetime)
            .set_expiration_policy(ExpirationPolicy::new().set_ttl(lifetime));
        let goal = match source.name.as_ref().zip(self.snapshot.as_ref()) {
            Some((name, snapshot)) => {
                let original =
                    pubsub.catalog.planned_subscription(name, &source.topic, deadline()).await?;
                // A snapshot may hold what the filter would have passed over.
                wanted.filter = original.filter;
                if transforms {
                    wanted.message_transforms = original.message_transforms;
                }
                // An ordered subscription cannot seek to the snapshot of an unordered one.
                wanted.enable_message_ordering = original.enable_message_ordering;
                let taken = client.create_snapshot(snapshot, &original.name, deadline()).await;
                taken.map_err(|failure| {
                    failure.about("no snapshot could be taken").with_remedy(Remedy::PullDirectly)
                })?;
                SeekGoal::Snapshot(snapshot.clone())
            }
            None => SeekGoal::Time(selection.from.unwrap_or(Timestamp::UNIX_EPOCH)),
        };
        let create =
            || client.subscriptions.create_subscription().with_request(wanted.clone()).send();
        let created = call("pubsub.subscriptions.create", deadline(), create).await;
        tolerate(Code::AlreadyExists, created)?;
        let sought = client.seek(&self.subscription, &goal, deadline()).await;
        // The emulator cannot seek an ordered subscription by time, but starts it at the oldest.
        let tolerated = if client.is_emulated { Code::Unimplemented } else { Code::Ok };
        Ok(tolerate(tolerated, sought)?)
    }
}

#[async_trait]
impl ReceiveSession for TempSubscription {
    async fn receive(&self, limit: usize) -> Result<Option<Vec<Record>>, Failure> {
        let began = Instant::now();
        let (ids, messages): (Vec<_>, Vec<_>) =
            self.puller.pull(limit).await?.into_iter().map(|it| (it.ack_id, it.message)).unzip();
        self.puller.acknowledge(&ids).await?;
        let new = messages.into_iter().filter(|it| self.seen.lock().insert(&it.message_id));
        let mut records: Vec<_> = new.map(|message| self.puller.record(message)).collect();
        records.retain(|record| !self.is_late(record));
        let found = records.len() as u64;
        let received = self.received.fetch_add(found, Ordering::Relaxed) + found;
        records.retain(|record| self.window.contains(record.time));
        self.passed_over.fetch_add(found - records.len() as u64, Ordering::Relaxed);
        let is_settled = Instant::now() >= self.settles_at
            || self.backlog.is_some_and(|backlog| received >= backlog.max(1));
        let has_ended = self.puller.is_quiet(began, found > 0) && is_settled;
        Ok((!has_ended).then_some(records))
    }

    fn passed_over(&self) -> u64 {
        self.passed_over.load(Ordering::Relaxed)
    }

    fn is_late(&self, record: &Record) -> bool {
        self.puller.is_late(record)
    }

    async fn renew(&self) -> Result<(), Failure> {
        Ok(())
    }

    async fn forward(&self, letters: &[&HeldMessage<'_>], _target: &Name) -> Vec<Delivery> {
        refuse_all(letters.len())
    }

    async fn delete(&self, records: &[&Record]) -> Vec<Delivery> {
        refuse_all(records.len())
    }

    async fn verify(&self) -> Result<(), Failure> {
        let attachment =
            Attachment { subscription: self.subscription.clone(), topic: self.topic.clone() };
        attachment.verify(&self.puller).await
    }

    async fn release(&self) -> Result<(), Failure> {
        let delete = |kind, path| self.puller.client.delete(kind, path, self.puller.deadline());
        let deleted = delete(Kind::Subscription, &self.subscription).await;
        if let Some(snapshot) = &self.snapshot {
            delete(Kind::Snapshot, snapshot).await?;
        }
        deleted
    }
}

fn refuse_all(count: usize) -> Vec<Delivery> {
    vec![Delivery::Failed(Failure::refused("a temporary subscription only shows messages")); count]
}
