//! All that is known of one slot, outbox, connector, job or broker.

use ratatui::layout::Rect;

use super::consumer_panel;
use super::consumer_rows::{self as rows, ConsumerRow};
use super::screen::{Response, Screen};
use crate::model::{ConsumerKey, ConsumerReport, RowKind, Vocabulary};
use crate::text::{job, pipeline};
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::document::{Document, MUTED, PLAIN};
use crate::tui::widgets::{Canvas, chart, inset, take_top};

pub struct Details {
    key: ConsumerKey,
    report: Option<ConsumerRow>,
    document: Document,
}

impl Details {
    pub fn new(key: ConsumerKey) -> Self {
        Self { key, report: None, document: Document::default() }
    }
}

fn document(report: &ConsumerReport) -> Document {
    let mut document = Document::default();
    document.prose(PLAIN, &report.reason);
    document.blank();
    let facts = consumer_panel::facts(report);
    let width = facts.iter().map(|(label, _)| label.len() + 2).max().unwrap_or(0);
    for (label, text) in &facts {
        document.labelled((MUTED, &format!("{label:width$}")), (PLAIN, text));
    }
    if let Some(connector) = report.consumer.role.connector() {
        document.blank();
        for (id, instance) in connector.instances() {
            let heading = pipeline::instance(id, instance);
            document.prose(
                if instance.has_failed() { |theme| theme.critical } else { PLAIN },
                &heading,
            );
            add_lines(&mut document, pipeline::trace(instance.trace.as_ref()));
        }
    }
    for (heading, lines) in report.consumer.role.job().into_iter().flat_map(job::sections) {
        document.blank();
        document.prose(|theme| theme.strong, &heading);
        add_lines(&mut document, lines);
    }
    document
}

/// The frames of a trace are indented, and matter less than its messages.
fn add_lines(document: &mut Document, lines: impl IntoIterator<Item = String>) {
    for line in lines {
        document.line(vec![(if line.starts_with(' ') { MUTED } else { PLAIN }, line)]);
    }
}

impl Screen for Details {
    fn title(&self) -> String {
        self.key.name.to_string()
    }

    fn refresh(&mut self, state: &AppState) {
        self.report = state.consumer(&self.key).cloned();
        let fresh = self.report.as_deref().map(document).unwrap_or_default();
        self.document = fresh.scrolled_like(&self.document);
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(report) = &self.report else {
            return canvas.placeholder(area, "It is no longer listed. Esc goes back.");
        };
        canvas.rule(take_top(&mut area, 1), consumer_panel::title(canvas, report));
        if area.height >= 30 && !report.points.is_empty() {
            chart::draw(canvas, inset(take_top(&mut area, 8)), report, canvas.theme.chart);
            take_top(&mut area, 1);
        }
        self.document.draw(canvas, area);
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        self.report.as_ref().map(|report| report.consumer.words)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let actions = self.report.iter().flat_map(rows::actions);
        actions.filter(|(action, _)| *action != Action::Open).collect()
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match &self.report {
            _ if self.document.act(action) || action == Action::Open => Response::Nothing,
            Some(report) => rows::act(action, report, None, state),
            None => Response::Nothing,
        }
    }

    fn copy(&self, _state: &AppState) -> Vec<String> {
        self.document.text().collect()
    }

    fn command(&self, state: &AppState) -> Option<String> {
        let show =
            |noun| state.command(&[noun, "show", "--", &self.key.name], Some(&self.key.connection));
        Some(match self.report.as_ref()?.consumer.role {
            RowKind::Connector(_) => show("connectors"),
            RowKind::Job(_) => show("jobs"),
            _ => rows::command(&self.key, state),
        })
    }
}
