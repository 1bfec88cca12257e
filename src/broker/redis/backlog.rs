//! What a group's figures mean. Its backlog is what is undelivered and what is pending together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use redis::Value;

use super::adapter::{GROUP_WORDS, whole_stream};
use super::count::Count;
use super::id::Id;
use super::last_poll::LastPoll;
use super::reply;
use super::xinfo::{GroupInfo, StreamInfo};
use crate::model::{
    Backlog, Clock, Consumer, Member, Name, PendingOwner, Position, Precision, Progress, Reading,
};
use crate::text::human::{self, format_reading, grouped};

/// A consumer stays listed for ever, so one that has not asked for this long is taken to be gone.
const MAX_IDLE: Duration = Duration::from_secs(60);

/// A consumer that holds entries, and has not asked for this long, is named.
const SILENT_AFTER: Duration = Duration::from_secs(10);

/// All that has been found out about one group.
pub struct Evidence<'a> {
    pub info: &'a StreamInfo,
    pub group: &'a GroupInfo,
    pub undelivered: Count,
    /// The oldest pending entries, with how often each was delivered.
    pub pending: Result<Vec<(Id, u64)>, Name>,
    pub consumers: Result<Vec<PendingOwner>, Name>,
    pub last_poll: Option<LastPoll>,
}

pub fn pending_entries(answer: Value) -> Vec<(Id, u64)> {
    let entry =
        |entry: Value| Some((reply::id(&entry)?, reply::number(reply::items(entry).get(3)?)?));
    reply::items(answer).into_iter().filter_map(entry).collect()
}

pub fn member(owner: &PendingOwner) -> Member {
    let host = format!("idle for {}", human::duration(owner.idle)).into();
    Member { id: owner.name.clone(), label: owner.name.clone(), host }
}

pub fn entries(count: u64) -> String {
    format!("{} {}", grouped(count), if count == 1 { "entry" } else { "entries" })
}

pub fn describe_entries(count: &Reading<u64>) -> String {
    format_reading(count, |count| entries(*count))
}

/// Redis's own lag, unless an entry ahead of the group was deleted or the figure cannot be right.
pub fn trusted_lag(info: &StreamInfo, group: &GroupInfo) -> Option<u64> {
    group.reported_lag.filter(|lag| *lag < info.length && info.is_whole_after(group.last_delivered))
}

impl Evidence<'_> {
    /// How many entries await delivery. Redis's own lag is only an estimate,
    /// since a SETID can state any number of entries read.
    pub fn undelivered(&self) -> Reading<u64> {
        let count = &self.undelivered;
        match trusted_lag(self.info, self.group) {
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

    /// How many pending entries pass a test of their id and their delivery count.
    fn count_pending(&self, is_counted: impl Fn(Id, u64) -> bool) -> Reading<u64> {
        let listed = match &self.pending {
            Ok(listed) => listed,
            Err(reason) => return Reading::Unknown(reason.clone()),
        };
        let count = listed.iter().filter(|(id, deliveries)| is_counted(*id, *deliveries)).count();
        let is_whole = listed.len() as u64 >= self.group.pending;
        Reading::Known(count as u64, if is_whole { Precision::Exact } else { Precision::AtLeast })
    }

    /// Whether the list of pending entries reaches past those that have been trimmed.
    fn lists_all_trimmed(&self) -> bool {
        self.pending.iter().flatten().any(|(id, _)| *id >= self.info.start())
    }

    fn trimmed_pending(&self) -> Reading<u64> {
        match self.count_pending(|id, _| id < self.info.start()) {
            Reading::Known(count, _) if self.lists_all_trimmed() => Reading::exact(count),
            count => count,
        }
    }

    /// The pending entries that are neither trimmed nor, after a rewind, undelivered once more.
    fn readable_pending(&self) -> Reading<u64> {
        let readable = self.info.start()..=self.group.last_delivered;
        match self.count_pending(|id, _| readable.contains(&id)) {
            Reading::Known(count, Precision::AtLeast) if self.lists_all_trimmed() => {
                let listed = self.pending.as_ref().map_or(0, Vec::len) as u64;
                Reading::Known(count + self.group.pending - listed, Precision::Approximate)
            }
            count => count,
        }
    }

    /// How many entries lie at or before the group's position. Trimming must not change it, or a
    /// stopped group would seem to read.
    fn entries_passed(&self) -> Option<u64> {
        let (added, position) = (self.info.added?, self.group.last_delivered);
        match self.group.entries_read.filter(|read| *read <= added) {
            None if position == Id::ZERO => Some(0),
            None if position.next() < self.info.start() => None,
            None => Some(added.saturating_sub(self.undelivered.exact()?)),
            read => read,
        }
    }

    fn age(&self, now: Timestamp) -> Reading<Duration> {
        let Ok(pending) = &self.pending else {
            return Reading::unknown("its pending entries cannot be listed");
        };
        let oldest = pending.iter().map(|(id, _)| *id).find(|id| *id >= self.info.start());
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
            let count = describe_entries(poison);
            causes
                .push(format!("{count} may be poison: {id} has been delivered {deliveries} times"));
        } else if self.group.pending > 0 {
            causes.push(format!("{} delivered and not acknowledged", entries(self.group.pending)));
        }
        let holders =
            self.consumers.iter().flatten().filter(|it| it.pending > 0 && it.idle >= SILENT_AFTER);
        if let Some(PendingOwner { name, pending, idle }) = holders.max_by_key(|it| it.pending) {
            causes.insert(
                0,
                format!(
                    "{name} holds {}, and has been silent for {}",
                    entries(*pending),
                    human::duration(*idle)
                ),
            );
        }
        let trimmed = self.trimmed_pending();
        if trimmed.get() > Some(0) {
            causes.push(format!("{} trimmed while pending", describe_entries(&trimmed)));
        }
        causes
    }

    /// What the figures leave out.
    fn caveats(&self) -> Vec<String> {
        let mut caveats = vec![];
        if let Reading::Known(_, Precision::AtLeast) = self.undelivered() {
            let why = self.undelivered.problem().unwrap_or("counting stopped at count_limit");
            caveats.push(format!("it has no trend, since Redis has no lag for it and {why}"));
        }
        if let Some(idle) = self.consumers.iter().flatten().map(|it| it.idle).min()
            && !self.has_members()
        {
            caveats.push(format!("a consumer was last seen {} ago", human::duration(idle)));
        }
        if self.group.last_delivered > self.info.last_added {
            caveats.push(
                "it is beyond the newest entry, and misses entries that are added before its position".into(),
            );
        }
        caveats
    }

    pub fn row(&self, poison_after: u64, now: Timestamp) -> Consumer {
        let (info, group) = (self.info, self.group);
        let poison = self.count_pending(|_, deliveries| deliveries >= poison_after);
        let removed = self.removed_unread(now);
        let mut causes = self.pending_causes(&poison);
        causes.extend(self.caveats());
        if let Some(margin) = self.margin()
            && margin < info.length / 2
            && removed.count.get() == Some(0)
        {
            causes.push(match margin {
                0 => "the stream is trimmed up to its oldest unread entry".into(),
                _ => format!(
                    "trimming has left only {} before its oldest unread one",
                    entries(margin)
                ),
            });
        }
        causes.extend(removed.remark);
        let before_start = info.removed().filter(|_| !self.may_hold_trimming_back());
        // A loss of pending entries does not mean that the position is before the start.
        let start = info.first.filter(|_| self.trimmed_pending().get() == Some(0));
        let backlog = Backlog {
            progress: Progress::between(
                Reading::exact(Position::with_text(group.last_delivered, self.entries_passed())),
                start.map(|first| Position::with_text(first, before_start)),
                Reading::exact(Position::with_text(info.last_added, info.added)),
            ),
            age: self.age(now),
            messages: self.messages(),
            clock: Clock::Broker,
            expired: sum([removed.count, self.trimmed_pending()]),
            loss: removed.loss.map(Into::into),
            expiry: self.trimming_expiry(now),
            cause: (!causes.is_empty()).then(|| causes.join("; ").into()),
            ..Backlog::new(whole_stream())
        };
        let count =
            |reading: &Reading<u64>| Name::from(format_reading(reading, |count| grouped(*count)));
        Consumer {
            members: self.members(),
            facts: Arc::from([
                ("undelivered", count(&self.undelivered())),
                ("pending", grouped(group.pending).into()),
                ("poison", count(&poison)),
            ]),
            partitions: vec![backlog],
            ..Consumer::new(group.name.clone(), Some(info.name.clone()), &GROUP_WORDS)
        }
    }

    pub fn for_next_poll(&self) -> LastPoll {
        let at = Instant::now();
        let samples = |margin| {
            self.last_poll
                .as_ref()
                .and_then(|last| last.margins_with(margin))
                .unwrap_or([(at, margin); 2])
        };
        LastPoll {
            at,
            last_delivered: self.group.last_delivered,
            highest_deleted: self.info.highest_deleted,
            undelivered: self.undelivered.clone(),
            undelivered_id: self.seen_and_trimmed().or(self.undelivered.first),
            margins: self.margin().map(samples),
        }
    }

    fn members(&self) -> Reading<Arc<[Member]>> {
        let all = match &self.consumers {
            Ok(all) => all,
            Err(reason) => return Reading::Unknown(reason.clone()),
        };
        // With nothing to deliver, a consumer that is blocked in a read looks as idle as a dead one.
        let has_no_work = self.undelivered.exact() == Some(0) && self.group.pending == 0;
        let present = all.iter().filter(|it| has_no_work || it.idle < MAX_IDLE);
        let is_sure = present.clone().all(|it| it.idle < MAX_IDLE);
        let precision = if is_sure { Precision::Exact } else { Precision::AtMost };
        Reading::Known(present.map(member).collect(), precision)
    }
}

/// The total, which stays unknown where it would be "at least 0", since that reads as 0.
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
