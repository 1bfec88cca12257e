//! Lag arithmetic: what a group's commits mean against its topics' starts and ends.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::admin::{GroupDescription, GroupKind, GroupMember, GroupState};
use super::groups::{self, Group};
use crate::model::{
    Backlog, Capability, Consumer, Member, Name, Partition, Parts, Poll, Position, Precision,
    Progress, Reading, Scope, Shape, Unit, Vocabulary,
};
use crate::text::human;

static NOT_PROBED: LazyLock<Name> = LazyLock::new(|| "not measured".into());
static NEVER_COMMITTED: LazyLock<Name> =
    LazyLock::new(|| "never committed, or the commit has expired".into());

/// Many clients commit just before a transaction's marker, and so never get past it.
pub static MAY_BE_A_MARKER: LazyLock<Name> = LazyLock::new(|| {
    "one offset was removed unread, which may have been only a transaction marker".into()
});

static SHARE_WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    parts: Parts::SharedPartitions,
    position: "offset",
    consumer: "share group",
    member: "member",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: Capability::OF_LOG,
    partition_details: &[],
};

/// What is the same for all of a cluster's groups.
pub struct Cluster {
    pub words: &'static Vocabulary,
    /// How long commits are kept, and whether that is only Kafka's default.
    pub commit_retention: Option<(Duration, bool)>,
    pub may_have_transactions: bool,
}

impl Group {
    fn described(&self) -> Option<&GroupDescription> {
        self.description.as_ref().ok()?.as_deref()
    }

    pub fn members(&self) -> &[GroupMember] {
        self.described().map_or(&[], |description| &description.members)
    }

    /// A clause on the members whose partitions are not known, if there are any.
    fn unreadable_assignments(&self) -> Option<Name> {
        let unreadable = self.members().iter().filter(|it| it.assigned.is_none());
        let labels = Vec::from_iter(unreadable.map(|it| &it.member.label));
        let clause = match &self.listing.foreign_protocol {
            _ if labels.is_empty() => return None,
            Some(protocol) => format!("its members speak the protocol \"{protocol}\""),
            None => format!("the assignment of {} cannot be parsed", human::list(labels, 2)),
        };
        Some(format!("{clause}, so who owns each partition is not known").into())
    }

    /// The topics that the group has committed to or is assigned.
    pub fn topics(&self) -> BTreeSet<&Name> {
        let assigned = self.members().iter().flat_map(|it| it.assigned.iter().flatten());
        let assigned = assigned.map(|(topic, _)| topic);
        self.commits.iter().flat_map(|commits| commits.keys()).chain(assigned).collect()
    }

    fn state(&self) -> GroupState {
        self.described().map_or(self.listing.state, |description| description.state)
    }

    /// A share group's offsets do not expire.
    fn commit_retention(&self, cluster: &Cluster) -> Option<(Duration, bool)> {
        cluster.commit_retention.filter(|_| self.listing.kind != GroupKind::Share)
    }

    fn facts(&self, cluster: &Cluster) -> Arc<[(&'static str, Name)]> {
        let state = match self.state() {
            GroupState::Stable => Some("stable"),
            GroupState::Rebalancing => Some("rebalancing"),
            GroupState::NotReady => Some("not ready"),
            GroupState::Empty => Some("empty"),
            GroupState::Dead => Some("dead"),
            GroupState::Unstated => None,
        };
        let assignor = self.described().map(|description| &*description.assignor);
        let coordinator = format!("broker {}", self.coordinator);
        let retention =
            self.commit_retention(cluster).filter(|_| self.state() == GroupState::Empty);
        let retention = retention.map(|(time, is_default)| {
            human::setting(time) + if is_default { ", if Kafka's default" } else { "" }
        });
        let facts = [
            ("state", state),
            ("protocol", Some(self.listing.kind.word())),
            ("assignor", assignor.filter(|name| !name.is_empty())),
            ("coordinator", Some(&coordinator)),
            ("commits kept", retention.as_deref()),
        ];
        facts.into_iter().filter_map(|(label, value)| Some((label, value?.into()))).collect()
    }
}

/// One consumer for each topic of the group that is in scope.
pub fn consumers(group: &Group, scope: &Scope, poll: &Poll, cluster: &Cluster) -> Vec<Consumer> {
    let (described, kind) = (group.members(), group.listing.kind);
    let members: Arc<[Member]> = described.iter().map(|it| it.member.clone()).collect();
    let mut owners: HashMap<&Name, HashMap<i32, usize>> = HashMap::new();
    for (index, member) in described.iter().enumerate() {
        for (topic, partition) in member.assigned.iter().flatten() {
            owners.entry(topic).or_default().insert(*partition, index);
        }
    }
    let is_shared = kind == GroupKind::Share;
    let not_ready = (group.state() == GroupState::NotReady)
        .then(|| "it is not ready: a topic of its topology is missing, or has the wrong number of partitions".into());
    let blank = Consumer {
        members: match &group.description {
            Ok(_) => Reading::exact(members),
            Err(reason) => Reading::Unknown(reason.clone()),
        },
        never_joined: group.listing.is_simple,
        rebalancing: group.state() == GroupState::Rebalancing,
        facts: group.facts(cluster),
        commit_retention: group.commit_retention(cluster).map(|(time, _)| time),
        caveat: not_ready.or_else(|| group.unreadable_assignments()),
        needs_members: matches!(kind, GroupKind::Share | GroupKind::Streams),
        ..Consumer::new(
            group.listing.name.clone(),
            None,
            if is_shared { &SHARE_WORDS } else { cluster.words },
        )
    };
    let topics = group.topics();
    if topics.is_empty() {
        let problem = match &group.commits {
            Err(reason) => format!("its offsets could not be read: {reason}"),
            Ok(_) if scope.stream.is_some() && scope.consumer.is_none() => return vec![],
            Ok(_) if let Some(caveat) = &blank.caveat => {
                format!("it has no committed offsets, and {caveat}")
            }
            Ok(_) => "it has no committed offsets: it never committed, they have expired, or its \
                      topics were deleted"
                .to_owned(),
        };
        return vec![Consumer { problem: Some(problem.into()), ..blank }];
    }
    let on_topic = |topic: &Name| {
        let mut consumer = Consumer { stream: Some(topic.clone()), ..blank.clone() };
        let Some(stream) = poll.stream(topic) else {
            consumer.problem = Some("the topic has been deleted, or is hidden".into());
            return consumer;
        };
        let owners = owners.get(topic);
        // Commits outlive a subscription, and members busy with other topics are no reader of this.
        let left_behind = owners.is_none()
            && !described.is_empty()
            && !consumer.rebalancing
            && consumer.caveat.is_none();
        let cause = left_behind.then(|| {
            consumer.members = Reading::exact(Arc::from([]));
            Name::from("the group has members, but none is assigned this topic")
        });
        let compacted = stream.is_compacted();
        let commits = group.commits.as_ref().map(|commits| commits.get(topic));
        let backlogs = stream.partitions.iter().zip(0..).map(|(partition, id)| {
            let commit = match commits {
                Ok(commits) => {
                    commits.and_then(|commits| groups::commit_on(commits, id)).cloned().transpose()
                }
                Err(reason) => Err(reason.clone()),
            };
            let lag = commit.as_ref().ok().and_then(|commit| commit.as_ref()?.lag);
            let mut backlog = backlog(commit.map(|it| Some(it?.offset)), partition, compacted);
            if is_shared {
                leave_out_finished(&mut backlog, lag);
            }
            if cluster.may_have_transactions && backlog.expired.get() == Some(1) {
                backlog.expired = Reading::Unknown(MAY_BE_A_MARKER.clone());
            }
            backlog.owner =
                owners.and_then(|owners| owners.get(&id)).copied().filter(|_| !is_shared);
            backlog.cause = backlog.cause.or_else(|| cause.clone());
            backlog
        });
        consumer.partitions = backlogs.collect();
        consumer
    };
    topics.into_iter().filter(|topic| scope.has_stream(topic)).map(on_topic).collect()
}

/// A share group finishes records in any order, and its stored start offset trails its progress.
/// So only the broker's own count, `lag`, tells what is left. That includes what has been removed.
fn leave_out_finished(backlog: &mut Backlog, lag: Option<u64>) {
    let Reading::Known(distance, precision) = backlog.messages else { return };
    let was_overtaken = backlog.expired.get() > Some(0);
    match lag {
        Some(0) => {
            (backlog.messages, backlog.expired) = (Reading::exact(0), Reading::exact(0));
            backlog.age = Reading::exact(Duration::ZERO);
        }
        Some(lag) if !was_overtaken => {
            backlog.messages = Reading::Known(lag.min(distance), precision)
        }
        _ => {
            let left = lag.map_or(distance, |lag| lag.min(distance));
            backlog.messages = Reading::exact(left).widened(Precision::AtMost);
            if was_overtaken {
                backlog.expired = match lag {
                    Some(lag) if lag > distance => {
                        Reading::Known(lag - distance, Precision::AtLeast)
                    }
                    _ => Reading::unknown(
                        "the share group may have finished with the removed records",
                    ),
                };
            }
        }
    }
}

fn offset(position: &Reading<Position>) -> Result<u64, Name> {
    let reason = || position.reason().unwrap_or(&NOT_PROBED).clone();
    position.value().and_then(Position::count).ok_or_else(reason)
}

/// `commit` is the next offset to be read.
pub fn backlog(
    commit: Result<Option<u64>, Name>,
    partition: &Partition,
    compacted: bool,
) -> Backlog {
    let mut backlog = Backlog::new(partition.id.clone());
    let at = match &commit {
        Ok(Some(offset)) => Reading::exact(Position::counted(*offset)),
        Ok(None) => Reading::Unknown(NEVER_COMMITTED.clone()),
        Err(reason) => Reading::Unknown(reason.clone()),
    };
    backlog.progress =
        Progress::between(at, partition.start.value().cloned(), partition.end.clone());
    let distances = || {
        let (commit, start, end) = (commit?, offset(&partition.start)?, offset(&partition.end)?);
        match commit {
            // Wherever it would start, a partition that never held a record has none to read.
            None if end == 0 => Ok((0, 0)),
            None => Err(NEVER_COMMITTED.clone()),
            Some(commit) if commit > end => Err(Name::from(format!(
                "the commit at {} is past the end at {}: the topic was recreated or truncated, or \
                 the commit was wrong",
                human::grouped(commit),
                human::grouped(end)
            ))),
            Some(commit) => {
                Ok((end.saturating_sub(commit.max(start)), start.saturating_sub(commit)))
            }
        }
    };
    match distances() {
        Ok((readable, expired)) => {
            let counted = |count| {
                if compacted && count > 0 {
                    Reading::Known(count, Precision::AtMost)
                } else {
                    Reading::exact(count)
                }
            };
            backlog.messages = counted(readable);
            backlog.expired = counted(expired);
            backlog.age = match readable {
                0 => Reading::exact(Duration::ZERO),
                _ => Reading::Unknown(NOT_PROBED.clone()),
            };
        }
        Err(reason) => {
            backlog.messages = Reading::Unknown(reason.clone());
            backlog.expired = Reading::Unknown(reason.clone());
            backlog.age = Reading::Unknown(reason);
        }
    }
    backlog
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::PartitionId;

    fn measured(commit: Option<u64>, start: u64, end: u64, compacted: bool) -> Backlog {
        let partition = Partition {
            id: PartitionId::new(0),
            start: Reading::exact(Position::counted(start)),
            end: Reading::exact(Position::counted(end)),
            details: vec![],
            warning: None,
            lineage: None,
        };
        backlog(Ok(commit), &partition, compacted)
    }

    #[test]
    fn each_kind_of_commit_is_what_it_is() {
        // commit, start, end -> readable, expired
        let cases = [
            (Some(40), 0, 100, Some(60), Some(0)),
            (Some(100), 0, 100, Some(0), Some(0)),
            (Some(10), 30, 100, Some(70), Some(20)),
            (Some(10), 100, 100, Some(0), Some(90)),
            (Some(101), 0, 100, None, None),
            (None, 0, 100, None, None),
            (None, 100, 100, None, None),
            (None, 0, 0, Some(0), Some(0)),
        ];
        for (commit, start, end, readable, expired) in cases {
            let backlog = measured(commit, start, end, false);
            let found = (backlog.messages.get(), backlog.expired.get());
            assert_eq!(found, (readable, expired), "{commit:?} in {start}..{end}");
            assert_eq!(backlog.age.get().is_some(), readable == Some(0));
        }
    }

    #[test]
    fn a_share_groups_backlog_is_exact_only_by_the_brokers_count() {
        let at_most = |count| Reading::Known(count, Precision::AtMost);
        // The log's start and the broker's count -> what is left, and what is lost
        for (start, lag, left, lost) in [
            (0, Some(45), Reading::exact(45), Some(0)),
            (0, Some(0), Reading::exact(0), Some(0)),
            (0, None, at_most(60), Some(0)),
            (100, Some(0), Reading::exact(0), Some(0)),
            (70, Some(10), at_most(10), None),
            (70, Some(45), at_most(30), Some(15)),
            (70, None, at_most(30), None),
        ] {
            let mut backlog = measured(Some(40), start, 100, false);
            leave_out_finished(&mut backlog, lag);
            assert_eq!((backlog.expired.get(), backlog.messages), (lost, left), "{start}, {lag:?}");
        }
    }

    #[test]
    fn compaction_makes_a_distance_an_upper_bound() {
        assert_eq!(measured(Some(1), 0, 9, true).messages, Reading::Known(8, Precision::AtMost));
    }
}
