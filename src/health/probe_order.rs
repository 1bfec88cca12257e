//! Which ages to measure first, since each costs the broker a read.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::{Tracker, row_key};
use crate::model::{BacklogIndex, Clock, ConsumerKey, Name, Poll, Verdict};

/// How many ages that cannot change a verdict are still made exact in each poll.
const REFINEMENTS: usize = 64;

/// What somebody is looking at.
#[derive(Clone, Default)]
pub struct Focus {
    pub rows: HashSet<ConsumerKey>,
    /// The streams, each as its connection and its name.
    pub streams: HashSet<(Name, Name)>,
}

impl FromIterator<ConsumerKey> for Focus {
    fn from_iter<Rows: IntoIterator<Item = ConsumerKey>>(rows: Rows) -> Self {
        Self { rows: rows.into_iter().collect(), ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    /// The largest backlog of a row, which gives it a first verdict.
    FirstOfRow,
    /// It has not moved, so it may be stuck, and one read will serve for as long as it is.
    Unmoved,
    Rest,
    /// Its age is already known to be well within the budget.
    Refinement,
}

impl Tracker {
    /// Every backlog whose age is worth a read: visible rows, then the worst, breadth first.
    pub fn probe_order(&self, poll: &Poll, focus: &Focus) -> Vec<BacklogIndex> {
        let mut wanted = vec![];
        for (row, consumer) in poll.consumers.iter().enumerate() {
            let (limits, memory) = (self.limits(consumer), self.consumers.get(&row_key(consumer)));
            let (name, stream) = row_key(consumer);
            let key = ConsumerKey { name, stream, connection: self.connection.clone() };
            let hidden = !focus.rows.contains(&key);
            let idle = limits.is_muted_in_config || consumer.has_no_members();
            let verdict =
                memory.and_then(|memory| memory.verdicts.verdict).unwrap_or(Verdict::Unknown);
            let waiting = || {
                let backlogs = consumer.partitions.iter().enumerate();
                backlogs.filter(|(_, backlog)| {
                    backlog.is_waiting() != Some(false) && backlog.error().is_none()
                })
            };
            let largest =
                waiting().max_by_key(|(_, backlog)| backlog.size().get()).map(|(index, _)| index);
            for (partition, backlog) in waiting() {
                let is_unmoved =
                    || memory.is_some_and(|it| !it.wait(backlog, poll.at).duration.is_zero());
                let is_young = backlog.clock == Clock::Observed
                    && backlog.age.get().is_some_and(|bound| bound <= limits.max_age / 2);
                let priority = if Some(partition) == largest {
                    Priority::FirstOfRow
                } else if is_young {
                    Priority::Refinement
                } else if is_unmoved() {
                    Priority::Unmoved
                } else {
                    Priority::Rest
                };
                let size = Reverse(backlog.size().get());
                let rank =
                    (priority == Priority::Refinement, hidden, idle, priority, verdict, size);
                wanted.push((rank, BacklogIndex { consumer: row, partition }));
            }
        }
        wanted.sort_by_key(|(rank, _)| *rank);
        let needed = wanted.partition_point(|((is_refinement, ..), _)| !is_refinement);
        wanted.into_iter().take(needed + REFINEMENTS).map(|(_, index)| index).collect()
    }
}
