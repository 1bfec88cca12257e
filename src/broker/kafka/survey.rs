//! The order of a survey's calls.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Instant;

use futures::future::{OptionFuture, join, join_all, join3};
use jiff::Timestamp;

use super::broker_settings::BrokerSettings;
use super::ffi::{GroupState, Isolation, Metadata, OffsetSpec, TopicMetadata};
use super::gaps::Gaps;
use super::glance::Bearings;
use super::groups::{self, Group, OFFSETS_TOPIC};
use super::round::Round;
use super::{Kafka, backlog, ends, layout};
use crate::broker::not_found;
use crate::model::{Failure, FailureKind, PartitionId, Scope, Survey};
use crate::text::human;

/// A survey with its gaps kept apart, for a caller that measures more than it was asked about.
pub struct Measured {
    pub survey: Survey,
    pub gaps: Gaps,
}

impl Measured {
    pub fn whole(self) -> Survey {
        Survey { gaps: self.gaps.failures(), ..self.survey }
    }
}

impl Kafka {
    /// A write asks for its topic to learn whether it is still the one of its plan, which no cache
    /// can tell.
    pub fn expire_details(&self, scope: &Scope) {
        scope.stream.iter().for_each(|topic| self.topic_details.expire(topic));
    }

    pub async fn survey_topics(
        &self,
        scope: &Scope,
        deadline: Instant,
    ) -> Result<Measured, Failure> {
        let metadata = self.metadata(deadline).await?;
        let round = Round::new(&self.admin, &metadata, deadline);
        let survey = self.streams(&round, &topics_in_scope(&metadata, scope)?).await;
        Ok(self.finish(survey, &round))
    }

    pub async fn survey_groups(
        &self,
        scope: &Scope,
        deadline: Instant,
    ) -> Result<Measured, Failure> {
        let metadata = Arc::new(self.metadata(deadline).await?);
        let newer = scope.consumer.is_none().then(|| self.newer_groups(deadline));
        let (measured, newer) =
            join(self.measure_groups(metadata, scope, deadline), OptionFuture::from(newer)).await;
        let (mut measured, groups) = match (measured, &scope.consumer) {
            (Err(missing), Some(name)) if missing.kind == FailureKind::NotFound => {
                return Err(self.explain_missing(name, missing, deadline).await);
            }
            (measured, _) => measured?,
        };
        // With a gap, a group that is missing from the list may be of any kind.
        if let Some(newer) = newer.filter(|_| measured.gaps.is_empty()) {
            measured.survey.notices.extend(self.other_groups_notice(newer, &groups));
        }
        Ok(measured)
    }

    /// Commits are read before ends. The other way round, a busy consumer would seem past the end.
    async fn measure_groups(
        &self,
        metadata: Arc<Metadata>,
        scope: &Scope,
        deadline: Instant,
    ) -> Result<(Measured, Vec<Group>), Failure> {
        let mut topics = topics_in_scope(&metadata, scope)?;
        let mut round = Round::new(&self.admin, &metadata, deadline);
        round.wants_ids = !scope.is_only_look;
        let mut groups = self.groups(&round, scope, &self.members).await?;
        let at = Timestamp::now();
        if scope.consumed_only {
            let mut consumed = self.ever_consumed.lock();
            consumed.extend(groups.iter().flat_map(Group::topics).cloned());
            topics.retain(|topic| consumed.contains(&topic.name));
        }
        let measured = self.backlogs(&round, &mut groups, &topics, scope, at).await;
        let silent = round.silent_brokers();
        *self.bearings.lock() = Bearings { metadata: metadata.clone(), silent };
        Ok((measured, groups))
    }

    /// Measures `topics`, and against them the commits that `groups` had `at` that time.
    pub(super) async fn backlogs(
        &self,
        round: &Round<'_>,
        groups: &mut [Group],
        topics: &[&TopicMetadata],
        scope: &Scope,
        at: Timestamp,
    ) -> Measured {
        let has_stopped = |group: &Group| group.listing.state != GroupState::Stable;
        let settings = (groups.iter().any(has_stopped) && !self.is_event_hubs())
            .then(|| self.broker_settings(round));
        let (streams, settings) =
            join(self.streams(round, topics), OptionFuture::from(settings)).await;
        let mut survey = Survey { at, ..streams };
        recheck_losses(round, groups, &survey).await;
        let cluster = backlog::Cluster {
            words: self.words,
            commit_retention: settings.map(BrokerSettings::commit_retention),
            may_have_transactions: may_have_transactions(round.metadata),
        };
        survey.consumers = groups
            .iter()
            .flat_map(|group| backlog::consumers(group, scope, &survey, &cluster))
            .collect();
        self.apply_known_ages(&mut survey);
        self.finish(survey, round)
    }

    async fn streams(&self, round: &Round<'_>, topics: &[&TopicMetadata]) -> Survey {
        let mut survey = Survey::new(Timestamp::now());
        let partitions: Vec<_> = topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|partition| (&topic.name, partition)))
            .collect();
        let deadline = round.step_deadline();
        let (ends, starts, ()) = join3(
            ends::list(round, &partitions, OffsetSpec::End(Isolation::Uncommitted), deadline),
            ends::list(round, &partitions, OffsetSpec::Start, deadline),
            self.topic_details.refresh(round, topics, deadline),
        )
        .await;
        if self.topic_details.expire_shrunken(topics, &ends) {
            self.topic_details.refresh(round, topics, round.step_deadline()).await;
        }
        let stream = |topic: &&TopicMetadata| {
            let details = self.topic_details.get(&topic.name);
            Arc::new(layout::stream(topic, details.as_deref(), &starts, &ends, self.words))
        };
        survey.streams = topics.iter().map(stream).collect();
        survey
    }

    fn finish(&self, survey: Survey, round: &Round<'_>) -> Measured {
        let mut notices = self.settings.notices.clone();
        notices.extend(absent_brokers(round.metadata));
        let requests = self.traffic.take_requests() as usize;
        Measured { survey: Survey { notices, requests, ..survey }, gaps: round.gaps() }
    }
}

fn topics_in_scope<'a>(
    metadata: &'a Metadata,
    scope: &Scope,
) -> Result<Vec<&'a TopicMetadata>, Failure> {
    let Some(wanted) = &scope.stream else { return Ok(metadata.topics.iter().collect()) };
    let names = metadata.topics.iter().map(|topic| &topic.name);
    let topic = metadata.topic(wanted);
    Ok(vec![topic.ok_or_else(|| not_found("topic", wanted, names, "weir streams"))?])
}

/// The first transaction creates the topic. Where the offsets topic is hidden, it would be too.
fn may_have_transactions(metadata: &Metadata) -> bool {
    metadata.topic("__transaction_state").is_some() || metadata.topic(OFFSETS_TOPIC).is_none()
}

/// Kafka Streams deletes records as soon as it has committed past them, so a start that was read
/// after a commit may have overtaken it. A live group is asked again before that is called a loss.
async fn recheck_losses(round: &Round<'_>, groups: &mut [Group], survey: &Survey) {
    let bounds = |topic: &str, id: i32| {
        let partition = survey.stream(topic)?.partition(&PartitionId::new(id))?;
        Some((partition.start.value()?.count()?, partition.end.value()?.count()?))
    };
    let deadline = round.step_deadline();
    let recheck = async |group: &mut Group| {
        let Ok(commits) = &mut group.commits else { return };
        let mut overtaken = vec![];
        for (topic, partitions) in commits {
            for (id, commit) in partitions {
                if let (Ok(commit), Some((start, end))) = (commit, bounds(topic, *id))
                    && *commit < start
                {
                    overtaken.push((topic, id, commit, end));
                }
            }
        }
        if overtaken.is_empty() {
            return;
        }
        let again =
            groups::commits(round, group.coordinator, &group.listing.name, None, deadline).await;
        for (topic, id, commit, end) in overtaken {
            if let Some(Ok(newer)) = again.as_ref().ok().and_then(|again| again.get(topic)?.get(id))
            {
                *commit = end.min(*newer);
            }
        }
    };
    let live = groups.iter_mut().filter(|group| group.listing.state != GroupState::Empty);
    let mut checks = vec![];
    for group in live {
        checks.push(recheck(group));
    }
    join_all(checks).await;
}

/// A broker that has left the cluster is known only by the replicas that it should hold.
fn absent_brokers(metadata: &Metadata) -> Option<String> {
    let live: HashSet<_> = metadata.brokers.iter().map(|(id, _)| id).collect();
    let mut absent = BTreeSet::new();
    let mut affected = 0_u64;
    for partition in metadata.topics.iter().flat_map(|topic| &topic.partitions) {
        let mut missing = partition.replicas.iter().filter(|id| !live.contains(id)).peekable();
        affected += u64::from(missing.peek().is_some());
        absent.extend(missing.copied());
    }
    let subject = match absent.len() {
        0 => return None,
        1 => format!("broker {} is", human::list(absent, 5)),
        _ => format!("brokers {} are", human::list(absent, 5)),
    };
    Some(format!("{subject} down, with replicas of {}", human::counted(affected, "partition")))
}
