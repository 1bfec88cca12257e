//! Polls the workers for their connectors, and sends them restarts, pauses and resumes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pause::{PauseAction, PauseOperation};
use super::restart::{RestartAction, RestartOperation};
use super::rows::{ListedConnector, Status};
use super::workers::{Answer, Workers};
use crate::broker::{Action, Broker, Doctor, Lag, Seek, not_found};
use crate::config::Connection;
use crate::guard::Approved;
use crate::model::{Capability, Failure, FailureKind, Name, Poll, Scope};
use crate::net::{Background, Network, RestClient, RestService, TtlCache};

const TOPIC_REQUESTS_AT_ONCE: usize = 8;

/// No error repeats an answer, which may hold a connector's settings.
const SERVICE: RestService = RestService {
    cheapest_call: "",
    check_version: "Check that it is Kafka Connect 2.3 or later.",
    explain: |status, _| {
        (status == 409).then(|| Failure::refused("is in a rebalance").then("Try again shortly."))
    },
};

pub struct Connect {
    client: Arc<RestClient>,
    /// The id of the workers' Kafka cluster, for a write's guards, which wait for it.
    cluster: TtlCache<(), Option<Name>>,
    /// The same id for a poll, which does not wait for it.
    cluster_if_ready: Background<(), Option<Name>>,
    /// The connectors' topics. The key is the names of all connectors, so a new one causes a call.
    topics: Background<Vec<Name>, TopicLists>,
}

/// A list of topics for each connector.
type TopicLists = Arc<[Result<Vec<Name>, Failure>]>;

#[derive(Deserialize)]
struct Worker {
    kafka_cluster_id: Option<Name>,
    #[serde(default)]
    version: String,
}

impl Worker {
    /// `includeTasks` came with Kafka 3.0, which is Confluent's 7.0. An older worker ignores it.
    fn restarts_tasks_too(&self) -> bool {
        let is_confluent = self.version.ends_with("-ccs") || self.version.ends_with("-ce");
        let major = self.version.split('.').next().and_then(|it| it.parse::<u32>().ok());
        major.is_none_or(|major| major >= if is_confluent { 7 } else { 3 })
    }
}

#[derive(Deserialize)]
struct ActiveTopics {
    topics: Vec<Name>,
}

impl Connect {
    pub async fn open(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        Ok(Self {
            client: Arc::new(RestClient::new(connection, network, None, SERVICE).await?),
            cluster: TtlCache::for_seconds(300),
            cluster_if_ready: Background::new("the call for it", Duration::from_secs(300)),
            topics: Background::new("the call for them", Duration::from_secs(30)),
        })
    }

    async fn ask(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        deadline: Instant,
    ) -> Result<Answer, Failure> {
        match self.client.call(method, path, query, None, deadline).await {
            Ok(IgnoredAny) => Ok(Answer::Accepted),
            Err(failure) if failure.kind == FailureKind::Refused => Ok(Answer::Rebalancing),
            Err(failure) => Err(failure),
        }
    }

    async fn restart_one_by_one(
        &self,
        operation: &RestartOperation,
        deadline: Instant,
    ) -> Result<Answer, Failure> {
        let name = &*operation.connector;
        let status: Status =
            self.client.get(&["connectors", name, "status"], &[], deadline).await?;
        let ids: Vec<_> = operation.tasks.iter().map(u32::to_string).collect();
        let connector = status.has_connector_failed().then(|| vec!["connectors", name, "restart"]);
        let tasks = ids.iter().map(|id| vec!["connectors", name, "tasks", id, "restart"]);
        let paths: Vec<_> = connector.into_iter().chain(tasks).collect();
        for (done, path) in paths.iter().enumerate() {
            let cause = match self.ask(Method::POST, path, &[], deadline).await {
                Ok(Answer::Accepted) => continue,
                answer if done == 0 => return answer,
                Ok(Answer::Rebalancing) => "a rebalance began".to_owned(),
                Err(failure) => failure.cause,
            };
            // This kind tells the run that something may have changed.
            let cause = format!("only {done} of {} restarts were made: {cause}", paths.len());
            return Err(
                Failure::new(FailureKind::Unreachable, cause).then("Plan it again for the rest.")
            );
        }
        Ok(Answer::Accepted)
    }
}

async fn kafka_cluster(
    client: Arc<RestClient>,
    deadline: Instant,
) -> Result<Option<Name>, Failure> {
    Ok(client.get::<Worker>(&[""], &[], deadline).await?.kafka_cluster_id)
}

/// The topics that each connector has used. A worker can be set not to track them.
async fn active_topics(
    client: Arc<RestClient>,
    connectors: Vec<Name>,
    deadline: Instant,
) -> Result<TopicLists, Failure> {
    let ask = async |name: Name| {
        let path = ["connectors", &name, "topics"];
        let all: BTreeMap<Name, ActiveTopics> = client.get(&path, &[], deadline).await?;
        Ok(all.into_values().flat_map(|active| active.topics).collect())
    };
    let asks = Vec::from_iter(connectors.into_iter().map(ask));
    Ok(stream::iter(asks).buffered(TOPIC_REQUESTS_AT_ONCE).collect::<Vec<_>>().await.into())
}

#[async_trait]
impl Broker for Connect {
    async fn catalog(&self, scope: &Scope, _: Instant) -> Result<Poll, Failure> {
        match &scope.stream {
            Some(name) => Err(not_found("stream", name, [].iter(), "weir streams")),
            None => Ok(Poll::new(Timestamp::now())),
        }
    }

    /// Connect has no id of its own, so all workers on one Kafka cluster share their guards.
    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        let id = self.cluster.get((), kafka_cluster(self.client.clone(), deadline)).await?;
        Ok(id.map(|id| format!("connect:{id}").into()))
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(&*self.client)
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Err(Failure::refused("weir does not move a connector's own offsets").then(
            "A sink reads as the group connect-NAME, which can be moved on its Kafka connection.",
        ))
    }

    fn action(&self, capability: Capability) -> Option<Box<dyn Action + '_>> {
        match capability {
            Capability::RestartConnector => Some(Box::new(RestartAction(self))),
            Capability::PauseConnector | Capability::ResumeConnector => {
                Some(Box::new(PauseAction(self)))
            }
            _ => None,
        }
    }
}

#[async_trait]
impl Lag for Connect {
    async fn poll(&self, _: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let expand = [("expand", "info"), ("expand", "status")];
        let listed: BTreeMap<Name, ListedConnector> =
            self.client.get(&["connectors"], &expand, deadline).await?;
        let mut poll = Poll { requests: 1, ..Poll::new(Timestamp::now()) };
        let names = Vec::from_iter(listed.keys().cloned());
        let (cluster, topics) = tokio::join!(
            self.cluster_if_ready.get((), deadline, |timeout| {
                kafka_cluster(self.client.clone(), Instant::now() + timeout)
            }),
            self.topics.get(names.clone(), deadline, |timeout| {
                active_topics(self.client.clone(), names, Instant::now() + timeout)
            }),
        );
        let cluster = cluster.unwrap_or_else(|failure| {
            poll.notices.push(format!("the workers' Kafka cluster is unknown: {}", failure.cause));
            None
        });
        let topics = topics.unwrap_or_else(|failure| vec![Err(failure); listed.len()].into());
        if let Some(failure) = topics.iter().find_map(|topics| topics.as_ref().err()) {
            poll.notices.push(format!("some topics of connectors are unknown: {}", failure.cause));
        }
        for ((name, listed), topics) in listed.into_iter().zip(&*topics) {
            let topics = topics.clone().unwrap_or_default();
            poll.consumers.push(listed.row(name, topics, cluster.clone()));
        }
        Ok(poll)
    }
}

#[async_trait]
impl Workers for Connect {
    async fn set_paused(&self, approved: &Approved, deadline: Instant) -> Result<Answer, Failure> {
        let PauseOperation { connector, paused } = approved.action()?;
        self.ask(
            Method::PUT,
            &["connectors", &connector, if paused { "pause" } else { "resume" }],
            &[],
            deadline,
        )
        .await
    }

    async fn restart(&self, approved: &Approved, deadline: Instant) -> Result<Answer, Failure> {
        let operation: &RestartOperation = &approved.action()?;
        let worker: Worker = self.client.get(&[""], &[], deadline).await?;
        if !worker.restarts_tasks_too() {
            return self.restart_one_by_one(operation, deadline).await;
        }
        let only_failed = [("includeTasks", "true"), ("onlyFailed", "true")];
        self.ask(
            Method::POST,
            &["connectors", &operation.connector, "restart"],
            &only_failed,
            deadline,
        )
        .await
    }
}
