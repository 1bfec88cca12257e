//! Follows a scan on stderr: its progress, its notices and its gaps.

use std::io;

use crate::cli::exit::{Exit, Stop, complain};
use crate::cli::status_line::StatusLine;
use crate::model::{Failure, Name};
use crate::ops::{Scan, ScanEnd, ScanEvent, ScanProgress};
use crate::text::human;

pub struct Monitor {
    connection: Name,
    status: StatusLine,
    scanned_any: bool,
    pub gaps: Vec<Failure>,
}

impl Monitor {
    pub fn new(connection: &Name) -> Self {
        Self {
            connection: connection.clone(),
            status: StatusLine::new(),
            scanned_any: false,
            gaps: vec![],
        }
    }

    /// Hands over what the scan finds, until it ends.
    pub async fn drain<T>(
        &mut self,
        mut scan: Scan<T>,
        mut take: impl FnMut(T) -> io::Result<()>,
    ) -> Result<ScanEnd, Stop> {
        let (mut progress, mut has_warned) = (ScanProgress::default(), false);
        loop {
            let event = scan.next().await;
            self.status.show("");
            match event {
                ScanEvent::Found(found, latest) => {
                    take(found)?;
                    // A read that follows may never end, and so never sum up.
                    if let Some((_, first)) = latest.undecided.as_ref().filter(|_| latest.following)
                        && !std::mem::replace(&mut has_warned, true)
                    {
                        self.say(&format!(
                            "the filter cannot tell whether a record matches, {first}"
                        ));
                    }
                    self.status.show(&describe(&latest));
                    self.scanned_any |= latest.scanned > 0;
                    progress = latest;
                }
                ScanEvent::Notice(notice) => self.say(&notice),
                ScanEvent::Gap(gap) => self.note_gap(gap),
                ScanEvent::Ended(Ok(ending)) => {
                    self.sum_up(progress);
                    return Ok(ending);
                }
                ScanEvent::Ended(Err(failure)) => {
                    let cause = format!("{}: {}", self.connection, failure.cause);
                    return Err(Failure { cause, ..failure }.into());
                }
            }
        }
    }

    pub fn note_gap(&mut self, gap: Failure) {
        self.say(&gap.to_string());
        self.gaps.push(gap);
    }

    /// `earlier` is the exit of the queue scan that received the messages.
    pub fn conclude_after(&self, earlier: Exit) -> Exit {
        match self.gaps.first() {
            None => earlier,
            Some(_) if self.scanned_any => Exit::Partial,
            Some(_) => Exit::Failed,
        }
    }

    fn sum_up(&mut self, progress: ScanProgress) {
        if let Some((count, first)) = &progress.undecided {
            let records = human::counted(*count, "record");
            let cause = format!("the filter cannot tell for {records}; the first is {first}");
            self.note_gap(Failure::other(cause));
        }
        if let Some((count, error)) = &progress.filter_errors {
            let records = human::counted(*count, "record");
            complain(&format!("--where failed on {records}, which did not match; first: {error}"));
        }
        if self.status.is_interactive {
            complain(&describe(&ScanProgress { fraction: None, following: false, ..progress }));
        }
    }

    fn say(&self, text: &str) {
        complain(&format!("{}: {text}", self.connection));
    }
}

fn describe(progress: &ScanProgress) -> String {
    let [scanned, matched] = [progress.scanned, progress.matched].map(human::grouped);
    let stage = match progress.fraction {
        _ if progress.following => ", following".to_owned(),
        Some(fraction) => format!(", {:.0}%", (fraction * 100.0).floor()),
        None => String::new(),
    };
    let undecided = progress.undecided.as_ref();
    let undecided = undecided.map(|(count, _)| format!(", {} undecided", human::grouped(*count)));
    format!("{scanned} scanned, {matched} matched{}{stage}", undecided.unwrap_or_default())
}
