//! The order of a poll's calls. There are four steps, however many groups there are:
//!
//! 1. Metadata for all topics.
//! 2. Each broker lists its groups. That gives every coordinator, and shows which brokers do not
//!    answer. Those are not asked again in this poll. `listing` may ask twice.
//! 3. Each coordinator gives its groups' commits, and the members of those that are not empty.
//!    MirrorMaker's positions are read beside them.
//! 4. Starts and ends. They come after the commits, or a busy consumer would seem past the end.
//!
//! What else is known of the cluster is fetched beside the last three.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use futures::future::{OptionFuture, join, join_all, join3};
use jiff::Timestamp;

use super::adapter::Kafka;
use super::admin::{CommitRequest, GroupState, Metadata, OffsetSpec, TopicMetadata};
use super::broker_settings::BrokerSettings;
use super::cluster_facts::{ClusterFacts, Extent};
use super::context::{CachedMetadata, PollContext};
use super::coordinators::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use super::gaps::Gaps;
use super::groups::{self, Group};
use super::mirror::{self, Mirror, Sources};
use super::retry::until_settled;
use super::timeouts::OPTIONAL_WAIT;
use super::{backlog, brokers, layout, offsets, unlisted};
use crate::broker::not_found;
use crate::model::{Failure, Name, PartitionId, Poll, Scope, Stream};

/// A poll with its gaps kept apart, for a caller that measures more than it was asked about.
pub struct RawPoll {
    pub poll: Poll,
    pub gaps: Gaps,
}

impl RawPoll {
    pub fn into_poll(self) -> Poll {
        Poll {
            gaps: self.gaps.failures(),
            gaps_hide_no_row: self.gaps.are_only_in_partitions(),
            ..self.poll
        }
    }
}

impl Kafka {
    pub async fn poll_topics(&self, scope: &Scope, deadline: Instant) -> Result<RawPoll, Failure> {
        let attempt = || self.poll_topics_once(scope, deadline);
        Ok(self.with_request_count(until_settled(deadline, attempt, |it| &it.gaps).await?))
    }

    pub async fn poll_groups(&self, scope: &Scope, deadline: Instant) -> Result<RawPoll, Failure> {
        let attempt = || self.poll_groups_once(scope, deadline);
        Ok(self.with_request_count(until_settled(deadline, attempt, |it| &it.gaps).await?))
    }

    /// The request budget pays for every attempt.
    pub fn with_request_count(&self, mut measured: RawPoll) -> RawPoll {
        let requests = self.traffic.take_requests() as usize;
        tracing::debug!(topics = measured.poll.streams.len(), requests, "polled Kafka");
        measured.poll.requests = requests;
        measured
    }

    async fn poll_topics_once(&self, scope: &Scope, deadline: Instant) -> Result<RawPoll, Failure> {
        let metadata = self.metadata(deadline).await?;
        let context = PollContext::new(&self.admin, &metadata, deadline);
        let poll = self.streams(&context, &topics_in_scope(&metadata, scope)?, scope).await;
        Ok(self.finish(poll, &context))
    }

    async fn poll_groups_once(&self, scope: &Scope, deadline: Instant) -> Result<RawPoll, Failure> {
        let metadata = Arc::new(self.metadata(deadline).await?);
        let context = PollContext::new(&self.admin, &metadata, deadline);
        // Event Hubs makes up its one broker, and a narrow poll needs the brokers only as a cause.
        let is_whole = scope.consumer.is_none() && scope.stream.is_none();
        let is_degraded = brokers::under_replicated(&metadata).next().is_some()
            || brokers::absent(&metadata).is_some();
        let facts = ((is_whole || is_degraded) && !self.is_event_hubs())
            .then(|| self.cluster_facts(&context, scope, deadline));
        let (measured, facts) =
            join(self.measure_groups(&context, scope), OptionFuture::from(facts)).await;
        let (mut measured, silent) = (measured?, context.unresponsive.lock().clone());
        if let Some(facts) = facts {
            let poll = &mut measured.poll;
            let acl_notice = facts.acl_notice();
            let may_lack_consumers = acl_notice.is_some() || measured.gaps.hide_consumers();
            poll.notices.extend(acl_notice);
            let min_in_sync = &|topic: &Name| self.topic_details.min_in_sync(topic);
            let observed = brokers::Observed {
                facts,
                silent: silent.clone(),
                min_in_sync,
                consumers: &poll.consumers,
                may_lack_consumers,
            };
            poll.brokers = Some(Arc::new(brokers::cluster(&metadata, observed)));
        }
        *self.cached_metadata.lock() =
            CachedMetadata { metadata: metadata.clone(), unresponsive: silent };
        Ok(measured)
    }

    async fn cluster_facts(
        &self,
        context: &PollContext<'_>,
        scope: &Scope,
        deadline: Instant,
    ) -> ClusterFacts {
        let extent = if scope.consumed_only { Extent::Trouble } else { Extent::Everything };
        let topics = Vec::from_iter(brokers::under_replicated(context.metadata));
        let settings_deadline = context.step_deadline().min(Instant::now() + OPTIONAL_WAIT);
        let settings = self.topic_details.refresh(context, &topics, settings_deadline);
        join(self.cluster_facts.get(context.metadata, extent, deadline), settings).await.0
    }

    async fn measure_groups(
        &self,
        context: &PollContext<'_>,
        scope: &Scope,
    ) -> Result<RawPoll, Failure> {
        let mut topics = topics_in_scope(context.metadata, scope)?;
        let groups = async {
            match &scope.consumer {
                Some(name) if mirror::named(context.metadata, name) => Ok(vec![]),
                _ => unlisted::groups(self.unlisted.as_ref(), context, scope, &self.groups).await,
            }
        };
        let (groups, mirrors) = join(groups, self.mirrors(context, scope)).await;
        let (mut groups, at) = (groups?, Timestamp::now());
        if scope.consumed_only {
            let mut consumed = self.ever_consumed.lock();
            consumed.extend(groups.iter().flat_map(Group::topics).cloned());
            consumed.extend(mirrors.iter().flat_map(Mirror::topics).cloned());
            topics.retain(|topic| consumed.contains(&topic.name));
        }
        Ok(self.backlogs(context, &mut groups, &mirrors, &topics, scope, at).await)
    }

    /// Measures `topics`, and the commits of `groups` against them. `at` is when those were read.
    pub async fn backlogs(
        &self,
        context: &PollContext<'_>,
        groups: &mut [Group],
        mirrors: &[Mirror],
        topics: &[&TopicMetadata],
        scope: &Scope,
        at: Timestamp,
    ) -> RawPoll {
        let has_stopped = |group: &Group| group.listing.state != GroupState::Stable;
        let settings = (groups.iter().any(has_stopped) && !self.is_event_hubs()).then(|| {
            BrokerSettings::fetch(context, &self.topic_details.admin, &self.broker_settings)
        });
        let (streams, settings) =
            join(self.streams(context, topics, scope), OptionFuture::from(settings)).await;
        let mut poll = Poll { at, ..streams };
        recheck_losses(context, groups, &poll).await;
        let cluster = backlog::Cluster {
            words: self.words,
            commit_retention: settings.map(BrokerSettings::commit_retention),
            may_have_transactions: may_have_transactions(context.metadata),
        };
        poll.consumers = groups
            .iter()
            .flat_map(|group| backlog::consumers(group, scope, &poll, &cluster))
            .collect();
        mirrors.iter().for_each(|mirror| mirror.add_to(&mut poll, context.metadata, scope));
        self.apply_known_ages(&mut poll);
        self.finish(poll, context)
    }

    async fn streams(
        &self,
        context: &PollContext<'_>,
        topics: &[&TopicMetadata],
        scope: &Scope,
    ) -> Poll {
        let mut poll = Poll::new(Timestamp::now());

        let deadline = context.step_deadline();
        let (ends, starts, ()) = join3(
            offsets::list(context, topics, OffsetSpec::End, deadline),
            offsets::list(context, topics, OffsetSpec::Start, deadline),
            self.topic_details.refresh(context, topics, deadline),
        )
        .await;
        let sources = Sources::of(context.metadata.topics.iter().map(|topic| &topic.name));
        let stream = |topic: &&TopicMetadata| {
            let details = self.topic_details.get(&topic.name);
            let stream = layout::stream(topic, details.as_deref(), &starts, &ends, self.words);
            Arc::new(Stream { mirrored_from: sources.of_topic(&topic.name), ..stream })
        };
        poll.streams = topics.iter().map(stream).collect();
        if scope.stream.is_none() {
            drop_deleted_topics(context, &mut poll).await;
        }
        poll
    }

    fn finish(&self, mut poll: Poll, context: &PollContext<'_>) -> RawPoll {
        let mut notices = self.settings.notices.clone();
        notices.extend(brokers::absent(context.metadata));
        notices.append(&mut poll.notices);
        RawPoll { poll: Poll { notices, ..poll }, gaps: context.gaps.lock().clone() }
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

/// A topic that was deleted after the metadata was read is gone, and so is no gap.
async fn drop_deleted_topics(context: &PollContext<'_>, poll: &mut Poll) {
    let misplaced = Vec::from_iter(context.misplaced.lock().iter().cloned());
    if misplaced.is_empty() {
        return;
    }
    let deadline = context.step_deadline().min(Instant::now() + OPTIONAL_WAIT);
    let Ok(fresh) = context.admin.metadata(Some(&misplaced), deadline).await else { return };
    let exists =
        |topic: &Name| misplaced.binary_search(topic).is_err() || fresh.topic(topic).is_some();
    poll.streams.retain(|stream| exists(&stream.name));
    let mut gaps = context.gaps.lock();
    *gaps = std::mem::take(&mut *gaps).only_in(exists);
}

/// The first transaction creates its state topic. If the offsets topic is hidden, that one is too.
fn may_have_transactions(metadata: &Metadata) -> bool {
    metadata.topic(TRANSACTIONS_TOPIC).is_some() || metadata.topic(OFFSETS_TOPIC).is_none()
}

/// Kafka Streams deletes records as soon as it has committed past them, so a start that was read
/// after a commit may have overtaken it. A live group is asked again before that is called a loss.
async fn recheck_losses(context: &PollContext<'_>, groups: &mut [Group], poll: &Poll) {
    let bounds = |topic: &str, id: i32| {
        let partition = poll.stream(topic)?.partition(&PartitionId::new(id))?;
        Some((partition.start.value()?.count()?, partition.end.value()?.count()?))
    };
    let is_overtaken = |group: &Group| {
        let topics = group.commits.iter().flatten();
        let mut commits =
            topics.flat_map(|(topic, commits)| commits.iter().map(move |it| (topic, it)));
        commits.any(|(topic, (id, commit))| {
            commit
                .as_ref()
                .is_ok_and(|it| bounds(topic, *id).is_some_and(|(start, _)| it.offset < start))
        })
    };
    let mut batches = BTreeMap::<_, Vec<&mut Group>>::new();
    for group in groups {
        if group.listing.state != GroupState::Empty && is_overtaken(group) {
            batches.entry((group.coordinator, group.listing.kind)).or_default().push(group);
        }
    }
    let deadline = context.step_deadline();
    let checks = batches.into_iter().map(|((coordinator, kind), groups)| async move {
        let names = groups.iter().map(|group| group.listing.name.clone());
        let requests = Vec::from_iter(names.map(|group| CommitRequest { group, partitions: None }));
        let answers = groups::commits(context, coordinator, kind, &requests, deadline).await;
        for (group, again) in groups.into_iter().zip(answers) {
            let (Ok(commits), Ok(again)) = (&mut group.commits, again) else { continue };
            for (topic, partitions) in commits {
                for (id, commit) in partitions {
                    if let (Ok(commit), Some((start, end))) = (commit, bounds(topic, *id))
                        && commit.offset < start
                        && let Some(Ok(newer)) =
                            again.get(topic).and_then(|it| groups::commit_on(it, *id))
                    {
                        *commit = groups::Commit { offset: end.min(newer.offset), ..*newer };
                    }
                }
            }
        }
    });
    join_all(Vec::from_iter(checks)).await;
}
