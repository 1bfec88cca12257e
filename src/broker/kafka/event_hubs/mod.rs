//! Azure Event Hubs: its Kafka endpoint, and beside it the consumers that speak AMQP.
//!
//! It wraps the Kafka adapter, and adds a row for each native consumer group to its polls.

mod blobs;
mod checkpoints;
mod config;
mod driver;
mod native;
mod native_offsets;
mod native_seek;
mod seek;
mod throughput;

pub use self::driver::EventHubsDriver;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};

use self::blobs::Container;
use self::checkpoints::{Checkpoints, Store};
use self::config::{EventHubsConfig, Tier};
use self::native_offsets::Amqp;
use self::throughput::Throughput;
use super::adapter::Kafka;
use super::poll::RawPoll;
use super::settings::host_of;
use crate::broker::{Broker, Doctor, Lag, Publish, Read, Reshard, Seek};
use crate::config::Connection;
use crate::guard::Approved;
use crate::model::{BacklogIndex, Failure, FailureKind, Name, Poll, Scope, Stream};
use crate::net::TtlCache;

const TIER_RULE: &str =
    "Partitions can be added on Premium, up to 100, and on Dedicated, up to 1,024.";

pub struct EventHubs {
    kafka: Kafka,
    /// The namespace's full host name, as the names of checkpoints have it.
    namespace: String,
    stores: Vec<Store>,
    amqp: Amqp,
    /// Native offsets, by partition and sequence number.
    known_offsets: TtlCache<(String, u64), String>,

    tier: Option<Tier>,
    throughput: Throughput,
}

impl EventHubs {
    pub async fn wrap(kafka: Kafka, connection: &Connection) -> Result<Self, Failure> {
        let config = &EventHubsConfig::read(&connection.table)?;
        let containers = config
            .checkpoints
            .iter()
            .map(|it| Container::open(it, &kafka.settings.network, config.managed_identity));
        let mut containers = try_join_all(containers).await?;
        // Their names tell groups apart, and two accounts may each have a `checkpoints`.
        for index in 1..containers.len() {
            if containers[..index].iter().any(|earlier| earlier.name == containers[index].name) {
                containers[index].name += &format!(" {}", index + 1);
            }
        }
        let servers = kafka.settings.get("bootstrap.servers").unwrap_or_default();
        let namespace = host_of(servers.split(',').next().unwrap_or_default());
        Ok(Self {
            amqp: Amqp::new(&namespace, &kafka.settings, config),
            known_offsets: TtlCache::for_seconds(10),
            namespace,
            stores: containers.into_iter().map(Store::new).collect(),

            tier: config.tier,
            throughput: Throughput::new(config),
            kafka,
        })
    }

    /// The contents of each store that could be read, and a failure for each of the others.
    async fn native_groups(&self, deadline: Instant) -> (Vec<Arc<Checkpoints>>, Vec<Failure>) {
        let reads = self.stores.iter().map(|store| store.contents(&self.namespace, deadline));
        let (mut all, mut gaps) = (vec![], vec![]);
        for outcome in join_all(reads.collect::<Vec<_>>()).await {
            match outcome {
                Ok(contents) => all.push(contents),
                Err(failure) => gaps.push(failure.about("native consumer groups are missing")),
            }
        }
        (all, gaps)
    }

    /// The notice for the kinds of group that weir cannot find by itself.
    fn unlisted_groups_notice(&self) -> Option<String> {
        let names_groups = self.kafka.unlisted.as_ref().is_some_and(|it| !it.configured.is_empty());
        let kinds = [
            (self.stores.is_empty(), "native consumer groups (set `checkpoints`)"),
            (!names_groups, "Kafka groups without members (set `groups`)"),
        ];
        let unseen: Vec<_> = kinds.iter().filter(|(is, _)| *is).map(|(_, kind)| *kind).collect();
        (!unseen.is_empty()).then(|| format!("Event Hubs may not list {}.", unseen.join(" or ")))
    }
}

#[async_trait]
impl Broker for EventHubs {
    /// All hubs are measured, since they share the namespace's throughput.
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        self.kafka.topic_details.expire(scope);
        let mut measured = self.kafka.poll_topics(&Scope::default(), deadline).await?;
        self.throughput.annotate(&self.kafka, &mut measured.poll, scope, false, deadline).await;
        narrow_to_scope(measured, scope)
    }

    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        self.kafka.identity(deadline).await
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(&self.kafka)
    }

    fn read(&self) -> Result<&dyn Read, Failure> {
        Ok(&self.kafka)
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Ok(self)
    }

    fn publish(&self) -> Result<&dyn Publish, Failure> {
        Ok(&self.kafka)
    }

    fn reshard(&self) -> Result<&dyn Reshard, Failure> {
        Ok(self)
    }
}

/// A hub that was measured only for the namespace's throughput makes no gap.
fn narrow_to_scope(RawPoll { mut poll, gaps }: RawPoll, scope: &Scope) -> Result<Poll, Failure> {
    if let Some(hub) = scope.stream.as_ref().filter(|hub| poll.stream(hub).is_none()) {
        let hubs = poll.streams.iter().map(|hub| &hub.name);
        return Err(crate::broker::not_found("hub", hub, hubs, "weir streams"));
    }
    poll.streams.retain(|hub| scope.has_stream(&hub.name));
    poll.consumers.retain(|row| {
        // The SDKs disagree on the letter case of a native group.
        scope.consumer.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&row.name))
            && (scope.stream.is_none() || scope.stream == row.stream)
    });
    let is_consumed =
        |hub: &Name| poll.consumers.iter().any(|row| row.stream.as_ref() == Some(hub));
    let is_wanted = |hub: &Name| match scope.stream {
        None if scope.consumed_only || scope.consumer.is_some() => is_consumed(hub),
        _ => scope.has_stream(hub),
    };
    let gaps = gaps.only_in(is_wanted).failures();
    poll.gaps.splice(..0, gaps);
    Ok(poll)
}

#[async_trait]
impl Lag for EventHubs {
    /// Checkpoints are read before ends, as commits are.
    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let (stores, gaps) = self.native_groups(deadline).await;
        // A native group's name depends on whether a Kafka group has it too.
        let consumer = scope.consumer.as_deref().map(|name| native::plain_name(name).into());
        let everything = Scope { consumer, stream: None, consumed_only: false };
        let mut missing = None;
        let mut measured = match self.kafka.poll_groups(&everything, deadline).await {
            Err(failure) if failure.kind == FailureKind::NotFound => {
                missing = Some(failure);
                self.kafka.poll_topics(&Scope::default(), deadline).await?
            }
            measured => measured?,
        };
        let poll = &mut measured.poll;
        let rows = native::rows(&stores, poll);
        poll.consumers.extend(rows);
        poll.requests += self.stores.len();
        poll.gaps.extend(gaps);
        poll.notices.extend(stores.iter().filter_map(|contents| contents.notice.clone()));
        let has_all_groups = scope.consumer.is_none();
        poll.notices.extend(self.unlisted_groups_notice().filter(|_| has_all_groups));
        self.throughput.annotate(&self.kafka, poll, scope, has_all_groups, deadline).await;
        let poll = narrow_to_scope(measured, scope)?;
        missing.filter(|_| poll.consumers.is_empty() && poll.gaps.is_empty()).map_or(Ok(poll), Err)
    }

    async fn measure_ages(&self, poll: &mut Poll, wanted: &[BacklogIndex], deadline: Instant) {
        self.kafka.measure_ages(poll, wanted, deadline).await;
    }
}

#[async_trait]
impl Reshard for EventHubs {
    /// The service is not asked, since nothing says that it would only validate.
    async fn dry_run(&self, hub: &Stream, to: usize, _: Instant) -> Result<(), Failure> {
        let (cause, step) = match self.tier {
            _ if to < hub.partitions.len() => ("Event Hubs cannot remove partitions", ""),
            Some(Tier::Premium) if to <= 100 => return Ok(()),
            Some(Tier::Dedicated) if to <= 1024 => return Ok(()),
            Some(Tier::Premium | Tier::Dedicated) => {
                ("that is more partitions than the tier allows", "")
            }
            Some(Tier::Standard) => (
                "on the Standard tier a hub keeps the partitions that it was created with",
                " Create a larger hub and `weir replay` into it.",
            ),
            None => (
                "whether partitions can be added depends on the namespace's tier",
                " Set `tier` on the connection; `az eventhubs namespace show` shows it.",
            ),
        };
        Err(Failure::refused(cause).then(format!("{TIER_RULE}{step}")))
    }

    async fn apply(&self, approved: &Approved, deadline: Instant) -> Result<(), Failure> {
        self.kafka.apply(approved, deadline).await.map_err(|failure| match failure.kind {
            FailureKind::Refused => failure.then(TIER_RULE),
            _ => failure,
        })
    }
}
