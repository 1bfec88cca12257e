//! Finds the groups, their members and their commits, broker by broker.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use parking_lot::Mutex;

use super::ends;
use super::ffi::{BrokerId, Commit, GroupDescription, GroupListing, GroupState};
use super::round::Round;
use crate::model::{Failure, Name, Scope};

/// Describing costs two requests a group, so the members of a stable one are kept this long.
const MEMBERS_KEPT: Duration = Duration::from_secs(10);
const OFFSETS_TOPIC: &str = "__consumer_offsets";

pub type Commits = BTreeMap<Name, BTreeMap<i32, Result<u64, Name>>>;

pub struct Group {
    pub listing: GroupListing,
    pub coordinator: BrokerId,
    /// `None` for a group that is listed as empty, and so needs no describing.
    pub description: Result<Option<Arc<GroupDescription>>, Name>,
    pub commits: Result<Commits, Name>,
}

#[derive(Default)]
pub struct MemberCache(Mutex<HashMap<Name, (Instant, Arc<GroupDescription>)>>);

/// The broker that lists a group is its coordinator, so nothing has to be looked up.
pub async fn fetch(
    round: &Round<'_>,
    scope: &Scope,
    cache: &MemberCache,
) -> Result<Vec<Group>, Failure> {
    cache.0.lock().retain(|_, (fetched, _)| fetched.elapsed() < MEMBERS_KEPT);
    let listings = list(round, scope).await?;
    let deadline = round.step_deadline();
    let groups = listings.into_values().map(|(coordinator, listing)| async move {
        let (description, commits) = join(
            describe(round, coordinator, &listing, cache, deadline),
            commits(round, coordinator, &listing.name, deadline),
        )
        .await;
        Group { listing, coordinator, description, commits }
    });
    Ok(join_all(groups.collect::<Vec<_>>()).await)
}

async fn list(
    round: &Round<'_>,
    scope: &Scope,
) -> Result<BTreeMap<Name, (BrokerId, GroupListing)>, Failure> {
    let deadline = round.step_deadline();
    let brokers = &round.metadata.brokers;
    round.count_requests(brokers.len());
    let answers = brokers.iter().map(|(id, _)| round.admin.list_groups(*id, deadline));
    let answers = join_all(answers.collect::<Vec<_>>()).await;
    let mut groups = BTreeMap::new();
    let mut causes = vec![];
    for ((broker, _), (listings, error)) in brokers.iter().zip(answers) {
        causes.extend(error.map(|error| round.blame(*broker, &error)));
        let alive = listings.into_iter().filter(|listing| listing.state != GroupState::Dead);
        groups.extend(alive.map(|listing| (listing.name.clone(), (*broker, listing))));
    }
    // No broker lists the groups whose part of the offsets topic is offline.
    let parts = round.metadata.topic(OFFSETS_TOPIC).into_iter().flat_map(|topic| &topic.partitions);
    let offline = parts.filter(|partition| partition.leader.is_none());
    causes.extend(offline.map(|partition| ends::leaderless(round.metadata, partition)));

    if let Some(wanted) = &scope.consumer {
        match groups.remove_entry(wanted) {
            Some(found) => return Ok(BTreeMap::from([found])),
            None if causes.is_empty() => {
                return Err(crate::broker::not_found("group", wanted, groups.keys(), "weir lag"));
            }
            None => groups.clear(),
        }
    }
    for cause in causes {
        round.record_gap(&cause, |missing| missing.group_list = true);
    }
    Ok(groups)
}

async fn describe(
    round: &Round<'_>,
    coordinator: BrokerId,
    listing: &GroupListing,
    cache: &MemberCache,
    deadline: Instant,
) -> Result<Option<Arc<GroupDescription>>, Name> {
    if listing.state != GroupState::Stable && listing.state != GroupState::Unstated {
        cache.0.lock().remove(&listing.name);
    }
    if listing.state == GroupState::Empty {
        return Ok(None);
    }
    if let Some((_, description)) = cache.0.lock().get(&listing.name) {
        return Ok(Some(description.clone()));
    }
    round.count_requests(if listing.protocol == Some("consumer") { 1 } else { 2 });
    match round.admin.describe_group(coordinator, &listing.name, deadline).await {
        Ok(mut description) => {
            description.members.sort_by(|(a, _), (b, _)| (&a.label, &a.id).cmp(&(&b.label, &b.id)));
            let description = Arc::new(description);
            if description.state == GroupState::Stable {
                cache.0.lock().insert(listing.name.clone(), (Instant::now(), description.clone()));
            }
            Ok(Some(description))
        }
        Err(error) => {
            let cause = round.blame(coordinator, &error);
            round.record_gap(&cause, |missing| _ = missing.members_of.insert(listing.name.clone()));
            Err(cause.text)
        }
    }
}

pub async fn commits(
    round: &Round<'_>,
    coordinator: BrokerId,
    group: &Name,
    deadline: Instant,
) -> Result<Commits, Name> {
    let blame = |error| {
        let cause = round.blame(coordinator, &error);
        round.record_gap(&cause, |missing| _ = missing.commits_of.insert(group.clone()));
        cause.text
    };
    round.count_requests(1);
    let mut commits = Commits::new();
    for Commit { topic, partition, offset } in
        round.admin.commits(coordinator, group, deadline).await.map_err(blame)?
    {
        if let Some(offset) = offset.map_err(blame).transpose() {
            commits.entry(topic).or_default().insert(partition, offset);
        }
    }
    Ok(commits)
}
