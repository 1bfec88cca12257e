//! Finds the groups that Event Hubs leaves out of its list while they have no members.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::admin::{GroupKind, GroupListing, GroupState};
use super::context::PollContext;
use super::groups::{self, Group, GroupCache};
use super::offsets::keys_of;
use crate::model::{Failure, FailureKind, Name, Scope};

pub struct Unlisted {
    /// The groups that the config names.
    pub configured: BTreeSet<Name>,
    /// Groups that were listed earlier. Each stays for as long as it has commits.
    pub seen: Mutex<BTreeSet<Name>>,
}

/// The listed groups, and on Event Hubs the unlisted ones too.
pub async fn groups(
    unlisted: Option<&Unlisted>,
    context: &PollContext<'_>,
    scope: &Scope,
    cache: &GroupCache,
) -> Result<Vec<Group>, Failure> {
    let listed = groups::fetch(context, scope, cache).await;
    let Some((Unlisted { configured, seen }, broker)) = unlisted.zip(context.responsive_broker())
    else {
        return listed;
    };
    let (mut groups, missing) = match listed {
        Ok(groups) => (groups, None),
        Err(failure) if failure.kind == FailureKind::NotFound => (vec![], Some(failure)),
        Err(failure) => return Err(failure),
    };
    let mut names = match &scope.consumer {
        Some(name) => BTreeSet::from([name.clone()]),
        None => configured | &seen.lock(),
    };
    groups.iter().for_each(|group| _ = names.remove(&group.listing.name));

    // A namespace shows one broker, which answers only for the partitions that it is asked about.
    let partitions = keys_of(&context.metadata.topics);
    // Only a list that is whole shows a group to have no members.
    let is_whole = context.gaps.lock().is_empty();
    let state = if is_whole { GroupState::Empty } else { GroupState::Unstated };
    let wanted = names.iter().filter(|_| !partitions.is_empty()).map(|name| {
        let listing = GroupListing {
            name: name.clone(),
            state,
            kind: GroupKind::Classic,
            is_simple: false,
            foreign_protocol: None,
        };
        (broker, listing, Some(partitions.clone()))
    });
    let found = groups::measure(context, wanted.collect(), cache).await.into_iter();
    groups.extend(found.filter(|group| {
        configured.contains(&group.listing.name)
            || !group.commits.as_ref().is_ok_and(|it| it.is_empty())
    }));
    if scope.consumer.is_none() {
        *seen.lock() = groups.iter().map(|group| group.listing.name.clone()).collect();
    }
    missing.filter(|_| groups.is_empty()).map_or(Ok(groups), Err)
}
