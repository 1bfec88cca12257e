//! Which dead letters a redrive takes, and where each one goes.

use super::history::RedriveHistory;
use super::originals::place_of_payload;
use super::position_set::PositionSet;
use crate::broker::Positions;
use crate::model::{Name, PartitionId, PositionRuns, Record, Redrive, provenance};
use crate::payload::Prepared;
use crate::payload::dead_letter::{Conventions, original_time};

pub struct RedriveSelector<'a> {
    into: Option<Name>,
    failed_in: Option<String>,
    only: Option<PositionSet<'a>>,
    sent: PositionSet<'a>,
    dropped: PositionSet<'a>,
    own: PositionSet<'a>,
    unjournalled: PositionSet<'a>,
    conventions: Conventions,
}

pub enum Choice {
    Unwanted,
    /// Another run has sent it.
    AlreadySent,
    Dropped,
    SentByThisRun,
    /// This run sent it too, but died before it could count it.
    Unjournalled,
    NoOrigin,
    /// The partition is the one in which it failed.
    Send(Name, Option<PartitionId>),
}

impl Choice {
    /// Whether it counts towards a limit.
    pub fn is_taken(&self) -> bool {
        matches!(self, Self::Unjournalled | Self::NoOrigin | Self::Send(..))
    }
}

impl<'a> RedriveSelector<'a> {
    /// `own` is what earlier attempts at the same run have sent.
    pub fn new(
        redrive: &Redrive,
        history: &RedriveHistory,
        own: &PositionRuns,
        positions: &'a dyn Positions,
        conventions: Conventions,
    ) -> Self {
        let earlier = history.sent_runs().filter(|_| !redrive.again);
        Self {
            into: redrive.into.clone(),
            failed_in: redrive.failed_in.clone(),
            only: redrive.only.as_ref().map(|only| PositionSet::new(positions, [only])),
            sent: PositionSet::new(positions, earlier.chain([&redrive.found_in_target])),
            dropped: PositionSet::new(
                positions,
                history.dropped_runs().filter(|_| redrive.saved.is_none()),
            ),
            own: PositionSet::new(positions, [own]),
            unjournalled: PositionSet::new(positions, [&redrive.unjournalled]),
            conventions,
        }
    }

    pub fn choose(&self, item: &Prepared) -> Choice {
        let record = &item.stored;
        let is_in = |set: &PositionSet| set.contains(&record.partition, &record.position);
        if !self.only.as_ref().is_none_or(is_in) {
            return Choice::Unwanted;
        }
        let letter = item.letter.as_deref().cloned().unwrap_or_default();
        if self.failed_in.as_ref().is_some_and(|consumer| !letter.failed_in(consumer)) {
            return Choice::Unwanted;
        }
        match (&self.into, letter.stream) {
            _ if is_in(&self.own) => Choice::SentByThisRun,
            _ if is_in(&self.unjournalled) => Choice::Unjournalled,
            _ if is_in(&self.sent) => Choice::AlreadySent,
            _ if is_in(&self.dropped) => Choice::Dropped,
            (Some(into), origin) => Choice::Send(
                into.clone(),
                letter.partition.filter(|_| origin.as_deref() == Some(into)),
            ),
            (None, Some(origin)) => Choice::Send(origin.into(), letter.partition),
            (None, None) => Choice::NoOrigin,
        }
    }

    /// Whether it is to be sent, and its original has to be fetched for that.
    pub fn lacks_payload(&self, letter: &Prepared) -> bool {
        place_of_payload(letter).is_some() && matches!(self.choose(letter), Choice::Send(..))
    }

    /// A payload without the headers about its failure, and with the time at which it was first
    /// written. One that `is_original` has that time already.
    pub fn as_sent(&self, payload: &Record, is_original: bool) -> Record {
        let mut headers = self.conventions.original_headers(payload);
        headers.retain(|header| !provenance::ALL.iter().any(|name| header.name == name));
        let time = original_time(payload).filter(|_| !is_original).or(payload.time);
        Record { time, headers, ..payload.clone() }
    }
}
