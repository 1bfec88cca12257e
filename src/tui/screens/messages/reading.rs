//! How the browser fills its list: page by page, or from a live tail.

use std::sync::Arc;

use super::{Messages, PAGE, Tail};
use crate::ops::{PartitionRange, ReadRequest, ScanEvent, Start};
use crate::payload::Message;
use crate::text::human;
use crate::tui::job::{JobRequest, Task};
use crate::tui::screens::message_rows::MessageRow;
use crate::tui::widgets::list::List;
use crate::tui::widgets::scan::ScanStatus;

const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

/// Drops the last rows until the rest are within the limits. True if any were dropped.
fn trim(rows: &mut Vec<MessageRow>) -> bool {
    let (count, mut bytes) = (rows.len(), 0);
    let fitting = rows.iter().take(MAX_ROWS).take_while(|row| {
        let fits = bytes < MAX_BYTES;
        bytes += row.size();
        fits
    });
    rows.truncate(fitting.count());
    rows.len() < count
}

impl Messages {
    pub(super) fn restart(&mut self) {
        self.list = List::new(vec![]);
        self.status = ScanStatus::default();
        self.arrivals.clear();
        self.query_text = self.request.query.to_string();
        if self.is_following() && !self.request.query.is_empty() {
            // Finding a page of old matches first could take a scan of the whole stream.
            self.tail = Tail::Live;
            return self.scan(Start::End, true);
        }
        if self.is_following() {
            self.tail = Tail::Pending;
        }
        self.scan(self.request.start.clone(), false);
    }

    pub(super) fn scan(&mut self, start: Start, follow: bool) {
        let request =
            ReadRequest { start, follow, limit: (!follow).then_some(PAGE), ..self.request.clone() };
        self.job_request = JobRequest::start(&self.connection, Task::Read(request));
    }

    pub(super) fn start_from(&mut self, start: Start, tail: Tail) {
        self.request.start = start;
        self.request.window = Default::default();
        let whole = |range: &PartitionRange| PartitionRange::whole(range.partition.clone());
        self.request.partitions = self.request.partitions.iter().map(whole).collect();
        self.caveat = None;
        self.tail = tail;
        self.restart();
    }

    pub(super) fn stop(&mut self) {
        self.job_request = JobRequest::Stop;
        self.tail = Tail::Off;
        self.status.stop();
    }

    pub(super) fn take_in(&mut self, event: ScanEvent<Vec<Message>>) {
        let Some(found) = self.status.take(event) else { return self.follow_on() };
        if found.is_empty() {
            return;
        }
        let found = found.into_iter().map(Arc::new);
        if self.tail == Tail::Live {
            self.arrivals.splice(..0, found.rev());
            trim(&mut self.arrivals);
            return;
        }
        let mut rows = self.list.rows().iter().cloned().chain(found).collect();
        if trim(&mut rows) {
            self.stop();
            let limit = format!(
                "{} or {}",
                human::counted(MAX_ROWS, "record"),
                human::bytes(MAX_BYTES as u64)
            );
            self.status.remark(
                format!(
                    "The browser holds at most {limit}. Narrow the range, or save it to a file."
                ),
                true,
            );
        }
        self.list.set_rows(rows);
    }

    pub(super) fn show_arrivals(&mut self) {
        if !self.arrivals.is_empty() {
            let mut rows = std::mem::take(&mut self.arrivals);
            rows.extend_from_slice(self.list.rows());
            trim(&mut rows);
            self.list.set_rows(rows);
        }
    }

    /// The tail starts where the newest page ended, so that nothing falls between them.
    fn follow_on(&mut self) {
        if self.tail == Tail::Pending
            && let Some(ending) = self.status.ending.take()
        {
            self.status.carry_on();
            self.tail = Tail::Live;
            self.scan(Start::Resume(ending.newer), true);
        }
    }

    pub(super) fn is_following(&self) -> bool {
        self.tail != Tail::Off
    }
}
