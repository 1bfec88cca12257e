//! The lines of a run's file, and what they add up to.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::migration;
use crate::model::{Checkpoint, Plan, PlanFinding, Receipt, SeekWork, Status, Work};
use crate::text::{human, shell, time};

pub const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Line<'a> {
    Approved {
        version: u32,
        at: Timestamp,
        operator: Cow<'a, str>,
        plan: Box<Cow<'a, Plan>>,
    },
    Resumed {
        at: Timestamp,
        operator: Cow<'a, str>,
        /// The risks that it goes on with, which may be more than the run began with.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        accepted: Vec<PlanFinding>,
    },
    /// A seek as it is about to be committed, where that differs from its plan.
    Committing(Box<Cow<'a, SeekWork>>),
    Progress(Cow<'a, Checkpoint>),
    Ended {
        at: Timestamp,
        receipt: Cow<'a, Receipt>,
    },
}

/// One run, as the journal has it.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: String,
    /// Of the journal's format, when the run began.
    pub version: u32,
    pub at: Timestamp,
    pub operator: String,
    pub plan: Plan,
    pub resumed: Vec<(Timestamp, String)>,
    pub progress: Checkpoint,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Running,
    /// Its process ended without saying how the run did.
    Interrupted,
    Ended(Timestamp, Receipt),
}

fn first_line(bytes: &[u8]) -> Option<Line<'static>> {
    let mut line: serde_json::Value = serde_json::from_slice(bytes).ok()?;
    match u32::try_from(line.pointer("/approved/version")?.as_u64()?).ok()? {
        1 => migration::from_version_1(&mut line)?,
        VERSION => {}
        _ => return None,
    }
    serde_json::from_value(line).ok()
}

impl Entry {
    /// `None` if the plan never reached the disk whole, in which case nothing was written. Any
    /// other torn line is passed over: losing it can only make a resume repeat records.
    pub fn parse(id: &str, bytes: &[u8]) -> Result<Option<Self>, String> {
        let Some(end) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
        let Some(Line::Approved { version, at, operator, plan }) = first_line(&bytes[..end]) else {
            return Err("it is damaged, or from a newer weir".to_owned());
        };
        let mut entry = Self {
            id: id.to_owned(),
            version,
            at,
            operator: operator.into_owned(),
            plan: plan.into_owned(),
            resumed: vec![],
            progress: Checkpoint::default(),
            stage: Stage::Interrupted,
        };
        for line in bytes[end..].split(|byte| *byte == b'\n').flat_map(serde_json::from_slice) {
            match line {
                Line::Approved { .. } => {}
                Line::Resumed { at, operator, accepted } => {
                    entry.plan.findings.retain(|it| accepted.iter().all(|new| new.code != it.code));
                    entry.plan.findings.extend(accepted);
                    entry.resumed.push((at, operator.into_owned()));
                    entry.stage = Stage::Interrupted;
                }
                Line::Committing(work) => entry.plan.work = Work::Seek(work.into_owned()),
                Line::Progress(change) => entry.progress.add(change.into_owned()),
                Line::Ended { at, receipt } => entry.stage = Stage::Ended(at, receipt.into_owned()),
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

    pub fn status(&self) -> Option<Status> {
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
            Stage::Running if self.plan.work.sends_records() => {
                ("running", format!("{written} so far"))
            }
            Stage::Running => ("running", "waiting, or being applied".to_owned()),
            _ if self.is_resumable() => (
                "interrupted",
                format!(
                    "after {written}; `{}` goes on",
                    shell::follow_up(&self.plan, "resume", &self.id)
                ),
            ),
            _ => ("interrupted", "it may or may not have been applied".to_owned()),
        });
        history
    }

    /// A copy that has stopped short of its end.
    pub fn is_resumable(&self) -> bool {
        matches!(self.plan.work, Work::Copy(_))
            && self.stage != Stage::Running
            && !self.progress.finished
    }

    /// A seek that may have moved something.
    pub fn is_undoable(&self) -> bool {
        let changed_nothing = self.status().is_some_and(Status::changed_nothing);
        self.plan.undoable && self.stage != Stage::Running && !changed_nothing
    }
}
