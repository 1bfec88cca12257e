//! How a scan is going, and what it has had to say.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::{Canvas, inset, span, take_top};
use crate::model::Failure;
use crate::ops::{ScanEnd, ScanEvent, ScanProgress};
use crate::text::human::{capitalised, counted, grouped};

const GAUGE_WIDTH: usize = 12;

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    Running,
    Finished,
    Stopped,
    Failed,
}

#[derive(Default)]
pub struct ScanStatus {
    phase: Phase,
    progress: ScanProgress,
    /// The counts of the scans that this one carries on from.
    earlier: (u64, u64),
    earlier_undecided: Option<(u64, String)>,
    /// Each with whether it means that records are missing.
    remarks: Vec<(String, bool)>,
    pub ending: Option<ScanEnd>,
}

/// `━━━━━─────── 42%`
pub fn gauge(canvas: &Canvas, fraction: f64, width: usize) -> Vec<Span<'static>> {
    let filled = (fraction.clamp(0.0, 1.0) * width as f64) as usize;
    vec![
        span("━".repeat(filled), canvas.theme.accent),
        span("─".repeat(width - filled), canvas.theme.border),
        span(format!(" {:.0}%", (fraction * 100.0).floor()), Style::new()),
    ]
}

impl ScanStatus {
    pub fn failed(failure: &Failure) -> Self {
        Self {
            phase: Phase::Failed,
            remarks: vec![(capitalised(&failure.to_string()), true)],
            ..Self::default()
        }
    }

    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    /// Finished, with nothing left out and nothing more to load.
    pub fn is_complete(&self) -> bool {
        self.phase == Phase::Finished
            && !self.has_more()
            && self.undecided().is_none()
            && !self.remarks.iter().any(|(_, is_gap)| *is_gap)
    }

    pub fn has_more(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.more.is_some())
    }

    pub fn matched(&self) -> u64 {
        self.earlier.1 + self.progress.matched
    }

    /// Of how many records the filter could not tell, and the first of them.
    pub fn undecided(&self) -> Option<(u64, String)> {
        let scans = self.earlier_undecided.iter().chain(&self.progress.undecided).cloned();
        scans.reduce(|(count, first), (more, _)| (count + more, first))
    }

    pub fn carry_on(&mut self) {
        self.earlier_undecided = self.undecided();
        self.earlier = (self.earlier.0 + self.progress.scanned, self.matched());
        (self.phase, self.progress, self.ending) = Default::default();
    }

    pub fn stop(&mut self) {
        self.phase = Phase::Stopped;
    }

    pub fn remark(&mut self, text: String, is_gap: bool) {
        if !self.remarks.iter().any(|(known, _)| *known == text) && self.remarks.len() < 100 {
            self.remarks.push((text, is_gap));
        }
    }

    /// Gives what the event found, if anything.
    pub fn take<T>(&mut self, event: ScanEvent<T>) -> Option<T> {
        match event {
            ScanEvent::Found(found, progress) => {
                self.progress = progress;
                return Some(found);
            }
            ScanEvent::Notice(text) => self.remark(text, false),
            ScanEvent::Gap(failure) => self.remark(capitalised(&failure.to_string()), true),
            ScanEvent::Ended(Ok(ending)) => {
                (self.phase, self.ending) = (Phase::Finished, Some(ending))
            }
            ScanEvent::Ended(Err(failure)) => {
                self.phase = Phase::Failed;
                self.remarks.insert(0, (capitalised(&failure.to_string()), true));
            }
        }
        None
    }

    /// Takes the lines that it needs off the top of `area`.
    pub fn draw(&self, canvas: &mut Canvas, area: &mut Rect) {
        let theme = canvas.theme;
        let state = match (&self.phase, self.progress.fraction) {
            (Phase::Running, _) if self.progress.following => {
                vec![span("following", theme.recovering)]
            }
            (Phase::Running, Some(fraction)) => gauge(canvas, fraction, GAUGE_WIDTH),
            (Phase::Running, None) => vec![span("reading…", theme.accent)],
            (Phase::Stopped, _) => vec![span("stopped early", theme.warning)],
            (Phase::Failed, _) => vec![span("failed", theme.critical)],
            (Phase::Finished, _) if self.has_more() => {
                vec![span("more at the bottom", theme.muted)]
            }
            (Phase::Finished, _) if self.is_complete() => {
                if self.ending.as_ref().is_some_and(|ending| ending.is_of_browse) {
                    vec![span("the queue may hold more", theme.muted)]
                } else {
                    vec![span("complete", theme.ok)]
                }
            }
            (Phase::Finished, _) => vec![span("partial", theme.warning)],
        };
        let mut spans = vec![];
        for (count, label) in
            [(self.earlier.0 + self.progress.scanned, "scanned"), (self.matched(), "matched")]
        {
            spans.extend([
                span(grouped(count), theme.strong),
                span(format!(" {label}   "), theme.muted),
            ]);
        }
        let undecided = self.undecided();
        spans.extend(
            undecided
                .iter()
                .map(|(count, _)| span(format!("{} undecided   ", grouped(*count)), theme.warning)),
        );
        spans.extend(state);
        if self.is_running() {
            spans.push(span("   esc stops", theme.muted));
        }
        canvas.line(inset(take_top(area, 1)), spans);

        let errors = self.progress.filter_errors.iter();
        let errors = errors.map(|(count, first)| {
            format!("The filter failed on {}: {first}", counted(*count, "record"))
        });
        let undecided = undecided.map(|(count, first)| {
            format!(
                "The filter cannot tell for {}; the first is {first}.",
                counted(count, "record")
            )
        });
        let remarks = self.remarks.iter().map(|(text, _)| text.clone());
        // There may be room for only the first, and a failure says the most.
        let mut remarks: Vec<_> = remarks.chain(errors).collect();
        if let Some(undecided) = undecided {
            remarks.insert(usize::from(self.phase == Phase::Failed), undecided);
        }
        if !remarks.is_empty() {
            let room = inset(Rect { height: (area.height / 5).max(2).min(area.height), ..*area });
            let used = canvas.paragraph(room, &remarks.join(" "), theme.warning);
            take_top(area, used);
        }
    }
}
