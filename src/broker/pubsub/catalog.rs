//! A project's topics, subscriptions and snapshots. A listing is one call for each thousand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use google_cloud_gax::error::Error;
use google_cloud_pubsub::model::{Snapshot, Subscription, Topic};

use super::client::Client;
use super::fault::call;
use super::names::{Kind, Project};
use crate::broker::not_found;
use crate::model::{Failure, FailureKind, Name};
use crate::recent::{Background, Recent};

const PAGE: i32 = 1000;
/// The project's 6,000 such calls a minute are shared with its deployments.
const LISTED_FOR: Duration = Duration::from_secs(10);
const LIST_TOPICS: &str = "pubsub.topics.list";
const LIST_SNAPSHOTS: &str = "pubsub.snapshots.list";
const USUAL_RETENTION: Duration = Duration::from_hours(7 * 24);

pub struct Catalog {
    client: Arc<Client>,
    project: Project,
    topics: Background<(), Arc<[Topic]>>,
    subscriptions: Recent<(), Arc<[Subscription]>>,
    snapshots: Background<(), Arc<[Snapshot]>>,
}

/// `page` turns a token into items and the next token.
async fn listed<T, F: Future<Output = Result<(Vec<T>, String), Error>>>(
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
            topics: Background::new(LIST_TOPICS, LISTED_FOR).waited_for(0.6),
            subscriptions: Recent::for_seconds(LISTED_FOR.as_secs()),
            snapshots: Background::new(LIST_SNAPSHOTS, LISTED_FOR),
        }
    }

    pub async fn topics(&self, deadline: Instant) -> Result<Arc<[Topic]>, Failure> {
        let request = self.client.topics.list_topics().set_project(&*self.project.path);
        let page = move |token| {
            let request = request.clone().set_page_size(PAGE).set_page_token(token);
            async move { request.send().await.map(|page| (page.topics, page.next_page_token)) }
        };
        let ask = |timeout| listed(LIST_TOPICS, Instant::now() + timeout, page);
        self.topics.get((), deadline, ask).await
    }

    pub async fn subscriptions(&self, deadline: Instant) -> Result<Arc<[Subscription]>, Failure> {
        let page = |token| async move {
            let request =
                self.client.subscriptions.list_subscriptions().set_project(&*self.project.path);
            let page = request.set_page_size(PAGE).set_page_token(token).send().await?;
            Ok((page.subscriptions, page.next_page_token))
        };
        self.subscriptions.get((), listed("pubsub.subscriptions.list", deadline, page)).await
    }

    /// From no cache.
    pub fn snapshots(
        &self,
        deadline: Instant,
    ) -> impl Future<Output = Result<Arc<[Snapshot]>, Failure>> + Send + use<> {
        let request = self.client.subscriptions.list_snapshots().set_project(&*self.project.path);
        let page = move |token| {
            let request = request.clone().set_page_size(PAGE).set_page_token(token);
            async move { request.send().await.map(|page| (page.snapshots, page.next_page_token)) }
        };
        listed(LIST_SNAPSHOTS, deadline, page)
    }

    pub async fn snapshots_in_background(
        &self,
        deadline: Instant,
    ) -> Result<Arc<[Snapshot]>, Failure> {
        self.snapshots.get((), deadline, |timeout| self.snapshots(Instant::now() + timeout)).await
    }

    /// The paths of a topic's subscriptions in every project, from no cache.
    pub async fn attached(&self, topic: &str, deadline: Instant) -> Result<Arc<[String]>, Failure> {
        let page = |token| async move {
            let request = self.client.topics.list_topic_subscriptions().set_topic(topic);
            let page = request.set_page_size(PAGE).set_page_token(token).send().await?;
            Ok((page.subscriptions, page.next_page_token))
        };
        listed("pubsub.topics.get", deadline, page).await
    }

    /// From no cache, as are the two that follow.
    pub async fn topic(&self, name: &str, deadline: Instant) -> Result<Topic, Failure> {
        let get = |path| self.client.topics.get_topic().set_topic(path).send();
        self.one(Kind::Topic, name, deadline, get).await
    }

    pub async fn subscription(
        &self,
        name: &str,
        deadline: Instant,
    ) -> Result<Subscription, Failure> {
        let get = |path| self.client.subscriptions.get_subscription().set_subscription(path).send();
        self.one(Kind::Subscription, name, deadline, get).await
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
                Err(fault)
                    if fault.failure.kind == FailureKind::NotFound
                        || fault.code == google_cloud_gax::error::rpc::Code::InvalidArgument => {}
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

pub fn duration(value: &Option<google_cloud_wkt::Duration>) -> Option<Duration> {
    let seconds = value.as_ref()?.seconds().try_into().ok().filter(|seconds| *seconds > 0)?;
    Some(Duration::from_secs(seconds))
}

/// A subscription with what it inherits from its topic.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub own: &'a Subscription,
    /// `None` if it is gone, or was not listed.
    pub topic: Option<&'a Topic>,
}

impl Settings<'_> {
    pub fn topic_retention(&self) -> Option<Duration> {
        let of_topic = self.topic.and_then(|topic| duration(&topic.message_retention_duration));
        of_topic.or(duration(&self.own.topic_message_retention_duration))
    }

    /// For how long a message that is not acknowledged is kept.
    pub fn retention(&self) -> Duration {
        let own = duration(&self.own.message_retention_duration).unwrap_or(USUAL_RETENTION);
        own.max(self.topic_retention().unwrap_or_default())
    }

    /// How far back a seek can reach.
    pub fn acknowledged_retention(&self) -> Option<Duration> {
        self.own.retain_acked_messages.then(|| self.retention()).or(self.topic_retention())
    }

    /// For how long it may be idle before it is deleted.
    pub fn lifetime(&self) -> Option<Duration> {
        duration(&self.own.expiration_policy.as_ref()?.ttl)
    }

    /// Where Pub/Sub sends the messages by itself. A push URL may hold a token, so only its host
    /// is given.
    pub fn destination(&self) -> Option<String> {
        let push = self.own.push_config.as_ref().filter(|push| !push.push_endpoint.is_empty());
        let push = push.map(|push| {
            let url = reqwest::Url::parse(&push.push_endpoint).ok();
            format!("push to {}", url.as_ref().and_then(|url| url.host_str()).unwrap_or("a URL"))
        });
        let exports = [
            ("BigQuery", self.own.bigquery_config.as_ref().map(|to| &to.table)),
            ("Cloud Storage", self.own.cloud_storage_config.as_ref().map(|to| &to.bucket)),
            ("Bigtable", self.own.bigtable_config.as_ref().map(|to| &to.table)),
        ];
        let export = |(service, place): (&str, Option<&String>)| {
            place.filter(|place| !place.is_empty()).map(|_| format!("export to {service}"))
        };
        push.or(exports.into_iter().find_map(export))
    }

    /// The topic's path, and after how many attempts.
    pub fn dead_letters(&self) -> Option<(&str, u64)> {
        let policy = self.own.dead_letter_policy.as_ref()?;
        // Zero stands for the default.
        let attempts = u64::from(policy.max_delivery_attempts.unsigned_abs()).max(5);
        (!policy.dead_letter_topic.is_empty()).then_some((&policy.dead_letter_topic, attempts))
    }
}
