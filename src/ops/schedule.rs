//! When to poll a connection next, and how much of it, so as to keep to the request budget.

use std::time::{Duration, Instant};

use crate::config::Watch;
use crate::model::Poll;

/// One request can ask for thousands of positions, each of which is work for both ends.
const POSITIONS_PER_REQUEST: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefreshKind {
    /// Measures everything.
    Full,
    /// Measures what is in view and what is worst, while the budget does not allow a full refresh.
    Partial,
}

pub struct Schedule {
    watch: Watch,
    /// When all that has been spent is paid for.
    paid_at: Instant,
    /// When the interval and the partial refreshes' half of the budget allow another.
    partial_allowed_at: Instant,
    fully_refreshed_at: Instant,
    /// The last full refresh came before its time.
    was_early: bool,
}

/// What a poll has cost, in requests.
pub fn cost(poll: &Poll) -> usize {
    let ends = poll.streams.iter().map(|stream| stream.partitions.len());
    let backlogs = poll.consumers.iter().map(|consumer| consumer.partitions.len());
    poll.requests.max(ends.chain(backlogs).sum::<usize>() / POSITIONS_PER_REQUEST)
}

impl Schedule {
    pub fn new(watch: Watch, now: Instant) -> Self {
        Self {
            watch,
            paid_at: now,
            partial_allowed_at: now,
            fully_refreshed_at: now,
            was_early: false,
        }
    }

    pub fn spend(&mut self, kind: RefreshKind, started: Instant, cost: usize) {
        let cost = Duration::from_secs(cost as u64) / self.watch.max_requests_per_second.max(1);
        self.partial_allowed_at = self.partial_allowed_at.max(started + self.watch.interval);
        match kind {
            RefreshKind::Partial => {
                self.paid_at += cost;
                self.partial_allowed_at = self.partial_allowed_at.max(started + 2 * cost);
            }
            RefreshKind::Full => {
                self.was_early = started < self.paid_at;
                self.paid_at = self.paid_at.max(started) + cost;
                self.fully_refreshed_at = started;
            }
        }
    }

    /// Clears the debt, so that a refresh that the user asks for does not delay those that follow.
    pub fn clear_debt(&mut self, now: Instant) {
        self.paid_at = now;
    }

    pub fn next_full_refresh(&self) -> Instant {
        self.paid_at.max(self.fully_refreshed_at + self.watch.interval)
    }

    pub fn next(&self) -> (RefreshKind, Instant) {
        if self.partial_allowed_at + self.watch.interval / 2 <= self.next_full_refresh() {
            (RefreshKind::Partial, self.partial_allowed_at)
        } else {
            (RefreshKind::Full, self.next_full_refresh())
        }
    }

    /// Whether a full refresh may come early to look into new trouble. It never does twice running.
    pub fn may_come_early(&self) -> bool {
        !self.was_early
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    const HOUR: Duration = Duration::from_secs(3600);

    /// The numbers of full and partial refreshes in an hour, at 200 requests a second and every 2 s.
    fn refreshes(full_cost: usize, partial_cost: usize, partials_fail: bool) -> (usize, usize) {
        let start = Instant::now();
        let mut schedule = Schedule::new(Config::default().watch, start);
        let (mut fulls, mut partials) = (1, 0);
        schedule.spend(RefreshKind::Full, start, full_cost);
        while let (kind, at) = schedule.next()
            && at < start + HOUR
        {
            if kind == RefreshKind::Partial {
                partials += 1;
                schedule.spend(kind, at, partial_cost);
            }
            if kind == RefreshKind::Full || (partials_fail && schedule.may_come_early()) {
                fulls += 1;
                schedule.spend(RefreshKind::Full, at, full_cost);
            }
        }
        (fulls, partials)
    }

    #[test]
    fn a_small_cluster_is_fully_refreshed_at_every_interval() {
        assert_eq!(refreshes(400, 50, false), (1800, 0));
    }

    #[test]
    fn a_large_one_is_partly_refreshed_in_between() {
        let (fulls, partials) = refreshes(2000, 100, false);
        assert!(fulls >= 270 && fulls + partials >= 1700, "{fulls} and {partials}");
    }

    #[test]
    fn the_budget_holds_and_full_refreshes_always_get_half_of_it() {
        for full_cost in [500, 2000, 50_000] {
            for partial_cost in [1, 100, 400, full_cost] {
                for partials_fail in [false, true] {
                    let (fulls, partials) = refreshes(full_cost, partial_cost, partials_fail);
                    let (spent, budget) = (fulls * full_cost, 200 * 3600);
                    let case = (full_cost, partial_cost, partials_fail);
                    assert!(spent + partials * partial_cost <= budget + 4 * full_cost, "{case:?}");
                    assert!(spent + 2 * full_cost >= budget / 2, "{case:?}");
                }
            }
        }
    }
}
