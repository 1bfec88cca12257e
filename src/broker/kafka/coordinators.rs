//! Asks every coordinator for its list, and checks that none is between two brokers.
//!
//! Kafka keeps groups and transactions in two topics, and the leader of a partition is the
//! coordinator of what it holds. While the leadership moves, the old leader has dropped the
//! partition and the new one has not started to load it. Neither then lists what it holds, and
//! neither gives an error. But both refuse to describe a name that belongs there.

use std::collections::BTreeSet;
use std::time::Instant;

use futures::future::{join, join_all};

use super::admin::{BrokerId, Error, GroupKind};
use super::context::PollContext;
use super::gaps::GapCause;
use super::offsets::leaderless;
use crate::model::{Failure, FailureKind, Name};
use crate::net::TtlCache;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// Kafka places a group or a transactional id by Java's hash of its name.
pub fn partition_of(name: &str, partitions: usize) -> usize {
    let hash = name
        .encode_utf16()
        .fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) as usize % partitions.max(1)
}

#[derive(Clone, Copy)]
pub enum Kind {
    Group,
    Transaction,
}

/// The coordinators of one kind.
pub struct Coordinators {
    kind: Kind,
    may_describe_any_name: TtlCache<(), bool>,
}

impl Coordinators {
    pub fn new(kind: Kind) -> Self {
        Self { kind, may_describe_any_name: TtlCache::for_seconds(600) }
    }

    fn topic(&self) -> &'static str {
        match self.kind {
            Kind::Group => OFFSETS_TOPIC,
            Kind::Transaction => TRANSACTIONS_TOPIC,
        }
    }

    /// Zero if the topic is hidden or does not exist yet.
    pub fn partition_count(&self, context: &PollContext<'_>) -> usize {
        context.metadata.topic(self.topic()).map_or(0, |topic| topic.partitions.len())
    }

    /// A cause for each partition that has no leader, and that no broker therefore lists.
    pub fn offline(&self, context: &PollContext<'_>) -> Vec<GapCause> {
        let partitions =
            context.metadata.topic(self.topic()).into_iter().flat_map(|it| &it.partitions);
        let offline = partitions.filter(|partition| partition.leader.is_none());
        offline.map(|partition| leaderless(context.metadata, partition)).collect()
    }

    /// An unused name for each of these partitions, or none if ACLs do not allow describing them.
    pub async fn names_in(
        &self,
        context: &PollContext<'_>,
        mut partitions: BTreeSet<usize>,
    ) -> Vec<Name> {
        if partitions.is_empty() || !self.may_describe_any_name(context).await {
            return vec![];
        }
        let (wanted, count) = (partitions.len(), self.partition_count(context));
        let names = std::iter::repeat_with(unused_name);
        names.filter(|name| partitions.remove(&partition_of(name, count))).take(wanted).collect()
    }

    /// Asks about one name, since each denial is an entry in somebody's audit log.
    async fn may_describe_any_name(&self, context: &PollContext<'_>) -> bool {
        let Some(broker) = context.responsive_broker() else { return false };
        let ask = async {
            let names = [unused_name()];
            match self.describe(context, broker, &names, context.step_deadline()).await.remove(0) {
                Some(error) if error.is_unanswered() => {
                    Err(Failure::new(FailureKind::Unreachable, "no answer"))
                }
                error => Ok(!error.is_some_and(|it| it.is_denial() || it.is_unsupported())),
            }
        };
        self.may_describe_any_name.get((), ask).await.unwrap_or_default()
    }

    /// Each broker's list, and why they are not whole if one of `names` has no coordinator.
    ///
    /// A broker describes the names straight after it lists. Every broker gets every name, since
    /// other implementations place names by another hash.
    pub async fn list<F: Future>(
        &self,
        context: &PollContext<'_>,
        names: &[Name],
        list: impl Fn(BrokerId, Instant) -> F,
    ) -> (Vec<(BrokerId, F::Output)>, Option<GapCause>) {
        let (deadline, brokers) = (context.step_deadline(), &context.metadata.brokers);
        let ask =
            |broker| join(list(broker, deadline), self.describe(context, broker, names, deadline));
        let answers = join_all(Vec::from_iter(brokers.iter().map(|broker| ask(broker.id)))).await;
        let (mut lists, mut refused, mut silence) = (vec![], BTreeSet::from_iter(names), None);
        for (broker, (list, errors)) in brokers.iter().zip(answers) {
            lists.push((broker.id, list));
            for (name, error) in names.iter().zip(errors) {
                match error {
                    Some(error) if error.is_unanswered() => silence = Some((broker.id, error)),
                    Some(error) if error.is_transient() => {}
                    _ => _ = refused.remove(name),
                }
            }
        }
        let cause = (!refused.is_empty()).then(|| match silence {
            Some((broker, error)) => context.cause_of(broker, &error),
            None => {
                GapCause::transient(format!("a partition of {} has no coordinator", self.topic()))
            }
        });
        (lists, cause)
    }

    /// The error for each name, if it has one. Describing a name creates nothing.
    async fn describe(
        &self,
        context: &PollContext<'_>,
        broker: BrokerId,
        names: &[Name],
        deadline: Instant,
    ) -> Vec<Option<Error>> {
        let admin = context.admin;
        match self.kind {
            Kind::Group => {
                let answers = admin.describe_groups(broker, GroupKind::Classic, names, deadline);
                answers.await.into_iter().map(Result::err).collect()
            }
            Kind::Transaction => {
                let answers = admin.find_transactional_ids(broker, names, deadline);
                answers.await.into_iter().map(Result::err).collect()
            }
        }
    }
}

fn unused_name() -> Name {
    format!("{:016x}-weir-coordinator-check", fastrand::u64(..)).into()
}
