//! Tells live workers from dead ones. An owner's name stays in a lease after it has gone, so only a
//! counter that moves is a sign of life.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::lease::Lease;
use crate::model::Name;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Alive,
    /// It has not been watched for as long as a worker may stay silent.
    Unproven,
    Silent(Duration),
}

#[derive(Default)]
pub struct Heartbeats {
    /// Each lease's owner and counter at the last scan.
    counters: HashMap<String, (Name, i64)>,
    /// Since when nothing has been heard of each owner, and whether anything was heard then.
    quiet_since: BTreeMap<Name, (Instant, bool)>,
}

impl Heartbeats {
    /// `scan` is when the scan began and when it ended.
    pub fn note(
        &mut self,
        leases: &[Lease],
        scan: [Instant; 2],
        failover: Duration,
    ) -> BTreeMap<Name, Liveness> {
        let [began, ended] = scan;
        let (counters, before) =
            (std::mem::take(&mut self.counters), std::mem::take(&mut self.quiet_since));
        for lease in leases.iter().filter(|lease| !lease.is_finished()) {
            let Some(owner) = &lease.owner else { continue };
            let known = before.get(owner).copied().unwrap_or((ended, false));
            let quiet = self.quiet_since.entry(owner.clone()).or_insert(known);
            // A change of owner counts too: whoever assigned the lease is running.
            let now = (owner.clone(), lease.counter);
            if counters.get(&lease.key).is_some_and(|then| *then != now) {
                *quiet = (ended, true);
            }
            self.counters.insert(lease.key.clone(), now);
        }
        let liveness =
            |(since, was_heard): &(Instant, bool)| match began.saturating_duration_since(*since) {
                silence if silence >= failover => Liveness::Silent(silence),
                _ if *was_heard => Liveness::Alive,
                _ => Liveness::Unproven,
            };
        self.quiet_since.iter().map(|(owner, quiet)| (owner.clone(), liveness(quiet))).collect()
    }
}
