//! Moves a group's commits, or a share group's start offsets.

use std::collections::HashMap;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;

use super::adapter::Kafka;
use super::admin::{Code, CommitRequest, Error, GroupKind, NewCommit, PartitionKey};
use super::context::PollContext;
use super::gaps::Gaps;
use super::groups::{Group, GroupCache};
use super::retry::until_settled;
use super::timeouts::OPTIONAL_WAIT;
use super::{mirror, unlisted};
use crate::broker::{ConsumerPositions, Resolution, Seek, log_seek};
use crate::guard::Approved;
use crate::model::{
    CommitMetadata, Failure, FailureKind, Move, Name, PartitionId, PlanFinding, Position, Scope,
    SeekOperation, SeekTarget,
};

impl Kafka {
    async fn fetch_group(&self, name: &Name, deadline: Instant) -> Result<Group, Failure> {
        let attempt = || self.look_for_group(name, deadline);
        let (mut found, gaps) = until_settled(deadline, attempt, |(_, gaps)| gaps).await?;
        match gaps.failures().into_iter().next() {
            Some(gap) => Err(gap),
            None => found.pop().ok_or_else(|| Failure::other("no broker lists the group")),
        }
    }

    async fn look_for_group(
        &self,
        name: &Name,
        deadline: Instant,
    ) -> Result<(Vec<Group>, Gaps), Failure> {
        let metadata = self.metadata(deadline).await?;
        if mirror::named(&metadata, name) {
            return Err(Failure::refused(format!(
                "{name} is MirrorMaker, whose positions are in Kafka Connect, and not in a group"
            ))
            .then("To copy a window again, use `weir replay --into-connection`."));
        }
        let context = PollContext::new(&self.admin, &metadata, deadline);
        let scope = Scope { consumer: Some(name.clone()), ..Scope::default() };
        let cache = GroupCache::default();
        let found = unlisted::groups(self.unlisted.as_ref(), &context, &scope, &cache).await?;
        Ok((found, context.gaps.into_inner()))
    }
}

#[async_trait]
impl Seek for Kafka {
    async fn consumer_positions(
        &self,
        consumer: &Name,
        _stream: Option<&Name>,
        deadline: Instant,
    ) -> Result<ConsumerPositions, Failure> {
        let group = self.fetch_group(consumer, deadline).await?;
        let commits = group.commits.iter().flatten().flat_map(|(topic, partitions)| {
            let key = |id| (topic.clone(), PartitionId::new(id));
            partitions.iter().filter_map(move |(id, commit)| Some((key(id), commit.as_ref().ok()?)))
        });
        let shared = commits.clone().filter(|_| group.listing.kind == GroupKind::Share);
        Ok(ConsumerPositions {
            consumer: consumer.clone(),
            members: group.members().iter().map(|it| it.member.clone()).collect(),
            never_joined: group.listing.is_simple,
            streams: group.topics().into_iter().cloned().collect(),
            positions: commits.map(|(key, it)| (key, Position::counted(it.offset))).collect(),
            unfinished: shared.map(|(key, it)| (key, it.lag)).collect(),
        })
    }

    async fn resolve(
        &self,
        target: &SeekTarget,
        positions: &ConsumerPositions,
        deadline: Instant,
    ) -> Result<Resolution, Failure> {
        let mut resolution = log_seek::resolve(self, target, positions, deadline).await?;
        let is_shared = !resolution.moves.is_empty()
            && self.fetch_group(&positions.consumer, deadline).await?.listing.kind
                == GroupKind::Share;
        if is_shared {
            resolution.findings.extend(share_findings(&resolution.moves)?);
        }
        Ok(resolution)
    }

    async fn commit(
        &self,
        approved: &Approved,
        deadline: Instant,
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let operation = approved.seek()?;
        // A commit to a group that has just been deleted would create it.
        let Group { coordinator, listing, .. } =
            self.fetch_group(&operation.consumer, deadline).await?;
        let (admin, group) = (&self.admin, &operation.consumer);
        let entries: Vec<_> = operation.moves.iter().map(entry).collect::<Result<_, _>>()?;
        let (mut set, mut removed) = (vec![], vec![]);
        for (step, (key, offset)) in operation.moves.iter().zip(entries.iter().cloned()) {
            let metadata = operation.metadata_after.get(&step.place()).map_or("", String::as_str);
            match offset {
                Some(offset) => set.push(NewCommit { key, offset, metadata }),
                None => removed.push(key),
            }
        }
        tracing::debug!(%group, coordinator, set = set.len(), removed = removed.len(), "committing");
        let mut outcomes = HashMap::new();
        let mut note = |keys: Vec<PartitionKey>, answer: Result<Vec<_>, Error>| match answer {
            Ok(answers) => outcomes.extend(answers),
            Err(error) => outcomes.extend(keys.into_iter().map(|key| (key, Err(error.clone())))),
        };
        if !set.is_empty() {
            let answer = if listing.kind == GroupKind::Share {
                admin.set_share_offsets(coordinator, group, &set, deadline).await
            } else {
                admin.set_commits(coordinator, group, &set, deadline).await
            };
            note(set.into_iter().map(|commit| commit.key).collect(), answer);
        }
        if !removed.is_empty() {
            let answer = admin.remove_commits(coordinator, group, &removed, deadline).await;
            note(removed, answer);
        }
        let outcome = |(key, _): &(PartitionKey, _)| {
            outcomes.remove(key).unwrap_or(Err(Error::TimedOut)).map_err(|error| failure(&error))
        };
        Ok(entries.iter().map(outcome).collect())
    }

    async fn commits_without_joining(
        &self,
        consumer: &Name,
        deadline: Instant,
    ) -> Result<Vec<Timestamp>, Failure> {
        if self.is_event_hubs() || !self.fetch_group(consumer, deadline).await?.listing.is_simple {
            return Ok(vec![]);
        }
        let timeout = deadline.saturating_duration_since(Instant::now()).min(OPTIONAL_WAIT * 2);
        let times = tokio::time::timeout(timeout, self.read_commit_times(consumer, timeout)).await;
        let times = times.ok().and_then(Result::ok);
        times.ok_or_else(|| Failure::other("__consumer_offsets could not be read"))
    }

    async fn commit_metadata(
        &self,
        SeekOperation { consumer, .. }: &SeekOperation,
        deadline: Instant,
    ) -> Result<CommitMetadata, Failure> {
        let Group { coordinator, listing, .. } = self.fetch_group(consumer, deadline).await?;
        let mut metadata = CommitMetadata::new();
        if listing.kind == GroupKind::Share {
            return Ok(metadata);
        }
        let request = [CommitRequest { group: consumer.clone(), partitions: None }];
        for answer in self.admin.commits(coordinator, &request, deadline).await {
            for (topic, commits) in answer.map_err(|error| failure(&error))? {
                let stored =
                    commits.into_iter().filter_map(|it| Some((it.partition, it.metadata?)));
                metadata.extend(stored.map(|(id, text)| (format!("{topic}/{id}"), text.into())));
            }
        }
        Ok(metadata)
    }

    fn keeps_own_checkpoints(&self, consumer: &str) -> bool {
        consumer.starts_with("spark-kafka-")
    }
}

fn share_findings(moves: &[Move]) -> Result<Vec<PlanFinding>, Failure> {
    if let Some(step) = moves.iter().find(|step| step.after.is_none()) {
        let cause = format!("Kafka cannot remove a share group's offset in {} alone", step.place());
        return Err(Failure::refused(cause).then("Seek the group to where it should be."));
    }
    let forgets = "A share group forgets which later records it has finished with, and how often \
        each was delivered. Those records are delivered again, even after an undo.";
    let mut findings = vec![PlanFinding::warning("forgets-deliveries", forgets)];
    if moves.iter().any(|step| step.before.is_none()) {
        let text =
            "It has no offset in some of these partitions, and an undo cannot remove one again.";
        findings.push(PlanFinding::warning("cannot-remove-offset", text));
    }
    Ok(findings)
}

/// A move's partition, and its new offset unless the commit is to be removed.
fn entry(step: &Move) -> Result<(PartitionKey, Option<i64>), Failure> {
    let invalid = || Failure::other(format!("{} has no valid offset", step.place()));
    let offset =
        |text: &String| text.parse().ok().filter(|offset| *offset >= 0).ok_or_else(invalid);
    let partition = step.partition.as_str().parse().map_err(|_| invalid())?;
    Ok(((step.stream.clone(), partition), step.after.as_ref().map(offset).transpose()?))
}

fn failure(error: &Error) -> Failure {
    match error.code() {
        Some(
            Code::UnknownMemberId
            | Code::RebalanceInProgress
            | Code::NonEmptyGroup
            | Code::GroupSubscribedToTopic,
        ) => Failure::refused("a member has joined the group"),
        // The coordinator may have written the commit, and failed only to have it confirmed.
        Some(Code::RequestTimedOut | Code::CoordinatorNotAvailable | Code::NotCoordinator) => {
            let cause =
                format!("the coordinator answered \"{error}\", and may still apply the commit");
            Failure::new(FailureKind::Unreachable, cause)
        }
        _ if error.is_denial() => Failure::new(FailureKind::Denied, error.to_string()).then(
            "Seeking needs Read on the group and its topics, and removing a commit needs Delete.",
        ),
        _ if error.is_unanswered() => {
            Failure::new(FailureKind::Unreachable, "the coordinator did not answer")
        }
        _ => Failure::other(error.to_string()),
    }
}
