//! Every write made from here, newest first.

use std::sync::Arc;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::screen::{Response, Screen, has_list};
use super::write::run::{self, RunScreen};
use crate::columns::{Kind, SortKey, journal};
use crate::ops::JournalEntry;
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, clock_time, inset, span, take_top};

pub struct Journal {
    list: List<Arc<JournalEntry>>,
}

impl Row for Arc<JournalEntry> {
    type Key = String;

    fn key(&self) -> String {
        self.id.clone()
    }

    fn terms(&self) -> Vec<&str> {
        vec![
            &self.id,
            &self.operator,
            &self.plan.title,
            &self.plan.cluster().connection,
            self.outcome(),
        ]
    }

    fn summary(&self) -> String {
        let JournalEntry { id, at, operator, plan, .. } = &**self;
        format!(
            "run {id} by {operator} at {at:.0} on {}, {}: {}",
            plan.cluster().connection,
            self.outcome(),
            plan.title
        )
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

impl Journal {
    pub fn new() -> Self {
        type Col = Column<Arc<JournalEntry>>;
        let columns = vec![
            Col::new("when", Kind::Figure, |r, canvas| {
                span(clock_time(Some(r.at), canvas), Style::new())
            })
            .sorted(|r| SortKey::number(Some(r.at.as_millisecond()))),
            Col::of(journal::RUN).spare(4),
            Col::of(journal::WHO).spare(1),
            Col::of(journal::CONNECTION).spare(3),
            Col::of(journal::OUTCOME).styled(|r, canvas| run::outcome_style(r, canvas)),
            Col::named("what", Kind::Prose(30), |r| &r.plan.title),
        ];
        Self { list: List::new(columns) }
    }
}

fn draw_entry(canvas: &mut Canvas, mut area: Rect, entry: &JournalEntry) {
    let title = vec![
        span(entry.outcome(), run::outcome_style(entry, canvas)),
        span(format!(" on {}", entry.plan.cluster().connection), canvas.theme.muted),
    ];
    canvas.rule(take_top(&mut area, 1), title);
    let summary = entry.receipt().map(|receipt| (&receipt.summary, Style::new()));
    for (text, style) in [(&entry.plan.title, canvas.theme.strong)].into_iter().chain(summary) {
        canvas.take_paragraph(&mut area, 2, text, style);
    }
    let history = entry.history(&canvas.state.timezone).into_iter();
    canvas
        .facts(inset(area), &Vec::from_iter(history.map(|(label, text)| (label.to_owned(), text))));
}

impl Screen for Journal {
    has_list!();

    fn title(&self) -> String {
        "Journal".to_owned()
    }

    fn refresh(&mut self, state: &AppState) {
        self.list.set_rows(state.runs.entries().cloned().collect());
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let (problem, empty) = match &canvas.state.runs.journal {
            None => (None, "Reading the journal…"),
            Some(Err(failure)) => (Some(failure), ""),
            Some(Ok(entries)) => (entries.unreadable.first(), "No write has been made from here."),
        };
        if let Some(problem) = problem {
            canvas.take_paragraph(&mut area, 2, &problem.to_string(), canvas.theme.warning);
        }
        let panel = self.list.selected().map_or(0, |_| (area.height / 3).min(7));
        let [table, panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        self.list.draw(canvas, table, empty);
        self.list.selected().inspect(|entry| draw_entry(canvas, panel, entry));
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let remedies = self.list.selected().into_iter().flat_map(|entry| run::remedies(entry));
        [(Action::Open, "plan and receipt")].into_iter().chain(remedies).collect()
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match (action, self.list.choose()) {
            (Action::Open, Some(entry)) => {
                Response::Open(Box::new(RunScreen::new(entry.id.clone())))
            }
            (_, Some(entry)) => run::act(action, &entry.id, state),
            (_, None) => Response::Nothing,
        }
    }

    fn command(&self, _state: &AppState) -> Option<String> {
        Some("weir journal".to_owned())
    }
}
