//! Brokers, topics and partition leaders, from whichever broker answers first.

use std::time::{Duration, Instant};

use futures::TryFutureExt;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{self, MetadataRequest, MetadataResponse};

use super::batch::{PartitionKey, wire};
use super::client::{Admin, BrokerId};
use super::error::{Error, Symptom};
use super::race::first_success;
use crate::model::Name;

/// The least time that one broker has to answer before another is asked too.
const SHORTEST_STAGGER: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct Metadata {
    pub cluster_id: Option<Name>,
    /// The live brokers, in id order.
    pub brokers: Vec<BrokerMetadata>,
    /// The broker that gave this answer, if it was reached at the address that it advertises.
    pub answered_by: Option<BrokerId>,
    /// The broker that takes the controller's requests. With KRaft it is one at random.
    pub controller: Option<BrokerId>,
    /// The topics, in name order.
    pub topics: Vec<TopicMetadata>,
}

#[derive(Clone, Debug)]
pub struct BrokerMetadata {
    pub id: BrokerId,
    /// `host:port`
    pub address: Name,
    pub rack: Option<Name>,
}

#[derive(Debug)]
pub struct TopicMetadata {
    pub name: Name,
    /// Brokers give it from Kafka 2.8 on.
    pub id: Option<Name>,
    /// The partitions, in id order.
    pub partitions: Vec<PartitionMetadata>,
}

#[derive(Debug)]
pub struct PartitionMetadata {
    pub id: i32,
    pub leader: Option<BrokerId>,
    /// The preferred leader comes first.
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    /// The replicas whose broker or disk is down.
    pub offline: Vec<BrokerId>,
}

impl Metadata {
    pub fn topic(&self, name: &str) -> Option<&TopicMetadata> {
        let found = self.topics.binary_search_by(|topic| (*topic.name).cmp(name));
        found.ok().map(|index| &self.topics[index])
    }

    pub fn broker(&self, id: BrokerId) -> Option<&BrokerMetadata> {
        self.brokers.iter().find(|broker| broker.id == id)
    }

    pub fn partition(&self, (topic, id): &PartitionKey) -> Option<&PartitionMetadata> {
        let partitions = &self.topic(topic)?.partitions;
        partitions.binary_search_by_key(id, |it| it.id).ok().map(|index| &partitions[index])
    }

    /// The broker that is likeliest to answer a call that any may serve.
    pub fn any_broker(&self) -> Option<BrokerId> {
        self.answered_by.or(self.brokers.first().map(|broker| broker.id))
    }

    /// `broker 2 (host:9092)`
    pub fn describe_broker(&self, id: BrokerId) -> String {
        match self.broker(id) {
            Some(broker) => format!("broker {id} ({})", broker.address),
            None => format!("broker {id}"),
        }
    }
}

impl PartitionMetadata {
    /// The replicas whose broker has left the cluster, or whose disk has failed.
    pub fn unavailable_replicas(&self, metadata: &Metadata) -> Vec<BrokerId> {
        let is_gone = |id: &BrokerId| metadata.broker(*id).is_none() || self.offline.contains(id);
        self.replicas.iter().copied().filter(is_gone).collect()
    }
}

impl BrokerMetadata {
    pub(super) fn new(id: messages::BrokerId, host: &str, port: i32, rack: Option<&str>) -> Self {
        let address =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Self { id: id.0, address: address.into(), rack: rack.map(Name::from) }
    }
}

impl Admin {
    /// The metadata of these topics, or of all. It never creates one. If no broker answers, it
    /// gives each address that was tried, with its error.
    pub async fn metadata(
        &self,
        topics: Option<&[Name]>,
        deadline: Instant,
    ) -> Result<Metadata, Vec<(Name, Error)>> {
        let topic = |name: &Name| MetadataRequestTopic::default().with_name(Some(wire(name)));
        let request = &MetadataRequest::default()
            .with_topics(topics.map(|names| names.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(false);
        let (addresses, stagger) = self.metadata_sources();
        let ask = |address: Name| async move {
            let started = Instant::now();
            let answer = self.send_to(&address, request, deadline).map_err(|it| self.with_hint(it));
            match answer.await {
                Ok(answer) if !answer.brokers.is_empty() => {
                    Ok((answer, address, started.elapsed()))
                }
                // A broker that has just started knows nothing yet, and so lists no topic.
                Ok(_) => {
                    let error = Error::connection(&address, Symptom::Other, "it lists no broker");
                    Err((address, error))
                }
                Err(error) => Err((address, error)),
            }
        };
        // A wrong password is not tried on every broker, which might lock the account.
        let is_denial = |(_, error): &(_, Error)| error.symptom().is_some_and(Symptom::is_denial);
        let attempts = addresses.into_iter().map(ask).collect();
        let (answer, source, took) = first_success(attempts, stagger, is_denial).await?;

        let metadata = convert(answer, &source);
        let mut directory = self.directory.lock();
        directory.addresses.extend(metadata.brokers.iter().map(|it| (it.id, it.address.clone())));
        directory.last_source = Some((source, took));
        Ok(metadata)
    }

    /// The last address that answered, the servers of the settings, and the other brokers.
    fn metadata_sources(&self) -> (Vec<Name>, Duration) {
        let directory = self.directory.lock();
        let (last, took) = directory.last_source.clone().unzip();
        let mut addresses = Vec::from_iter(last);
        for address in self.settings().servers().chain(directory.addresses.values().cloned()) {
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        (addresses, SHORTEST_STAGGER.max(took.unwrap_or_default() * 2))
    }

    /// A SASL listener gives its versions to anyone, and hangs up at the next request.
    fn with_hint(&self, error: Error) -> Error {
        let is_first = self.directory.lock().last_source.is_none();
        match &error {
            Error::Connection(lost)
                if lost.symptom == Symptom::Lost
                    && is_first
                    && self.settings().get("sasl.mechanism").is_none() =>
            {
                Error::connection(&lost.address, Symptom::NeedsSasl, &lost.detail)
            }
            _ => error,
        }
    }
}

fn convert(answer: MetadataResponse, source: &Name) -> Metadata {
    let brokers = answer.brokers.iter();
    let brokers =
        brokers.map(|it| BrokerMetadata::new(it.node_id, &it.host, it.port, it.rack.as_deref()));
    let mut brokers = Vec::from_iter(brokers);
    brokers.sort_by_key(|broker| broker.id);
    let mut topics = Vec::from_iter(answer.topics.into_iter().filter_map(topic));
    topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Metadata {
        cluster_id: answer.cluster_id.as_deref().filter(|id| !id.is_empty()).map(Name::from),
        answered_by: brokers.iter().find(|broker| broker.address == *source).map(|it| it.id),
        controller: Some(answer.controller_id.0).filter(|id| *id >= 0),
        brokers,
        topics,
    }
}

fn topic(topic: MetadataResponseTopic) -> Option<TopicMetadata> {
    if topic.partitions.is_empty() && topic.error_code != 0 {
        return None;
    }
    let mut partitions = Vec::from_iter(topic.partitions.into_iter().map(partition));
    partitions.sort_unstable_by_key(|partition| partition.id);
    // Journals hold ids in this form.
    let id = (!topic.topic_id.is_nil()).then(|| topic.topic_id.simple().to_string().into());
    Some(TopicMetadata { name: topic.name?.as_str().into(), id, partitions })
}

fn partition(partition: MetadataResponsePartition) -> PartitionMetadata {
    let ids = |brokers: Vec<messages::BrokerId>| brokers.into_iter().map(|id| id.0).collect();
    PartitionMetadata {
        id: partition.partition_index,
        leader: Some(partition.leader_id.0).filter(|id| *id >= 0),
        replicas: ids(partition.replica_nodes),
        in_sync: ids(partition.isr_nodes),
        offline: ids(partition.offline_replicas),
    }
}
