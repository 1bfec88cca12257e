//! Which dead letters a redrive takes, and where each one goes.

use super::history::RedriveHistory;
use super::originals::place_of_payload;
use super::position_set::PositionSet;
use crate::broker::Positions;
use crate::model::{Name, PartitionId, PositionRuns, Record, Redrive, provenance};
use crate::payload::dead_letter::{Conventions, original_time};

pub struct RedriveSelector<'a> {
    into: Option<Name>,
    failed_in: Option<String>,
    only: Option<PositionSet<'a>>,
    sent: PositionSet<'a>,
    own: PositionSet<'a>,
    unjournalled: PositionSet<'a>,
    conventions: Conventions,
}

pub enum Choice {
    Unwanted,
    /// Another run has sent it.
    AlreadySent,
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
            own: PositionSet::new(positions, [own]),
            unjournalled: PositionSet::new(positions, [&redrive.unjournalled]),
            conventions,
        }
    }

    pub fn choose(&self, record: &Record) -> Choice {
        let is_in = |set: &PositionSet| set.contains(&record.partition, &record.position);
        if !self.only.as_ref().is_none_or(is_in) {
            return Choice::Unwanted;
        }
        let letter = self.conventions.explain(record).unwrap_or_default();
        match (&self.into, letter.stream) {
            _ if self.failed_in.is_some() && self.failed_in != letter.consumer => Choice::Unwanted,
            _ if is_in(&self.own) => Choice::SentByThisRun,
            _ if is_in(&self.unjournalled) => Choice::Unjournalled,
            _ if is_in(&self.sent) => Choice::AlreadySent,
            (Some(into), origin) => Choice::Send(
                into.clone(),
                letter.partition.filter(|_| origin.as_deref() == Some(into)),
            ),
            (None, Some(origin)) => Choice::Send(origin.into(), letter.partition),
            (None, None) => Choice::NoOrigin,
        }
    }

    /// Whether it is to be sent, and its original has to be fetched for that.
    pub fn lacks_payload(&self, letter: &Record) -> bool {
        place_of_payload(letter, &self.conventions).is_some()
            && matches!(self.choose(letter), Choice::Send(..))
    }

    /// The record as it was before it failed, at the letter's place.
    pub fn as_sent(&self, letter: &Record, original: Option<&Record>) -> Record {
        let payload = original.unwrap_or(letter);
        let mut headers = self.conventions.original_headers(payload);
        headers.retain(|header| !provenance::ALL.iter().any(|name| header.name == name));
        Record {
            stream: letter.stream.clone(),
            partition: letter.partition.clone(),
            position: letter.position.clone(),
            time: original.map_or_else(|| original_time(letter).or(letter.time), |it| it.time),
            key: payload.key.clone(),
            value: payload.value.clone(),
            headers,
        }
    }
}
