//! Which dead letters a redrive takes, and where each one goes.

use super::ledger::Ledger;
use super::marks::MarkSet;
use crate::broker::Positions;
use crate::model::{Marks, Name, PartitionId, Record, Redrive};
use crate::payload::dead_letter::Conventions;

pub struct Chooser<'a> {
    into: Option<Name>,
    failed_in: Option<String>,
    only: Option<MarkSet<'a>>,
    sent: MarkSet<'a>,
    pub conventions: Conventions,
}

pub enum Choice {
    Unwanted,
    AlreadySent,
    /// No header names its origin.
    Homeless,
    /// The partition is the one in which it failed.
    Send(Name, Option<PartitionId>),
}

impl<'a> Chooser<'a> {
    /// `own` is what earlier attempts at the same run have sent.
    pub fn new(
        redrive: &Redrive,
        ledger: &Ledger,
        own: &Marks,
        positions: &'a dyn Positions,
        conventions: Conventions,
    ) -> Self {
        let earlier = ledger.marks().filter(|_| !redrive.again);
        Self {
            into: redrive.into.clone(),
            failed_in: redrive.failed_in.clone(),
            only: redrive.only.as_ref().map(|only| MarkSet::new(positions, [only])),
            sent: MarkSet::new(positions, earlier.chain([own, &redrive.found_in_target])),
            conventions,
        }
    }

    pub fn choose(&self, record: &Record) -> Choice {
        let is_in = |set: &MarkSet| set.contains(&record.partition, &record.position);
        if !self.only.as_ref().is_none_or(is_in) {
            return Choice::Unwanted;
        }
        let letter = self.conventions.explain(record).unwrap_or_default();
        match (&self.into, letter.stream) {
            _ if self.failed_in.is_some() && self.failed_in != letter.consumer => Choice::Unwanted,
            _ if is_in(&self.sent) => Choice::AlreadySent,
            (Some(into), origin) => Choice::Send(
                into.clone(),
                letter.partition.filter(|_| origin.as_deref() == Some(into)),
            ),
            (None, Some(origin)) => Choice::Send(origin.into(), letter.partition),
            (None, None) => Choice::Homeless,
        }
    }
}
