//! Finds out whether ACLs cut the lists of groups and topics, which a broker does without a word.

use std::time::Instant;

use super::admin::{Admin, BrokerId, Error, GroupKind, OffsetSpec};
use crate::model::Name;

/// What may be missing from the lists.
#[derive(Clone, Copy, Default)]
pub struct Hidden {
    pub groups: bool,
    pub topics: bool,
}

impl Hidden {
    /// With Describe on the cluster every group is listed, and one that cannot be described is a gap.
    pub async fn find(
        admin: &Admin,
        broker: BrokerId,
        may_describe_cluster: bool,
        deadline: Instant,
    ) -> Result<Self, Error> {
        // Only an ACL for all names allows one that nobody has. Neither call creates anything.
        let name = Name::from(format!("{:016x}-weir-acl-check", fastrand::u64(..)));
        let groups = if may_describe_cluster { &[][..] } else { std::slice::from_ref(&name) };
        let partitions = [(name.clone(), 0)];
        let (mut groups, offsets) = tokio::join!(
            admin.describe_groups(broker, GroupKind::Classic, groups, deadline),
            admin.list_offsets(broker, &partitions, OffsetSpec::End, deadline),
        );
        let is_denied = |error: Option<Error>| match error {
            Some(error) if error.is_unanswered() => Err(error),
            error => Ok(error.is_some_and(|error| error.is_denial())),
        };
        let of_topic = offsets.map_or_else(Some, |mut offsets| offsets.pop()?.1.err());
        let groups = is_denied(groups.pop().and_then(Result::err))?;
        Ok(Self { groups, topics: is_denied(of_topic)? })
    }

    /// A clause on what may be missing, if anything may be.
    pub fn describe(self) -> Option<String> {
        let kinds = match (self.groups, self.topics) {
            (true, true) => "groups and topics",
            (true, false) => "groups",
            (false, true) => "topics",
            (false, false) => return None,
        };
        Some(format!("these credentials may describe only some {kinds}"))
    }
}
