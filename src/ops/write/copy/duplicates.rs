//! Looks in a redrive's targets for copies that this journal does not know of.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::position_set::{PositionSet, runs_of};
use super::route::header_text;
use crate::broker::{Positions, Visibility};
use crate::model::provenance::{OPERATOR, RUN, SOURCE, SOURCE_ID};
use crate::model::{Failure, Name, PartitionId, Plan, Position, PositionRuns, Query, Record, Risk};
use crate::ops::write::planner::Planner;
use crate::ops::{Client, ReadRequest};
use crate::text::human;
use crate::text::time::Window;

const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);

pub struct Search<'a> {
    pub client: &'a Arc<Client>,
    pub positions: &'a dyn Positions,
    pub source_id: String,
    /// What the journal has already.
    pub known: PositionSet<'a>,
    /// No copy is timed before this. `None` searches all that a target holds.
    pub since: Option<Timestamp>,
    /// The run that is being resumed.
    pub own_run: Option<&'a str>,
}

#[derive(Default)]
pub struct Duplicates {
    /// The dead letters that other runs have sent.
    pub of_others: PositionRuns,
    /// Those that the resumed run sent just before it died, and did not get to journal.
    pub of_own_run: PositionRuns,
    /// Each is `run ID by OPERATOR`.
    runs: BTreeSet<String>,
    /// Why a target could not be searched.
    pub failures: Vec<String>,
    /// Why a search could not have found every copy.
    pub doubts: Vec<String>,
}

impl Search<'_> {
    pub async fn run(
        &self,
        planner: &Planner<'_>,
        targets: impl Iterator<Item = &Name>,
    ) -> Duplicates {
        let (mut found, mut own, mut others) = (Duplicates::default(), vec![], vec![]);
        for target in targets {
            let note = |record: &Record| {
                let letter = self.source_of(record);
                let Some(letter) = letter.filter(|(id, at)| !self.known.contains(id, at)) else {
                    return;
                };
                let [run, operator] =
                    [RUN, OPERATOR].map(|name| header_text(record, name).unwrap_or("unknown"));
                if Some(run) == self.own_run {
                    own.push(letter);
                } else {
                    found.runs.insert(format!("run {run} by {operator}"));
                    others.push(letter);
                }
            };
            match self.scan(planner, target, note).await {
                Ok(true) => {}
                Ok(false) => found
                    .doubts
                    .push(format!("retention may have removed its copies from {target}")),
                Err(failure) => found.failures.push(format!("{target}: {}", failure.cause)),
            }
        }
        found.of_own_run = runs_of(self.positions, own);
        found.of_others = runs_of(self.positions, others);
        found
    }

    fn source_of(&self, record: &Record) -> Option<(PartitionId, Position)> {
        let mut parts = header_text(record, SOURCE)?.rsplit('/');
        let position = self.positions.parse(parts.next()?)?;
        Some((PartitionId::new(parts.next()?), position))
    }

    /// Gives whether the target still holds all that was written to it since then.
    async fn scan(
        &self,
        planner: &Planner<'_>,
        target: &Name,
        mut note: impl FnMut(&Record),
    ) -> Result<bool, Failure> {
        let doing = format!("Looking in {target} for other redrives");
        planner.say(&doing);
        let from = self.since.and_then(|at| at.min(Timestamp::now()).checked_sub(CLOCK_SKEW).ok());
        let from = from.max(self.client.broker().await?.publish()?.writable_since());
        let window = Window { from, to: None };
        let query =
            Query { headers: vec![format!("{SOURCE_ID}={}", self.source_id)], ..Query::default() };
        let mut scan =
            self.client.records(ReadRequest { window, query, ..ReadRequest::new(target.clone()) });
        while let Some((records, progress)) = scan.next_without_gaps().await? {
            records.iter().for_each(&mut note);
            let share = progress.fraction.map(|share| format!(", {:.0}%", (share * 100.0).floor()));
            let scanned = human::grouped(progress.scanned);
            planner.say(format!("{doing}: {scanned} scanned{}", share.unwrap_or_default()));
        }
        let read = self.client.broker().await?.read()?;
        let streams = std::slice::from_ref(target);
        let watermarks =
            read.watermarks(streams, window, Visibility::Committed, self.client.deadline()).await?;
        let mut bounds = watermarks.iter().filter_map(|partition| partition.bounds.as_ref().ok());
        Ok(!bounds
            .any(|bounds| bounds.window_start == bounds.start && bounds.start.count() != Some(0)))
    }
}

impl Duplicates {
    /// Whether every copy that there is has been found.
    pub fn is_whole(&self) -> bool {
        self.failures.is_empty() && self.doubts.is_empty()
    }

    pub fn describe(&self, queue: &Name, has_records_to_send: bool, plan: &mut Plan) {
        if !self.runs.is_empty() {
            let runs = human::list(&self.runs, 3);
            plan.warn(
                "already-redriven",
                format!("The target has records of {queue} from {runs}. They are skipped."),
            );
        }
        if !has_records_to_send {
            return;
        }
        if !self.failures.is_empty() {
            let causes = human::list(&self.failures, 3);
            plan.risk(
                Risk::DuplicatesUnknown,
                format!("Someone else may have redriven these records already. The search for their copies failed in {causes}."),
            );
        } else if !self.doubts.is_empty() {
            let doubts = human::list(&self.doubts, 3);
            plan.warn(
                "duplicates-possible",
                format!("Another redrive could not be ruled out: {doubts}."),
            );
        } else if self.runs.is_empty() {
            plan.fact("duplicates", "no other redrive of these records is in the target");
        }
    }
}
