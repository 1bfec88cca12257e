//! What one look at a group leaves for the next.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::backlog::Evidence;
use super::count::Count;
use super::id::Id;
use super::state::{Group, State};
use crate::model::Name;

/// A group that has not been seen for this long has gone.
const KEPT_FOR: Duration = Duration::from_secs(600);
const LEAD_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Earlier {
    at: Instant,
    last_delivered: Id,
    highest_deleted: Option<Id>,
    undelivered: Count,
    /// An entry that was seen in the stream before the group had been given it.
    pub undelivered_id: Option<Id>,
    /// Two samples of how many entries lay before the group's oldest unread one, the older first.
    leads: Option<[(Instant, u64); 2]>,
}

impl Earlier {
    /// Its count, if Redis tells that no entry in it has been delivered or deleted since.
    pub fn count_for(&self, state: &State, group: &Group) -> Option<&Count> {
        let is_unchanged = self.last_delivered == group.last_delivered
            && self.highest_deleted.is_some()
            && self.highest_deleted == state.highest_deleted;
        is_unchanged.then_some(&self.undelivered)
    }

    /// By how many entries a second the stream's start has come nearer to the group.
    pub fn closing_rate(&self, lead: u64) -> Option<f64> {
        let [(at, before), _] = self.leads?;
        Some((before as f64 - lead as f64) / at.elapsed().as_secs_f64())
    }
}

/// By stream and group.
#[derive(Default)]
pub struct Memory(Mutex<HashMap<(Name, Name), Earlier>>);

impl Memory {
    pub fn recall(&self, state: &State, group: &Group) -> Option<Earlier> {
        self.0.lock().get(&(state.name.clone(), group.name.clone())).cloned()
    }

    pub fn keep(&self, all: &[Evidence]) {
        let (mut groups, now) = (self.0.lock(), Instant::now());
        groups.retain(|_, earlier| earlier.at.elapsed() < KEPT_FOR);
        for evidence in all {
            let Evidence { state, group, undelivered, earlier, .. } = evidence;
            let leads =
                evidence.lead().map(|lead| match earlier.as_ref().and_then(|it| it.leads) {
                    Some(both @ [_, (newer, _)]) if newer.elapsed() < LEAD_WINDOW => both,
                    Some([_, newer]) => [newer, (now, lead)],
                    None => [(now, lead); 2],
                });
            let look = Earlier {
                at: now,
                last_delivered: group.last_delivered,
                highest_deleted: state.highest_deleted,
                undelivered: undelivered.clone(),
                undelivered_id: evidence.seen_and_trimmed().or(undelivered.first),
                leads,
            };
            groups.insert((state.name.clone(), group.name.clone()), look);
        }
    }
}
