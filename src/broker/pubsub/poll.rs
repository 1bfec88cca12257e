//! Polls a project's topics and subscriptions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use google_cloud_pubsub::model::{Subscription, Topic};
use jiff::Timestamp;

use super::adapter::PubSub;
use super::backlog::{self, Gauges};
use super::layout;
use super::metrics::Metrics;
use super::names::temporary_run;
use super::settings::Settings;
use crate::broker::Lag;
use crate::model::{Consumer, Failure, Histories, HistoryRequest, Name, Poll, Reading, Scope};
use crate::text::human;

const BY_NUMBER: &str = "The project is given by its number, and Cloud Monitoring is searched by \
                         its id. If backlogs are unknown, write pubsub://PROJECT_ID.";

/// The topics and subscriptions in a scope.
struct Listing {
    topics: Arc<[Topic]>,
    subscriptions: Vec<Subscription>,
    /// The paths of the subscriptions that other projects have on the scope's one topic.
    foreign: Vec<String>,
}

#[async_trait]
impl Lag for PubSub {
    async fn history(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        self.histories(requests, deadline).await
    }

    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let mut poll = Poll::new(Timestamp::now());
        let (listing, metrics) =
            tokio::join!(self.list(scope, &mut poll, deadline), self.monitoring.current(deadline));
        let listing = listing?;
        let topics: HashMap<_, _> = listing.topics.iter().map(|it| (&*it.name, it)).collect();
        let all = listing.subscriptions.iter();
        let all = all.map(|subscription| Settings {
            subscription,
            topic: topics.get(&*subscription.topic).copied(),
        });
        let shown: Vec<_> = all.collect();
        // The subscriptions that send their failures to each dead-letter topic, by its path.
        let mut sources: HashMap<&str, Vec<Name>> = HashMap::new();
        if scope.consumer.is_none() && scope.stream.is_none() {
            let subscribed: HashSet<_> = shown.iter().map(|it| &*it.subscription.topic).collect();
            for settings in &shown {
                let Some((topic, _)) = settings.dead_letters() else { continue };
                let name = self.project.short(&settings.subscription.name);
                sources.entry(topic).or_default().push(name.clone());
                if self.project.owns(topic) && !subscribed.contains(topic) {
                    let topic = self.project.short(topic);
                    let why = format!(
                        "its dead-letter topic {topic} has no subscription in this project"
                    );
                    poll.dead_ends.push((name, why));
                }
            }
        }
        let may_expire = shown.iter().any(|settings| {
            let name = self.project.short(&settings.subscription.name);
            settings.lifetime().is_some() && Gauges::new(&metrics, &name).is_in_use() == Some(false)
        });
        let past_use =
            if may_expire { Some(self.monitoring.past_use(deadline).await) } else { None };
        let consumer = |settings: &Settings| {
            // One that pushes or exports is meant to pass its messages on, dead letters or not.
            let sources = sources
                .get(&*settings.subscription.topic)
                .filter(|_| settings.destination().is_none());
            let holding = sources.map(|names| {
                format!("it receives the dead letters of {}", human::list(names, 3)).into()
            });
            let row = backlog::consumer(&self.project, *settings, &metrics, past_use.as_ref());
            Consumer { holding, ..row }
        };
        poll.consumers = shown.iter().map(consumer).collect();
        if self.project.id().bytes().all(|byte| byte.is_ascii_digit()) {
            poll.notices.push(BY_NUMBER.to_owned());
        }
        poll.consumers.extend(listing.foreign.iter().map(|path| Consumer {
            members: Reading::unknown("it is in another project"),
            problem: Some("it is in another project, whose metrics have its backlog".into()),
            ..Consumer::new(path.as_str().into(), scope.stream.clone(), &backlog::WORDS)
        }));
        self.add_topics(scope, &listing, Some(&metrics), &mut poll, deadline).await;
        Ok(poll)
    }
}

impl PubSub {
    pub(super) async fn poll_topics(
        &self,
        scope: &Scope,
        deadline: Instant,
    ) -> Result<Poll, Failure> {
        let mut poll = Poll::new(Timestamp::now());
        let listing = self.list(scope, &mut poll, deadline).await?;
        self.add_topics(scope, &listing, None, &mut poll, deadline).await;
        Ok(poll)
    }

    async fn list(
        &self,
        scope: &Scope,
        poll: &mut Poll,
        deadline: Instant,
    ) -> Result<Listing, Failure> {
        let mut listing = match (&scope.consumer, &scope.stream) {
            (Some(name), _) => {
                let subscription =
                    self.catalog.subscription_on(name, scope.stream.as_ref(), deadline).await?;
                let topics =
                    self.catalog.topic_of(&subscription, deadline).await.into_iter().collect();
                Listing { topics, subscriptions: vec![subscription], foreign: vec![] }
            }
            (None, Some(name)) => self.list_topic(name, &mut poll.gaps, deadline).await?,
            (None, None) => {
                let (topics, subscriptions) = tokio::join!(
                    self.catalog.topics(deadline),
                    self.catalog.subscriptions(deadline)
                );
                let subscriptions = subscriptions?.to_vec();
                let topics = topics.unwrap_or_else(|failure| {
                    poll.gaps.push(failure.about("topics are not listed"));
                    Arc::default()
                });
                Listing { topics, subscriptions, foreign: vec![] }
            }
        };
        if scope.consumer.is_none() {
            let temporary =
                listing.subscriptions.extract_if(.., |it| temporary_run(&it.name).is_some());
            let names = human::list(temporary.map(|it| self.project.short(&it.name)), 3);
            if !names.is_empty() {
                poll.notices.push(format!(
                    "Not shown, since they are weir's own temporary subscriptions: {names}."
                ));
            }
        }
        Ok(listing)
    }

    async fn list_topic(
        &self,
        name: &str,
        gaps: &mut Vec<Failure>,
        deadline: Instant,
    ) -> Result<Listing, Failure> {
        let topic = self.catalog.topic(name, deadline).await?;
        let (listed, attached) = tokio::join!(
            self.catalog.subscriptions(deadline),
            self.catalog.attached(&topic.name, deadline)
        );
        let mut note = |failure: Failure| gaps.push(failure.about("subscriptions may be missing"));
        let listed = listed.map_err(&mut note).unwrap_or_default();
        let mut subscriptions: Vec<_> =
            listed.iter().filter(|it| it.topic == topic.name).cloned().collect();
        let mut foreign = vec![];
        for path in attached.map_err(&mut note).unwrap_or_default().iter() {
            if !self.project.owns(path) {
                foreign.push(path.clone());
            } else if subscriptions.iter().all(|it| it.name != *path) {
                subscriptions
                    .extend(self.catalog.subscription(path, deadline).await.map_err(&mut note));
            }
        }
        Ok(Listing { topics: [topic].into(), subscriptions, foreign })
    }

    async fn add_topics(
        &self,
        scope: &Scope,
        listing: &Listing,
        metrics: Option<&Metrics>,
        poll: &mut Poll,
        deadline: Instant,
    ) {
        let snapshots = if scope.consumed_only {
            Ok(Arc::default())
        } else {
            self.catalog.snapshots_in_background(deadline).await
        };
        let mut by_topic: HashMap<&str, Vec<_>> = HashMap::new();
        listing.subscriptions.iter().for_each(|it| by_topic.entry(&it.topic).or_default().push(it));
        for topic in listing.topics.iter() {
            let rows = by_topic.remove(&*topic.name).into_iter().flatten();
            let rows = rows.map(|subscription| {
                layout::row(&self.project, Settings { subscription, topic: Some(topic) })
            });
            let rows = rows.chain(listing.foreign.iter().map(|path| layout::foreign_row(path)));
            let on_topic =
                snapshots.iter().flat_map(|all| all.iter()).filter(|it| it.topic == topic.name);
            let mut stream = layout::stream(&self.project, topic, rows.collect(), on_topic);
            if let Some(metrics) = metrics {
                stream.write_rate = backlog::write_rate(&self.project, &stream.name, metrics);
            }
            if let Err(failure) = &snapshots {
                let unknown = format!("unknown: {}", failure.cause);
                stream.settings.push(("snapshots".into(), unknown.into()));
            }
            poll.streams.push(Arc::new(stream));
        }
        poll.streams.sort_by(|a, b| a.name.cmp(&b.name));
    }
}
