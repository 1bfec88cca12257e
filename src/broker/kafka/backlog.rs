//! Lag arithmetic: what a group's commits mean against its topics' starts and ends.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::ffi::{GroupDescription, GroupState};
use super::groups::Group;
use crate::model::{
    Backlog, Consumer, Member, Name, Partition, Position, Precision, Reading, Scope, Survey,
    Vocabulary,
};
use crate::text::human;

static NOT_PROBED: LazyLock<Name> = LazyLock::new(|| "not measured".into());
static NEVER_COMMITTED: LazyLock<Name> =
    LazyLock::new(|| "never committed, or the commit has expired".into());

/// Many clients commit just before a transaction's marker, and so never get past it.
pub static MAY_BE_A_MARKER: LazyLock<Name> = LazyLock::new(|| {
    "one offset was removed unread, which may have been only a transaction marker".into()
});

/// What is the same for all of a cluster's groups.
pub struct Cluster {
    pub words: &'static Vocabulary,
    /// With whether it is only Kafka's default.
    pub commit_retention: Option<(Duration, bool)>,
    pub may_have_transactions: bool,
}

impl Group {
    fn described(&self) -> Option<&GroupDescription> {
        self.description.as_ref().ok()?.as_deref()
    }

    /// Those that it has committed to or is assigned.
    pub fn topics(&self) -> BTreeSet<&Name> {
        let members = self.described().into_iter().flat_map(|description| &description.members);
        let assigned = members.flat_map(|(_, assigned)| assigned).map(|(topic, _)| topic);
        self.commits.iter().flat_map(|commits| commits.keys()).chain(assigned).collect()
    }

    fn state(&self) -> GroupState {
        self.described().map_or(self.listing.state, |description| description.state)
    }

    fn facts(&self, cluster: &Cluster) -> Arc<[(&'static str, Name)]> {
        let state = match self.state() {
            GroupState::Stable => Some("stable"),
            GroupState::Rebalancing => Some("rebalancing"),
            GroupState::Empty => Some("empty"),
            GroupState::Dead => Some("dead"),
            GroupState::Unstated => None,
        };
        let assignor = self.described().map(|description| &*description.assignor);
        let coordinator = format!("broker {}", self.coordinator);
        let retention = cluster.commit_retention.filter(|_| self.state() == GroupState::Empty);
        let retention = retention.map(|(time, is_default)| {
            human::setting(time) + if is_default { ", if Kafka's default" } else { "" }
        });
        let facts = [
            ("state", state),
            ("protocol", self.listing.protocol),
            ("assignor", assignor.filter(|name| !name.is_empty())),
            ("coordinator", Some(&coordinator)),
            ("commits kept", retention.as_deref()),
        ];
        facts.into_iter().filter_map(|(label, value)| Some((label, value?.into()))).collect()
    }
}

/// One consumer for each topic of the group that is in scope.
pub fn consumers(
    group: &Group,
    scope: &Scope,
    survey: &Survey,
    cluster: &Cluster,
) -> Vec<Consumer> {
    let described = group.described().map_or(&[][..], |description| &description.members);
    let members: Arc<[Member]> = described.iter().map(|(member, _)| member.clone()).collect();
    let mut owners: HashMap<&Name, HashMap<i32, usize>> = HashMap::new();
    for (index, (_, assigned)) in described.iter().enumerate() {
        for (topic, partition) in assigned {
            owners.entry(topic).or_default().insert(*partition, index);
        }
    }
    let blank = Consumer {
        members: match &group.description {
            Ok(_) => Reading::exact(members),
            Err(reason) => Reading::Unknown(reason.clone()),
        },
        rebalancing: group.state() == GroupState::Rebalancing,
        facts: group.facts(cluster),
        commit_retention: cluster.commit_retention.map(|(time, _)| time),
        ..Consumer::new(group.listing.name.clone(), None, cluster.words)
    };
    let topics = group.topics();
    if topics.is_empty() {
        let problem = match &group.commits {
            Err(reason) => format!("its offsets could not be read: {reason}"),
            Ok(_) if scope.stream.is_some() && scope.consumer.is_none() => return vec![],
            Ok(_) => "it has no committed offsets: it never committed, they have expired, or its \
                      topics were deleted"
                .to_owned(),
        };
        return vec![Consumer { problem: Some(problem.into()), ..blank }];
    }
    let on_topic = |topic: &Name| {
        let mut consumer = Consumer { stream: Some(topic.clone()), ..blank.clone() };
        let Some(stream) = survey.stream(topic) else {
            consumer.problem = Some("the topic has been deleted, or is hidden".into());
            return consumer;
        };
        let owners = owners.get(topic);
        // Commits outlive a subscription, and members busy with other topics are no reader of this.
        let left_behind = owners.is_none() && !described.is_empty() && !consumer.rebalancing;
        let cause = left_behind.then(|| {
            consumer.members = Reading::exact(Arc::from([]));
            Name::from("the group has members, but none is assigned this topic")
        });
        let compacted = stream.is_compacted();
        let commits = group.commits.as_ref().map(|commits| commits.get(topic));
        let backlogs = stream.partitions.iter().zip(0..).map(|(partition, id)| {
            let commit = match commits {
                Ok(commits) => commits.and_then(|commits| commits.get(&id)).cloned().transpose(),
                Err(reason) => Err(reason.clone()),
            };
            let mut backlog = backlog(commit, partition, compacted);
            if cluster.may_have_transactions && backlog.expired.get() == Some(1) {
                backlog.expired = Reading::Unknown(MAY_BE_A_MARKER.clone());
            }
            backlog.owner = owners.and_then(|owners| owners.get(&id)).copied();
            backlog.cause = backlog.cause.or_else(|| cause.clone());
            backlog
        });
        consumer.partitions = backlogs.collect();
        consumer
    };
    topics.into_iter().filter(|topic| scope.has_stream(topic)).map(on_topic).collect()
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
    backlog.start = partition.start.value().cloned();
    backlog.end = partition.end.clone();
    backlog.position = match &commit {
        Ok(Some(offset)) => Reading::exact(Position::counted(*offset)),
        Ok(None) => Reading::Unknown(NEVER_COMMITTED.clone()),
        Err(reason) => Reading::Unknown(reason.clone()),
    };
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
            let counted = |count| match compacted && count > 0 {
                true => Reading::Known(count, Precision::AtMost),
                false => Reading::exact(count),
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
    fn compaction_makes_a_distance_an_upper_bound() {
        assert_eq!(measured(Some(1), 0, 9, true).messages, Reading::Known(8, Precision::AtMost));
    }
}
