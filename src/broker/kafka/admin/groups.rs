//! Lists the groups that a broker coordinates.
//!
//! No call here asks which broker coordinates a group. That costs a round trip, and on a cluster
//! without groups it creates the offsets topic.

use std::time::Instant;

use kafka_protocol::messages::ListGroupsRequest;
use kafka_protocol::messages::list_groups_response::ListedGroup;

use super::client::{Admin, BrokerId};
use super::error::{Error, check};
use crate::model::Name;

#[derive(Clone, Debug)]
pub struct GroupListing {
    pub name: Name,
    pub state: GroupState,
    pub kind: GroupKind,
    /// Its commits were made without joining it.
    pub is_simple: bool,
    /// A classic group's protocol, if it is not that of Kafka's own consumers.
    pub foreign_protocol: Option<Name>,
}

/// The protocol by which members join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupKind {
    Classic,
    Consumer,
    Share,
    Streams,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Stable,
    Rebalancing,
    /// A Streams group whose topics are missing or do not fit together.
    NotReady,
    Empty,
    Dead,
    /// Brokers before Kafka 2.6 list no state.
    Unstated,
}

impl GroupKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
            Self::Share => "share",
            Self::Streams => "streams",
        }
    }
}

impl GroupState {
    pub(super) fn parse(text: &str) -> Self {
        match &*text.to_ascii_lowercase() {
            "stable" => Self::Stable,
            "preparingrebalance" | "completingrebalance" | "awaitingsync" => Self::Rebalancing,
            "assigning" | "reconciling" => Self::Rebalancing,
            "notready" => Self::NotReady,
            "empty" => Self::Empty,
            "dead" => Self::Dead,
            _ => Self::Unstated,
        }
    }
}

impl Admin {
    /// The groups that read topics. A broker that is still loading some gives the rest with an error.
    pub async fn list_groups(
        &self,
        broker: BrokerId,
        deadline: Instant,
    ) -> (Vec<GroupListing>, Option<Error>) {
        match self.send(broker, &ListGroupsRequest::default(), deadline).await {
            Ok(answer) => {
                (answer.groups.iter().filter_map(listing).collect(), check(answer.error_code).err())
            }
            Err(error) => (vec![], Some(error)),
        }
    }
}

/// Whether a classic group's protocol is other than that of Kafka's own consumers.
pub(super) fn is_foreign(protocol: &str) -> bool {
    !matches!(protocol, "" | "consumer")
}

/// Kafka Connect's workers and schema registries form groups only to elect a leader.
fn listing(group: &ListedGroup) -> Option<GroupListing> {
    let protocol = group.protocol_type.as_str();
    let kind = match (&*group.group_type.to_ascii_lowercase(), protocol) {
        (_, "connect" | "sr") => return None,
        ("share", _) | (_, "share") => GroupKind::Share,
        ("streams", _) | (_, "streams") => GroupKind::Streams,
        ("consumer", _) => GroupKind::Consumer,
        _ => GroupKind::Classic,
    };
    Some(GroupListing {
        name: group.group_id.as_str().into(),
        state: GroupState::parse(&group.group_state),
        kind,
        is_simple: kind == GroupKind::Classic && protocol.is_empty(),
        foreign_protocol: (kind == GroupKind::Classic && is_foreign(protocol))
            .then(|| protocol.into()),
    })
}
