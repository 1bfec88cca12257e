//! Keeps a copy's books: what is confirmed goes to the journal, the progress bar and the receipt.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::marks::mark;
use super::pump::{Chunk, Fate};
use super::{outline, source};
use crate::broker::{Delivery, Positions};
use crate::model::{
    Checkpoint, CopyWork, Failure, Item, PartitionId, Position, Receipt, Record, Risk, Source,
    Status,
};
use crate::ops::read::Span;
use crate::ops::write::run::Job;
use crate::ops::{NewFile, Progress};
use crate::payload::export;
use crate::text::human::{self, counted};
use crate::text::shell;

const MOST_LISTED: usize = 20;
const REPORT_EVERY: Duration = Duration::from_millis(100);

pub enum Halt {
    Cancelled,
    Rejected,
    Failed(Failure),
    /// The source or a target is no longer the one of the plan.
    Replaced {
        cause: String,
        is_target: bool,
    },
}

pub struct Account<'a> {
    job: &'a Job,
    work: &'a CopyWork,
    /// `None` for a file, whose progress is a count of records.
    positions: Option<&'a dyn Positions>,
    written: u64,
    rejected: u64,
    left_out: u64,
    /// Sent after a break in their partition, or without an answer, so a resume sends them again.
    in_doubt: u64,
    broken: HashSet<Option<PartitionId>>,
    rejections: Vec<Item>,
    set_aside: Option<NewFile>,
    halt: Option<Halt>,
    scan: Progress,
    gauge: Gauge,
}

/// How far this attempt has got, and how fast.
struct Gauge {
    left: HashMap<PartitionId, Span>,
    room: Option<u64>,
    /// Of the whole source, whichever attempt.
    whole_room: Option<u64>,
    scanned_fraction: f64,
    /// Without pauses.
    active: Duration,
    reported: Instant,
    was_paused: Option<bool>,
}

impl<'a> Account<'a> {
    pub async fn open(job: &'a Job, work: &'a CopyWork) -> Result<Self, Failure> {
        let earlier = &job.approved.earlier;
        let positions = match work.source {
            Source::Stream { .. } => Some(job.source.broker().await?.read()?.positions()),
            Source::File { .. } | Source::Tap { .. } => None,
        };
        let left = source::left(&job.source, &work.source, earlier).await?;
        let gauge = Gauge {
            room: source::room(&left),
            whole_room: source::room(
                &source::left(&job.source, &work.source, &Checkpoint::default()).await?,
            ),
            left: left.into_iter().map(|span| (span.partition.clone(), span)).collect(),
            scanned_fraction: 0.0,
            active: Duration::ZERO,
            reported: Instant::now(),
            was_paused: None,
        };
        Ok(Self {
            job,
            work,
            positions,
            written: earlier.written,
            rejected: earlier.rejected,
            left_out: earlier.left_out,
            in_doubt: 0,
            broken: HashSet::new(),
            rejections: vec![],
            set_aside: None,
            halt: None,
            scan: Progress::default(),
            gauge,
        })
    }

    /// The first reason is the one that counts.
    pub fn halt(&mut self, halt: Halt) {
        self.halt.get_or_insert(halt);
    }

    /// For what a check has found, which is behind any other failure. `unsettled` records are on their way.
    pub fn abandon(&mut self, halt: Halt, unsettled: usize) {
        if matches!(halt, Halt::Replaced { is_target: true, .. }) {
            self.record(&Checkpoint { target_replaced: true, ..Checkpoint::default() });
        }
        self.in_doubt += unsettled as u64;
        self.halt = Some(halt);
    }

    pub fn accepts_undecided(&self) -> bool {
        self.job.approved.plan().has_accepted(Risk::UndecidedRecords)
    }

    pub fn is_halted(&self) -> bool {
        self.halt.is_some()
    }

    /// While nothing waits to be written, the copy has got as far as the scan.
    pub fn note_scan(&mut self, progress: Progress, is_idle: bool) {
        if let Some(fraction) = progress.fraction.filter(|_| is_idle) {
            self.gauge.scanned_fraction = fraction;
        }
        self.scan = progress;
    }

    pub fn settle(&mut self, chunk: Chunk) {
        let mut change = Checkpoint::default();
        let mut through: HashMap<PartitionId, Position> = HashMap::new();
        for (record, fate) in chunk {
            let lane = self.positions.map(|_| record.partition.clone());
            let is_unbroken = !self.broken.contains(&lane);
            let is_settled = match fate {
                Fate::Unwanted => true,
                Fate::LeftOut => {
                    change.left_out += u64::from(is_unbroken);
                    true
                }
                // A redrive marks each record, so one beyond a break is not sent twice.
                Fate::Sent(Delivery::Confirmed)
                    if let Some(positions) = self.positions.filter(|_| self.work.is_redrive()) =>
                {
                    mark(&mut change.redriven, positions, &record.partition, &record.position);
                    change.written += 1;
                    true
                }
                Fate::Sent(Delivery::Confirmed) => {
                    *(if is_unbroken { &mut change.written } else { &mut self.in_doubt }) += 1;
                    true
                }
                Fate::Sent(Delivery::Rejected(reason)) => {
                    let is_saved = is_unbroken && self.reject(&record, reason);
                    change.rejected += u64::from(is_saved);
                    is_saved
                }
                Fate::Sent(Delivery::Failed(failure)) => {
                    self.in_doubt += 1;
                    self.halt(Halt::Failed(failure));
                    false
                }
            };
            if !is_settled {
                self.broken.insert(lane);
            } else if is_unbroken {
                through.insert(record.partition, record.position);
            }
        }
        for (partition, last) in through {
            if let Some((positions, span)) = self.positions.zip(self.gauge.left.get_mut(&partition))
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
    fn record(&mut self, change: &Checkpoint) {
        let saved =
            self.set_aside.as_mut().filter(|_| change.rejected > 0).map_or(Ok(()), NewFile::sync);
        if let Err(failure) = saved.and_then(|()| self.job.approved.record_progress(change)) {
            self.in_doubt += change.written;
            self.halt(Halt::Failed(failure));
            // A later line would claim these records too.
            self.broken.extend(self.gauge.left.keys().cloned().map(Some).chain([None]));
        }
    }

    /// Gives whether the copy can go on past the record.
    fn reject(&mut self, record: &Record, reason: String) -> bool {
        if self.rejections.len() < MOST_LISTED {
            let subject = format!(
                "{}/{} at {}",
                record.stream,
                record.partition,
                human::position(&record.position)
            );
            self.rejections.push(Item { subject, status: Status::Failed, detail: reason });
        }
        let outcome = match self.work.skip_rejected {
            true => self.save(record).map_err(Halt::Failed),
            false => Err(Halt::Rejected),
        };
        outcome.map_err(|halt| self.halt(halt)).is_ok()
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
        self.job.target.session.state.journal.records_file(self.job.approved.id(), "rejected")
    }

    pub fn report(&mut self, paused: bool) {
        let gauge = &mut self.gauge;
        if gauge.was_paused == Some(paused) && gauge.reported.elapsed() < REPORT_EVERY {
            return;
        }
        if gauge.was_paused.replace(paused) == Some(false) {
            gauge.active += gauge.reported.elapsed();
        }
        gauge.reported = Instant::now();
        let (active, earlier) = (gauge.active, &self.job.approved.earlier);
        let shares = self.shares();
        self.job.pulse.send_modify(|pulse| {
            let phase = if paused { "Paused." } else { "Copying." };
            pulse.phase = if self.is_halted() {
                "Waiting for the records that are on their way."
            } else {
                phase
            }
            .to_owned();
            (pulse.written, pulse.paused) = (Some(self.written), paused);
            pulse.fraction = shares.map(|(_, now)| now);
            let is_measured = !paused && active >= Duration::from_secs(1);
            pulse.per_second =
                is_measured.then(|| (self.written - earlier.written) as f64 / active.as_secs_f64());
            pulse.left = shares.filter(|(first, now)| is_measured && now > first).and_then(
                |(first, now)| {
                    Duration::try_from_secs_f64(active.as_secs_f64() * (1.0 - now) / (now - first))
                        .ok()
                },
            );
        });
    }

    /// The share of the copy that was done when this attempt began, and that is done now.
    fn shares(&self) -> Option<(f64, f64)> {
        let share = |part: u64, whole: u64| (part as f64 / whole.max(1) as f64).min(1.0);
        if let Some(all) = self.work.records.filter(|_| self.work.counted) {
            return Some((
                share(self.job.approved.earlier.settled(), all),
                share(self.written + self.rejected, all),
            ));
        }
        let (whole, room) = self.gauge.whole_room.zip(self.gauge.room)?;
        let left = source::room(self.gauge.left.values())?;
        let left = left.min((room as f64 * (1.0 - self.gauge.scanned_fraction)) as u64);
        Some((1.0 - share(room, whole), 1.0 - share(left, whole)))
    }

    /// How many of the records that the plan counted the source no longer had.
    fn missing(&self) -> u64 {
        let accounted = self.written + self.rejected + self.left_out;
        self.work.to_account_for().map_or(0, |planned| planned.saturating_sub(accounted))
    }

    /// A run that is `at_its_limit` has not looked at the rest of its source.
    pub fn close(mut self, at_its_limit: bool) -> Receipt {
        if !self.is_halted() {
            self.record(&Checkpoint { finished: true, ..Checkpoint::default() });
        } else if let Some((_, first)) =
            self.scan.undecided.clone().filter(|_| !self.accepts_undecided())
        {
            self.record(&Checkpoint { undecided: Some(first), ..Checkpoint::default() });
        }
        self.gauge.was_paused = None;
        self.report(false);
        let targets = human::list(self.work.targets.iter().map(|target| &target.stream), 3);
        let confirmed = match self.written {
            0 => "no record was confirmed".to_owned(),
            count => format!("{targets} confirmed {}", counted(count, "record")),
        };
        let resume = shell::follow_up(self.job.approved.plan(), "resume", self.job.approved.id());
        let missing = if at_its_limit { 0 } else { self.missing() };
        let is_replaced = matches!(self.halt, Some(Halt::Replaced { .. }));
        let planned = self.work.records.filter(|_| self.work.counted && self.halt.is_none());
        let stopped =
            if self.written + self.in_doubt == 0 { Status::Failed } else { Status::Partial };
        let (status, summary) = match &self.halt {
            None if missing > 0 => (
                Status::Partial,
                format!(
                    "Ended, but {} that the plan counted could no longer be found: {confirmed}.",
                    counted(missing, "record")
                ),
            ),
            None if self.rejected > 0 => (
                Status::Partial,
                format!(
                    "Done, but with {} set aside: {confirmed}.",
                    counted(self.rejected, "rejected record")
                ),
            ),
            None if self.written == 0 => {
                (Status::Applied, "There was no record to write.".to_owned())
            }
            None => (Status::Applied, format!("Done: {confirmed}.")),
            Some(Halt::Cancelled) => {
                (Status::Cancelled, format!("So far {confirmed}. `{resume}` goes on."))
            }
            Some(Halt::Rejected) => (
                stopped,
                format!(
                    "Stopped at a record that was rejected. So far {confirmed}. Mend the target and run `{resume}`, or add --skip-rejected to save such records and go on."
                ),
            ),
            Some(Halt::Failed(failure)) => {
                (stopped, format!("Stopped: {failure} So far {confirmed}. `{resume}` goes on."))
            }
            Some(Halt::Replaced { cause, is_target }) => {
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
            self.scan.undecided.as_ref().filter(|_| self.accepts_undecided()).map(|(count, first)| {
                format!("The filter could not tell of {}. Such records were left out. The first is {first}.", counted(*count, "record"))
            }),
            self.scan.time_notice.clone(),
            self.scan.filter_errors.as_ref().map(outline::filter_note),
        ];
        Receipt {
            status,
            summary,
            items: self.rejections,
            notes: notes.into_iter().flatten().collect(),
        }
    }
}
