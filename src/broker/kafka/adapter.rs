//! The state of one connection to Kafka, and the capabilities that it offers.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::acls::Hidden;
use super::admin::Admin;
use super::broker_settings::BrokerSettings;
use super::cluster_facts::ClusterFactsCache;
use super::config::KafkaConfig;
use super::context::CachedMetadata;
use super::coordinators::{Coordinators, Kind};
use super::ffi::Handle;
use super::groups::GroupCache;
use super::held_back::Holders;
use super::history::HistoryClient;
use super::mirror::SyncLogs;
use super::probe::Prober;
use super::settings::{Provider, Settings};
use super::topic_details::TopicDetailsCache;
use super::traffic::Traffic;
use super::unlisted::Unlisted;
use crate::broker::{
    Broker, Doctor, Lag, PartialRefresh, Publish, Read, Reshard, Seek, ServerInfo,
};
use crate::config::{Connection, Url, Watch};
use crate::model::{
    BacklogIndex, Capability, Failure, Histories, HistoryRequest, Name, OpenTransactions, Parts,
    Poll, Scope, Shape, Unit, Vocabulary,
};
use crate::net::{Network, TtlCache};

static WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    parts: Parts::Partitions,
    position: "offset",
    consumer: "group",
    member: "member",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: Capability::OF_LOG,
    partition_details: &["leader", "replicas", "in sync"],
};

/// Event Hubs makes up its leaders and replicas, so they are not shown.
static HUB_WORDS: Vocabulary = Vocabulary { stream: "hub", partition_details: &[], ..WORDS };

pub struct Kafka {
    pub words: &'static Vocabulary,
    /// Set where a group without members may be left out of the list.
    pub unlisted: Option<Unlisted>,
    pub settings: Arc<Settings>,
    pub admin: Admin,
    /// `None` until there has been any metadata.
    pub cluster_id: Mutex<Option<Option<Name>>>,
    pub cluster_facts: ClusterFactsCache,
    pub holders: Holders,
    pub transaction_coordinators: Coordinators,
    pub history: HistoryClient,
    pub groups: GroupCache,
    pub sync_logs: SyncLogs,
    pub topic_details: TopicDetailsCache,
    pub broker_settings: TtlCache<(), BrokerSettings>,
    /// The topics that any group has been seen to read, for [`Scope::consumed_only`].
    pub ever_consumed: Mutex<HashSet<Name>>,
    pub prober: Prober,
    /// The traffic of polls and probes, without that of reads and writes.
    pub traffic: Arc<Traffic>,
    pub cached_metadata: Mutex<CachedMetadata>,
    /// By run and batch size. A client takes four threads and five descriptors, so the targets of a
    /// copy share one.
    pub producers: Mutex<HashMap<(String, usize), Weak<Handle>>>,
}

impl Kafka {
    /// Reads the settings, and connects to nothing yet.
    pub async fn open(
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Self, Failure> {
        let settings = Arc::new(Settings::resolve(connection, network).await?);
        let traffic = Arc::<Traffic>::default();
        let admin = Admin::new(settings.clone(), traffic.clone())?;
        let configured = KafkaConfig::read(&connection.table)?.groups.into_iter().collect();
        let prober = Prober::new(settings.clone(), traffic.clone(), watch.age_bytes_per_second);
        let is_event_hubs = settings.provider == Some(Provider::EventHubs);
        Ok(Self {
            words: if is_event_hubs { &HUB_WORDS } else { &WORDS },
            unlisted: is_event_hubs.then(|| Unlisted { configured, seen: Mutex::default() }),
            prober,
            traffic,
            cached_metadata: Default::default(),
            producers: Default::default(),
            settings,
            groups: Default::default(),
            sync_logs: Default::default(),
            topic_details: TopicDetailsCache::new(&admin),
            cluster_id: Default::default(),
            cluster_facts: ClusterFactsCache::new(&admin),
            holders: Default::default(),
            transaction_coordinators: Coordinators::new(Kind::Transaction),
            history: HistoryClient::new(&admin),
            admin,
            broker_settings: TtlCache::for_seconds(600),
            ever_consumed: Default::default(),
        })
    }

    pub fn is_event_hubs(&self) -> bool {
        self.settings.provider == Some(Provider::EventHubs)
    }

    async fn hidden(&self, deadline: Instant) -> Result<Hidden, Failure> {
        if self.is_event_hubs() {
            return Ok(Hidden::default());
        }
        let metadata = self.metadata_of(Some(&[]), deadline).await?;
        self.cluster_facts.hidden_now(&metadata, deadline).await
    }
}

#[async_trait]
impl Broker for Kafka {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        self.topic_details.expire(scope);
        Ok(self.poll_topics(scope, deadline).await?.into_poll())
    }

    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        // The id comes with any metadata, so this asks only if there has been none.
        let known = self.cluster_id.lock().clone();
        match known {
            Some(id) => Ok(id),
            None => Ok(self.metadata_of(Some(&[]), deadline).await?.cluster_id),
        }
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(self)
    }

    async fn server_info(&self, deadline: Instant) -> ServerInfo {
        let brokers = self.metadata_of(Some(&[]), deadline).await.unwrap_or_default().brokers;
        let addresses = Vec::from_iter(brokers.iter().map(|broker| broker.address.to_string()));
        let ports = addresses.iter().filter_map(|address| Url::port_of(address)).collect();
        ServerInfo { ids: vec![], addresses, ports }
    }

    async fn unique_ids(&self, streams: &[Name], deadline: Instant) -> Option<HashMap<Name, Name>> {
        let topics = self.metadata_of(Some(streams), deadline).await.ok()?.topics;
        Some(topics.into_iter().filter_map(|topic| Some((topic.name, topic.id?))).collect())
    }

    async fn transactions(&self, deadline: Instant) -> Result<OpenTransactions, Failure> {
        self.all_transactions(deadline).await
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
        Ok(self)
    }
}

#[async_trait]
impl Lag for Kafka {
    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        Ok(self.poll_groups(scope, deadline).await?.into_poll())
    }

    async fn measure_ages(&self, poll: &mut Poll, wanted: &[BacklogIndex], deadline: Instant) {
        self.fill_ages(poll, wanted, deadline).await;
    }

    async fn history(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        self.histories(requests, deadline).await
    }

    async fn hidden_consumers(&self, deadline: Instant) -> Option<String> {
        match self.hidden(deadline).await {
            Ok(hidden) => Hidden { topics: false, ..hidden }.describe(),
            Err(failure) => Some(format!("whether ACLs hide any is unknown ({})", failure.cause)),
        }
    }

    async fn may_hide_streams(&self, deadline: Instant) -> bool {
        self.hidden(deadline).await.map_or(true, |hidden| hidden.topics)
    }

    fn partial_refresh(&self) -> Option<&dyn PartialRefresh> {
        Some(self)
    }
}
