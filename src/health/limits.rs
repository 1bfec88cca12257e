//! The limits that apply to one consumer.

use std::time::Duration;

use crate::model::{Backlog, Consumer, Policy, Precision, Reading, Thresholds};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub thresholds: Thresholds,
    pub max_age: Duration,
    pub max_messages: Option<u64>,
    pub max_bytes: u64,
    pub commit_interval: Option<Duration>,
    pub is_muted_in_config: bool,
    /// Somebody cared enough to name it in the config, so it keeps its rank however long it stops.
    pub is_named: bool,
}

impl Limits {
    pub fn of(policy: &Policy, connection: &str, consumer: &Consumer) -> Self {
        let stream = consumer.stream.as_deref().unwrap_or_default();
        let budget = policy.budget_for(connection, &consumer.name, stream);
        let patterns = budget.into_iter().flat_map(|budget| [&budget.consumer, &budget.stream]);
        Self {
            thresholds: policy.thresholds,
            max_age: budget.and_then(|budget| budget.max_age).unwrap_or(policy.thresholds.max_age),
            max_messages: budget.and_then(|budget| budget.max_messages),
            max_bytes: budget.and_then(|it| it.max_bytes).unwrap_or(policy.thresholds.max_bytes),
            commit_interval: budget.and_then(|budget| budget.commit_interval),
            is_muted_in_config: budget.is_some_and(|budget| budget.mute),
            is_named: patterns.flatten().any(|pattern| pattern.pattern_chars() != ['*']),
        }
    }

    /// Whether the backlog is over its age budget. `None` where the age is too uncertain to say.
    pub fn is_too_old(&self, backlog: &Backlog) -> Option<bool> {
        match backlog.age {
            Reading::Known(age, Precision::AtMost) => (age <= self.max_age).then_some(false),
            Reading::Known(age, _) => Some(age > self.max_age),
            Reading::Unknown(_) => self.max_messages.map(|_| false),
            // A queue that dates nothing is judged by how long its last message will wait.
            Reading::Absent => {
                Some(backlog.seconds_to_drain().is_some_and(|it| it > self.max_age.as_secs_f64()))
            }
        }
    }

    pub fn is_too_many(&self, messages: &Reading<u64>) -> bool {
        messages.get().zip(self.max_messages).is_some_and(|(messages, most)| messages > most)
    }

    /// How long a position may stand still in front of a backlog.
    pub fn stall_after(
        &self,
        over_budget: bool,
        seen_commit_interval: Option<Duration>,
    ) -> Duration {
        let Thresholds { stall_after, stall_after_over_budget, .. } = self.thresholds;
        let base = if over_budget { stall_after_over_budget.min(stall_after) } else { stall_after };
        let between_commits = match (self.commit_interval, seen_commit_interval) {
            (Some(configured), _) => configured.saturating_mul(3),
            (None, seen) => seen.unwrap_or_default().saturating_mul(5) / 2,
        };
        base.max(between_commits)
    }
}
