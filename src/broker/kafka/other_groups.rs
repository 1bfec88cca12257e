//! Finds the share groups and Streams-protocol groups, so as to say that they are not measured.

use std::collections::HashSet;
use std::time::Instant;

use super::groups::Group;
use super::{Kafka, OPTIONAL_WAIT};
use crate::model::{Failure, Name};
use crate::text::human;

const THEIR_TOOLS: &str = "kafka-share-groups.sh or kafka-streams-groups.sh shows its lag.";

impl Kafka {
    /// Every group that is not a classic one. `None` if the brokers did not all say.
    pub(super) async fn newer_groups(&self, deadline: Instant) -> Option<Vec<Name>> {
        if self.is_event_hubs() {
            return Some(vec![]);
        }
        let ask = async {
            let (admin, deadline) =
                (self.admin.clone(), deadline.min(Instant::now() + OPTIONAL_WAIT));
            let answer = tokio::task::spawn_blocking(move || admin.newer_groups(deadline)).await;
            Ok(answer.ok().and_then(Result::ok))
        };
        self.newer_groups.get((), ask).await.ok().flatten()
    }

    /// `newer` is from [`Self::newer_groups`], and `measured` is every group that weir can list.
    pub(super) fn other_groups_notice(
        &self,
        newer: Option<Vec<Name>>,
        measured: &[Group],
    ) -> Option<String> {
        let Some(mut others) = newer else {
            return Some("any share or Streams-protocol groups are not shown".to_owned());
        };
        // A group that was listed once is of a kind that is measured, even if it has gone since.
        let mut listed = self.consumer_protocol_groups.lock();
        listed.extend(measured.iter().map(|group| group.listing.name.clone()));
        let newer = HashSet::<&Name>::from_iter(&others);
        listed.retain(|name| newer.contains(name));
        others.retain(|name| !listed.contains(name));
        others.sort();
        let count = human::counted(others.len(), "share or Streams group");
        (!others.is_empty()).then(|| format!("{count} not shown: {}", human::list(&others, 3)))
    }

    /// In place of "there is no group", for one of these kinds.
    pub(super) async fn explain_missing(
        &self,
        name: &Name,
        missing: Failure,
        deadline: Instant,
    ) -> Failure {
        if self.newer_groups(deadline).await.is_some_and(|newer| newer.contains(name)) {
            let cause =
                format!("{name} is a share or Streams-protocol group, which weir cannot measure");
            return Failure::other(cause).then(THEIR_TOOLS);
        }
        missing
    }
}
