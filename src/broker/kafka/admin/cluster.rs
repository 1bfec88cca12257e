//! The cluster itself: its brokers' disks, its controllers, and the replicas that it is moving.

use std::time::{Duration, Instant};

use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::{
    self, DescribeClusterRequest, DescribeLogDirsRequest, DescribeQuorumRequest,
    ListPartitionReassignmentsRequest,
};

use super::batch::wire;
use super::client::{Admin, BrokerId};
use super::error::{Code, Error, check};
use super::metadata::BrokerMetadata;
use super::operations::{Operation, Operations};
use crate::model::{LogDirectory, Quorum, Reassignment, Voter};

/// DescribeCluster lists fenced brokers from this version on, which is Kafka 4.0's.
const FENCED_VERSION: i16 = 2;

#[derive(Clone, Debug, Default)]
pub struct Registration {
    /// The brokers that the controller knows, which on Kafka 4 include those that are down.
    pub brokers: Vec<BrokerMetadata>,
    /// Whether these credentials have Describe on the cluster, if the broker says.
    pub may_describe: Option<bool>,
}

impl Admin {
    pub async fn registration(
        &self,
        broker: BrokerId,
        deadline: Instant,
    ) -> Result<Registration, Error> {
        let version = self.version::<DescribeClusterRequest>(broker, deadline).await?;
        let request = DescribeClusterRequest::default()
            .with_include_cluster_authorized_operations(true)
            .with_include_fenced_brokers(version >= FENCED_VERSION);
        let answer = self.send(broker, &request, deadline).await?;
        check(answer.error_code)?;
        let brokers = answer.brokers.iter();
        let brokers = brokers
            .map(|it| BrokerMetadata::new(it.broker_id, &it.host, it.port, it.rack.as_deref()));
        let operations = Operations::new(answer.cluster_authorized_operations);
        Ok(Registration {
            brokers: brokers.collect(),
            may_describe: operations.map(|it| it.has(Operation::Describe)),
        })
    }

    /// The sizes of the logs cost some bytes for each replica, so they come only `with_sizes`.
    pub async fn log_directories(
        &self,
        broker: BrokerId,
        with_sizes: bool,
        deadline: Instant,
    ) -> Result<Vec<LogDirectory>, Error> {
        let request = DescribeLogDirsRequest::default().with_topics((!with_sizes).then(Vec::new));
        let answer = self.send(broker, &request, deadline).await?;
        check(answer.error_code)?;
        // Before Kafka 3.2, an empty answer is all that tells of a denial.
        if answer.results.is_empty() {
            return Err(Error::Broker(Code::ClusterAuthorizationFailed, None));
        }
        Ok(Vec::from_iter(answer.results.iter().map(|directory| {
            let logs = directory.topics.iter().flat_map(|topic| &topic.partitions);
            let sizes = logs.map(|log| u64::try_from(log.partition_size).unwrap_or(0));
            LogDirectory {
                path: directory.log_dir.as_str().into(),
                has_failed: directory.error_code != 0,
                log_bytes: with_sizes.then(|| sizes.fold(0, u64::saturating_add)),
                total_bytes: directory.total_bytes.try_into().ok().filter(|total| *total > 0),
                free_bytes: directory.usable_bytes.try_into().ok(),
            }
        })))
    }

    /// A cluster on ZooKeeper does not offer the call.
    pub async fn quorum(&self, broker: BrokerId, deadline: Instant) -> Result<Quorum, Error> {
        let topic = TopicData::default()
            .with_topic_name(wire("__cluster_metadata"))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        let answer = self.send(broker, &request, deadline).await?;
        check(answer.error_code)?;
        let log = answer.topics.first().and_then(|topic| topic.partitions.first());
        let log = log.ok_or_else(Error::left_out)?;
        check(log.error_code)?;
        let leader = log.current_voters.iter().find(|it| it.replica_id == log.leader_id);
        let leader = leader.ok_or_else(Error::left_out)?;
        let voters = log.current_voters.iter().map(|voter| {
            // The leader's own time is the present by the clock that timed the others.
            let behind = |now: i64, then: i64| {
                u64::try_from(now.saturating_sub(then)).ok().filter(|_| then >= 0)
            };
            Voter {
                id: voter.replica_id.0,
                lag: behind(leader.log_end_offset, voter.log_end_offset),
                silent_for: behind(leader.last_fetch_timestamp, voter.last_fetch_timestamp)
                    .map(Duration::from_millis),
            }
        });
        Ok(Quorum { leader: log.leader_id.0, voters: voters.collect() })
    }

    pub async fn reassignments(
        &self,
        controller: BrokerId,
        deadline: Instant,
    ) -> Result<Vec<Reassignment>, Error> {
        let request = ListPartitionReassignmentsRequest::default().with_topics(None);
        let answer = self.send(controller, &request, deadline).await?;
        check(answer.error_code)?;
        let ids = |brokers: &[messages::BrokerId]| brokers.iter().map(|id| id.0).collect();
        Ok(Vec::from_iter(answer.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|it| Reassignment {
                stream: topic.name.as_str().into(),
                partition: it.partition_index,
                adding: ids(&it.adding_replicas),
                removing: ids(&it.removing_replicas),
            })
        })))
    }
}
