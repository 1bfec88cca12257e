//! Subscriptions as queues: which one a name means, what feeds it, and how it can be read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use google_cloud_pubsub::model::{Subscription, Topic};

use super::adapter::PubSub;
use super::backlog::Gauges;
use super::metrics::Metrics;
use super::names::{Kind, temporary_run};
use super::seek::snapshot_lifetime;
use super::session::SubscriptionSession;
use super::settings::{Settings, duration};
use super::temp_subscription::TempSubscription;
use crate::broker::{
    DlqSource, Preflight, QueueFacts, QueueRequest, Receive, ReceiveSession, RunTest,
    SubscriptionFacts,
};
use crate::guard::Approved;
use crate::model::{
    Failure, FailureKind, Name, QueueScan, Reading, Remedy, Shape, SubscriptionSource, Via,
};
use crate::text::human;

const DAY: Duration = Duration::from_hours(24);

/// The subscriptions that send their failures to each dead-letter topic, by its path.
type DlqSources = BTreeMap<String, BTreeSet<DlqSource>>;

#[async_trait]
impl Receive for PubSub {
    fn shape(&self, _: &str) -> Shape {
        Shape::Topic
    }

    async fn queues(&self, deadline: Instant) -> Result<(Vec<QueueFacts>, Vec<Failure>), Failure> {
        let (all, metrics) =
            tokio::join!(self.catalog.subscriptions(deadline), self.monitoring.current(deadline));
        let mut all = all?.to_vec();
        all.retain(|subscription| temporary_run(&subscription.name).is_none());
        let sources = self.sources(&all);
        let facts =
            |subscription| self.facts(Settings { subscription, topic: None }, &sources, &metrics);
        let mut queues: Vec<_> = all.iter().map(facts).collect();
        for (topic, sources) in
            sources.iter().filter(|(path, _)| all.iter().all(|it| it.topic != **path))
        {
            let name = self.project.short(topic);
            let reason = if self.project.owns(topic) {
                format!("{name} has no subscription here, so its dead letters may be lost")
            } else {
                format!("{name} is in another project")
            };
            queues.push(QueueFacts {
                messages: Reading::unknown(reason.as_str()),
                age: Reading::unknown(reason),
                sources: sources.iter().cloned().collect(),
                ..QueueFacts::new(name)
            });
        }
        Ok((queues, vec![]))
    }

    async fn find(
        &self,
        wanted: &QueueRequest,
        deadline: Instant,
    ) -> Result<(QueueFacts, Vec<Failure>), Failure> {
        let mut gaps = vec![];
        let (all, metrics) =
            tokio::join!(self.catalog.subscriptions(deadline), self.monitoring.current(deadline));
        let all = all.map_err(|failure| gaps.push(failure.about("its sources are not known")));
        let all = all.unwrap_or_default();
        let facts = match self.resolve(wanted, &all, deadline).await? {
            Resolved::Window(topic, kept) => self.window(&topic, kept),
            Resolved::Backlog(subscription) => {
                let topic = self.catalog.topic_of(&subscription, deadline).await;
                let settings = Settings { subscription: &subscription, topic: topic.as_ref() };
                self.facts(settings, &self.sources(&all), &metrics)
            }
        };
        Ok((facts, gaps))
    }

    async fn preflight(
        &self,
        operation: &QueueScan,
        deadline: Instant,
    ) -> Result<Preflight, Failure> {
        let findings = self.preflight_transforms(operation, deadline).await?;
        Ok(Preflight { findings, ..Preflight::default() })
    }

    async fn open(
        &self,
        approved: &Approved,
        timeout: Duration,
    ) -> Result<Box<dyn ReceiveSession>, Failure> {
        Ok(match approved.subscription()?.0.via {
            Via::Temporary { .. } => {
                Box::new(TempSubscription::open(self, approved, timeout).await?)
            }
            Via::Direct => Box::new(SubscriptionSession::open(self, approved, timeout).await?),
        })
    }

    async fn remove_leftovers(
        &self,
        _approved: &Approved,
        is_over: &RunTest<'_>,
        deadline: Instant,
    ) -> Vec<Name> {
        let (subscriptions, snapshots) =
            tokio::join!(self.catalog.subscriptions(deadline), self.catalog.snapshots(deadline));
        let (subscriptions, snapshots) =
            (subscriptions.unwrap_or_default(), snapshots.unwrap_or_default());
        let mut all: Vec<_> =
            subscriptions.iter().map(|it| (Kind::Subscription, &it.name)).collect();
        all.extend(snapshots.iter().map(|it| (Kind::Snapshot, &it.name)));
        let mut removed = vec![];
        for (kind, path) in all {
            // What cannot be removed expires by itself.
            if temporary_run(path).is_some_and(is_over)
                && self.client.delete(kind, path, deadline).await.is_ok()
            {
                removed.push(format!("the {} {}", kind.noun(), self.project.short(path)).into());
            }
        }
        removed
    }
}

/// What a name stands for: a subscription's backlog, or what a topic retains and for how long.
enum Resolved {
    Backlog(Box<Subscription>),
    Window(Box<Topic>, Duration),
}

impl PubSub {
    /// Finds what a name stands for. A topic and a subscription often have the same name.
    async fn resolve(
        &self,
        wanted: &QueueRequest,
        all: &[Subscription],
        deadline: Instant,
    ) -> Result<Resolved, Failure> {
        let name = &wanted.name;
        let backlog = async |name: &str| {
            self.catalog
                .subscription(name, deadline)
                .await
                .map(|subscription| Resolved::Backlog(Box::new(subscription)))
        };
        if let Some(consumer) = &wanted.consumer {
            let topic = (consumer != name).then_some(name);
            let subscription = self.catalog.subscription_on(consumer, topic, deadline).await?;
            return Ok(Resolved::Backlog(Box::new(subscription)));
        }
        let is_subscription =
            all.iter().any(|subscription| self.project.short(&subscription.name) == *name);
        let topic = match self.catalog.topic(name, deadline).await {
            _ if is_subscription && wanted.holds_failures => return backlog(name).await,
            Ok(topic) => topic,
            Err(failure) if is_subscription => return backlog(name).await.map_err(|_| failure),
            Err(failure) if failure.kind != FailureKind::NotFound => return Err(failure),
            Err(failure) => return backlog(name).await.map_err(|_| failure),
        };
        let attached =
            all.iter().filter(|it| it.topic == topic.name && temporary_run(&it.name).is_none());
        let attached: Vec<_> =
            attached.map(|subscription| self.project.short(&subscription.name)).collect();
        match (duration(&topic.message_retention_duration), &attached[..]) {
            (_, [only]) if wanted.holds_failures => backlog(only).await,
            (Some(kept), _) if !wanted.holds_failures || attached.is_empty() => {
                Ok(Resolved::Window(Box::new(topic), kept))
            }
            _ if is_subscription => backlog(name).await,
            (_, []) => Err(Failure::refused(format!(
                "{name} retains no messages, and has no subscription here that would hold any"
            ))),
            _ if wanted.holds_failures => Err(Failure::usage(format!(
                "the messages of {name} are held by {}",
                human::list(attached, 4)
            ))
            .then("Name one of those instead.")),
            _ => Err(Failure::refused(format!(
                "{name} has no message retention, so only a subscription's backlog can be read"
            ))
            .then(format!("It has {}.", human::list(attached, 4)))
            .with_remedy(Remedy::ChooseConsumer)),
        }
    }

    fn sources(&self, all: &[Subscription]) -> DlqSources {
        let mut sources = DlqSources::new();
        for subscription in all {
            if let Some((queue, _)) = (Settings { subscription, topic: None }).dead_letters() {
                sources.entry(queue.to_owned()).or_default().insert(DlqSource {
                    name: self.project.short(&subscription.name),
                    kind: None,
                    target: self.project.topic(&subscription.topic),
                });
            }
        }
        sources
    }

    fn window(&self, topic: &Topic, kept: Duration) -> QueueFacts {
        let name = self.project.short(&topic.name);
        let source = SubscriptionSource {
            topic: Some(name.clone()),
            name: None,
            via: Via::Temporary { days: 1 },
            backlog: None,
            quiet: self.quiet_period,
        };
        let no_pull = Some(format!("{name} is a topic, and only a subscription can be pulled."));
        let subscription_facts =
            SubscriptionFacts { source, retention: kept, why_no_temporary: None, no_pull };
        QueueFacts { subscription_facts: Some(subscription_facts), ..QueueFacts::new(name) }
    }

    fn facts(&self, settings: Settings, sources: &DlqSources, metrics: &Metrics) -> QueueFacts {
        let (subscription, project) = (settings.subscription, &self.project);
        let (name, topic) = (project.short(&subscription.name), project.topic(&subscription.topic));
        let gauges = Gauges::new(metrics, &name);
        let age = gauges.age();
        let why_no_temporary = match snapshot_lifetime(project, subscription, &age) {
            Err(reason) => Some(reason),
            Ok(_) if self.client.is_emulated && settings.topic_retention().is_none() => Some(
                "the emulator hands a snapshot to a new subscription only if the topic has retention"
                    .to_owned(),
            ),
            Ok(_) => None,
        };
        // A temporary subscription must retain what it is to show, and must live as long as that.
        let days = (age.get().unwrap_or_default() + DAY / 12).as_secs() / DAY.as_secs() + 1;
        let source = SubscriptionSource {
            topic,
            name: Some(name.clone()),
            via: Via::Temporary { days },
            backlog: gauges.messages().get(),
            quiet: self.quiet_period,
        };
        let no_pull = settings
            .destination()
            .map(|how| format!("{name} is set to {how}, so it cannot be pulled."));
        QueueFacts {
            messages: gauges.messages(),
            age,
            sources: sources.get(&subscription.topic).into_iter().flatten().cloned().collect(),
            ordered: subscription.enable_message_ordering,
            overflow: settings.dead_letters().map(|(topic, limit)| (project.short(topic), limit)),
            subscription_facts: Some(SubscriptionFacts {
                source,
                retention: settings.retention(),
                why_no_temporary,
                no_pull,
            }),
            ..QueueFacts::new(name.clone())
        }
    }
}
