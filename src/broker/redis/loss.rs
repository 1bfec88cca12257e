//! What has been removed before a group was given it, and when trimming will reach the group.

use std::time::Duration;

use jiff::Timestamp;

use super::backlog::{Evidence, describe_entries};
use super::id::Id;
use crate::model::{Expiry, ExpiryBasis, Precision, Reading};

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

    fn with_remark(self, remark: impl Into<String>) -> Self {
        Self { remark: Some(remark.into()), ..self }
    }
}

impl Evidence<'_> {
    /// An entry that an earlier poll saw undelivered, and that has been trimmed since.
    pub fn seen_and_trimmed(&self) -> Option<Id> {
        let seen = self.last_poll.as_ref()?.undelivered_id?;
        (self.group.last_delivered < seen && seen < self.info.start()).then_some(seen)
    }

    /// The entries that were added, and are neither counted as read nor among the `undelivered`.
    fn unaccounted(&self, undelivered: u64) -> Option<u64> {
        let unread = self.info.added?.checked_sub(self.group.entries_read?)?;
        Some(unread.saturating_sub(undelivered).min(self.info.removed()?))
    }

    pub fn removed_unread(&self, now: Timestamp) -> Removed {
        let (info, position) = (self.info, self.group.last_delivered);
        if info.removed() == Some(0) || info.last_added == Id::ZERO {
            return Removed::of(Reading::exact(0));
        }
        let counted = self.undelivered.exact().and_then(|left| self.unaccounted(left));
        let at_least_one = Reading::Known(1, Precision::AtLeast);
        // A group that has read nothing may have been created after the deletion.
        if info.highest_deleted > Some(position) && position != Id::ZERO {
            let count = counted.filter(|count| *count > 0).map_or(at_least_one, Reading::exact);
            let loss =
                format!("XDEL or trimming removed {} before delivery", describe_entries(&count));
            return Removed { loss: Some(loss), ..Removed::of(count) };
        }
        if position.next() >= info.start() {
            return self.removed_earlier(now);
        }
        match counted {
            Some(count) => Removed::of(Reading::exact(count)),
            None if self.seen_and_trimmed().is_some() => Removed::of(at_least_one),
            None => Removed::of(Reading::unknown("Redis cannot tell"))
                .with_remark("entries ahead of it may have been trimmed, and Redis cannot tell"),
        }
    }

    /// What a group lost before its present position. Redis 7.0 never adds skipped entries to
    /// `entries-read`, and other versions keep no trace of them.
    fn removed_earlier(&self, now: Timestamp) -> Removed {
        let info = self.info;
        // A count by XRANGE is later than the counters, so what is removed in between would seem lost.
        let (left, precision) = if self.group.last_delivered >= info.last_added {
            (0, Precision::Exact)
        } else {
            (info.length, Precision::AtLeast)
        };
        let none = Removed::of(Reading::exact(0));
        let Some(skipped @ 1..) = self.unaccounted(left) else {
            return none.with_remark("an earlier loss by trimming may have left no trace in Redis");
        };
        let count = Reading::Known(skipped, precision);
        let clause = format!(
            "Redis's counters show {} trimmed unread before it continued reading, but not when",
            describe_entries(&count)
        );
        let stream_age =
            self.write_rate(now).zip(info.added).map(|(rate, added)| added as f64 / rate);
        let is_young = stream_age.is_some_and(|seconds| seconds < RECENT.as_secs_f64());
        if is_young || self.undelivered().get() > Some(info.length / 2) {
            Removed { loss: Some(clause), ..Removed::of(count) }
        } else {
            Removed { is_undated: true, ..none.with_remark(clause) }
        }
    }

    /// The mean rate at which the entries that are in the stream came, by their ids.
    fn write_rate(&self, now: Timestamp) -> Option<f64> {
        let seconds = now.duration_since(self.info.first?.time()?).as_secs_f64();
        Some(self.info.length as f64 / seconds.max(1.0))
    }

    /// How many entries lie before the oldest unread one, in a stream that has been trimmed.
    pub fn margin(&self) -> Option<u64> {
        let (info, unread) = (self.info, self.messages());
        let unread = unread.get().filter(|count| *count > 0 && !unread.has_gap())?;
        let margin = info.length.saturating_sub(unread);
        // Consumers that delete what they have read leave the same counters, and no entry behind.
        let is_cleared = info.highest_deleted > Some(Id::ZERO) && margin <= NODE_ENTRIES;
        (info.removed()? > 0 && !is_cleared).then_some(margin)
    }

    /// Whether trimming may be waiting for this group, as with MINID or ACKED.
    pub fn may_hold_trimming_back(&self) -> bool {
        self.has_members() && self.margin().is_some_and(|margin| margin <= NODE_ENTRIES)
    }

    /// When trimming reaches the group. Redis keeps no length limit, so the present length is used.
    pub fn trimming_expiry(&self, now: Timestamp) -> Option<Expiry> {
        let margin = self.margin()?;
        let observed = self.last_poll.as_ref().and_then(|last_poll| last_poll.closing_rate(margin));
        let closing = match observed {
            _ if self.has_members() && margin == 0 => return None,
            Some(rate) if self.has_members() || rate > 0.0 => rate,
            _ => self.write_rate(now)?,
        };
        let within = Duration::try_from_secs_f64(margin as f64 / closing).ok()?;
        Some(Expiry { within, basis: ExpiryBasis::Size })
    }
}
