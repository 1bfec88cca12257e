//! Counts rows that rank below live trouble, so that folding them hides no state.

use std::collections::BTreeMap;

use super::human::grouped;
use crate::model::{ConsumerReport, LowPriority, Verdict};

#[derive(Clone, Default)]
pub struct LowPriorityCounts(BTreeMap<(LowPriority, Verdict), u64>);

impl LowPriorityCounts {
    /// Counts `rows` rows that are like `report`, unless it has no low priority.
    pub fn add(&mut self, report: &ConsumerReport, rows: usize) {
        if let Some(why) = report.low_priority {
            *self.0.entry((why, report.state)).or_default() += rows as u64;
        }
    }

    pub fn remove(&mut self, report: &ConsumerReport) {
        if let Some(why) = report.low_priority {
            self.0.entry((why, report.state)).and_modify(|count| *count -= 1);
            self.0.retain(|_, count| *count > 0);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any row that the user has not muted has lost data, or is about to.
    pub fn has_losses(&self) -> bool {
        self.0.keys().any(|(why, state)| *why != LowPriority::Muted && *state <= Verdict::AtRisk)
    }

    /// The counts in words, as in `37 stopped long ago (2 lost, 1 at-risk), 3 muted (1 stalled)`.
    pub fn describe(&self) -> String {
        self.describe_each_kind().join(", ")
    }

    pub fn describe_each_kind(&self) -> Vec<String> {
        let counts = Vec::from_iter(&self.0);
        let kinds = counts.chunk_by(|((a, _), _), ((b, _), _)| a == b).map(|states| {
            let (&(why, worst), _) = states[0];
            let total = grouped(states.iter().map(|(_, count)| **count).sum());
            let named = states.iter().filter(|((_, it), _)| *it <= Verdict::AtRisk.max(worst));
            let named = named.map(|((_, it), count)| format!("{} {}", grouped(**count), it.word()));
            let detail = if why != LowPriority::Muted && worst > Verdict::AtRisk {
                "none losing data".to_owned()
            } else {
                Vec::from_iter(named).join(", ")
            };
            format!("{total} {} ({detail})", label(why))
        });
        kinds.collect()
    }
}

impl<'a> FromIterator<&'a ConsumerReport> for LowPriorityCounts {
    fn from_iter<Rows: IntoIterator<Item = &'a ConsumerReport>>(rows: Rows) -> Self {
        let mut counts = Self::default();
        rows.into_iter().for_each(|report| counts.add(report, 1));
        counts
    }
}

/// The words that follow a count of such rows.
pub fn label(why: LowPriority) -> &'static str {
    match why {
        LowPriority::LongStopped => "stopped long ago",
        LowPriority::Holding => "holding messages",
        LowPriority::Muted => "muted",
    }
}
