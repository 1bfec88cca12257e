//! What a group's figures mean. Its backlog is what is undelivered and what is pending together.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use redis::Value;

use super::id::Id;
use super::reply::{self, Fields};
use super::state::{Count, Group, State};
use super::{GROUP_WORDS, whole_stream};
use crate::model::{Backlog, Clock, Consumer, Member, Name, Position, Precision, Reading};
use crate::text::human::{self, grouped, spelled};

/// A consumer stays listed for ever, so one that has not asked for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(60);

/// All that has been found out about one group.
pub struct Evidence<'a> {
    pub state: &'a State,
    pub group: &'a Group,
    pub undelivered: Count,
    /// The oldest of them, with how often each was delivered.
    pub pending: Result<Vec<(Id, u64)>, Name>,
    pub consumers: Result<Vec<(Member, Duration)>, Name>,
}

pub fn pending_entries(answer: Value) -> Vec<(Id, u64)> {
    let entry =
        |entry: Value| Some((reply::id(&entry)?, reply::number(reply::items(entry).get(3)?)?));
    reply::items(answer).into_iter().filter_map(entry).collect()
}

/// Each with how long it has been idle.
pub fn consumers(answer: Value) -> Vec<(Member, Duration)> {
    let consumer = |fields: Fields| {
        let name = Name::from(fields.text("name").unwrap_or_default());
        let idle = Duration::from_millis(fields.number("idle").unwrap_or_default());
        let host = format!("idle for {}", human::duration(idle)).into();
        (Member { id: name.clone(), label: name, host }, idle)
    };
    reply::items(answer).into_iter().map(Fields::of).map(consumer).collect()
}

fn entries(count: u64) -> String {
    format!("{} {}", grouped(count), if count == 1 { "entry" } else { "entries" })
}

impl Evidence<'_> {
    /// `None` if some may have been, and Redis cannot tell.
    pub fn trimmed_unread(&self) -> Option<u64> {
        let (state, group) = (self.state, self.group);
        let removed = state.added.map(|added| added.saturating_sub(state.length));
        let is_untouched = removed.map_or(group.last_delivered == Id::ZERO, |removed| removed == 0);
        if group.last_delivered.next() >= state.start() || is_untouched {
            return Some(0);
        }
        let read = group.entries_read.filter(|_| state.is_whole_after(Id::ZERO))?;
        Some(removed?.saturating_sub(read))
    }

    /// Of the pending entries.
    fn listed(&self, is_counted: impl Fn(Id, u64) -> bool) -> Reading<u64> {
        match &self.pending {
            Ok(listed) => {
                let count =
                    listed.iter().filter(|(id, deliveries)| is_counted(*id, *deliveries)).count();
                let is_whole = listed.len() as u64 >= self.group.pending;
                Reading::Known(
                    count as u64,
                    if is_whole { Precision::Exact } else { Precision::AtLeast },
                )
            }
            Err(reason) => Reading::Unknown(reason.clone()),
        }
    }

    /// Those that are neither trimmed nor, after a rewind, undelivered once more.
    fn readable_pending(&self) -> Reading<u64> {
        let (start, delivered) = (self.state.start(), self.group.last_delivered);
        self.listed(|id, _| (start..=delivered).contains(&id))
    }

    /// `lost` is what an earlier look saw trimmed unread, which the group's next read can hide.
    pub fn row(&self, lost: Option<u64>, poison_after: u64, now: Timestamp) -> Consumer {
        let (state, group) = (self.state, self.group);
        let undelivered = self.undelivered.reading();
        let gone = self.listed(|id, _| id < state.start());
        let poison = self.listed(|_, deliveries| deliveries >= poison_after);
        let mut causes = vec![];
        let pending = self.pending.iter().flatten();
        if let Some((id, deliveries)) =
            pending.clone().rev().max_by_key(|(_, deliveries)| *deliveries)
            && poison.get() > Some(0)
        {
            let count = spelled(&poison, |count| entries(*count));
            causes
                .push(format!("{count} may be poison: {id} has been delivered {deliveries} times"));
        } else if group.pending > 0 {
            causes.push(format!("{} delivered and not acknowledged", entries(group.pending)));
        }
        causes.extend(
            (gone.get() > Some(0))
                .then(|| format!("{} trimmed while pending", spelled(&gone, |it| entries(*it)))),
        );
        let trimmed = self.trimmed_unread().max(lost);
        if trimmed.is_none() {
            causes.push(
                "entries ahead of it may have been trimmed, and Redis cannot tell".to_owned(),
            );
        }
        if let Some(own) =
            group.own_lag.filter(|own| undelivered.has_gap() && *own > self.undelivered.seen)
        {
            causes.push(format!(
                "Redis reckons {} undelivered, which is not always right",
                grouped(own)
            ));
        }
        if group.last_delivered > state.last_added {
            causes.push(
                "it is beyond the newest entry, and misses those that are added before it"
                    .to_owned(),
            );
        }
        let oldest = pending.map(|(id, _)| *id).find(|id| *id >= state.start());
        let messages = sum([undelivered.clone(), self.readable_pending()]);
        let passed =
            state.added.zip(self.undelivered.exact()).map(|(all, left)| all.saturating_sub(left));
        let backlog = Backlog {
            position: Reading::exact(Position::spelled(group.last_delivered, passed)),
            end: Reading::exact(Position::spelled(state.last_added, state.added)),
            age: match oldest.into_iter().chain(self.undelivered.first).min() {
                Some(_) if self.pending.is_err() => {
                    Reading::unknown("its pending entries cannot be listed")
                }
                Some(id) => age(id, now),
                None => messages.map(|_| Duration::ZERO),
            },
            messages,
            clock: Clock::Broker,
            expired: sum([
                trimmed.map_or(Reading::unknown("Redis cannot tell"), Reading::exact),
                gone,
            ]),
            cause: (!causes.is_empty()).then(|| causes.join("; ").into()),
            ..Backlog::new(whole_stream())
        };
        let count = |reading: &Reading<u64>| Name::from(spelled(reading, |count| grouped(*count)));
        Consumer {
            members: self.members(),
            facts: Arc::from([
                ("undelivered", count(&undelivered)),
                ("pending", grouped(group.pending).into()),
                ("poison", count(&poison)),
            ]),
            partitions: vec![backlog],
            ..Consumer::new(group.name.clone(), Some(state.name.clone()), &GROUP_WORDS)
        }
    }

    fn members(&self) -> Reading<Arc<[Member]>> {
        let all = match &self.consumers {
            Ok(all) => all,
            Err(reason) => return Reading::Unknown(reason.clone()),
        };
        // With nothing to deliver, a consumer that is blocked in a read looks as idle as a dead one.
        let is_starved = self.undelivered.exact() == Some(0) && self.group.pending == 0;
        let present = all.iter().filter(|(_, idle)| is_starved || *idle < SILENCE);
        let is_sure = present.clone().all(|(_, idle)| *idle < SILENCE);
        let precision = if is_sure { Precision::Exact } else { Precision::AtMost };
        Reading::Known(present.map(|(member, _)| member.clone()).collect(), precision)
    }
}

/// "At least none" would pass for none, so it stays unknown.
fn sum(parts: [Reading<u64>; 2]) -> Reading<u64> {
    let total = Reading::total(parts.clone());
    parts.into_iter().find(|part| part.get().is_none() && total.get() == Some(0)).unwrap_or(total)
}

fn age(id: Id, now: Timestamp) -> Reading<Duration> {
    // Zero is kept for "caught up", and the two clocks may differ a little.
    let least = Duration::from_millis(1);
    match id.time().map(|time| now.duration_since(time)) {
        Some(age) if age.as_secs() > -60 => {
            Reading::exact(age.try_into().unwrap_or(least).max(least))
        }
        _ => Reading::unknown("the stream's ids are not times"),
    }
}
