//! Asks which operations these credentials are authorized for. No call here changes anything.

use std::time::Instant;

use kafka_protocol::messages::{
    DescribeGroupsRequest, DescribeTransactionsRequest, MetadataRequest,
};

use super::batch::wire;
use super::client::{Admin, BrokerId};
use super::error::{Error, check};
use crate::model::Name;

const GROUPS_PER_CALL: usize = 200;
/// The first versions of Metadata and of DescribeGroups that give authorized operations.
const FIRST_VERSIONS: (i16, i16) = (8, 3);

/// An ACL's operation. Its number is its bit in a set of [`Operations`].
#[derive(Clone, Copy, Debug, strum::Display)]
pub enum Operation {
    Read = 3,
    Write = 4,
    Alter = 7,
    Describe = 8,
    DescribeConfigs = 10,
}

#[derive(Clone, Copy, Debug)]
pub struct Operations(i32);

impl Operations {
    /// `None` if the broker has not said.
    pub(super) fn new(bits: i32) -> Option<Self> {
        (bits != i32::MIN).then_some(Self(bits))
    }

    pub fn has(self, operation: Operation) -> bool {
        self.0 & (1 << operation as i32) != 0
    }
}

/// Names, each with its operations if the broker gives them.
pub type Authorized = Vec<(Name, Option<Operations>)>;

impl Admin {
    /// Of every topic that may be described.
    pub async fn topic_operations(
        &self,
        broker: BrokerId,
        deadline: Instant,
    ) -> Result<Authorized, Error> {
        let version = self.version::<MetadataRequest>(broker, deadline).await?;
        let request = MetadataRequest::default()
            .with_topics(None)
            .with_allow_auto_topic_creation(false)
            .with_include_topic_authorized_operations(version >= FIRST_VERSIONS.0);
        let topics = self.send(broker, &request, deadline).await?.topics.into_iter();
        let topics = topics.filter_map(|it| {
            Some((it.name?.as_str().into(), Operations::new(it.topic_authorized_operations)))
        });
        Ok(topics.collect())
    }

    /// Of every group that this broker coordinates and lists.
    pub async fn group_operations(
        &self,
        broker: BrokerId,
        deadline: Instant,
    ) -> Result<Authorized, Error> {
        let (listed, error) = self.list_groups(broker, deadline).await;
        error.map_or(Ok(()), Err)?;
        let version = self.version::<DescribeGroupsRequest>(broker, deadline).await?;
        let mut all = vec![];
        for groups in listed.chunks(GROUPS_PER_CALL) {
            let request = DescribeGroupsRequest::default()
                .with_groups(groups.iter().map(|group| wire(&group.name)).collect())
                .with_include_authorized_operations(version >= FIRST_VERSIONS.1);
            for group in self.send(broker, &request, deadline).await?.groups {
                let is_denied = check(group.error_code).is_err_and(|error| error.is_denial());
                let bits = if is_denied { 0 } else { group.authorized_operations };
                all.push((group.group_id.as_str().into(), Operations::new(bits)));
            }
        }
        Ok(all)
    }

    /// Only an ACL for all ids allows one that nobody has. The broker checks that before all else.
    pub async fn may_describe_any_transaction(
        &self,
        broker: BrokerId,
        deadline: Instant,
    ) -> Result<bool, Error> {
        let id = format!("{:016x}-weir-acl-check", fastrand::u64(..));
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(vec![wire(&id)]);
        let answer = self.send(broker, &request, deadline).await?;
        let state = answer.transaction_states.first().ok_or_else(Error::left_out)?;
        Ok(!check(state.error_code).is_err_and(|error| error.is_denial()))
    }
}
