//! What the lines of a run's file add up to.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::format::{Line, VERSION};
use super::guarded::GuardedPlan;
use super::migration;
use crate::model::{CopyProgress, Name, Operation, Receipt, RunStatus};
use crate::text::{human, time};

/// One run, as the journal has it.
#[derive(Clone, Debug, PartialEq)]
pub struct JournalEntry {
    pub id: String,
    /// The version of the journal's format when the run began.
    pub version: u32,
    pub at: Timestamp,
    pub operator: String,
    pub plan: GuardedPlan,
    /// The arguments after `weir` that applied the plan.
    pub command: Vec<String>,
    pub resumed: Vec<(Timestamp, String)>,
    pub progress: CopyProgress,
    /// Of several seeks, the ones that may have been made.
    pub begun: Vec<usize>,
    /// The consumers that are back where they were after their window.
    pub returned: Vec<Name>,
    /// Those that it has stopped, and not started again.
    pub stopped: Vec<Name>,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Running,
    /// Its process ended without saying how the run did.
    Interrupted,
    Ended(Timestamp, Receipt),
}

fn parse_line(bytes: &[u8], version: u32) -> Option<Line> {
    if version == VERSION {
        return serde_json::from_slice(bytes).ok();
    }
    let mut line = serde_json::from_slice(bytes).ok().filter(|_| version == 1)?;
    migration::from_version_1(&mut line)?;
    serde_json::from_value(line).ok()
}

fn first_line(bytes: &[u8]) -> Option<Line> {
    let line: serde_json::Value = serde_json::from_slice(bytes).ok()?;
    parse_line(bytes, line.pointer("/approved/version")?.as_u64()?.try_into().ok()?)
}

impl JournalEntry {
    /// `None` if the plan never reached the disk whole, in which case nothing was written. Any
    /// other torn line is passed over: losing it can only make a resume repeat records.
    pub fn parse(id: &str, bytes: &[u8]) -> Result<Option<Self>, String> {
        let Some(end) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
        let Some(Line::Approved { version, at, operator, plan, cluster, command }) =
            first_line(&bytes[..end])
        else {
            return Err("it is damaged, or from a newer weir".to_owned());
        };
        let mut entry = Self {
            id: id.to_owned(),
            version,
            at,
            operator,
            plan: GuardedPlan { plan: *plan, cluster },
            command,
            resumed: vec![],
            progress: CopyProgress::default(),
            begun: vec![],
            returned: vec![],
            stopped: vec![],
            stage: Stage::Interrupted,
        };
        for line in
            bytes[end..].split(|byte| *byte == b'\n').filter_map(|line| parse_line(line, version))
        {
            match line {
                Line::Approved { .. } => {}
                Line::Resumed { at, operator, accepted } => {
                    entry
                        .plan
                        .plan
                        .findings
                        .retain(|it| accepted.iter().all(|new| new.code != it.code));
                    entry.plan.plan.findings.extend(accepted);
                    entry.resumed.push((at, operator));
                    entry.stage = Stage::Interrupted;
                }
                Line::Committing(operation) => {
                    entry.plan.plan.operation = Operation::Seek(operation)
                }
                Line::Applying { step, operation } => {
                    if let Operation::Several(steps) = &mut entry.plan.plan.operation
                        && step < steps.len()
                    {
                        steps[step] = operation;
                        entry.begun.push(step);
                    }
                }
                Line::Stopping(consumer) => entry.stopped.push(consumer),
                Line::Started(consumer) => entry.stopped.retain(|it| *it != consumer),
                Line::Returned(consumer) => entry.returned.push(consumer),
                Line::Progress(change) => entry.progress.add(change),
                Line::Ended { at, receipt } => entry.stage = Stage::Ended(at, receipt),
            }
        }
        Ok(Some(entry))
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        match &self.stage {
            Stage::Ended(_, receipt) => Some(receipt),
            _ => None,
        }
    }

    pub fn status(&self) -> Option<RunStatus> {
        self.receipt().map(|receipt| receipt.status)
    }

    pub fn outcome(&self) -> &'static str {
        match &self.stage {
            Stage::Running => "running",
            Stage::Interrupted => "interrupted",
            Stage::Ended(_, receipt) => receipt.status.word(),
        }
    }

    /// Who did what and when, as labels and texts.
    pub fn history(&self, zone: &TimeZone) -> Vec<(&'static str, String)> {
        let by = |at, operator| format!("{} by {operator}", time::show(at, zone));
        let mut history = vec![("run", self.id.clone()), ("approved", by(self.at, &self.operator))];
        history.extend(self.resumed.iter().map(|(at, operator)| ("resumed", by(*at, operator))));
        let written = human::counted(self.progress.written, "record");
        history.push(match &self.stage {
            Stage::Ended(at, _) => ("ended", time::show(*at, zone)),
            Stage::Running if self.plan.operation.sends_records() => {
                ("running", format!("{written} so far"))
            }
            Stage::Running => ("running", "waiting, or being applied".to_owned()),
            _ if self.is_resumable() => {
                ("interrupted", format!("after {written}, and it can be resumed"))
            }
            _ => ("interrupted", "it may or may not have been applied".to_owned()),
        });
        history.extend(self.left_stopped().map(|text| ("STOPPED", text)));
        history
    }

    /// A sentence, if the run has ended without starting a consumer that it had stopped.
    pub fn left_stopped(&self) -> Option<String> {
        let (id, consumers) = (&self.id, human::list(&self.stopped, 5));
        (!self.stopped.is_empty() && self.stage != Stage::Running)
.then(|| format!("Run {id} stopped {consumers}, and did not start it again. The config has its start command."))
    }

    /// The steps that an undo takes back, each with its number.
    pub fn steps_to_undo(&self) -> impl Iterator<Item = (usize, &Operation)> {
        let is_one = !matches!(self.plan.operation, Operation::Several(_));
        self.plan.operation.steps().iter().enumerate().filter(move |(index, step)| {
            let is_back =
                matches!(step, Operation::Seek(seek) if self.returned.contains(&seek.consumer));
            (is_one || self.begun.contains(index)) && !is_back
        })
    }

    /// A copy that has stopped short of its end.
    pub fn is_resumable(&self) -> bool {
        matches!(self.plan.operation, Operation::Copy(_))
            && self.stage != Stage::Running
            && !self.progress.finished
    }

    /// A look into a queue changes nothing that lasts, and nor does a run that was refused.
    pub fn may_have_changed_something(&self) -> bool {
        let is_a_look =
            matches!(&self.plan.operation, Operation::QueueScan(scan) if scan.is_browse());
        !is_a_look
            && (self.progress.written > 0 || !self.status().is_some_and(RunStatus::changed_nothing))
    }

    /// A seek may wait long for its consumer to stop, while a copy writes from its start.
    pub fn took_effect_at(&self) -> Timestamp {
        match self.stage {
            Stage::Ended(at, _) if !self.plan.operation.sends_records() => at,
            _ => self.at,
        }
    }

    /// A seek that may have moved something, or a drop that has saved something.
    pub fn is_undoable(&self) -> bool {
        let changed_nothing = if self.plan.operation.is_drop() {
            self.progress.written == 0
        } else {
            self.status().is_some_and(RunStatus::changed_nothing)
        };
        self.plan.undoable
            && self.stage != Stage::Running
            && !changed_nothing
            && self.steps_to_undo().next().is_some()
    }
}
