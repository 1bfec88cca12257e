//! What could become the next incident, most urgent first.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::route::Route;
use super::screen::{Response, Screen, emptiness, has_list};
use crate::columns::{Kind, SortKey};
use crate::model::{Finding, Name, Rule, Severity};
use crate::ops::check;
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

pub struct Checks {
    list: List<Finding>,
    shows_muted: bool,
    muted: usize,
}

impl Row for Finding {
    type Key = (Rule, Name, Name);

    fn key(&self) -> Self::Key {
        (self.rule, self.connection.clone(), self.subject.clone())
    }

    fn terms(&self) -> Vec<&str> {
        vec![self.state(), self.rule.word(), &self.subject, &self.connection]
    }

    fn summary(&self) -> String {
        let Self { subject, connection, message, fix, .. } = self;
        format!("{} {}: {subject} ({connection}): {message} {fix}", self.state(), self.rule.word())
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

fn style(finding: &Finding, canvas: &Canvas) -> Style {
    match (finding.is_muted, finding.severity) {
        (true, _) | (_, Severity::Note) => canvas.theme.muted,
        (_, Severity::Critical) => canvas.theme.critical,
        (_, Severity::Warning) => canvas.theme.warning,
        (_, Severity::Unchecked) => canvas.theme.unknown,
    }
}

impl Checks {
    pub fn new() -> Self {
        type Col = Column<Finding>;
        let columns = vec![
            Col::new("severity", Kind::Word, |r, canvas| span(r.state(), style(r, canvas)))
                .sorted(|r| SortKey::number(Some(r.severity as u8))),
            Col::named("rule", Kind::Word, |r| r.rule.word()),
            Col::named("subject", Kind::Name(18), |r| &r.subject),
            super::consumer_rows::connection().spare(2),
            Col::named("evidence", Kind::Prose(24), |r| &r.message).spare(1),
        ];
        Self { list: List::new(columns), shows_muted: false, muted: 0 }
    }

    fn tally(&self) -> String {
        let alike =
            self.list.rows().chunk_by(|a, b| a.state() == b.state()).filter(|it| !it[0].is_muted);
        let counts = alike.map(|it| format!("{} {}", it.len(), it[0].state()));
        Vec::from_iter(counts.chain((self.muted > 0).then(|| format!("{} muted", self.muted))))
            .join("   ")
    }
}

fn draw_finding(canvas: &mut Canvas, mut area: Rect, finding: &Finding) {
    let Finding { subject, connection, message, fix, .. } = finding;
    let (rule, theme) = (finding.rule.word(), canvas.theme);
    let title = vec![
        span(rule, style(finding, canvas)),
        span(format!(" {subject} at {connection}"), theme.muted),
    ];
    canvas.rule(take_top(&mut area, 1), title);
    canvas.take_paragraph(&mut area, 4, message, Style::new());
    if !fix.is_empty() {
        canvas.take_paragraph(&mut area, 2, &format!("Fix: {fix}"), theme.strong);
        let mute = format!(
            "To mute it: [[checks.mute]] with rule = {rule:?} and subject = {:?}",
            &**subject
        );
        canvas.take_paragraph(&mut area, 2, if finding.is_muted { "" } else { &mute }, theme.muted);
    }
}

impl Screen for Checks {
    has_list!();

    fn title(&self) -> String {
        "Checks".to_owned()
    }

    fn refresh(&mut self, state: &AppState) {
        let mut findings = check(state.path_inputs().assessments, &state.requirements);
        self.muted = findings.iter().filter(|it| it.is_muted).count();
        findings.retain(|it| self.shows_muted || !it.is_muted);
        self.list.set_rows(findings);
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        canvas.line(inset(take_top(&mut area, 1)), vec![span(self.tally(), canvas.theme.muted)]);
        let panel = self.list.selected().map_or(0, |_| (area.height / 2).min(9));
        let [table, panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        self.list.draw(canvas, table, &emptiness(canvas.state, "findings"));
        self.list.selected().inspect(|finding| draw_finding(canvas, panel, finding));
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        vec![(Action::Open, "its subject"), (Action::ShowAll, "muted")]
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match (action, self.list.choose().map(Row::key)) {
            (Action::ShowAll, _) => {
                self.shows_muted ^= true;
                self.refresh(state);
                Response::Nothing
            }
            (Action::Open, Some((_, connection, subject))) => {
                let mut rows = state.consumers().filter(|it| it.connection == connection);
                match rows.find(|it| it.consumer.name == subject) {
                    _ if state.stream(&connection, &subject).is_some() => {
                        Response::Go(Route::layout(&connection, &subject))
                    }
                    Some(row) => Response::Go(Route::Consumer(row.key())),
                    None => Response::Problem(format!("{subject} has no screen of its own.")),
                }
            }
            _ => Response::Nothing,
        }
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["check"], None))
    }
}
