//! Describes groups of each kind: their members, and what each is assigned.

use std::time::Instant;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DescribeGroupsRequest, GroupId,
    ShareGroupDescribeRequest, StreamsGroupDescribeRequest, streams_group_describe_response,
};
use kafka_protocol::protocol::{Decodable, Message, StrBytes};

use super::batch::{PartitionKey, Results, in_batches, wire};
use super::client::{Admin, BrokerId};
use super::error::{Error, check};
use super::groups::{GroupKind, GroupState, is_foreign};
use crate::model::{Member, Name};

/// A Streams member's metadata can run to hundreds of kilobytes.
const GROUPS_PER_CALL: usize = 100;

#[derive(Debug)]
pub struct GroupDescription {
    pub state: GroupState,
    pub assignor: Name,
    pub members: Vec<GroupMember>,
}

#[derive(Debug)]
pub struct GroupMember {
    pub member: Member,
    /// `None` if its assignment cannot be read.
    pub assigned: Option<Vec<PartitionKey>>,
}

impl Admin {
    /// One result for each group. They are all of this kind, and have this coordinator.
    pub async fn describe_groups(
        &self,
        coordinator: BrokerId,
        kind: GroupKind,
        groups: &[Name],
        deadline: Instant,
    ) -> Vec<Result<GroupDescription, Error>> {
        let ask = |groups: &[Name]| {
            let ids = groups.iter().map(|name| wire(name)).collect();
            async move {
                match kind {
                    GroupKind::Classic => self.describe_classic(coordinator, ids, deadline).await,
                    GroupKind::Consumer => self.describe_consumer(coordinator, ids, deadline).await,
                    GroupKind::Share => self.describe_share(coordinator, ids, deadline).await,
                    GroupKind::Streams => self.describe_streams(coordinator, ids, deadline).await,
                }
            }
        };
        in_batches(groups, GROUPS_PER_CALL, |name| name, ask).await
    }

    async fn describe_classic(
        &self,
        coordinator: BrokerId,
        ids: Vec<GroupId>,
        deadline: Instant,
    ) -> Result<Results<GroupDescription>, Error> {
        let request = DescribeGroupsRequest::default().with_groups(ids);
        let groups = self.send(coordinator, &request, deadline).await?.groups.into_iter();
        Ok(Results::from_iter(groups.map(|group| {
            let is_foreign = is_foreign(&group.protocol_type);
            let members = group.members.into_iter().map(|it| GroupMember {
                member: member(
                    &it.member_id,
                    &it.group_instance_id,
                    &it.client_id,
                    &it.client_host,
                ),
                assigned: parse_assignment(it.member_assignment).filter(|_| !is_foreign),
            });
            let description = description(&group.group_state, &group.protocol_data, members);
            (group.group_id.as_str().into(), check(group.error_code).map(|()| description))
        })))
    }

    async fn describe_consumer(
        &self,
        coordinator: BrokerId,
        ids: Vec<GroupId>,
        deadline: Instant,
    ) -> Result<Results<GroupDescription>, Error> {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(ids);
        let groups = self.send(coordinator, &request, deadline).await?.groups;
        Ok(Results::from_iter(groups.iter().map(|group| {
            let members = group.members.iter().map(|it| {
                let topics = it.assignment.topic_partitions.iter();
                GroupMember {
                    member: member(&it.member_id, &it.instance_id, &it.client_id, &it.client_host),
                    assigned: Some(
                        topics.flat_map(|it| keys(&it.topic_name, &it.partitions)).collect(),
                    ),
                }
            });
            let description = description(&group.group_state, &group.assignor_name, members);
            (group.group_id.as_str().into(), check(group.error_code).map(|()| description))
        })))
    }

    async fn describe_share(
        &self,
        coordinator: BrokerId,
        ids: Vec<GroupId>,
        deadline: Instant,
    ) -> Result<Results<GroupDescription>, Error> {
        let request = ShareGroupDescribeRequest::default().with_group_ids(ids);
        let groups = self.send(coordinator, &request, deadline).await?.groups;
        Ok(Results::from_iter(groups.iter().map(|group| {
            let members = group.members.iter().map(|it| {
                let topics = it.assignment.topic_partitions.iter();
                GroupMember {
                    member: member(&it.member_id, &None, &it.client_id, &it.client_host),
                    assigned: Some(
                        topics.flat_map(|it| keys(&it.topic_name, &it.partitions)).collect(),
                    ),
                }
            });
            let description = description(&group.group_state, &group.assignor_name, members);
            (group.group_id.as_str().into(), check(group.error_code).map(|()| description))
        })))
    }

    async fn describe_streams(
        &self,
        coordinator: BrokerId,
        ids: Vec<GroupId>,
        deadline: Instant,
    ) -> Result<Results<GroupDescription>, Error> {
        let request = StreamsGroupDescribeRequest::default().with_group_ids(ids);
        let groups = self.send(coordinator, &request, deadline).await?.groups;
        Ok(Results::from_iter(groups.iter().map(|group| {
            let members = group.members.iter().map(|it| GroupMember {
                member: member(&it.member_id, &it.instance_id, &it.client_id, &it.client_host),
                assigned: task_partitions(group, it),
            });
            let description = description(&group.group_state, "", members);
            (group.group_id.as_str().into(), check(group.error_code).map(|()| description))
        })))
    }
}

fn description(
    state: &str,
    assignor: &str,
    members: impl Iterator<Item = GroupMember>,
) -> GroupDescription {
    let mut members = Vec::from_iter(members);
    members.sort_by_key(|it| (it.member.label.clone(), it.member.id.clone()));
    let (state, assignor) = (GroupState::parse(state), assignor.into());
    GroupDescription { state, assignor, members }
}

fn member(id: &str, instance: &Option<StrBytes>, client: &str, host: &str) -> Member {
    let names = [instance.as_deref().unwrap_or_default(), client];
    let label = names.into_iter().find(|name| !name.is_empty()).unwrap_or(id);
    Member { id: id.into(), label: label.into(), host: host.trim_start_matches('/').into() }
}

fn keys(topic: &str, partitions: &[i32]) -> impl Iterator<Item = PartitionKey> {
    let topic = Name::from(topic);
    partitions.iter().map(move |id| (topic.clone(), *id))
}

/// A Streams task reads the same partition of every source topic of its subtopology.
fn task_partitions(
    group: &streams_group_describe_response::DescribedGroup,
    member: &streams_group_describe_response::Member,
) -> Option<Vec<PartitionKey>> {
    let mut assigned = vec![];
    for tasks in &member.assignment.active_tasks {
        let mut subtopologies = group.topology.as_ref()?.subtopologies.as_ref()?.iter();
        let own = subtopologies.find(|it| it.subtopology_id == tasks.subtopology_id)?;
        let repartitioned = own.repartition_source_topics.iter().map(|topic| &topic.name);
        let topics = own.source_topics.iter().chain(repartitioned);
        assigned.extend(topics.flat_map(|topic| keys(topic, &tasks.partitions)));
    }
    Some(assigned)
}

/// A classic member's assignment is written by the group's leader, so it may be anything.
pub fn parse_assignment(mut bytes: Bytes) -> Option<Vec<PartitionKey>> {
    if bytes.is_empty() {
        return Some(vec![]);
    }
    // A newer version only adds fields at the end.
    let version = bytes.try_get_i16().ok()?.min(ConsumerProtocolAssignment::VERSIONS.max);
    let topics = ConsumerProtocolAssignment::decode(&mut bytes, version).ok()?.assigned_partitions;
    Some(topics.iter().flat_map(|it| keys(&it.topic, &it.partitions)).collect())
}
