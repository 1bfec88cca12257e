//! Looks in a redrive's target for copies that this journal does not know of.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::marks::{MarkSet, mark};
use super::route::header_text;
use crate::broker::{Positions, Visibility};
use crate::model::provenance::{OPERATOR, RUN, SOURCE, SOURCE_ID};
use crate::model::{Failure, Marks, Name, PartitionId, Position, Query, Record};
use crate::ops::write::Planner;
use crate::ops::{Reader, Request, Start};
use crate::text::human;
use crate::text::time::Window;

const MOST_SCANNED: u64 = 200_000;
const LONGEST_SCAN: Duration = Duration::from_secs(5);
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);

pub struct Search<'a> {
    pub reader: &'a Arc<Reader>,
    pub positions: &'a dyn Positions,
    pub source_id: String,
    /// What the journal has already.
    pub known: MarkSet<'a>,
    /// No copy is older than its dead letter.
    pub oldest_letter: Option<Timestamp>,
}

#[derive(Default)]
pub struct Findings {
    pub marks: Marks,
    /// `run ID by OPERATOR`
    pub runs: BTreeSet<String>,
    /// Why a run could not be ruled out, for each target where that is so.
    pub doubts: Vec<String>,
}

impl Search<'_> {
    pub async fn run(
        &self,
        planner: &Planner<'_>,
        targets: impl Iterator<Item = &Name>,
    ) -> Findings {
        let (mut findings, mut found) = (Findings::default(), vec![]);
        for target in targets {
            planner.say(format!("Looking in {target} for a colleague's run"));
            let note = |record: &Record| {
                if let Some((partition, at)) =
                    self.source_of(record).filter(|(id, at)| !self.known.contains(id, at))
                {
                    let [run, operator] =
                        [RUN, OPERATOR].map(|name| header_text(record, name).unwrap_or("unknown"));
                    findings.runs.insert(format!("run {run} by {operator}"));
                    found.push((partition, at));
                }
            };
            let doubt = self.scan(target, note).await.unwrap_or_else(|failure| Some(failure.cause));
            findings.doubts.extend(doubt.map(|doubt| format!("in {target}, {doubt}")));
        }
        found.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| self.positions.compare(&a.1, &b.1)));
        found.dedup();
        found
            .iter()
            .for_each(|(partition, at)| mark(&mut findings.marks, self.positions, partition, at));
        findings
    }

    fn source_of(&self, record: &Record) -> Option<(PartitionId, Position)> {
        let mut parts = header_text(record, SOURCE)?.rsplit('/');
        let position = self.positions.parse(parts.next()?)?;
        Some((PartitionId::new(parts.next()?), position))
    }

    /// Newest first, since a colleague in the same incident has only just run.
    async fn scan(
        &self,
        target: &Name,
        mut note: impl FnMut(&Record),
    ) -> Result<Option<String>, Failure> {
        let from =
            self.oldest_letter.and_then(|at| at.min(Timestamp::now()).checked_sub(CLOCK_SKEW).ok());
        let window = Window { from, to: None };
        let query =
            Query { headers: vec![format!("{SOURCE_ID}={}", self.source_id)], ..Query::default() };
        let mut scan = self.reader.records(Request {
            start: Start::Newest,
            window,
            query,
            ..Request::new(target.clone())
        });
        let started = Instant::now();
        while let Some((records, progress)) = scan.next_whole().await? {
            records.iter().for_each(&mut note);
            let is_spent = progress.scanned >= MOST_SCANNED || started.elapsed() >= LONGEST_SCAN;
            if is_spent && progress.fraction != Some(1.0) {
                return Ok(Some(format!(
                    "only the newest {} were searched",
                    human::counted(progress.scanned, "record")
                )));
            }
        }
        let read = self.reader.broker().await?.read()?;
        let streams = std::slice::from_ref(target);
        let extents =
            read.extents(streams, window, Visibility::Committed, self.reader.deadline()).await?;
        let mut bounds = extents.iter().filter_map(|extent| extent.bounds.as_ref().ok());
        let is_cut = bounds
            .any(|bounds| bounds.window_start == bounds.start && bounds.start.count() != Some(0));
        Ok(is_cut.then(|| "retention may have removed its copies".to_owned()))
    }
}
