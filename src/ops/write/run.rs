//! An approved plan while it is carried out.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::{copy, pass, reshard, restart, seek, slot, time_seek};
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, Receipt, Status, Unit, Work};
use crate::ops::Reader;
use crate::text::human;

/// Dropping it cancels the run.
pub struct Run {
    pub id: String,
    pub pulse: watch::Receiver<Pulse>,
    pub control: watch::Sender<Control>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Control {
    #[default]
    Go,
    /// Only a copy or a queue's redrive pauses.
    Pause,
    Cancel,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pulse {
    /// What is being done or waited for, in sentences.
    pub phase: String,
    /// Set for a copy or a queue's redrive. It counts earlier attempts too.
    pub written: Option<u64>,
    pub fraction: Option<f64>,
    pub per_second: Option<f64>,
    pub left: Option<Duration>,
    pub paused: bool,
    /// The last pulse has one.
    pub receipt: Option<Receipt>,
}

impl Pulse {
    /// The rate and the time left, as far as they are known.
    pub fn pace(&self) -> impl Iterator<Item = String> {
        let rate = self.per_second.map(|rate| human::rate(rate, Unit::Messages));
        rate.into_iter().chain(self.left.map(|left| format!("{} left", human::duration(left))))
    }
}

/// What the code that applies a plan is given.
pub(super) struct Job {
    pub approved: Approved,
    pub source: Arc<Reader>,
    pub target: Arc<Reader>,
    pub pulse: watch::Sender<Pulse>,
    control: watch::Receiver<Control>,
}

impl Run {
    pub(super) fn start(approved: Approved, source: Arc<Reader>, target: Arc<Reader>) -> Self {
        let first =
            Pulse { phase: "Checking that the plan still holds.".into(), ..Pulse::default() };
        let ((pulse, pulses), (controls, control)) =
            (watch::channel(first), watch::channel(Control::Go));
        let id = approved.id().to_owned();
        tokio::spawn(Job { approved, source, target, pulse, control }.carry_out());
        Self { id, pulse: pulses, control: controls }
    }
}

impl Job {
    async fn carry_out(self) {
        let swept = pass::sweep(&self).await;
        // Each gives an error only while it has changed nothing.
        let outcome = match &self.approved.plan().work {
            Work::Seek(work) => seek::apply(&self, work).await,
            Work::TimeSeek(work) => time_seek::apply(&self, work).await,
            Work::Copy(work) => copy::apply(&self, work).await,
            Work::Reshard(work) => reshard::apply(&self, work).await,
            Work::Slot(work) => slot::apply(&self, work).await,
            Work::Restart(work) => restart::apply(&self, work).await,
            Work::Pass(work) => pass::apply(&self, work).await,
        };
        let mut receipt = outcome.unwrap_or_else(|failure| unchanged(&failure));
        receipt.notes.extend(swept);
        if let Err(failure) = self.approved.conclude(&receipt) {
            receipt.notes.push(format!("This outcome is not in the journal: {failure}"));
        }
        self.pulse.send_modify(|pulse| pulse.receipt = Some(receipt));
    }

    pub fn say(&self, phase: impl Into<String>) {
        let phase = phase.into();
        self.pulse
            .send_if_modified(|pulse| std::mem::replace(&mut pulse.phase, phase.clone()) != phase);
    }

    pub fn control(&self) -> Control {
        self.control.has_changed().map_or(Control::Cancel, |_| *self.control.borrow())
    }

    pub async fn control_leaves(&self, current: Control) {
        // An error means that the run has been dropped, which `control` reports.
        let _ = self.control.clone().wait_for(|control| *control != current).await;
    }
}

fn unchanged(failure: &Failure) -> Receipt {
    let status =
        if failure.kind == FailureKind::Refused { Status::Refused } else { Status::Failed };
    Receipt::new(status, format!("Nothing was changed: {failure}"))
}
