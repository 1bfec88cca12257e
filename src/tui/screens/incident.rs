//! The rows that share a cause.

use std::sync::Arc;

use ratatui::layout::{Constraint, Layout, Rect};

use super::consumer_rows::{self as rows, ConsumerRow};
use super::screen::{Response, Screen, has_list};
use super::triage_rows::{self, TriageRow};
use super::{consumer_panel, incident_panel};
use crate::model::{Incident, Vocabulary};
use crate::ops::Focus;
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::Canvas;
use crate::tui::widgets::list::{List, Row};

pub struct IncidentScreen {
    /// As it was last seen. Its rows stay listed while they recover.
    incident: Arc<Incident>,
    is_over: bool,
    list: List<TriageRow>,
}

impl IncidentScreen {
    pub fn new(incident: Arc<Incident>) -> Self {
        Self { incident, is_over: false, list: List::new(triage_rows::columns()) }
    }

    fn selected(&self) -> Option<&ConsumerRow> {
        self.list.selected()?.consumer()
    }
}

impl Screen for IncidentScreen {
    has_list!();

    fn title(&self) -> String {
        self.incident.subject.to_string()
    }

    fn refresh(&mut self, state: &AppState) {
        let latest = state.incidents().into_iter().find(|it| it.key() == self.incident.key());
        self.is_over = latest.is_none();
        self.incident = latest.map_or(self.incident.clone(), Arc::new);
        let current = |row: &ConsumerRow| {
            if self.is_over { state.consumer(&Row::key(row)).cloned() } else { Some(row.clone()) }
        };
        self.list.set_rows(
            self.incident.rows.iter().filter_map(current).map(TriageRow::Consumer).collect(),
        );
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let height = consumer_panel::height(area);
        let [table, panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(area);
        self.list.draw(canvas, table, "This incident is over. Esc goes back.");
        if let Some(report) = self.selected() {
            match &report.diagnosis {
                Some(diagnosis) => incident_panel::draw_row(canvas, panel, report, diagnosis),
                None => consumer_panel::draw(canvas, panel, report, None),
            }
        }
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        self.selected().map(|report| report.consumer.words)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        self.selected().map(rows::actions).unwrap_or_default()
    }

    fn takes_marked_rows(&self, action: Action) -> bool {
        rows::is_for_marked(action, self.list.marked().flat_map(TriageRow::consumers).count())
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        if let Some(response) = rows::act_on_marked(action, &mut self.list, TriageRow::consumers) {
            return response;
        }
        let chosen = self.list.choose().and_then(TriageRow::consumer);
        chosen.map_or(Response::Nothing, |report| {
            rows::act(action, report, report.worst_backlog(), state)
        })
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["why", "--", &self.incident.lead().consumer.name], None))
    }

    fn focus(&self) -> Focus {
        self.list.visible().filter_map(TriageRow::consumer).map(Row::key).collect()
    }
}
