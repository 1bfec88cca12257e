//! What one poll of a group leaves for the next.

use std::time::{Duration, Instant};

use super::count::Count;
use super::id::Id;
use super::xinfo::{GroupInfo, StreamInfo};

const MARGIN_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct LastPoll {
    pub at: Instant,
    pub last_delivered: Id,
    pub highest_deleted: Option<Id>,
    pub undelivered: Count,
    /// An entry that was seen in the stream before the group had been given it.
    pub undelivered_id: Option<Id>,
    /// Two samples of how many entries lay before the group's oldest unread one, the older first.
    pub margins: Option<[(Instant, u64); 2]>,
}

impl LastPoll {
    /// The samples with a new one added, if the newer of the two has become old.
    pub fn margins_with(&self, margin: u64) -> Option<[(Instant, u64); 2]> {
        let [older, newer] = self.margins?;
        Some(if newer.0.elapsed() < MARGIN_WINDOW {
            [older, newer]
        } else {
            [newer, (Instant::now(), margin)]
        })
    }

    /// The count of undelivered entries, if Redis tells that no entry in it has been delivered or
    /// deleted since.
    pub fn count_for(&self, info: &StreamInfo, group: &GroupInfo) -> Option<&Count> {
        let is_unchanged = self.last_delivered == group.last_delivered
            && self.highest_deleted.is_some()
            && self.highest_deleted == info.highest_deleted;
        is_unchanged.then_some(&self.undelivered)
    }

    /// By how many entries a second the stream's start has come nearer to the group.
    pub fn closing_rate(&self, margin: u64) -> Option<f64> {
        let [(at, before), _] = self.margins?;
        Some((before as f64 - margin as f64) / at.elapsed().as_secs_f64())
    }
}
