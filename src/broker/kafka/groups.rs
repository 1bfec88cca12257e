//! Finds the groups, their members and their commits, broker by broker.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use parking_lot::Mutex;

use super::admin::{
    BrokerId, Code, CommitRequest, GroupDescription, GroupKind, GroupListing, GroupState,
    PartitionKey,
};
use super::context::PollContext;
use super::listing::Lister;
use crate::model::{Failure, Name, Scope};

/// Members and their assignments take many bytes, so those of a stable group are kept this long.
const MEMBERS_TTL: Duration = Duration::from_secs(10);

/// A group's positions, by topic, and then in the order of its partitions.
pub type Commits = BTreeMap<Name, Vec<PartitionCommit>>;
type PartitionCommit = (i32, Result<Commit, Name>);

/// `None` for a group that is listed as empty, and so needs no describing.
type Description = Result<Option<Arc<GroupDescription>>, Name>;

#[derive(Clone, Copy)]
pub struct Commit {
    /// The next offset to be read. For a share group, the first that it has not finished with.
    pub offset: u64,
    /// A share group's own count of what is left.
    pub lag: Option<u64>,
}

pub struct Group {
    pub listing: GroupListing,
    pub coordinator: BrokerId,
    pub description: Description,
    pub commits: Result<Commits, Name>,
}

#[derive(Default)]
pub struct GroupCache {
    lister: Lister,
    members: Mutex<HashMap<Name, (Instant, Arc<GroupDescription>)>>,
}

pub fn commit_on(commits: &[PartitionCommit], partition: i32) -> Option<&Result<Commit, Name>> {
    Some(&commits[commits.binary_search_by_key(&partition, |(id, _)| *id).ok()?].1)
}

/// The broker that lists a group is its coordinator, so nothing has to be looked up.
pub async fn fetch(
    context: &PollContext<'_>,
    scope: &Scope,
    cache: &GroupCache,
) -> Result<Vec<Group>, Failure> {
    let listings = cache.lister.list(context, scope.consumer.as_ref()).await?;
    let wanted = listings.into_values().map(|(coordinator, listing)| (coordinator, listing, None));
    let mut groups = measure(context, wanted.collect(), cache).await;
    // A group with a protocol of its own and no commits only elects a leader, or the like.
    let reads_nothing = |group: &Group| {
        group.listing.foreign_protocol.is_some()
            && group.commits.as_ref().is_ok_and(Commits::is_empty)
    };
    groups.retain(|group| scope.consumer.is_some() || !reads_nothing(group));
    Ok(groups)
}

/// Fetches only the wanted groups, and only their commits on the wanted partitions.
pub async fn fetch_some(
    context: &PollContext<'_>,
    wanted: BTreeMap<&Name, Vec<PartitionKey>>,
    cache: &GroupCache,
) -> Vec<Group> {
    // Only the search for one group by its name can fail.
    let mut listings = cache.lister.list(context, None).await.unwrap_or_default();
    let listed = wanted.into_iter().filter_map(|(name, partitions)| {
        let (coordinator, listing) = listings.remove(name)?;
        Some((coordinator, listing, Some(partitions)))
    });
    measure(context, listed.collect(), cache).await
}

pub async fn measure(
    context: &PollContext<'_>,
    wanted: Vec<(BrokerId, GroupListing, Option<Vec<PartitionKey>>)>,
    cache: &GroupCache,
) -> Vec<Group> {
    cache.members.lock().retain(|_, (fetched, _)| fetched.elapsed() < MEMBERS_TTL);
    let deadline = context.step_deadline();
    let mut batches = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (coordinator, listing, partitions) in wanted {
        let (listings, requests) = batches.entry((coordinator, listing.kind)).or_default();
        requests.push(CommitRequest { group: listing.name.clone(), partitions });
        listings.push(listing);
    }
    let batches =
        batches.into_iter().map(|((coordinator, kind), (listings, requests))| async move {
            let (commits, descriptions) = join(
                commits(context, coordinator, kind, &requests, deadline),
                describe(context, coordinator, kind, &listings, cache, deadline),
            )
            .await;
            let groups = listings.into_iter().zip(descriptions).zip(commits);
            groups.map(move |((listing, description), commits)| Group {
                listing,
                coordinator,
                description,
                commits,
            })
        });
    join_all(Vec::from_iter(batches)).await.into_iter().flatten().collect()
}

async fn describe(
    context: &PollContext<'_>,
    coordinator: BrokerId,
    kind: GroupKind,
    listings: &[GroupListing],
    cache: &GroupCache,
    deadline: Instant,
) -> Vec<Description> {
    let known = |listing: &GroupListing| {
        let mut cache = cache.members.lock();
        if !matches!(listing.state, GroupState::Stable | GroupState::Unstated) {
            cache.remove(&listing.name);
        }
        let cached = cache.get(&listing.name).map(|(_, description)| description.clone());
        (cached.is_some() || listing.state == GroupState::Empty).then_some(cached)
    };
    let known = Vec::from_iter(listings.iter().map(known));
    let due = listings.iter().zip(&known).filter(|(_, known)| known.is_none());
    let due = Vec::from_iter(due.map(|(listing, _)| listing.name.clone()));
    let answers = context.admin.describe_groups(coordinator, kind, &due, deadline).await;

    let mut fetched = due.into_iter().zip(answers).map(|(name, answer)| match answer {
        Ok(description) => {
            let description = Arc::new(description);
            if description.state == GroupState::Stable {
                cache.members.lock().insert(name, (Instant::now(), description.clone()));
            }
            Ok(Some(description))
        }
        Err(error) if error.code() == Some(Code::GroupIdNotFound) => Ok(None),
        // Asking again would not help, so this is not reported as a gap.
        Err(error) if error.is_unsupported() => Err(error.to_string().into()),
        Err(error) => {
            let cause = context.cause_of(coordinator, &error);
            context.missing(&cause).members_of.insert(name);
            Err(cause.text)
        }
    });
    known.into_iter().filter_map(|known| known.map(Ok).or_else(|| fetched.next())).collect()
}

/// One result for each request. The groups are all of this kind, and have this coordinator.
pub async fn commits(
    context: &PollContext<'_>,
    coordinator: BrokerId,
    kind: GroupKind,
    requests: &[CommitRequest],
    deadline: Instant,
) -> Vec<Result<Commits, Name>> {
    let answers = if kind == GroupKind::Share {
        context.admin.share_offsets(coordinator, requests, deadline).await
    } else {
        context.admin.commits(coordinator, requests, deadline).await
    };
    Vec::from_iter(requests.iter().zip(answers).map(|(request, answer)| {
        let record_gap = |error| {
            let cause = context.cause_of(coordinator, &error);
            context.missing(&cause).commits_of.insert(request.group.clone());
            cause.text
        };
        let topics = match answer {
            Err(error) if error.code() == Some(Code::GroupIdNotFound) => vec![],
            answer => answer.map_err(record_gap)?,
        };
        let topics = topics.into_iter().map(|(topic, partitions)| {
            let commits = partitions.into_iter().filter_map(|it| {
                let offset = it.offset.map_err(record_gap).transpose()?;
                Some((it.partition, offset.map(|offset| Commit { offset, lag: it.lag })))
            });
            let mut commits = Vec::from_iter(commits);
            commits.sort_unstable_by_key(|(id, _)| *id);
            (topic, commits)
        });
        Ok(topics.filter(|(_, commits)| !commits.is_empty()).collect())
    }))
}
