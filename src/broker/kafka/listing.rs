//! Lists the groups on every broker, and says why some may be missing.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::admin::{BrokerId, Error, GroupListing, GroupState};
use super::context::PollContext;
use super::coordinators::{Coordinators, Kind, partition_of};
use super::gaps::GapCause;
use crate::broker::not_found;
use crate::model::{Failure, Name};

/// Each group with the broker that listed it, which is its coordinator.
pub type Listings = BTreeMap<Name, (BrokerId, GroupListing)>;

pub struct Lister {
    coordinators: Coordinators,
    /// The partitions of the offsets topic that were checked, and have had no group since.
    checked: Mutex<BTreeSet<usize>>,
}

impl Default for Lister {
    fn default() -> Self {
        Self { coordinators: Coordinators::new(Kind::Group), checked: Mutex::default() }
    }
}

impl Lister {
    /// Fails only if there is surely no group called `wanted`.
    pub async fn list(
        &self,
        context: &PollContext<'_>,
        wanted: Option<&Name>,
    ) -> Result<Listings, Failure> {
        let mut groups = Listings::new();
        let mut causes = self.add_groups(context, &[], &mut groups).await;
        causes.extend(self.coordinators.offline(context));

        // A partition that gave a group was listed whole.
        let empty = self.empty_partitions(context, &groups);
        self.checked.lock().retain(|partition| empty.contains(partition));
        if causes.is_empty() && wanted.is_none_or(|name| !groups.contains_key(name)) {
            let unchecked = &empty - &self.checked.lock();
            let names = self.coordinators.names_in(context, unchecked).await;
            if !names.is_empty() {
                causes = self.add_groups(context, &names, &mut groups).await;
                if causes.is_empty() {
                    *self.checked.lock() = self.empty_partitions(context, &groups);
                }
            }
        }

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

    /// Gives the reasons why some groups may be missing.
    async fn add_groups(
        &self,
        context: &PollContext<'_>,
        names: &[Name],
        groups: &mut Listings,
    ) -> Vec<GapCause> {
        let list = |broker, deadline| async move {
            if context.is_unresponsive(broker) {
                return (vec![], Some(Error::TimedOut));
            }
            context.admin.list_groups(broker, deadline).await
        };
        let (lists, doubt) = self.coordinators.list(context, names, list).await;
        let mut causes = vec![];
        for (broker, (listings, error)) in lists {
            causes.extend(error.map(|error| context.cause_of(broker, &error)));
            let alive = listings.into_iter().filter(|listing| listing.state != GroupState::Dead);
            groups.extend(alive.map(|listing| (listing.name.clone(), (broker, listing))));
        }
        if causes.is_empty() { Vec::from_iter(doubt) } else { causes }
    }

    fn empty_partitions(&self, context: &PollContext<'_>, groups: &Listings) -> BTreeSet<usize> {
        let count = self.coordinators.partition_count(context);
        let mut partitions = BTreeSet::from_iter(0..count);
        groups.keys().for_each(|name| _ = partitions.remove(&partition_of(name, count)));
        partitions
    }
}
