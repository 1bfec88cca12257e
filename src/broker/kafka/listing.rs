//! Lists the groups on every broker, and checks that no part of the offsets topic was left out.
//!
//! While a part moves, its old coordinator has dropped it and the new one has not started to load
//! it. Neither then lists its groups, and neither gives an error.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures::future::{join, join_all};
use parking_lot::Mutex;

use super::admin::{BrokerId, Error, GroupKind, GroupListing, GroupState};
use super::context::PollContext;
use super::gaps::GapCause;
use super::offsets::leaderless;
use super::offsets_topic::{OFFSETS_TOPIC, partition_of};
use crate::broker::not_found;
use crate::model::{Failure, Name};
use crate::net::TtlCache;

/// Each group with the broker that listed it, which is its coordinator.
pub type Listings = BTreeMap<Name, (BrokerId, GroupListing)>;

pub struct Lister {
    /// The parts of the offsets topic that were checked, and have had no group since.
    empty_parts: Mutex<BTreeSet<usize>>,
    may_describe_any_group: TtlCache<(), bool>,
}

impl Default for Lister {
    fn default() -> Self {
        Self { empty_parts: Mutex::default(), may_describe_any_group: TtlCache::for_seconds(600) }
    }
}

/// What the brokers have answered.
#[derive(Default)]
struct Answers {
    groups: Listings,
    /// Why some groups may be missing.
    causes: Vec<GapCause>,
}

impl Lister {
    /// Fails only if there is surely no group called `wanted`.
    pub async fn list(
        &self,
        context: &PollContext<'_>,
        wanted: Option<&Name>,
    ) -> Result<Listings, Failure> {
        let mut answers = Answers::default();
        answers.ask(context, vec![]).await;
        let parts = context.metadata.topic(OFFSETS_TOPIC).map_or(&[][..], |it| &it.partitions);
        let offline = parts.iter().filter(|part| part.leader.is_none());
        answers.causes.extend(offline.map(|part| leaderless(context.metadata, part)));
        if answers.causes.is_empty() && wanted.is_none_or(|it| !answers.groups.contains_key(it)) {
            self.check_empty_parts(context, parts.len(), &mut answers).await;
        }

        let Answers { mut groups, causes } = answers;
        if let Some(wanted) = wanted {
            match groups.remove_entry(wanted) {
                Some(found) => return Ok(BTreeMap::from([found])),
                None if causes.is_empty() => {
                    return Err(not_found("group", wanted, groups.keys(), "weir lag"));
                }
                None => groups.clear(),
            }
        }
        for cause in causes {
            context.missing(&cause).group_list = true;
        }
        Ok(groups)
    }

    /// A part that gave a group was listed whole. For each other part, some broker must say that it
    /// is the coordinator.
    async fn check_empty_parts(
        &self,
        context: &PollContext<'_>,
        count: usize,
        answers: &mut Answers,
    ) {
        let unchecked = &empty_parts(&answers.groups, count) - &self.empty_parts.lock();
        if !unchecked.is_empty() && self.may_describe_any_group(context).await {
            answers.ask(context, names_in(unchecked, count)).await;
        }
        if answers.causes.is_empty() {
            *self.empty_parts.lock() = empty_parts(&answers.groups, count);
        }
    }

    /// Asks about one name, since each denial is an entry in somebody's audit log.
    async fn may_describe_any_group(&self, context: &PollContext<'_>) -> bool {
        let Some(broker) = context.responsive_broker() else { return false };
        let ask = async {
            let errors = describe(context, broker, &[unused_name()], context.step_deadline()).await;
            Ok(!errors.iter().flatten().any(|it| it.is_denial() || it.is_unsupported()))
        };
        self.may_describe_any_group.get((), ask).await.unwrap_or_default()
    }
}

impl Answers {
    /// Each broker lists its groups, and then at once describes `names`. Every broker gets every
    /// name, since other implementations place groups by another hash.
    async fn ask(&mut self, context: &PollContext<'_>, names: Vec<Name>) {
        let (deadline, brokers) = (context.step_deadline(), &context.metadata.brokers);
        let ask = async |broker| {
            if context.is_unresponsive(broker) {
                return ((vec![], Some(Error::TimedOut)), vec![]);
            }
            let list = context.admin.list_groups(broker, deadline);
            join(list, describe(context, broker, &names, deadline)).await
        };
        let answers = join_all(Vec::from_iter(brokers.iter().map(|broker| ask(broker.id)))).await;
        let mut without_coordinator = BTreeSet::from_iter(&names);
        for (broker, ((listings, error), described)) in brokers.iter().zip(answers) {
            let alive = listings.into_iter().filter(|listing| listing.state != GroupState::Dead);
            self.groups.extend(alive.map(|listing| (listing.name.clone(), (broker.id, listing))));
            let unanswered = described.iter().flatten().find(|error| error.is_unanswered());
            let error = error.as_ref().or(unanswered);
            self.causes.extend(error.map(|error| context.cause_of(broker.id, error)));
            for (name, error) in names.iter().zip(described) {
                if !error.is_some_and(|error| error.is_transient()) {
                    without_coordinator.remove(name);
                }
            }
        }
        if self.causes.is_empty() && !without_coordinator.is_empty() {
            let text = format!("a part of {OFFSETS_TOPIC} has no coordinator");
            self.causes.push(GapCause::transient(text));
        }
    }
}

/// The error for each name, if it has one. Describing a group does not create it.
async fn describe(
    context: &PollContext<'_>,
    broker: BrokerId,
    names: &[Name],
    deadline: Instant,
) -> Vec<Option<Error>> {
    let answers = context.admin.describe_groups(broker, GroupKind::Classic, names, deadline).await;
    answers.into_iter().map(Result::err).collect()
}

fn empty_parts(groups: &Listings, count: usize) -> BTreeSet<usize> {
    let mut parts = BTreeSet::from_iter(0..count);
    groups.keys().for_each(|name| _ = parts.remove(&partition_of(name, count)));
    parts
}

fn unused_name() -> Name {
    format!("{:016x}-weir-coordinator-check", fastrand::u64(..)).into()
}

/// For each of these parts, a name that no group has and that Kafka would keep there.
fn names_in(mut parts: BTreeSet<usize>, count: usize) -> Vec<Name> {
    let wanted = parts.len();
    let names = std::iter::repeat_with(unused_name);
    names.filter(|name| parts.remove(&partition_of(name, count))).take(wanted).collect()
}
