//! A project's topics, subscriptions and snapshots. A listing is one call for each thousand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Code;
use google_cloud_pubsub::model::{Snapshot, Subscription, Topic};

use super::client::Client;
use super::names::{Kind, Project};
use crate::broker::not_found;
use crate::cloud::google::call;
use crate::model::{Failure, FailureKind, Name};
use crate::net::{Background, TtlCache};

const PAGE_SIZE: i32 = 1000;
/// How long a listing is cached. The project's 6,000 calls a minute are shared with its deployments.
const CACHE_LIFETIME: Duration = Duration::from_secs(10);
const LIST_TOPICS: &str = "pubsub.topics.list";
const LIST_SNAPSHOTS: &str = "pubsub.snapshots.list";

pub struct Catalog {
    client: Arc<Client>,
    project: Project,
    topics: Background<(), Arc<[Topic]>>,
    subscriptions: TtlCache<(), Arc<[Subscription]>>,
    snapshots: Background<(), Arc<[Snapshot]>>,
}

/// Fetches every page of a listing. `page` turns a token into items and the next token.
async fn all_pages<T, F: Future<Output = Result<(Vec<T>, String), Error>>>(
    permission: &str,
    deadline: Instant,
    page: impl Fn(String) -> F,
) -> Result<Arc<[T]>, Failure> {
    let (mut all, mut token) = (vec![], String::new());
    loop {
        let (items, next) = call(permission, deadline, || page(token.clone())).await?;
        all.extend(items);
        if next.is_empty() {
            return Ok(all.into());
        }
        token = next;
    }
}

impl Catalog {
    pub fn new(client: Arc<Client>, project: Project) -> Self {
        Self {
            client,
            project,
            topics: Background::new(LIST_TOPICS, CACHE_LIFETIME).waited_for(0.6),
            subscriptions: TtlCache::for_seconds(CACHE_LIFETIME.as_secs()),
            snapshots: Background::new(LIST_SNAPSHOTS, CACHE_LIFETIME),
        }
    }

    pub async fn topics(&self, deadline: Instant) -> Result<Arc<[Topic]>, Failure> {
        let request = self.client.topics.list_topics().set_project(&*self.project.path);
        let page = move |token| {
            let request = request.clone().set_page_size(PAGE_SIZE).set_page_token(token);
            async move { request.send().await.map(|page| (page.topics, page.next_page_token)) }
        };
        let ask = |timeout| all_pages(LIST_TOPICS, Instant::now() + timeout, page);
        self.topics.get((), deadline, ask).await
    }

    pub async fn subscriptions(&self, deadline: Instant) -> Result<Arc<[Subscription]>, Failure> {
        let page = |token| async move {
            let request =
                self.client.subscriptions.list_subscriptions().set_project(&*self.project.path);
            let page = request.set_page_size(PAGE_SIZE).set_page_token(token).send().await?;
            Ok((page.subscriptions, page.next_page_token))
        };
        self.subscriptions.get((), all_pages("pubsub.subscriptions.list", deadline, page)).await
    }

    /// Lists the snapshots, without the cache.
    pub fn snapshots(
        &self,
        deadline: Instant,
    ) -> impl Future<Output = Result<Arc<[Snapshot]>, Failure>> + Send + use<> {
        let request = self.client.subscriptions.list_snapshots().set_project(&*self.project.path);
        let page = move |token| {
            let request = request.clone().set_page_size(PAGE_SIZE).set_page_token(token);
            async move { request.send().await.map(|page| (page.snapshots, page.next_page_token)) }
        };
        all_pages(LIST_SNAPSHOTS, deadline, page)
    }

    pub async fn snapshots_in_background(
        &self,
        deadline: Instant,
    ) -> Result<Arc<[Snapshot]>, Failure> {
        self.snapshots.get((), deadline, |timeout| self.snapshots(Instant::now() + timeout)).await
    }

    /// The paths of a topic's subscriptions in every project. It is not cached.
    pub async fn attached(&self, topic: &str, deadline: Instant) -> Result<Arc<[String]>, Failure> {
        let page = |token| async move {
            let request = self.client.topics.list_topic_subscriptions().set_topic(topic);
            let page = request.set_page_size(PAGE_SIZE).set_page_token(token).send().await?;
            Ok((page.subscriptions, page.next_page_token))
        };
        all_pages("pubsub.topics.get", deadline, page).await
    }

    /// This and the other calls for one resource are not cached.
    pub async fn topic(&self, name: &str, deadline: Instant) -> Result<Topic, Failure> {
        let get = |path| self.client.topics.get_topic().set_topic(path).send();
        self.one(Kind::Topic, name, deadline, get).await
    }

    /// Refuses another project's subscription, which would be judged by this project's metrics, and
    /// written under its guards.
    pub async fn subscription(
        &self,
        name: &str,
        deadline: Instant,
    ) -> Result<Subscription, Failure> {
        if name.starts_with("projects/") && !self.project.owns(name) {
            return Err(Failure::usage(format!("{name} is in another project"))
                .then("Connect to that one, with -c pubsub://PROJECT."));
        }
        let get = |path| self.client.subscriptions.get_subscription().set_subscription(path).send();
        self.one(Kind::Subscription, name, deadline, get).await
    }

    /// A subscription that must be on `topic`, if that is given.
    pub async fn subscription_on(
        &self,
        name: &str,
        topic: Option<&Name>,
        deadline: Instant,
    ) -> Result<Subscription, Failure> {
        let found = self.subscription(name, deadline).await?;
        if let Some(topic) = topic
            && self.project.topic(&found.topic).as_ref() != Some(topic)
        {
            let cause = format!("{name} is not a subscription of \"{topic}\"");
            return Err(Failure::new(FailureKind::NotFound, cause));
        }
        Ok(found)
    }

    /// A plan's subscription, unless one on another topic has taken its name.
    pub async fn planned_subscription(
        &self,
        name: &str,
        topic: &Option<Name>,
        deadline: Instant,
    ) -> Result<Subscription, Failure> {
        let found = self.subscription(name, deadline).await?;
        if self.project.topic(&found.topic) != *topic {
            return Err(Failure::refused(format!(
                "the topic of {name} has changed since the plan"
            )));
        }
        Ok(found)
    }

    /// A failure is ignored, since the real service gives the topic's retention with a subscription.
    pub async fn topic_of(&self, subscription: &Subscription, deadline: Instant) -> Option<Topic> {
        self.topic(&self.project.topic(&subscription.topic)?, deadline).await.ok()
    }

    pub async fn snapshot(&self, name: &str, deadline: Instant) -> Result<Snapshot, Failure> {
        let get = |path| self.client.subscriptions.get_snapshot().set_snapshot(path).send();
        self.one(Kind::Snapshot, name, deadline, get).await
    }

    async fn one<T, F: Future<Output = Result<T, Error>>>(
        &self,
        kind: Kind,
        name: &str,
        deadline: Instant,
        get: impl Fn(String) -> F,
    ) -> Result<T, Failure> {
        if let Some(path) = self.project.checked(kind, name) {
            let permission = format!("pubsub.{}s.get", kind.noun());
            match call(&permission, deadline, || get(path.clone())).await {
                // A name that is too short, or reserved, is an invalid argument.
                Err(error)
                    if error.failure.kind == FailureKind::NotFound
                        || error.code == Code::InvalidArgument => {}
                outcome => return Ok(outcome?),
            }
        }
        let short = |path: &String| self.project.short(path);
        let (known, listing): (Vec<Name>, _) = match kind {
            Kind::Topic => {
                let all = self.topics(deadline).await.unwrap_or_default();
                (all.iter().map(|one| short(&one.name)).collect(), "weir streams")
            }
            Kind::Subscription => {
                let all = self.subscriptions(deadline).await.unwrap_or_default();
                (all.iter().map(|one| short(&one.name)).collect(), "weir lag")
            }
            Kind::Snapshot => {
                let all = self.snapshots(deadline).await.unwrap_or_default();
                (all.iter().map(|one| short(&one.name)).collect(), "weir layout TOPIC")
            }
        };
        Err(not_found(kind.noun(), name, known.iter(), listing))
    }
}
