//! The RabbitMQ adapter: its vocabulary, what it keeps between calls, and its capabilities.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::api::{Api, Login};
use super::queue::Offsets;
use super::routes::Topology;
use super::undelivered::Undelivered;
use crate::broker::{Broker, Doctor, Publish, Read, Receive, Reshard, Seek, ServerInfo};
use crate::config::{Connection, Secret, Tls, Watch};
use crate::model::{
    Capability, Failure, Name, PartitionId, Parts, Poll, Scope, Shape, Unit, Vocabulary,
};
use crate::net::{Network, OptionalCalls, TtlCache};

const NO_HISTORY: &str =
    "a queue keeps no history: a message is gone once it has been acknowledged";

pub static WORDS: Vocabulary = Vocabulary {
    stream: "queue",
    parts: Parts::Bindings,
    position: "message id",
    consumer: "queue",
    member: "consumer",
    unit: Unit::Messages,
    shape: Shape::Queue,
    capabilities: &[Capability::Read],
    partition_details: &["exchange", "type", "routing key", "arguments"],
};

pub static BACKLOG_WORDS: Vocabulary =
    Vocabulary { parts: Parts::Whole, partition_details: &[], ..WORDS };

/// The id of a queue's only partition.
pub fn whole_queue() -> PartitionId {
    PartitionId::new(0)
}

pub struct RabbitMq {
    pub api: Arc<Api>,
    pub tls: Option<Tls>,
    pub network: Network,
    /// The virtual host in the URL. Without one, all that the user can see are watched.
    pub vhost: Option<String>,
    pub watch: Watch,
    pub optional: OptionalCalls,
    pub topology: TtlCache<(), Arc<Topology>>,
    /// The last topology that was read, which watching uses while a new one cannot be.
    pub last_topology: Mutex<Arc<Topology>>,
    /// This and the next two hold answers about single queues, by title.
    pub offsets: TtlCache<Name, Offsets>,
    pub histories: TtlCache<Name, Arc<Undelivered>>,
    pub uncounted: TtlCache<Name, bool>,
}

impl RabbitMq {
    pub async fn open(
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Self, Failure> {
        let url = &connection.url;
        let address = url.hosts.first().and_then(|address| address.rsplit_once(':'));
        let (host, port) = address.ok_or(Failure::usage("the URL has no host"))?;
        let login = Login {
            host: host.to_owned(),
            port: port.parse().unwrap_or_default(),
            username: connection.username.clone().unwrap_or("guest".to_owned()),
            password: Secret::resolve_any(&connection.password).await?.unwrap_or("guest".into()),
        };
        let vhost = url.path.strip_prefix('/').map(percent_decode_str);
        Ok(Self {
            api: Arc::new(Api::new(connection, network, login)?),
            tls: (url.scheme == "amqps").then(|| connection.tls.clone()),
            network: network.clone(),
            vhost: vhost.map(|name| name.decode_utf8_lossy().into_owned()),
            watch: *watch,
            optional: OptionalCalls::default(),
            topology: TtlCache::for_seconds(20),
            last_topology: Mutex::default(),
            offsets: TtlCache::for_seconds(10),
            histories: TtlCache::for_seconds(10),
            uncounted: TtlCache::for_seconds(30),
        })
    }
}

#[async_trait]
impl Broker for RabbitMq {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        Ok(self.streams(scope.stream.as_ref(), deadline).await?.0)
    }

    /// A cluster has no id. It is named after its first node, and many clusters share such a name.
    async fn identity(&self, _: Instant) -> Result<Option<Name>, Failure> {
        Ok(None)
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(self)
    }

    async fn server_info(&self, deadline: Instant) -> ServerInfo {
        let query = [("columns", "cluster_name,listeners")];
        let overview: Value =
            self.api.get(&["overview"], &query, deadline).await.unwrap_or_default();
        let listeners = overview["listeners"].as_array().into_iter().flatten();
        let amqp = listeners
            .filter(|it| it["protocol"].as_str().is_some_and(|name| name.starts_with("amqp")));
        ServerInfo {
            ids: overview["cluster_name"].as_str().into_iter().map(Name::from).collect(),
            addresses: vec![],
            ports: amqp.filter_map(|it| it["port"].as_u64()?.try_into().ok()).collect(),
        }
    }

    fn read(&self) -> Result<&dyn Read, Failure> {
        Err(Failure::refused(NO_HISTORY)
            .then("`weir dlq show` browses what is waiting, and `weir dlq redrive` moves it."))
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Err(Failure::refused(NO_HISTORY).then("`weir dlq redrive` sends dead letters back."))
    }

    fn publish(&self) -> Result<&dyn Publish, Failure> {
        Err(Failure::refused(NO_HISTORY)
            .then("weir replays neither from nor into one. `weir dlq redrive --into` moves what is waiting."))
    }

    fn reshard(&self) -> Result<&dyn Reshard, Failure> {
        Err(Failure::refused("a queue has no partitions").then("Start more consumers."))
    }

    fn receive(&self) -> Option<&dyn Receive> {
        Some(self)
    }
}
