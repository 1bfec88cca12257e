//! What has been removed before a group was given it, and when trimming will reach the group.

use std::time::Duration;

use jiff::Timestamp;

use super::backlog::{Evidence, entries};
use super::id::Id;
use crate::model::{Expiry, ExpiryBasis, Precision, Reading};
use crate::text::human::spelled;

/// A loss that Redis does not date still counts in a stream that is younger than this.
const RECENT: Duration = Duration::from_secs(3600);
/// Redis trims whole nodes of this many entries, so trimming up to a group can leave that many.
const NODE_ENTRIES: u64 = 100;

pub struct Removed {
    /// How many undelivered entries make the row `lost`.
    pub count: Reading<u64>,
    /// How they were removed, where the group's position does not show it.
    pub loss: Option<String>,
    /// What else Redis tells, or cannot tell.
    pub remark: Option<String>,
    /// The remark is about a loss of unknown date.
    pub is_undated: bool,
}

impl Removed {
    fn of(count: Reading<u64>) -> Self {
        Self { count, loss: None, remark: None, is_undated: false }
    }

    fn remarking(self, remark: impl Into<String>) -> Self {
        Self { remark: Some(remark.into()), ..self }
    }
}

impl Evidence<'_> {
    /// An entry that an earlier look saw undelivered, and that has been trimmed since.
    pub fn seen_and_trimmed(&self) -> Option<Id> {
        let seen = self.earlier.as_ref()?.undelivered_id?;
        (self.group.last_delivered < seen && seen < self.state.start()).then_some(seen)
    }

    /// The entries that were added, and are neither counted as read nor among the `undelivered`.
    fn unaccounted(&self, undelivered: u64) -> Option<u64> {
        let unread = self.state.added?.checked_sub(self.group.entries_read?)?;
        Some(unread.saturating_sub(undelivered).min(self.state.removed()?))
    }

    pub fn removed_unread(&self, now: Timestamp) -> Removed {
        let (state, position) = (self.state, self.group.last_delivered);
        if state.removed() == Some(0) || state.last_added == Id::ZERO {
            return Removed::of(Reading::exact(0));
        }
        let counted = self.undelivered.exact().and_then(|left| self.unaccounted(left));
        let at_least_one = Reading::Known(1, Precision::AtLeast);
        // A group that has read nothing may have been created after the deletion.
        if state.highest_deleted > Some(position) && position != Id::ZERO {
            let count = counted.filter(|count| *count > 0).map_or(at_least_one, Reading::exact);
            let entries = spelled(&count, |count| entries(*count));
            let loss = format!("XDEL or trimming removed {entries} before delivery");
            return Removed { loss: Some(loss), ..Removed::of(count) };
        }
        if position.next() >= state.start() {
            return self.removed_earlier(now);
        }
        match counted {
            Some(count) => Removed::of(Reading::exact(count)),
            None if self.seen_and_trimmed().is_some() => Removed::of(at_least_one),
            None => Removed::of(Reading::unknown("Redis cannot tell"))
                .remarking("entries ahead of it may have been trimmed, and Redis cannot tell"),
        }
    }

    /// For a group that is within the stream. Redis 7.0 leaves what was skipped out of
    /// `entries-read` for good, and other versions keep no trace of it.
    fn removed_earlier(&self, now: Timestamp) -> Removed {
        let state = self.state;
        // A count by XRANGE is later than the counters, so what is removed in between would seem lost.
        let (left, precision) = if self.group.last_delivered >= state.last_added {
            (0, Precision::Exact)
        } else {
            (state.length, Precision::AtLeast)
        };
        let none = Removed::of(Reading::exact(0));
        let Some(skipped @ 1..) = self.unaccounted(left) else {
            return none.remarking("an earlier loss by trimming may have left no trace in Redis");
        };
        let count = Reading::Known(skipped, precision);
        let clause = format!(
            "Redis's counters show {} trimmed unread before it read on, and do not tell when",
            spelled(&count, |count| entries(*count))
        );
        let life = self.write_rate(now).zip(state.added).map(|(rate, added)| added as f64 / rate);
        let is_young = life.is_some_and(|seconds| seconds < RECENT.as_secs_f64());
        if is_young || self.undelivered().get() > Some(state.length / 2) {
            Removed { loss: Some(clause), ..Removed::of(count) }
        } else {
            Removed { is_undated: true, ..none.remarking(clause) }
        }
    }

    /// The mean rate at which the entries that are in the stream came, by their ids.
    fn write_rate(&self, now: Timestamp) -> Option<f64> {
        let seconds = now.duration_since(self.state.first?.time()?).as_secs_f64();
        Some(self.state.length as f64 / seconds.max(1.0))
    }

    /// How many entries lie before the oldest unread one, in a stream that has been trimmed.
    pub fn lead(&self) -> Option<u64> {
        let (state, unread) = (self.state, self.messages());
        let unread = unread.get().filter(|count| *count > 0 && !unread.has_gap())?;
        let lead = state.length.saturating_sub(unread);
        // Consumers that delete what they have read leave the same counters, and no entry behind.
        let is_cleared = state.highest_deleted > Some(Id::ZERO) && lead <= NODE_ENTRIES;
        (state.removed()? > 0 && !is_cleared).then_some(lead)
    }

    /// Whoever trims may be waiting for this group, as with MINID or ACKED.
    pub fn may_hold_trimming_back(&self) -> bool {
        self.has_members() && self.lead().is_some_and(|lead| lead <= NODE_ENTRIES)
    }

    /// Redis does not keep the limit that producers trim to, so the present length stands for it.
    pub fn trimming_expiry(&self, now: Timestamp) -> Option<Expiry> {
        let lead = self.lead()?;
        let observed = self.earlier.as_ref().and_then(|earlier| earlier.closing_rate(lead));
        let closing = match observed {
            _ if self.has_members() && lead == 0 => return None,
            Some(rate) if self.has_members() || rate > 0.0 => rate,
            _ => self.write_rate(now)?,
        };
        let within = Duration::try_from_secs_f64(lead as f64 / closing).ok()?;
        Some(Expiry { within, basis: ExpiryBasis::Size })
    }
}
