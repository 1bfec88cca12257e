//! Kafka Connect, through its REST interface.

mod client;
mod rows;

use std::collections::BTreeMap;
use std::time::Instant;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::client::Client;
use self::rows::Listed;
use super::{Broker, Lag, Restart, Seek, not_found};
use crate::config::Connection;
use crate::guard::Approved;
use crate::model::{Failure, Name, Scope, Survey};
use crate::recent::Recent;

const TOPIC_REQUESTS_AT_ONCE: usize = 8;

pub struct Connect {
    client: Client,
    cluster: Recent<(), Option<Name>>,
    /// By connector.
    topics: Recent<Name, Vec<Name>>,
}

#[derive(Deserialize)]
struct Worker {
    kafka_cluster_id: Option<Name>,
}

#[derive(Deserialize)]
struct Active {
    topics: Vec<Name>,
}

impl Connect {
    pub async fn open(connection: &Connection) -> Result<Self, Failure> {
        let client = Client::new(connection).await?;
        Ok(Self { client, cluster: Recent::for_seconds(300), topics: Recent::for_seconds(30) })
    }

    async fn kafka_cluster(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        let ask = async {
            Ok(self
                .client
                .call::<Worker>(Method::GET, &[""], &[], deadline)
                .await?
                .kafka_cluster_id)
        };
        self.cluster.get((), ask).await
    }

    /// Those that it has used. A worker can be set not to track them.
    async fn active_topics(&self, name: &Name, deadline: Instant) -> Result<Vec<Name>, Failure> {
        let ask = async {
            let path = ["connectors", name, "topics"];
            let all: BTreeMap<Name, Active> =
                self.client.call(Method::GET, &path, &[], deadline).await?;
            Ok(all.into_values().flat_map(|active| active.topics).collect())
        };
        self.topics.get(name.clone(), ask).await
    }
}

#[async_trait]
impl Broker for Connect {
    async fn catalog(&self, scope: &Scope, _: Instant) -> Result<Survey, Failure> {
        match &scope.stream {
            Some(name) => Err(not_found("stream", name, [].iter(), "weir streams")),
            None => Ok(Survey::new(Timestamp::now())),
        }
    }

    /// Connect has no id of its own, so all workers on one Kafka cluster share their guards.
    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        Ok(self.kafka_cluster(deadline).await?.map(|id| format!("connect:{id}").into()))
    }

    fn lag(&self) -> Result<&dyn Lag, Failure> {
        Ok(self)
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Err(Failure::refused("weir does not move a connector's own offsets").then(
            "A sink reads as the group connect-NAME, which can be moved on its Kafka connection.",
        ))
    }

    fn connectors(&self) -> Option<&dyn Restart> {
        Some(self)
    }
}

#[async_trait]
impl Lag for Connect {
    async fn survey(&self, _: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        let expand = [("expand", "info"), ("expand", "status")];
        let listed: BTreeMap<Name, Listed> =
            self.client.call(Method::GET, &["connectors"], &expand, deadline).await?;
        let mut survey = Survey { requests: 1, ..Survey::new(Timestamp::now()) };
        let cluster = self.kafka_cluster(deadline).await?;
        let asks: Vec<_> = listed.keys().map(|name| self.active_topics(name, deadline)).collect();
        let topics: Vec<_> = stream::iter(asks).buffered(TOPIC_REQUESTS_AT_ONCE).collect().await;
        if let Some(failure) = topics.iter().find_map(|topics| topics.as_ref().err()) {
            survey
                .notices
                .push(format!("some topics of connectors are unknown: {}", failure.cause));
        }
        for ((name, listed), topics) in listed.into_iter().zip(topics) {
            survey.consumers.push(listed.row(name, topics.unwrap_or_default(), cluster.clone()));
        }
        Ok(survey)
    }
}

#[async_trait]
impl Restart for Connect {
    async fn restart(&self, approved: &Approved, deadline: Instant) -> Result<(), Failure> {
        let path = ["connectors", &approved.restart()?.connector, "restart"];
        let only_failed = [("includeTasks", "true"), ("onlyFailed", "true")];
        self.client.call::<IgnoredAny>(Method::POST, &path, &only_failed, deadline).await.map(drop)
    }
}
