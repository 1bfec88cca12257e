//! The limits that consumers are judged against.

use std::time::Duration;

use wildmatch::WildMatch;

use super::allows;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub thresholds: Thresholds,
    /// The lag budgets, of which the first that matches applies.
    pub budgets: Vec<LagBudget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thresholds {
    /// The lag budget of a consumer without one of its own.
    pub max_age: Duration,
    /// The lag budget of a slot, whose lag in time is only an estimate.
    pub max_bytes: u64,
    /// A loss expected within this long puts a consumer at risk.
    pub warning_horizon: Duration,
    pub stall_after: Duration,
    pub stall_after_over_budget: Duration,
    /// A consumer that seems to have been stopped for longer ranks below live trouble.
    pub dormant_after: Duration,
    /// A broker with a disk that is fuller is at risk.
    pub max_disk_percent: u8,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            max_age: 5 * MINUTE,
            max_bytes: 1 << 30,
            warning_horizon: 6 * HOUR,
            stall_after: 2 * MINUTE,
            stall_after_over_budget: MINUTE / 2,
            dormant_after: 24 * HOUR,
            max_disk_percent: 90,
        }
    }
}

/// Limits for the consumers that match all of its patterns. A missing pattern matches anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LagBudget {
    pub connection: Option<WildMatch>,
    pub consumer: Option<WildMatch>,
    pub stream: Option<WildMatch>,
    pub max_age: Option<Duration>,
    pub max_messages: Option<u64>,
    pub max_bytes: Option<u64>,
    /// How often the consumer commits, for one that does so less often than a stall takes.
    pub commit_interval: Option<Duration>,
    pub mute: bool,
    /// It restarts from checkpoints of its own, as Flink and Spark do, and so ignores a seek.
    pub own_checkpoints: bool,
}

impl Policy {
    pub fn budget_for(&self, connection: &str, consumer: &str, stream: &str) -> Option<&LagBudget> {
        self.budgets.iter().find(|budget| {
            allows(&budget.connection, connection)
                && allows(&budget.consumer, consumer)
                && allows(&budget.stream, stream)
        })
    }
}
