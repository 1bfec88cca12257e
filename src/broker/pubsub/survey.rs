//! One look at a project's topics and subscriptions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use google_cloud_pubsub::model::{Subscription, Topic};
use jiff::Timestamp;

use super::backlog::{self, Gauges};
use super::catalog::Settings;
use super::metrics::Metrics;
use super::names::temporary_run;
use super::{PubSub, layout};
use crate::broker::Lag;
use crate::model::{Consumer, Failure, FailureKind, Name, Reading, Scope, Survey};
use crate::text::human;

const BY_NUMBER: &str = "The project is given by its number, and Cloud Monitoring is searched by \
                         its id. If backlogs are unknown, write pubsub://PROJECT_ID.";

/// What a scope takes in.
struct Listing {
    topics: Arc<[Topic]>,
    subscriptions: Vec<Subscription>,
    /// The paths of the subscriptions that other projects have on the scope's one topic.
    foreign: Vec<String>,
}

#[async_trait]
impl Lag for PubSub {
    async fn survey(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        let mut survey = Survey::new(Timestamp::now());
        let (listing, metrics) =
            tokio::join!(self.list(scope, &mut survey, deadline), self.metrics(deadline));
        let listing = listing?;
        let topics: HashMap<_, _> = listing.topics.iter().map(|it| (&*it.name, it)).collect();
        let all = listing.subscriptions.iter();
        let all = all.map(|own| Settings { own, topic: topics.get(&*own.topic).copied() });
        let shown: Vec<_> = all.collect();
        // By the path of the dead-letter topic.
        let mut sources: HashMap<&str, Vec<Name>> = HashMap::new();
        if scope.consumer.is_none() && scope.stream.is_none() {
            let subscribed: HashSet<_> = shown.iter().map(|it| &*it.own.topic).collect();
            for settings in &shown {
                let route = settings.dead_letters().map(|(topic, _)| topic);
                if let Some(topic) = route {
                    sources.entry(topic).or_default().push(self.project.short(&settings.own.name));
                }
                if let Some(topic) =
                    route.filter(|it| self.project.owns(it) && !subscribed.contains(it))
                {
                    let why = format!(
                        "its dead-letter topic {} has no subscription in this project",
                        self.project.short(topic)
                    );
                    survey.dead_ends.push((self.project.short(&settings.own.name), why));
                }
            }
        }
        let may_expire = shown.iter().any(|settings| {
            let name = self.project.short(&settings.own.name);
            settings.lifetime().is_some() && Gauges::new(&metrics, &name).is_in_use() == Some(false)
        });
        let past_use = if may_expire { Some(self.past_use(deadline).await) } else { None };
        let consumer = |settings: &Settings| {
            // One that pushes or exports is meant to pass its messages on, dead letters or not.
            let sources =
                sources.get(&*settings.own.topic).filter(|_| settings.destination().is_none());
            let holding = sources.map(|names| {
                format!("it receives the dead letters of {}", human::list(names, 3)).into()
            });
            let row = backlog::consumer(&self.project, *settings, &metrics, past_use.as_deref());
            Consumer { holding, ..row }
        };
        survey.consumers = shown.iter().map(consumer).collect();
        if self.project.id().bytes().all(|byte| byte.is_ascii_digit()) {
            survey.notices.push(BY_NUMBER.to_owned());
        }
        survey.consumers.extend(listing.foreign.iter().map(|path| Consumer {
            members: Reading::unknown("it is in another project"),
            problem: Some("it is in another project, whose metrics have its backlog".into()),
            ..Consumer::new(path.as_str().into(), scope.stream.clone(), &backlog::WORDS)
        }));
        self.add_topics(scope, &listing, Some(&metrics), &mut survey, deadline).await;
        Ok(survey)
    }
}

impl PubSub {
    pub(super) async fn survey_topics(
        &self,
        scope: &Scope,
        deadline: Instant,
    ) -> Result<Survey, Failure> {
        let mut survey = Survey::new(Timestamp::now());
        let listing = self.list(scope, &mut survey, deadline).await?;
        self.add_topics(scope, &listing, None, &mut survey, deadline).await;
        Ok(survey)
    }

    async fn list(
        &self,
        scope: &Scope,
        survey: &mut Survey,
        deadline: Instant,
    ) -> Result<Listing, Failure> {
        let mut listing = match (&scope.consumer, &scope.stream) {
            (Some(name), _) => self.list_one(name, scope, deadline).await?,
            (None, Some(name)) => self.list_topic(name, &mut survey.gaps, deadline).await?,
            (None, None) => {
                let (topics, subscriptions) = tokio::join!(
                    self.catalog.topics(deadline),
                    self.catalog.subscriptions(deadline)
                );
                let subscriptions = subscriptions?.to_vec();
                let topics = topics.unwrap_or_else(|failure| {
                    survey.gaps.push(failure.about("topics are not listed"));
                    Arc::default()
                });
                Listing { topics, subscriptions, foreign: vec![] }
            }
        };
        if scope.consumer.is_none() {
            let temporary =
                listing.subscriptions.extract_if(.., |it| temporary_run(&it.name).is_some());
            let names = human::list(temporary.map(|it| self.project.short(&it.name)), 3);
            survey
                .notices
                .extend((!names.is_empty()).then(|| {
                    format!("Not shown, as weir's own temporary subscriptions: {names}.")
                }));
        }
        Ok(listing)
    }

    async fn list_one(
        &self,
        name: &str,
        scope: &Scope,
        deadline: Instant,
    ) -> Result<Listing, Failure> {
        let own = self.own_subscription(name, deadline).await?;
        let topic = self.project.topic(&own.topic);
        if let Some(wanted) = scope.stream.as_ref().filter(|wanted| Some(*wanted) != topic.as_ref())
        {
            let cause = format!("{name} is no subscription of \"{wanted}\"");
            return Err(Failure::new(FailureKind::NotFound, cause));
        }
        let topics = self.topic_of(&own, deadline).await.into_iter().collect();
        Ok(Listing { topics, subscriptions: vec![own], foreign: vec![] })
    }

    /// Another project's would be judged by this one's metrics, and written under its guards.
    pub(super) async fn own_subscription(
        &self,
        name: &str,
        deadline: Instant,
    ) -> Result<Subscription, Failure> {
        if name.starts_with("projects/") && !self.project.owns(name) {
            return Err(Failure::usage(format!("{name} is in another project"))
                .then("Connect to that one, with -c pubsub://PROJECT."));
        }
        self.catalog.subscription(name, deadline).await
    }

    /// The real service also gives the topic's retention with the subscription, so this may fail.
    pub(super) async fn topic_of(&self, own: &Subscription, deadline: Instant) -> Option<Topic> {
        self.catalog.topic(&self.project.topic(&own.topic)?, deadline).await.ok()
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
        survey: &mut Survey,
        deadline: Instant,
    ) {
        let snapshots = match scope.consumed_only {
            true => Ok(Arc::default()),
            false => self.catalog.snapshots_in_background(deadline).await,
        };
        let mut by_topic: HashMap<&str, Vec<_>> = HashMap::new();
        listing.subscriptions.iter().for_each(|it| by_topic.entry(&it.topic).or_default().push(it));
        for topic in listing.topics.iter() {
            let rows = by_topic.remove(&*topic.name).into_iter().flatten();
            let rows =
                rows.map(|own| layout::row(&self.project, Settings { own, topic: Some(topic) }));
            let rows = rows.chain(listing.foreign.iter().map(|path| layout::foreign_row(path)));
            let own =
                snapshots.iter().flat_map(|all| all.iter()).filter(|it| it.topic == topic.name);
            let mut stream = layout::stream(&self.project, topic, rows.collect(), own);
            if let Some(metrics) = metrics {
                stream.write_rate = backlog::written(&self.project, &stream.name, metrics);
            }
            if let Err(failure) = &snapshots {
                let unknown = format!("unknown: {}", failure.cause);
                stream.settings.push(("snapshots".into(), unknown.into()));
            }
            survey.streams.push(Arc::new(stream));
        }
        survey.streams.sort_by(|a, b| a.name.cmp(&b.name));
    }
}
