//! One connection, shared by watching, reading and writing.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::OnceCell;

use super::Session;
use crate::broker::{self, Broker, QueueRequest, Receive, Resource};
use crate::config::Connection;
use crate::model::{Failure, FailureKind, Name, OpenTransactions, Scope, Shape, Stream, TaskList};
use crate::net::Network;
use crate::payload::dead_letter::Conventions;
use crate::registry::Registry;

/// How many of a queue's tasks are looked at, unless the user chooses. It is one request.
pub const TASKS_LISTED: usize = 1000;

/// The client of one connection. Keep it: it holds the open broker and the cache of schemas.
pub struct Client {
    pub connection: Connection,
    pub session: Session,
    pub(super) network: Network,
    broker: OnceCell<Arc<dyn Broker>>,
    pub(super) registry: Registry,
}

impl Client {
    /// Makes a client, which connects when it is first used.
    pub fn new(session: &Session, connection: Connection) -> Arc<Self> {
        let network = session.network(&connection);
        let registry = Registry::new(&connection, &network, session.timeout);
        Arc::new(Self {
            connection,
            session: session.clone(),
            network,
            broker: OnceCell::new(),
            registry,
        })
    }

    /// A client that reads the files and secrets again. Whoever still holds this one goes on with it,
    /// so a write never changes its cluster halfway.
    pub fn reconnect(&self) -> Arc<Self> {
        Self::new(&self.session, self.connection.clone())
    }

    pub fn lists(&self, resource: Resource) -> bool {
        broker::lists(&self.connection, resource)
    }

    pub fn connection(&self) -> &Name {
        &self.connection.name
    }

    pub(super) async fn broker(&self) -> Result<&Arc<dyn Broker>, Failure> {
        self.network.ready().await?;
        self.broker.get_or_try_init(|| self.session.open(&self.connection, &self.network)).await
    }

    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.session.timeout
    }

    pub(super) fn conventions(&self) -> Conventions {
        broker::dead_letter_conventions(&self.session.config.dead_letters.conventions)
    }

    pub(super) async fn receive(&self) -> Result<&dyn Receive, Failure> {
        let no_queues = || Failure::usage(format!("{} has no queues", self.connection()));
        self.broker().await?.receive().ok_or_else(no_queues)
    }

    pub async fn has_stream(&self, stream: &str) -> Result<bool, Failure> {
        if !self.lists(Resource::Streams) {
            return Ok(false);
        }
        if let Some(queues) = self.broker().await?.receive() {
            return match queues.find(&QueueRequest::queue(&stream.into()), self.deadline()).await {
                Err(failure) if failure.kind == FailureKind::NotFound => Ok(false),
                // It is there, though it cannot be read as it is named.
                Err(Failure { kind: FailureKind::Refused | FailureKind::Usage, .. }) => Ok(true),
                found => found.map(|_| true),
            };
        }
        let names = self.broker().await?.read()?.stream_names(self.deadline()).await?;
        Ok(names.iter().any(|name| **name == *stream))
    }

    pub async fn transactions(&self) -> Result<OpenTransactions, Failure> {
        self.broker().await?.transactions(self.deadline()).await
    }

    pub async fn tasks(&self, queue: &str, limit: usize) -> Result<TaskList, Failure> {
        self.broker().await?.tasks(queue, limit, self.deadline()).await
    }

    /// Whether the stream's messages must be received to be seen, which takes an approved plan.
    pub async fn is_queue(&self, stream: &str) -> Result<bool, Failure> {
        Ok(self.broker().await?.receive().is_some_and(|it| it.shape(stream) != Shape::Log))
    }

    pub(super) async fn stream(&self, name: &Name) -> Result<Arc<Stream>, Failure> {
        let scope = Scope { stream: Some(name.clone()), ..Scope::default() };
        let catalog = self.broker().await?.catalog(&scope, self.deadline()).await?;
        let missing = || Failure::new(FailureKind::NotFound, format!("there is no \"{name}\""));
        catalog.stream(name).cloned().ok_or_else(missing)
    }

    /// The stream, unless another has taken its name since `unique_id` was noted.
    pub(super) async fn same_stream(
        &self,
        name: &Name,
        unique_id: Option<&Name>,
    ) -> Result<Arc<Stream>, Failure> {
        let stream = self.stream(name).await?;
        stream.check_is_same(unique_id).map(|()| stream)
    }
}
