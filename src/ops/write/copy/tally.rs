//! Counts what a copy has confirmed, for the journal, the progress bar and the receipt.

use std::collections::{HashMap, HashSet};

use super::position_set::add_to_runs;
use super::source;
use crate::broker::{Delivery, Positions};
use crate::model::{
    CopyOperation, CopyProgress, CopySource, Failure, PartitionId, Position, Receipt, ReceiptItem,
    Record, Remedy, Risk, RunStatus,
};
use crate::ops::read::Span;
use crate::ops::write::job::Job;
use crate::ops::write::pace::{Done, Meter};
use crate::ops::write::{selection, undecided};
use crate::ops::{NewFile, ScanProgress};
use crate::payload::export;
use crate::text::human::{self, counted};

const MAX_LISTED: usize = 20;

pub type Chunk = Vec<(Record, RecordOutcome)>;

pub enum RecordOutcome {
    /// It is not part of the copy.
    Unwanted,
    /// Another run has sent it.
    LeftOut,
    Sent(Delivery),
}

pub enum StopReason {
    Cancelled,
    Rejected,
    Failed(Failure),
    /// The source or a target is no longer the one of the plan.
    Replaced {
        cause: String,
        is_target: bool,
    },
}

pub struct CopyTally<'a> {
    job: &'a Job,
    operation: &'a CopyOperation,
    /// `None` for a file, whose progress is a count of records.
    positions: Option<&'a dyn Positions>,
    written: u64,
    rejected: u64,
    left_out: u64,
    /// Sent after a break in their partition, or without an answer, so a resume sends them again.
    in_doubt: u64,
    broken: HashSet<Option<PartitionId>>,
    rejections: Vec<ReceiptItem>,
    set_aside: Option<NewFile>,
    stop: Option<StopReason>,
    scan: ScanProgress,
    remaining: Remaining,
}

/// How far this attempt has got, and how fast.
struct Remaining {
    left: HashMap<PartitionId, Span>,
    room: Option<u64>,
    /// How many records the whole source can have, counting earlier attempts.
    whole_room: Option<u64>,
    scanned_fraction: f64,
    meter: Meter,
}

impl<'a> CopyTally<'a> {
    pub async fn open(job: &'a Job, operation: &'a CopyOperation) -> Result<Self, Failure> {
        let earlier = &job.run.approved.earlier;
        let positions = match operation.source {
            CopySource::Stream { .. } => Some(job.source.broker().await?.read()?.positions()),
            CopySource::File { .. } | CopySource::Subscription { .. } => None,
        };
        let left = source::left(&job.source, &operation.source, earlier).await?;
        let remaining = Remaining {
            room: source::room(&left),
            whole_room: source::room(
                &source::left(&job.source, &operation.source, &CopyProgress::default()).await?,
            ),
            left: left.into_iter().map(|span| (span.partition.clone(), span)).collect(),
            scanned_fraction: 0.0,
            meter: Meter::new(),
        };
        Ok(Self {
            job,
            operation,
            positions,
            written: earlier.written,
            rejected: earlier.rejected,
            left_out: earlier.left_out,
            in_doubt: 0,
            broken: HashSet::new(),
            rejections: vec![],
            set_aside: None,
            stop: None,
            scan: ScanProgress::default(),
            remaining,
        })
    }

    /// The first reason is the one that counts.
    pub fn stop(&mut self, stop: StopReason) {
        self.stop.get_or_insert(stop);
    }

    /// Stops for what a check has found, which explains any other failure. `unsettled` records are on their way.
    pub fn abandon(&mut self, stop: StopReason, unsettled: usize) {
        if matches!(stop, StopReason::Replaced { is_target: true, .. }) {
            self.record(&CopyProgress { target_replaced: true, ..CopyProgress::default() });
        }
        self.in_doubt += unsettled as u64;
        self.stop = Some(stop);
    }

    pub fn accepts_undecided(&self) -> bool {
        self.job.run.approved.plan().has_accepted(Risk::UndecidedRecords)
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_some()
    }

    /// While nothing waits to be written, the copy has got as far as the scan.
    pub fn note_scan(&mut self, progress: ScanProgress, is_idle: bool) {
        if let Some(fraction) = progress.fraction.filter(|_| is_idle) {
            self.remaining.scanned_fraction = fraction;
        }
        self.scan = progress;
    }

    pub fn settle(&mut self, chunk: Chunk) {
        let mut change = CopyProgress::default();
        let mut through: HashMap<PartitionId, Position> = HashMap::new();
        for (record, outcome) in chunk {
            let sequence = self.positions.map(|_| record.partition.clone());
            let is_unbroken = !self.broken.contains(&sequence);
            let is_settled = match outcome {
                RecordOutcome::Unwanted => true,
                RecordOutcome::LeftOut => {
                    change.left_out += u64::from(is_unbroken);
                    true
                }
                // A redrive marks each record, so one beyond a break is not sent twice.
                RecordOutcome::Sent(Delivery::Confirmed)
                    if let Some(positions) =
                        self.positions.filter(|_| self.operation.is_redrive()) =>
                {
                    add_to_runs(
                        &mut change.redriven,
                        positions,
                        &record.partition,
                        &record.position,
                    );
                    change.written += 1;
                    true
                }
                RecordOutcome::Sent(Delivery::Confirmed) => {
                    *(if is_unbroken { &mut change.written } else { &mut self.in_doubt }) += 1;
                    true
                }
                RecordOutcome::Sent(Delivery::Rejected(reason)) => {
                    let is_saved = is_unbroken && self.reject(&record, reason);
                    change.rejected += u64::from(is_saved);
                    is_saved
                }
                RecordOutcome::Sent(Delivery::Failed(failure)) => {
                    self.in_doubt += 1;
                    self.stop(StopReason::Failed(failure));
                    false
                }
            };
            if !is_settled {
                self.broken.insert(sequence);
            } else if is_unbroken {
                through.insert(record.partition, record.position);
            }
        }
        for (partition, last) in through {
            if let Some((positions, span)) =
                self.positions.zip(self.remaining.left.get_mut(&partition))
            {
                span.from = positions.after(&last);
                change.through.insert(partition, span.from.to_string());
            }
        }
        self.written += change.written;
        self.rejected += change.rejected;
        self.left_out += change.left_out;
        self.record(&change);
    }

    /// Records that are set aside reach the disk before the progress that passes them.
    fn record(&mut self, change: &CopyProgress) {
        let saved =
            self.set_aside.as_mut().filter(|_| change.rejected > 0).map_or(Ok(()), NewFile::sync);
        if let Err(failure) = saved.and_then(|()| self.job.run.approved.record_progress(change)) {
            self.in_doubt += change.written;
            self.stop(StopReason::Failed(failure));
            // A later line would claim these records too.
            self.broken.extend(self.remaining.left.keys().cloned().map(Some).chain([None]));
        }
    }

    /// Gives whether the copy can go on past the record.
    fn reject(&mut self, record: &Record, reason: String) -> bool {
        if self.rejections.len() < MAX_LISTED {
            let subject = format!(
                "{}/{} at {}",
                record.stream,
                record.partition,
                human::position(&record.position)
            );
            self.rejections.push(ReceiptItem {
                subject,
                status: RunStatus::Failed,
                detail: reason,
            });
        }
        let outcome = if self.operation.skip_rejected {
            self.save(record).map_err(StopReason::Failed)
        } else {
            Err(StopReason::Rejected)
        };
        outcome.map_err(|stop| self.stop(stop)).is_ok()
    }

    fn save(&mut self, record: &Record) -> Result<(), Failure> {
        let file = match self.set_aside.take() {
            Some(file) => file,
            None => NewFile::extend(&self.rejected_path())?,
        };
        let mut line = String::new();
        export::push_line(&mut line, record);
        self.set_aside.insert(file).append(line.as_bytes())
    }

    fn rejected_path(&self) -> std::path::PathBuf {
        self.job.target.session.state.journal.records_file(self.job.run.approved.id(), "rejected")
    }

    pub fn report_if_due(&mut self) {
        if self.remaining.meter.is_due(&self.job.run) {
            self.report();
        }
    }

    fn report(&mut self) {
        let phase = if self.is_stopped() {
            "Waiting for the records that are in flight."
        } else {
            "Copying."
        };
        let done = Done { written: Some(self.written), fraction: self.fraction() };
        self.remaining.meter.report(&self.job.run, phase, done);
    }

    fn fraction(&self) -> Option<f64> {
        let share = |part: u64, whole: u64| (part as f64 / whole.max(1) as f64).min(1.0);
        if let Some(all) = self.operation.records.filter(|_| self.operation.counted) {
            return Some(share(self.written + self.rejected, all));
        }
        let (whole, room) = self.remaining.whole_room.zip(self.remaining.room)?;
        let left = source::room(self.remaining.left.values())?;
        let left = left.min((room as f64 * (1.0 - self.remaining.scanned_fraction)) as u64);
        Some(1.0 - share(left, whole))
    }

    /// How many of the records that the plan counted the source no longer had.
    fn missing(&self) -> u64 {
        let accounted = self.written + self.rejected + self.left_out;
        self.operation.to_account_for().map_or(0, |planned| planned.saturating_sub(accounted))
    }

    /// A run that is `at_its_limit` has not looked at the rest of its source.
    /// `shortfall` is a sentence on what a topic failed to give.
    pub fn close(mut self, at_its_limit: bool, shortfall: Option<&str>) -> Receipt {
        if !self.is_stopped() {
            self.record(&CopyProgress { finished: true, ..CopyProgress::default() });
        } else if let Some((_, first)) =
            self.scan.undecided.clone().filter(|_| !self.accepts_undecided())
        {
            self.record(&CopyProgress { undecided: Some(first), ..CopyProgress::default() });
        }
        self.report();
        let targets = human::list(self.operation.targets.iter().map(|target| &target.stream), 3);
        let confirmed = match self.written {
            0 => "no record was confirmed".to_owned(),
            count => format!("{targets} confirmed {}", counted(count, "record")),
        };
        let remedies = match self.stop {
            Some(StopReason::Cancelled | StopReason::Failed(_)) => vec![Remedy::Resume],
            Some(StopReason::Rejected) => vec![Remedy::Resume, Remedy::SetRejectedAside],
            _ => vec![],
        };
        let missing = if at_its_limit { 0 } else { self.missing() };
        let is_replaced = matches!(self.stop, Some(StopReason::Replaced { .. }));
        let planned =
            self.operation.records.filter(|_| self.operation.counted && self.stop.is_none());
        let stopped =
            if self.written + self.in_doubt == 0 { RunStatus::Failed } else { RunStatus::Partial };
        // Then a shortfall is the summary, and not a note.
        let is_otherwise_whole = self.stop.is_none() && missing == 0 && self.rejected == 0;
        let (status, summary) = match &self.stop {
            None if missing > 0 => (
                RunStatus::Partial,
                format!(
                    "Ended, but {} that the plan counted could no longer be found: {confirmed}.",
                    counted(missing, "record")
                ),
            ),
            None if self.rejected > 0 => (
                RunStatus::Partial,
                format!(
                    "Done, but with {} set aside: {confirmed}.",
                    counted(self.rejected, "rejected record")
                ),
            ),
            None if let Some(shortfall) = shortfall => (
                RunStatus::Partial,
                format!("{shortfall} Of the records that arrived, {confirmed}."),
            ),
            None if self.written == 0 => {
                (RunStatus::Applied, "There was no record to write.".to_owned())
            }
            None => (RunStatus::Applied, format!("Done: {confirmed}.")),
            Some(StopReason::Cancelled) => (RunStatus::Cancelled, format!("So far {confirmed}.")),
            Some(StopReason::Rejected) => (
                stopped,
                format!(
                    "Stopped at a record that was rejected. So far {confirmed}. Fix the target first."
                ),
            ),
            Some(StopReason::Failed(failure)) => {
                (stopped, format!("Stopped: {failure} So far {confirmed}."))
            }
            Some(StopReason::Replaced { cause, is_target }) => {
                let doubt = if *is_target { "may be gone" } else { "may not be those of the plan" };
                (
                    stopped,
                    format!(
                        "Stopped: {cause}. So far {confirmed}, and some {doubt}. Look at the target, and plan a new copy."
                    ),
                )
            }
        };
        let notes = [
            shortfall.filter(|_| !is_otherwise_whole).map(str::to_owned),
            (self.in_doubt > 0).then(|| {
                let again = if is_replaced { "" } else { ", which a resume sends again" };
                format!("{} more may have been written{again}.", human::grouped(self.in_doubt))
            }),
            planned.filter(|planned| self.written > *planned).map(|planned| {
                format!("That is more than the {} that the plan counted.", human::grouped(planned))
            }),
            planned
                .filter(|planned| {
                    self.left_out > 0 && missing == 0 && self.written + self.rejected < *planned
                })
                .map(|planned| {
                    let others = counted(planned - self.written - self.rejected, "record");
                    format!("Another run had sent {others} since the plan.")
                }),
            (self.rejected > 0).then(|| {
                format!(
                    "Rejected records are saved in {}, which `weir replay --file` reads.",
                    self.rejected_path().display()
                )
            }),
            self.scan
                .undecided
                .as_ref()
                .filter(|_| self.accepts_undecided())
                .map(|found| undecided::note(found, "record") + " Such records were skipped."),
            self.scan.time_notice.clone(),
            self.scan.filter_errors.as_ref().map(selection::filter_note),
        ];
        Receipt {
            status,
            summary,
            remedies,
            items: self.rejections,
            notes: notes.into_iter().flatten().collect(),
        }
    }
}
