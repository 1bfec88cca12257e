//! When to look at a connection next, and at how much of it, so as to keep to the request budget.

use std::time::{Duration, Instant};

use crate::config::Watch;
use crate::model::Survey;

/// One request can ask for thousands of positions, each of which is work for both ends.
const POSITIONS_PER_REQUEST: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// At everything.
    Sweep,
    /// At what is in view and what is worst, while the budget does not allow a sweep.
    Glance,
}

pub struct Schedule {
    watch: Watch,
    /// When all that has been spent is paid for.
    paid_at: Instant,
    /// When the interval and the glances' half of the budget allow another look.
    rested_at: Instant,
    swept_at: Instant,
    /// The last sweep came before its time.
    was_hurried: bool,
}

/// In requests.
pub fn cost(survey: &Survey) -> usize {
    let ends = survey.streams.iter().map(|stream| stream.partitions.len());
    let backlogs = survey.consumers.iter().map(|consumer| consumer.partitions.len());
    survey.requests.max(ends.chain(backlogs).sum::<usize>() / POSITIONS_PER_REQUEST)
}

impl Schedule {
    pub fn new(watch: Watch, now: Instant) -> Self {
        Self { watch, paid_at: now, rested_at: now, swept_at: now, was_hurried: false }
    }

    pub fn spend(&mut self, look: Look, started: Instant, cost: usize) {
        let cost = Duration::from_secs(cost as u64) / self.watch.max_requests_per_second.max(1);
        self.rested_at = self.rested_at.max(started + self.watch.interval);
        match look {
            Look::Glance => {
                self.paid_at += cost;
                self.rested_at = self.rested_at.max(started + 2 * cost);
            }
            Look::Sweep => {
                self.was_hurried = started < self.paid_at;
                self.paid_at = self.paid_at.max(started) + cost;
                self.swept_at = started;
            }
        }
    }

    /// A sweep that the user asks for is outside the budget, or it would delay those that follow.
    pub fn forgive(&mut self, now: Instant) {
        self.paid_at = now;
    }

    pub fn next_sweep(&self) -> Instant {
        self.paid_at.max(self.swept_at + self.watch.interval)
    }

    pub fn next(&self) -> (Look, Instant) {
        match self.rested_at + self.watch.interval / 2 <= self.next_sweep() {
            true => (Look::Glance, self.rested_at),
            false => (Look::Sweep, self.next_sweep()),
        }
    }

    /// Whether a sweep may come early, since a glance has met trouble. Never twice running.
    pub fn may_hurry(&self) -> bool {
        !self.was_hurried
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    const HOUR: Duration = Duration::from_secs(3600);

    /// The numbers of sweeps and of glances in an hour, at 200 requests a second and every 2 s.
    fn looks(sweep_cost: usize, glance_cost: usize, glances_fail: bool) -> (usize, usize) {
        let start = Instant::now();
        let mut schedule = Schedule::new(Config::default().watch, start);
        let (mut sweeps, mut glances) = (1, 0);
        schedule.spend(Look::Sweep, start, sweep_cost);
        while let (look, at) = schedule.next()
            && at < start + HOUR
        {
            if look == Look::Glance {
                glances += 1;
                schedule.spend(look, at, glance_cost);
            }
            if look == Look::Sweep || glances_fail && schedule.may_hurry() {
                sweeps += 1;
                schedule.spend(Look::Sweep, at, sweep_cost);
            }
        }
        (sweeps, glances)
    }

    #[test]
    fn a_small_cluster_is_swept_at_every_interval() {
        assert_eq!(looks(400, 50, false), (1800, 0));
    }

    #[test]
    fn a_large_one_is_glanced_at_between_sweeps() {
        let (sweeps, glances) = looks(2000, 100, false);
        assert!(sweeps >= 270 && sweeps + glances >= 1700, "{sweeps} and {glances}");
    }

    #[test]
    fn the_budget_holds_and_sweeps_get_half_of_it_whatever_glances_do() {
        for sweep_cost in [500, 2000, 50_000] {
            for glance_cost in [1, 100, 400, sweep_cost] {
                for glances_fail in [false, true] {
                    let (sweeps, glances) = looks(sweep_cost, glance_cost, glances_fail);
                    let (swept, budget) = (sweeps * sweep_cost, 200 * 3600);
                    let case = (sweep_cost, glance_cost, glances_fail);
                    assert!(swept + glances * glance_cost <= budget + 4 * sweep_cost, "{case:?}");
                    assert!(swept + 2 * sweep_cost >= budget / 2, "{case:?}");
                }
            }
        }
    }
}
