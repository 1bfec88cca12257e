//! The receipt of a scan: what it did, against what it was to do. Any doubt makes it partial.

use std::collections::BTreeSet;

use crate::model::{Failure, Name, QueueScan, Receipt, Remedy, RunStatus, SubscriptionSource};
use crate::ops::ScanProgress;
use crate::ops::write::preview::UnsendableCounts;
use crate::ops::write::undecided;
use crate::text::human::{self, counted, grouped};

/// The most that a browse keeps in memory.
pub const MAX_KEPT_BYTES: usize = 128 << 20;

pub enum ScanEnding {
    Drained,
    /// It has reached its limit, or has found all that was named.
    Satisfied,
    /// It holds as many messages as it may.
    Full,
    OutOfMemory,
    /// Far more messages came than were counted at the start.
    Overrun,
    Cancelled,
    Failed(Failure),
    /// A sentence on why nothing can be held any longer.
    MustRelease(String),
}

/// How many messages there were at the start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    Exactly(u64),
    About(u64),
    Unknown,
}

impl Expected {
    pub fn count(self) -> Option<u64> {
        match self {
            Self::Exactly(count) | Self::About(count) => Some(count),
            Self::Unknown => None,
        }
    }

    /// How far an approximate count may be off without being evidence of anything.
    pub fn margin(count: u64) -> u64 {
        (count / 10).max(5)
    }

    /// A sentence, if too few have come.
    pub fn shortfall(self, came: u64) -> Option<String> {
        match self {
            Self::Exactly(count) if came < count => Some(format!(
                "{} of the messages that were there at the start did not arrive. Another consumer \
                 took them, they expired, or the queue was emptied or replaced.",
                grouped(count - came)
            )),
            Self::About(count @ 1..) if came == 0 => {
                Some(format!("No message came, though about {} were counted.", grouped(count)))
            }
            Self::About(count) if came + Self::margin(count) < count => Some(format!(
                "Only {} came, though about {} were counted. That count may be minutes old.",
                counted(came, "message"),
                grouped(count)
            )),
            _ => None,
        }
    }
}

/// A sentence, if a temporary subscription gave too few. If it gave none, its seek may have failed.
pub fn temporary_shortfall(subscription: &SubscriptionSource, came: u64) -> Option<String> {
    match subscription.backlog {
        Some(count) => Expected::About(count).shortfall(came),
        None => (came == 0)
            .then(|| "No message came, and nothing proves that the queue is empty.".into()),
    }
}

#[derive(Default)]
pub struct Counts {
    pub seen: u64,
    /// Of those seen, the ones that came into the queue after the start.
    pub late: u64,
    /// Those that a temporary subscription gave from outside the window. They are not seen.
    pub passed_over: u64,
    pub matched: u64,
    /// Has the filter's errors, and the messages that it could not judge.
    pub filter: ScanProgress,
    /// For a drop, those that are saved.
    pub sent: u64,
    pub mended: u64,
    pub unsendable: UnsendableCounts,
    pub deleted: u64,
    /// Matches that name no origin.
    pub without_origin: u64,
    /// Matches whose origin is not in the plan, and the first few such origins.
    pub unplanned: (u64, BTreeSet<Name>),
    pub sent_to: BTreeSet<Name>,
}

impl Counts {
    pub fn unroutable(&self) -> u64 {
        self.without_origin + self.unplanned.0 + self.unsendable.total()
    }

    /// How many have come, of the messages that were there at the start.
    pub fn came(&self) -> u64 {
        self.seen - self.late + self.passed_over
    }
}

pub struct ScanOutcome<'a> {
    pub operation: &'a QueueScan,
    pub counts: &'a Counts,
    pub expected: Expected,
    pub accepts_undecided: bool,
    /// Why the source or a target may not be the one that the scan began with.
    pub changed: Option<Failure>,
    /// A sentence, if what it held could not be given back.
    pub unreleased: Option<String>,
}

impl ScanOutcome<'_> {
    pub fn receipt(&self, end: &ScanEnding) -> Receipt {
        let (counts, done) = (self.counts, self.done());
        let (status, summary) = match (end, self.doubt(end)) {
            (ScanEnding::Failed(failure), _) => {
                let has_result =
                    if !self.operation.is_browse() { counts.sent > 0 } else { counts.matched > 0 };
                let status = if has_result { RunStatus::Partial } else { RunStatus::Failed };
                (status, format!("Stopped: {failure} So far {done}."))
            }
            (ScanEnding::Cancelled, _) => (RunStatus::Cancelled, format!("So far {done}.")),
            (_, Some(doubt)) => (RunStatus::Partial, format!("{doubt} So far {done}.")),
            (_, None) if self.unreleased.is_some() => {
                (RunStatus::Partial, format!("So far {done}."))
            }
            (_, None) => (RunStatus::Applied, format!("Done: {done}.")),
        };
        let is_full = matches!(end, ScanEnding::Full)
            && status == RunStatus::Partial
            && counts.without_origin == 0;
        let remedies = [
            is_full.then_some(Remedy::HoldMore),
            (counts.without_origin + counts.unplanned.0 > 0).then_some(Remedy::ChooseTarget),
            counts.unsendable.unclear.as_ref().map(|_| Remedy::ChoosePayload),
        ];
        Receipt {
            notes: self.notes(),
            remedies: remedies.into_iter().flatten().collect(),
            ..Receipt::new(status, summary)
        }
    }

    fn released(&self) -> u64 {
        if self.operation.is_temporary() || self.operation.saved().is_some() {
            0
        } else {
            self.counts.seen - self.counts.deleted
        }
    }

    fn done(&self) -> String {
        let counts = self.counts;
        if self.operation.is_browse() {
            let released = if self.operation.is_temporary() { "" } else { " and released" };
            let (seen, matched) = (counted(counts.seen, "message"), grouped(counts.matched));
            return format!("{seen} seen{released}, of which {matched} matched");
        }
        let subscription = self
            .operation
            .subscription
            .as_ref()
            .and_then(|subscription| subscription.name.as_ref());
        let sent = match counts.sent {
            sent if self.operation.redrive().is_none() => {
                format!("{} saved", counted(sent, "message"))
            }
            0 => "0 messages sent".to_owned(),
            sent => {
                format!(
                    "{} confirmed {}",
                    human::list(&counts.sent_to, 3),
                    counted(sent, "message")
                )
            }
        };
        let is_mending = self.operation.redrive().is_some_and(|it| it.rewrite.mend.is_some());
        let sent = if is_mending {
            format!("{sent}, of which {} edited", grouped(counts.mended.min(counts.sent)))
        } else {
            sent
        };
        if self.operation.saved().is_some() {
            return sent;
        }
        format!(
            "{sent}; {} deleted from {}, and {} released",
            grouped(counts.deleted),
            subscription.unwrap_or(&self.operation.queue),
            grouped(self.released())
        )
    }

    /// The gravest reason not to call it done, in sentences.
    fn doubt(&self, end: &ScanEnding) -> Option<String> {
        let counts = self.counts;
        let changed = self.changed.as_ref().map(Failure::to_string);
        let unroutable = (counts.unroutable() > 0).then(|| "Not every match was sent.".to_owned());
        let undecided = (counts.filter.undecided.is_some() && !self.accepts_undecided)
            .then(|| "Some matches may have been missed.".to_owned());
        changed.or_else(|| self.cut_short(end)).or(unroutable).or(undecided)
    }

    fn cut_short(&self, end: &ScanEnding) -> Option<String> {
        let max_held = counted(self.operation.max_held, "message");
        match end {
            ScanEnding::Full if self.expected.count() == Some(self.counts.came()) => None,
            ScanEnding::Full if self.counts.without_origin > 0 => {
                Some(format!("Stopped after holding {max_held}, some of which name no source."))
            }
            ScanEnding::Full => Some(format!("Stopped after holding {max_held}, the limit.")),
            ScanEnding::OutOfMemory => Some(format!(
                "Stopped at {}. Narrow the window or the filter.",
                human::bytes(MAX_KEPT_BYTES as u64)
            )),
            ScanEnding::Overrun => Some(format!(
                "Stopped, since more messages came than the {} that were counted at the start. \
                 Run it again for the rest.",
                grouped(self.expected.count().unwrap_or(0))
            )),
            ScanEnding::MustRelease(reason) => Some(format!("{reason} Run it again for the rest.")),
            ScanEnding::Drained => self.shortfall().or_else(|| self.not_found()),
            ScanEnding::Satisfied | ScanEnding::Cancelled | ScanEnding::Failed(_) => None,
        }
    }

    fn shortfall(&self) -> Option<String> {
        let came = self.counts.came();
        match (&self.operation.subscription, self.expected) {
            (Some(subscription), _) if self.operation.is_temporary() => {
                temporary_shortfall(subscription, came)
            }
            // Where holding could explain it, even a small difference is likely to be real.
            (_, Expected::About(count)) if came < count && self.released() > 0 => Some(format!(
                "About {} did not come, such as messages behind a held message of their group.",
                counted(count - came, "message")
            )),
            (_, expected) => expected.shortfall(came),
        }
    }

    fn not_found(&self) -> Option<String> {
        let named = self.operation.only().len() as u64;
        let undecided = self.counts.filter.undecided.as_ref().map_or(0, |(count, _)| *count);
        let missing = named.saturating_sub(self.counts.matched + undecided);
        (missing > 0)
            .then(|| format!("{} of the named messages did not match or come.", grouped(missing)))
    }

    fn notes(&self) -> Vec<String> {
        let Counts { without_origin, unplanned: (unplanned, origins), late, filter, .. } =
            self.counts;
        let messages = |count: &u64| counted(*count, "message");
        let notes = [
            (*without_origin > 0)
                .then(|| format!("The source of {} is not known.", messages(without_origin))),
            (*unplanned > 0).then(|| {
                format!(
                    "Left in the queue: {} from {}, which the plan did not name.",
                    messages(unplanned),
                    human::list(origins, 3)
                )
            }),
            filter.undecided.as_ref().map(|found| undecided::note(found, "message")),
            (*late > 0)
                .then(|| format!("Left in the queue: {} from after the start.", messages(late))),
            self.unreleased.clone(),
        ];
        let unsendable = self
            .counts
            .unsendable
            .concerns("message")
            .into_iter()
            .map(|(_, text, _)| text + " Those were not sent.");
        unsendable.chain(notes.into_iter().flatten()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Expected::*;

    #[test]
    fn an_exact_count_must_be_met_and_an_approximate_one_nearly() {
        for (expected, came, is_short) in [
            (Exactly(100), 99, true),
            (Exactly(100), 100, false),
            (About(10_000), 10, true),
            (About(10_000), 9_000, false),
            (About(4), 3, false),
            (About(1), 0, true),
            (About(0), 0, false),
            (Unknown, 0, false),
        ] {
            assert_eq!(expected.shortfall(came).is_some(), is_short, "{came} of {expected:?}");
        }
    }
}
