//! Each connection's state, with the whole text of its errors and notes.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::connect::Connect;
use super::screen::{Response, Screen, has_list};
use crate::columns::Kind;
use crate::model::Name;
use crate::text::human::{self, capitalised};
use crate::tui::action::Action;
use crate::tui::state::{AppState, ConnectionState};
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

const RATIONED: &str = "The request budget is too small to measure everything at every interval. \
    Visible rows and the worst consumers come first; the data age shows how old the rest is. \
    watch.max_requests_per_second sets the budget.";

pub struct Connections {
    list: List<LinkRow>,
}

struct LinkRow {
    name: Name,
    address: String,
    state: &'static str,
    guards: String,
    /// When its oldest readings were taken.
    measured: Option<jiff::Timestamp>,
    is_rate_limited: bool,
    problems: Vec<String>,
    notices: Vec<String>,
}

impl LinkRow {
    fn new(connection: &ConnectionState) -> Self {
        let assessment = connection.assessment.as_deref();
        let gaps = assessment.iter().flat_map(|assessment| &assessment.gaps);
        let problems: Vec<_> = connection
            .failure
            .iter()
            .chain(gaps)
            .map(|problem| capitalised(&problem.to_string()))
            .collect();
        let notices = assessment.iter().flat_map(|assessment| &assessment.notices);
        let guards = [(connection.production, "production"), (connection.read_only, "read-only")];
        Self {
            name: connection.name.clone(),
            address: connection.address.clone(),
            state: match (&connection.failure, assessment) {
                (Some(_), _) => "failed",
                (None, None) => "connecting",
                _ if problems.is_empty() => "connected",
                _ => "partial",
            },
            guards: guards
                .iter()
                .filter(|(is_set, _)| *is_set)
                .map(|(_, word)| *word)
                .collect::<Vec<_>>()
                .join(", "),
            measured: assessment.map(|assessment| assessment.fully_refreshed_at),
            is_rate_limited: connection.is_rate_limited,
            notices: notices.map(|notice| capitalised(notice) + ".").collect(),
            problems,
        }
    }
}

impl Row for LinkRow {
    type Key = Name;

    fn key(&self) -> Name {
        self.name.clone()
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.name, &self.address, self.state]
    }

    fn summary(&self) -> String {
        let remarks = [&self.problems[..], &self.notices[..]].concat().join(" ");
        format!("{} ({}): {}. {remarks}", self.name, self.address, self.state)
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

impl Connections {
    pub fn new() -> Self {
        type Col = Column<LinkRow>;
        let columns = vec![
            Col::named("connection", Kind::Name(12), |r| &r.name),
            Col::new("state", Kind::Word, |r, canvas| {
                span(
                    r.state,
                    if r.problems.is_empty() { canvas.theme.ok } else { canvas.theme.critical },
                )
            }),
            Col::new("data age", Kind::Figure, |r, canvas| {
                span(
                    r.measured.map_or("-".to_owned(), |at| human::duration(canvas.state.since(at))),
                    Style::new(),
                )
            }),
            Col::named("guards", Kind::Word, |r| &r.guards).spare(1),
            Col::named("address", Kind::Prose(16), |r| &r.address),
        ];
        Self { list: List::new(columns) }
    }
}

impl Screen for Connections {
    has_list!();

    fn title(&self) -> String {
        "Connections".to_owned()
    }

    fn refresh(&mut self, state: &AppState) {
        self.list.set_rows(state.connections.iter().map(LinkRow::new).collect());
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(row) = self.list.selected() else {
            return self.list.draw(canvas, area, "There is no connection. Enter adds one.");
        };
        let height = self.list.height().min(area.height / 2) + 1;
        self.list.draw(canvas, take_top(&mut area, height), "");
        canvas.rule(take_top(&mut area, 1), vec![span(&row.name, canvas.theme.strong)]);
        for text in row.problems.iter().chain(&row.notices) {
            let used = canvas.paragraph(inset(area), text, Style::new());
            take_top(&mut area, used + 1);
        }
        if row.is_rate_limited {
            canvas.paragraph(inset(area), RATIONED, canvas.theme.muted);
        } else if row.state == "connected" && row.notices.is_empty() {
            canvas.paragraph(inset(area), "Everything was measured.", canvas.theme.muted);
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        vec![(Action::Open, "add a connection")]
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        if action == Action::Open {
            Response::Open(Box::new(Connect::new(&state.configured)))
        } else {
            Response::Nothing
        }
    }
}
