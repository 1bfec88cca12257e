//! What a group's figures mean. Its backlog is what is undelivered and what is pending together.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use redis::Value;

use super::count::Count;
use super::id::Id;
use super::memory::Earlier;
use super::reply::{self, Fields};
use super::state::{Group, State};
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
    pub earlier: Option<Earlier>,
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

pub fn entries(count: u64) -> String {
    format!("{} {}", grouped(count), if count == 1 { "entry" } else { "entries" })
}

/// Redis's own lag, unless an entry ahead of the group was deleted or the figure cannot be right.
pub fn sound_lag(state: &State, group: &Group) -> Option<u64> {
    group.own_lag.filter(|lag| *lag < state.length && state.is_whole_after(group.last_delivered))
}

impl Evidence<'_> {
    /// Redis's own lag is only an estimate, since a SETID can state any number of entries read.
    pub fn undelivered(&self) -> Reading<u64> {
        let count = &self.undelivered;
        match sound_lag(self.state, self.group) {
            Some(lag) if count.exact().is_none() && lag >= count.seen.max(1) => {
                Reading::Known(lag, Precision::Approximate)
            }
            _ => count.reading(),
        }
    }

    pub fn messages(&self) -> Reading<u64> {
        sum([self.undelivered(), self.readable_pending()])
    }

    pub fn has_members(&self) -> bool {
        self.members().value().is_none_or(|members| !members.is_empty())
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

    /// Whether the list of pending entries reaches past those that have been trimmed.
    fn lists_all_trimmed(&self) -> bool {
        self.pending.iter().flatten().any(|(id, _)| *id >= self.state.start())
    }

    fn trimmed_pending(&self) -> Reading<u64> {
        match self.listed(|id, _| id < self.state.start()) {
            Reading::Known(count, _) if self.lists_all_trimmed() => Reading::exact(count),
            count => count,
        }
    }

    /// Those that are neither trimmed nor, after a rewind, undelivered once more.
    fn readable_pending(&self) -> Reading<u64> {
        let readable = self.state.start()..=self.group.last_delivered;
        match self.listed(|id, _| readable.contains(&id)) {
            Reading::Known(count, Precision::AtLeast) if self.lists_all_trimmed() => {
                let listed = self.pending.as_ref().map_or(0, Vec::len) as u64;
                Reading::Known(count + self.group.pending - listed, Precision::Approximate)
            }
            count => count,
        }
    }

    /// How many entries lie at or before the group's position. Trimming must not change it, or a
    /// stopped group would seem to read.
    fn passed(&self) -> Option<u64> {
        let (added, position) = (self.state.added?, self.group.last_delivered);
        match self.group.entries_read.filter(|read| *read <= added) {
            None if position == Id::ZERO => Some(0),
            None if position.next() < self.state.start() => None,
            None => Some(added.saturating_sub(self.undelivered.exact()?)),
            read => read,
        }
    }

    fn age(&self, now: Timestamp) -> Reading<Duration> {
        let Ok(pending) = &self.pending else {
            return Reading::unknown("its pending entries cannot be listed");
        };
        let oldest = pending.iter().map(|(id, _)| *id).find(|id| *id >= self.state.start());
        match (oldest.into_iter().chain(self.undelivered.first).min(), self.undelivered.problem()) {
            (Some(id), _) => age(id, now),
            // The oldest unread entry came after the last that was delivered.
            (None, Some(problem)) => match age(self.group.last_delivered, now).get() {
                Some(bound) => Reading::Known(bound, Precision::AtMost),
                None => Reading::unknown(problem),
            },
            (None, None) => self.messages().map(|_| Duration::ZERO),
        }
    }

    fn pending_causes(&self, poison: &Reading<u64>) -> Vec<String> {
        let mut causes = vec![];
        let pending = self.pending.iter().flatten();
        if let Some((id, deliveries)) = pending.rev().max_by_key(|(_, deliveries)| *deliveries)
            && poison.get() > Some(0)
        {
            let count = spelled(poison, |count| entries(*count));
            causes
                .push(format!("{count} may be poison: {id} has been delivered {deliveries} times"));
        } else if self.group.pending > 0 {
            causes.push(format!("{} delivered and not acknowledged", entries(self.group.pending)));
        }
        let trimmed = self.trimmed_pending();
        if trimmed.get() > Some(0) {
            causes.push(format!("{} trimmed while pending", spelled(&trimmed, |it| entries(*it))));
        }
        causes
    }

    /// What the figures leave out.
    fn limits(&self) -> Vec<String> {
        let mut limits = vec![];
        if let Reading::Known(_, Precision::AtLeast) = self.undelivered() {
            let why = self.undelivered.problem().unwrap_or("counting stopped at count_limit");
            limits.push(format!("it has no trend, since Redis has no lag for it and {why}"));
        }
        if let Some((_, idle)) = self.consumers.iter().flatten().min_by_key(|(_, idle)| *idle)
            && !self.has_members()
        {
            limits.push(format!("a consumer was last seen {} ago", human::duration(*idle)));
        }
        if self.group.last_delivered > self.state.last_added {
            limits.push(
                "it is beyond the newest entry, and misses those that are added before it".into(),
            );
        }
        limits
    }

    pub fn row(&self, poison_after: u64, now: Timestamp) -> Consumer {
        let (state, group) = (self.state, self.group);
        let poison = self.listed(|_, deliveries| deliveries >= poison_after);
        let removed = self.removed_unread(now);
        let mut causes = self.pending_causes(&poison);
        causes.extend(self.limits());
        match self.lead().filter(|lead| *lead < state.length / 2 && removed.count.get() == Some(0))
        {
            Some(0) => causes.push("the stream is trimmed up to its oldest unread entry".into()),
            Some(lead) => {
                causes.push(format!(
                    "trimming has left only {} before its oldest unread one",
                    entries(lead)
                ));
            }
            None => {}
        }
        causes.extend(removed.remark);
        let before_start = state.removed().filter(|_| !self.may_hold_trimming_back());
        let backlog = Backlog {
            position: Reading::exact(Position::spelled(group.last_delivered, self.passed())),
            // A reason would say that the position is before it, which a pending entry's loss is not.
            start: state
                .first
                .filter(|_| self.trimmed_pending().get() == Some(0))
                .map(|first| Position::spelled(first, before_start)),
            end: Reading::exact(Position::spelled(state.last_added, state.added)),
            age: self.age(now),
            messages: self.messages(),
            clock: Clock::Broker,
            expired: sum([removed.count, self.trimmed_pending()]),
            loss: removed.loss.map(Into::into),
            expiry: self.trimming_expiry(now),
            cause: (!causes.is_empty()).then(|| causes.join("; ").into()),
            ..Backlog::new(whole_stream())
        };
        let count = |reading: &Reading<u64>| Name::from(spelled(reading, |count| grouped(*count)));
        Consumer {
            members: self.members(),
            facts: Arc::from([
                ("undelivered", count(&self.undelivered())),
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
