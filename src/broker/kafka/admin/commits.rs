//! Reads and moves the positions of groups: commits, and the start offsets of share groups.

use std::time::Instant;

use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequest, OffsetCommitRequest,
    OffsetDeleteRequest, OffsetFetchRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::batch::{PartitionKey, Results, by_topic, in_batches, wire};
use super::client::{Admin, BrokerId};
use super::error::{Error, check, check_explained};
use crate::model::Name;

const GROUPS_PER_CALL: usize = 500;
/// The coordinator asks other brokers for each share group's state and ends.
const SHARE_GROUPS_PER_CALL: usize = 50;
/// OffsetFetch takes several groups from this version on, which is Kafka 3.0's.
const BATCHING_VERSION: i16 = 8;

pub struct CommitRequest {
    pub group: Name,
    /// The partitions to ask about, or else all that have a commit.
    pub partitions: Option<Vec<PartitionKey>>,
}

pub struct Commit {
    pub partition: i32,
    /// `None` if there is no commit.
    pub offset: Result<Option<u64>, Error>,
    /// What a consumer has stored with its commit.
    pub metadata: Option<Box<str>>,
    /// How many records from `offset` on a share group has not finished with. Kafka 4.2 tells.
    pub lag: Option<u64>,
}

/// A group's commits, by topic.
pub type Commits = Vec<(Name, Vec<Commit>)>;

pub struct NewCommit<'a> {
    pub key: PartitionKey,
    pub offset: i64,
    pub metadata: &'a str,
}

/// What became of each partition of a write.
pub type Outcomes = Vec<(PartitionKey, Result<(), Error>)>;

fn commit(partition: i32, code: i16, offset: i64, metadata: &Option<StrBytes>) -> Commit {
    Commit {
        partition,
        offset: check(code).map(|()| offset.try_into().ok()),
        metadata: metadata.as_deref().filter(|it| !it.is_empty()).map(Box::from),
        lag: None,
    }
}

impl Admin {
    /// One result for each request. The groups all have this coordinator.
    pub async fn commits(
        &self,
        coordinator: BrokerId,
        requests: &[CommitRequest],
        deadline: Instant,
    ) -> Vec<Result<Commits, Error>> {
        match self.version::<OffsetFetchRequest>(coordinator, deadline).await {
            Ok(BATCHING_VERSION..) => {
                let ask = |batch| self.commits_of_many(coordinator, batch, deadline);
                in_batches(requests, GROUPS_PER_CALL, |it| &it.group, ask).await
            }
            Ok(_) => {
                let ask = |one| self.commits_of_one(coordinator, one, deadline);
                in_batches(requests, 1, |it| &it.group, ask).await
            }
            Err(error) => requests.iter().map(|_| Err(error.clone())).collect(),
        }
    }

    async fn commits_of_many(
        &self,
        coordinator: BrokerId,
        requests: &[CommitRequest],
        deadline: Instant,
    ) -> Result<Results<Commits>, Error> {
        let topic = |(name, ids): (&Name, _)| {
            OffsetFetchRequestTopics::default().with_name(wire(name)).with_partition_indexes(ids)
        };
        let groups = requests.iter().map(|CommitRequest { group, partitions }| {
            let topics = partitions.as_deref().map(|it| by_topic(it).map(topic).collect());
            OffsetFetchRequestGroup::default().with_group_id(wire(group)).with_topics(topics)
        });
        let request = OffsetFetchRequest::default().with_groups(groups.collect());
        let groups = self.send(coordinator, &request, deadline).await?.groups;
        Ok(Results::from_iter(groups.iter().map(|group| {
            let topics = group.topics.iter().map(|topic| {
                let commits = topic.partitions.iter().map(|it| {
                    commit(it.partition_index, it.error_code, it.committed_offset, &it.metadata)
                });
                (topic.name.as_str().into(), commits.collect())
            });
            (group.group_id.as_str().into(), check(group.error_code).map(|()| topics.collect()))
        })))
    }

    async fn commits_of_one(
        &self,
        coordinator: BrokerId,
        one: &[CommitRequest],
        deadline: Instant,
    ) -> Result<Results<Commits>, Error> {
        let CommitRequest { group, partitions } = &one[0];
        let topic = |(name, ids): (&Name, _)| {
            OffsetFetchRequestTopic::default().with_name(wire(name)).with_partition_indexes(ids)
        };
        let topics = partitions.as_deref().map(|it| by_topic(it).map(topic).collect());
        let request = OffsetFetchRequest::default().with_group_id(wire(group)).with_topics(topics);
        let answer = self.send(coordinator, &request, deadline).await?;
        check(answer.error_code)?;
        let topics = answer.topics.iter().map(|topic| {
            let commits = topic.partitions.iter().map(|it| {
                commit(it.partition_index, it.error_code, it.committed_offset, &it.metadata)
            });
            (topic.name.as_str().into(), commits.collect())
        });
        Ok(Results::from([(group.clone(), Ok(topics.collect()))]))
    }

    /// One result for each share group, with all its partitions.
    pub async fn share_offsets(
        &self,
        coordinator: BrokerId,
        requests: &[CommitRequest],
        deadline: Instant,
    ) -> Vec<Result<Commits, Error>> {
        let ask = |batch: &[CommitRequest]| {
            let groups = batch.iter().map(|it| {
                let group = DescribeShareGroupOffsetsRequestGroup::default();
                group.with_group_id(wire(&it.group)).with_topics(None)
            });
            let request = DescribeShareGroupOffsetsRequest::default().with_groups(groups.collect());
            async move {
                let groups = self.send(coordinator, &request, deadline).await?.groups;
                Ok(Results::from_iter(groups.iter().map(|group| {
                    let topics = group.topics.iter().map(|topic| {
                        let commits = topic.partitions.iter().map(|it| Commit {
                            lag: it.lag.try_into().ok(),
                            ..commit(it.partition_index, it.error_code, it.start_offset, &None)
                        });
                        (topic.topic_name.as_str().into(), commits.collect())
                    });
                    let checked = check(group.error_code).map(|()| topics.collect());
                    (group.group_id.as_str().into(), checked)
                })))
            }
        };
        in_batches(requests, SHARE_GROUPS_PER_CALL, |it| &it.group, ask).await
    }

    /// Creates the group if there is none, and checks no offset against its log.
    pub async fn set_commits(
        &self,
        coordinator: BrokerId,
        group: &str,
        commits: &[NewCommit<'_>],
        deadline: Instant,
    ) -> Result<Outcomes, Error> {
        let partition = |commit: &NewCommit| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(commit.key.1)
                .with_committed_offset(commit.offset)
                .with_committed_metadata(Some(wire(commit.metadata)))
        };
        let topics = commits.chunk_by(|a, b| a.key.0 == b.key.0).map(|run| {
            let topic = OffsetCommitRequestTopic::default().with_name(wire(&run[0].key.0));
            topic.with_partitions(run.iter().map(partition).collect())
        });
        let request =
            OffsetCommitRequest::default().with_group_id(wire(group)).with_topics(topics.collect());
        let topics = self.send(coordinator, &request, deadline).await?.topics;
        Ok(Vec::from_iter(topics.iter().flat_map(|topic| {
            let key = |id| (topic.name.as_str().into(), id);
            topic.partitions.iter().map(move |it| (key(it.partition_index), check(it.error_code)))
        })))
    }

    pub async fn remove_commits(
        &self,
        coordinator: BrokerId,
        group: &str,
        partitions: &[PartitionKey],
        deadline: Instant,
    ) -> Result<Outcomes, Error> {
        let partition = |id| OffsetDeleteRequestPartition::default().with_partition_index(id);
        let topics = by_topic(partitions).map(|(name, ids)| {
            let topic = OffsetDeleteRequestTopic::default().with_name(wire(name));
            topic.with_partitions(ids.into_iter().map(partition).collect())
        });
        let request =
            OffsetDeleteRequest::default().with_group_id(wire(group)).with_topics(topics.collect());
        let answer = self.send(coordinator, &request, deadline).await?;
        check(answer.error_code)?;
        Ok(Vec::from_iter(answer.topics.iter().flat_map(|topic| {
            let key = |id| (topic.name.as_str().into(), id);
            topic.partitions.iter().map(move |it| (key(it.partition_index), check(it.error_code)))
        })))
    }

    /// The group also forgets which records past the old start offsets it had finished with.
    pub async fn set_share_offsets(
        &self,
        coordinator: BrokerId,
        group: &str,
        offsets: &[NewCommit<'_>],
        deadline: Instant,
    ) -> Result<Outcomes, Error> {
        let partition = |it: &NewCommit| {
            let partition = AlterShareGroupOffsetsRequestPartition::default();
            partition.with_partition_index(it.key.1).with_start_offset(it.offset)
        };
        let topics = offsets.chunk_by(|a, b| a.key.0 == b.key.0).map(|run| {
            AlterShareGroupOffsetsRequestTopic::default()
                .with_topic_name(wire(&run[0].key.0))
                .with_partitions(run.iter().map(partition).collect())
        });
        let request = AlterShareGroupOffsetsRequest::default()
            .with_group_id(wire(group))
            .with_topics(topics.collect());
        let answer = self.send(coordinator, &request, deadline).await?;
        check_explained(answer.error_code, &answer.error_message)?;
        Ok(Vec::from_iter(answer.responses.iter().flat_map(|topic| {
            let key = |id| (topic.topic_name.as_str().into(), id);
            topic.partitions.iter().map(move |it| (key(it.partition_index), check(it.error_code)))
        })))
    }
}
