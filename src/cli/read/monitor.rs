//! Follows a scan on stderr: its progress, its notices and its gaps.

use std::io;

use crate::cli::exit::{Exit, Stop, complain};
use crate::cli::status_line::StatusLine;
use crate::model::{Failure, Name};
use crate::ops::{Ending, Event, Progress, Scan};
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
    ) -> Result<Ending, Stop> {
        let mut progress = Progress::default();
        loop {
            let event = scan.next().await;
            self.status.show("");
            match event {
                Event::Found(found, latest) => {
                    take(found)?;
                    self.status.show(&describe(&latest));
                    self.scanned_any |= latest.scanned > 0;
                    progress = latest;
                }
                Event::Notice(notice) => self.say(&notice),
                Event::Gap(gap) => self.note_gap(gap),
                Event::Ended(Ok(ending)) => {
                    self.sum_up(progress);
                    return Ok(ending);
                }
                Event::Ended(Err(failure)) => {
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

    /// `earlier` is how the leasing of what was read went.
    pub fn conclude_after(&self, earlier: Exit) -> Exit {
        match self.gaps.first() {
            None => earlier,
            Some(_) if self.scanned_any => Exit::Partial,
            Some(_) => Exit::Failed,
        }
    }

    fn sum_up(&self, progress: Progress) {
        if let Some((count, error)) = &progress.filter_errors {
            let records = human::counted(*count, "record");
            complain(&format!("--where failed on {records}, which did not match; first: {error}"));
        }
        if self.status.is_interactive {
            complain(&describe(&Progress { fraction: None, following: false, ..progress }));
        }
    }

    fn say(&self, text: &str) {
        complain(&format!("{}: {text}", self.connection));
    }
}

fn describe(progress: &Progress) -> String {
    let [scanned, matched] = [progress.scanned, progress.matched].map(human::grouped);
    let stage = match progress.fraction {
        _ if progress.following => ", following".to_owned(),
        Some(fraction) => format!(", {:.0}%", (fraction * 100.0).floor()),
        None => String::new(),
    };
    format!("{scanned} scanned, {matched} matched{stage}")
}
