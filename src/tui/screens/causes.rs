//! The few causes behind a dead-letter queue's many records.

use crossterm::event::Event;
use jiff::Timestamp;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::messages::Messages;
use super::screen::{Response, Screen, has_list};
use super::write;
use crate::args::request_flags;
use crate::columns::{Kind, SortKey};
use crate::model::{Name, Precision};
use crate::ops::{ReadRequest, Start};
use crate::payload::dead_letter::{Cause, CauseId, Causes};
use crate::payload::{Filter, Query};
use crate::text::human::{self, counted};
use crate::text::time;
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::form::{self, Field, Form, Outcome};
use crate::tui::widgets::list::{AnyList, List, Row};
use crate::tui::widgets::scan::ScanStatus;
use crate::tui::widgets::{Canvas, chart, clock_time, inset, span, take_top};

const BY: &str = "Expression";

pub struct CausesScreen {
    connection: Name,
    request: ReadRequest,
    /// Open while it asks what to group by.
    form: Option<Form>,
    status: ScanStatus,
    period: Option<(Timestamp, Timestamp)>,
    notes: Vec<String>,
    list: List<CauseRow>,
    job_request: JobRequest,
}

struct CauseRow {
    cause: Cause,
    id: String,
    share: f64,
}

impl Row for CauseRow {
    type Key = CauseId;

    fn key(&self) -> CauseId {
        self.cause.id
    }

    fn terms(&self) -> Vec<&str> {
        [&self.cause.summary, &self.id]
            .into_iter()
            .chain(&self.cause.origins)
            .map(String::as_str)
            .collect()
    }

    fn summary(&self) -> String {
        format!(
            "{}{} (cause {}): {}",
            if self.cause.precision == Precision::AtLeast { "at least " } else { "" },
            counted(self.cause.count, "dead letter"),
            self.id,
            self.cause.summary
        )
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

fn columns() -> Vec<Column<CauseRow>> {
    type Col = Column<CauseRow>;
    let seen = |title, which: fn(&Cause) -> Option<Timestamp>| {
        Col::new(title, Kind::Figure, move |r, canvas| {
            span(clock_time(which(&r.cause), canvas), Style::new())
        })
        .sorted(move |r| SortKey::number(which(&r.cause).map(Timestamp::as_millisecond)))
    };
    vec![
        Col::plain("count", Kind::Figure, |r| r.cause.format_count())
            .sorted(|r| SortKey::number(Some(r.cause.count))),
        Col::plain("share", Kind::Figure, |r| match r.share * 100.0 {
            ..1.0 => "<1%".to_owned(),
            99.0..100.0 => "99%".to_owned(),
            percent => format!("{percent:.0}%"),
        })
        .spare(3),
        seen("first", |cause| cause.first_seen).spare(4),
        seen("last", |cause| cause.last_seen).spare(1),
        Col::new("when", Kind::Word, |r, canvas| {
            span(chart::small_histogram(&r.cause.histogram), canvas.theme.chart)
        })
        .spare(2),
        Col::plain("cause", Kind::Prose(32), |r| {
            let Cause { error, summary, .. } = &r.cause;
            // The package is the same in every row, and would push the message out of sight.
            let class = error.as_deref().filter(|error| !error.contains(' '));
            let package = class.and_then(|class| class.rfind('.')).map_or(0, |dot| dot + 1);
            summary[package..].to_owned()
        })
        .sorted(|r| SortKey::text(&r.cause.summary)),
    ]
}

impl CausesScreen {
    pub fn new(connection: &Name, queue: &Name) -> Self {
        Self::of(connection, ReadRequest::new(queue.clone()))
    }

    pub fn of(connection: &Name, request: ReadRequest) -> Self {
        Self {
            job_request: JobRequest::start(connection, Task::Causes(request.clone())),
            connection: connection.clone(),
            request,
            form: None,
            status: ScanStatus::default(),
            period: None,
            notes: vec![],
            list: List::new(columns()),
        }
    }

    fn take_in(&mut self, found: Causes) {
        self.notes = found.notes();
        let Causes { causes, total, period, .. } = found;
        self.period = period;
        let row = |cause: Cause| CauseRow {
            id: cause.id.to_string(),
            share: cause.count as f64 / total as f64,
            cause,
        };
        self.list.set_rows(causes.into_iter().map(row).collect());
    }

    fn draw_cause(&self, canvas: &mut Canvas, mut area: Rect, row: &CauseRow) {
        let (theme, cause, zone) = (canvas.theme, &row.cause, canvas.state.timezone.clone());
        let title = cause.error.as_deref().unwrap_or("no error class");
        canvas.rule(take_top(&mut area, 1), vec![span(title, theme.critical)]);
        let mut area = inset(area);
        let example =
            cause.example_message.as_ref().map(|message| format!("For example: {message}"));
        let used = canvas.paragraph(
            Rect { height: area.height.min(3), ..area },
            example.as_ref().unwrap_or(&cause.summary),
            Style::new(),
        );
        take_top(&mut area, used);
        let facts = [
            ("id", Some(row.id.clone())),
            ("from", Some(human::list(&cause.origins, 3)).filter(|origins| !origins.is_empty())),
            ("first", cause.first_seen.map(|at| time::show(at, &zone))),
            ("last", cause.last_seen.map(|at| time::show(at, &zone))),
        ];
        let facts: Vec<_> = facts
            .into_iter()
            .filter_map(|(label, value)| Some((label.to_owned(), value?)))
            .collect();
        let used = canvas.facts(Rect { height: area.height.min(2), ..area }, &facts);
        take_top(&mut area, used);
        if let Some((first, last)) = self.period {
            let ends = [first, last].map(|at| clock_time(Some(at), canvas));
            chart::histogram(canvas, area, &cause.histogram, ends);
        }
    }
}

impl Screen for CausesScreen {
    has_list!();

    fn title(&self) -> String {
        self.request.stream.to_string()
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        if let Some(form) = &self.form {
            return form.draw(canvas, area);
        }
        if let Some(by) = &self.request.query.by {
            canvas.take_paragraph(&mut area, 1, &format!("Grouped by {by}"), canvas.theme.muted);
        }
        self.status.draw(canvas, &mut area);
        if !self.status.is_complete() && !self.list.rows().is_empty() {
            let caveat = "Counts are partial: they cover only the records scanned so far.";
            canvas.line(inset(take_top(&mut area, 1)), vec![span(caveat, canvas.theme.warning)]);
        }
        for note in &self.notes {
            canvas.line(inset(take_top(&mut area, 1)), vec![span(note, canvas.theme.warning)]);
        }
        let Some(row) = self.list.selected() else {
            return self.list.draw(
                canvas,
                area,
                if self.status.is_complete() { "The queue is empty." } else { "" },
            );
        };
        let table = (self.list.height() + 1).clamp(
            area.height.saturating_sub(16),
            (area.height / 2).max(area.height.saturating_sub(12)),
        );
        let [table, panel] =
            Layout::vertical([Constraint::Length(table), Constraint::Fill(1)]).areas(area);
        self.list.draw(canvas, table, "");
        self.draw_cause(canvas, panel, row);
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        vec![
            (Action::Open, "its messages"),
            (Action::Redrive, "redrive"),
            (Action::Drop, "drop"),
            (Action::GroupBy, "group by"),
            (Action::Refresh, "count again"),
        ]
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match (action, self.list.choose()) {
            (Action::Open | Action::Messages | Action::Redrive | Action::Drop, Some(row)) => {
                let query = Query { cause: Some(row.id.clone()), ..self.request.query.clone() };
                let request = ReadRequest {
                    start: Start::Newest,
                    query,
                    holds_failures: true,
                    ..self.request.clone()
                };
                match action {
                    Action::Redrive => write::redrive::all(&self.connection, request, state),
                    Action::Drop => write::dropping::open(&self.connection, request, vec![], state),
                    _ => Response::Open(Box::new(Messages::new(&self.connection, request))),
                }
            }
            (Action::Refresh, _) => {
                *self = Self::of(&self.connection, self.request.clone());
                Response::Nothing
            }
            (Action::GroupBy, _) => {
                let hint = "A jq expression, such as .value.error.code. Empty for the errors that weir finds.";
                let field =
                    Field::text(BY, self.request.query.by.clone().unwrap_or_default(), hint);
                self.form = Some(Form::new("Group by", vec![field], &["Count"]));
                Response::Nothing
            }
            _ => Response::Nothing,
        }
    }

    fn step_back(&mut self, _state: &AppState) -> Option<Response> {
        if self.status.is_running() {
            self.status.stop();
            self.job_request = JobRequest::Stop;
        } else if !self.list.filter().is_empty() {
            self.list.set_filter("");
        } else if !self.list.clear_marks() {
            return None;
        }
        Some(Response::Nothing)
    }

    fn command(&self, state: &AppState) -> Option<String> {
        let flags = request_flags(&self.request);
        let words = ["dlq", "causes"]
            .into_iter()
            .chain(flags.iter().map(String::as_str))
            .chain(["--", &self.request.stream]);
        Some(state.command(&Vec::from_iter(words), Some(&self.connection)))
    }

    fn on_input(&mut self, event: &Event, _state: &AppState) -> Option<Response> {
        let form = self.form.as_mut()?;
        match form.on_input(event) {
            Outcome::Editing => {}
            Outcome::Cancelled => self.form = None,
            Outcome::Pressed(_) => {
                let query =
                    Query { by: form.filled(BY).map(str::to_owned), ..self.request.query.clone() };
                match Filter::new(&query) {
                    Ok(_) => {
                        *self = Self::of(
                            &self.connection,
                            ReadRequest { query, ..self.request.clone() },
                        )
                    }
                    Err(failure) => form.refuse(&failure),
                }
            }
        }
        Some(Response::Nothing)
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        self.form.as_ref().map(|_| form::KEYS)
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, answer: JobEvent, _state: &AppState) -> Response {
        if let JobEvent::Causes(event) = answer
            && let Some(causes) = self.status.take(event)
        {
            self.take_in(causes);
        }
        Response::Nothing
    }
}
