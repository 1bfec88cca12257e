//! Notes verdict changes, rebalances and rewinds as they are seen.

use std::collections::VecDeque;
use std::sync::Arc;

use super::memory::ConsumerMemory;
use crate::model::{ConsumerReport, Event, EventKind, Verdict};
use crate::text::human;

const EVENTS_KEPT: usize = 1000;

#[derive(Default)]
pub struct Timeline(VecDeque<Arc<Event>>);

impl Timeline {
    /// The events, oldest first.
    pub fn events(&self) -> Vec<Arc<Event>> {
        self.0.iter().cloned().collect()
    }

    pub fn note(&mut self, report: &ConsumerReport, memory: &mut ConsumerMemory) {
        let (consumer, at) = (&report.consumer, report.at);
        if let Some(rewind) = memory.rewind.filter(|rewind| rewind.at == at) {
            let distance = rewind.describe_distance(consumer.words.unit);
            self.add(report, EventKind::Rewind, format!("It went back{distance}."));
        }
        if memory.rebalances.last() == Some(&at) {
            let count = human::format_reading(&consumer.members, |it| {
                human::counted(it.len(), consumer.words.member)
            });
            self.add(report, EventKind::Rebalance, format!("It now has {count}."));
        }
        // Ages come in over several polls, so many rows pass through this.
        if report.verdict == Verdict::Unknown {
            return;
        }
        let is_trouble = |verdict| verdict < Verdict::Ok;
        let text = match memory.timeline_verdict.replace(report.verdict) {
            Some(before) if before == report.verdict => return,
            Some(_) if at == memory.first_seen && is_trouble(report.verdict) => {
                format!("When first seen: {}", report.reason)
            }
            Some(before) if is_trouble(before) || is_trouble(report.verdict) => {
                format!("It was {}. {}", before.word(), report.reason)
            }
            None if is_trouble(report.verdict) && report.low_priority.is_none() => {
                format!("When first seen: {}", report.reason)
            }
            _ => return,
        };
        self.add(report, EventKind::Verdict(report.verdict), text);
    }

    fn add(&mut self, report: &ConsumerReport, kind: EventKind, text: String) {
        // A poll is judged again when its history has come, and the later verdict is the right one.
        let is_same_kind =
            |old: EventKind| std::mem::discriminant(&old) == std::mem::discriminant(&kind);
        let recent = self.0.iter().rev().take_while(|old| old.at >= report.at);
        let same = recent.enumerate().find(|(_, old)| {
            old.at == report.at && is_same_kind(old.kind) && old.row == report.key()
        });
        if let Some((newer, _)) = same {
            self.0.remove(self.0.len() - 1 - newer);
        }
        if self.0.len() == EVENTS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(Arc::new(Event { at: report.at, row: report.key(), kind, text }));
    }
}
