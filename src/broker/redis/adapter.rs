//! The Redis adapter: its vocabulary, what it keeps between calls, and its capabilities.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::budget::WatchBudget;
use super::config::RedisConfig;
use super::discovery::Discovery;
use super::last_poll::LastPoll;
use super::nodes::Nodes;
use super::pending_action::PendingAction;
use super::server_info::server_info;
use crate::broker::{Action, Broker, Doctor, Publish, Read, Reshard, Seek, ServerInfo};
use crate::config::{Connection, Tls, Watch};
use crate::model::{
    Capability, Failure, Name, PartitionId, Parts, PendingList, PendingQuery, Poll, Scope, Shape,
    Unit, Vocabulary,
};
use crate::net::Network;

/// A stream is read as a log of one partition.
pub static WORDS: Vocabulary = Vocabulary {
    stream: "stream",
    parts: Parts::Partitions,
    position: "stream id",
    consumer: "group",
    member: "consumer",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: &[Capability::Read, Capability::Replay, Capability::Seek],
    partition_details: &[],
};

pub static GROUP_WORDS: Vocabulary = Vocabulary {
    parts: Parts::Whole,
    position: "id",
    capabilities: &[
        Capability::Read,
        Capability::Replay,
        Capability::Seek,
        Capability::Claim,
        Capability::Acknowledge,
    ],
    ..WORDS
};

/// The id of a stream's only partition.
pub fn whole_stream() -> PartitionId {
    PartitionId::new(0)
}

pub struct Redis {
    pub nodes: Arc<Nodes>,
    pub tls: Option<Tls>,
    pub settings: Arc<RedisConfig>,
    pub discovery: Discovery,
    pub watch: Watch,
    pub budget: WatchBudget,
    /// The size of XINFO's last answer for each stream. It holds the first and last entries whole.
    pub info_sizes: Mutex<HashMap<Name, u64>>,
    /// What the last poll found, by stream and group.
    pub last_polls: Mutex<HashMap<(Name, Name), LastPoll>>,
}

impl Redis {
    pub async fn open(
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Self, Failure> {
        let nodes = Arc::new(Nodes::new(connection, network).await?);
        let settings = Arc::new(RedisConfig::read(&connection.table)?);
        Ok(Self {
            discovery: Discovery::new(nodes.clone(), &settings),
            budget: WatchBudget::new(nodes.clone(), watch.poll_bytes_per_second()),
            nodes,
            tls: (connection.url.scheme == "rediss").then(|| connection.tls.clone()),
            settings,
            watch: *watch,
            info_sizes: Mutex::default(),
            last_polls: Mutex::default(),
        })
    }
}

#[async_trait]
impl Broker for Redis {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        Ok(self.streams(scope.stream.as_ref(), deadline).await?.0)
    }

    /// Redis has no lasting id: each one changes with a restart or a failover.
    async fn identity(&self, _: Instant) -> Result<Option<Name>, Failure> {
        Ok(None)
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(self)
    }

    async fn server_info(&self, deadline: Instant) -> ServerInfo {
        server_info(&self.nodes, deadline).await
    }

    async fn pending(
        &self,
        query: &PendingQuery,
        limit: u64,
        with_records: bool,
        deadline: Instant,
    ) -> Result<Vec<PendingList>, Failure> {
        self.pending_lists(query, limit, with_records, deadline).await
    }

    fn action(&self, capability: Capability) -> Option<Box<dyn Action + '_>> {
        matches!(capability, Capability::Claim | Capability::Acknowledge)
            .then(|| Box::new(PendingAction(self)) as _)
    }

    fn read(&self) -> Result<&dyn Read, Failure> {
        Ok(self)
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Ok(self)
    }

    fn publish(&self) -> Result<&dyn Publish, Failure> {
        Ok(self)
    }

    fn reshard(&self) -> Result<&dyn Reshard, Failure> {
        Err(Failure::refused("a Redis stream has no partitions")
            .then("A group shares its entries among as many consumers as you start."))
    }
}
