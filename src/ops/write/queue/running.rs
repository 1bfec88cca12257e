//! A scan while it runs: its state, its progress, and its pauses.

use std::time::Duration;

use super::receipt::{Counts, Expected, ScanEnding};
use crate::broker::ReceiveSession;
use crate::model::{Control, QueueScan, ReceiptItem, Record};
use crate::ops::write::job::Job;
use crate::ops::write::pace::{Done, Meter, Throttle};
use crate::ops::{ReadRequest, Scan};

/// How often a paused scan checks that it may go on holding.
const PAUSE_CHECK: Duration = Duration::from_millis(500);

pub struct RunningScan<'a> {
    pub job: &'a Job,
    pub operation: &'a QueueScan,
    pub session: &'a dyn ReceiveSession,
    pub request: ReadRequest,
    pub throttle: Throttle,
    pub meter: Meter,
    pub expected: Expected,
    pub counts: Counts,
    pub kept: Vec<Record>,
    pub kept_bytes: usize,
    /// Set where the messages come from a file.
    pub file: Option<Scan<Vec<Record>>>,
    pub items: Vec<ReceiptItem>,
}

impl RunningScan<'_> {
    /// Waits while it is paused, and gives the end if it is not to go on.
    pub async fn interruption(&mut self) -> Option<ScanEnding> {
        loop {
            if let Some(reason) = self.session.must_release() {
                return Some(ScanEnding::MustRelease(reason));
            }
            if self.meter.is_due(&self.job.run) {
                self.report();
            }
            match self.job.run.control() {
                Control::Go => return None,
                Control::Cancel => return Some(ScanEnding::Cancelled),
                Control::Pause => {
                    let resumed = self.job.run.until(|now| now != Control::Pause);
                    let _ = tokio::time::timeout(PAUSE_CHECK, resumed).await;
                }
            }
        }
    }

    pub fn report(&mut self) {
        let (counts, takes) = (&self.counts, !self.operation.is_browse());
        let unsent = if takes {
            counts.matched.saturating_sub(counts.sent + counts.unroutable())
        } else {
            0
        };
        let settled = counts.came().saturating_sub(unsent) as f64;
        let fraction = self.expected.count().map(|all| (settled / all.max(1) as f64).min(1.0));
        let done = Done { written: takes.then_some(counts.sent), fraction };
        self.meter.report(&self.job.run, "Fetching messages.", done);
    }
}
