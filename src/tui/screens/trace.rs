//! Where a key is: its records in every stream, and who has read them.

use std::sync::Arc;

use crossterm::event::Event;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::consumer_rows;
use super::message_rows;
use super::range::{SEARCH_HELP, TIME_HINT};
use super::record::RecordScreen;
use super::screen::{Response, Screen, TraceSubject, has_list};
use super::write;
use crate::args::request_flags;
use crate::columns::Kind;
use crate::model::{Failure, Name};
use crate::ops::ReadRequest;
use crate::ops::trace::{Hit, ReadState, StreamName, Trace, TraceRequest};
use crate::payload::Filter;
use crate::text::phrase::about_connection;
use crate::text::time::Window;
use crate::text::{human, shards, shell};
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::form::{self, Field, Form, Outcome};
use crate::tui::widgets::list::{AnyList, List, Row};
use crate::tui::widgets::{Canvas, clock_time, span};

const KEY: &str = "Key";
const ALONG: &str = "On its path";
const STREAMS: &str = "Streams";
const FROM: &str = "From";
const TO: &str = "To";
const FILTER: &str = "Filter";

pub struct TraceScreen {
    form: Form,
    is_asking: bool,
    path: Option<(Name, Vec<StreamName>)>,
    request: Option<TraceRequest>,
    found: Trace,
    is_running: bool,
    list: List<TraceRow>,
    job_request: JobRequest,
}

enum TraceRow {
    Record(Arc<Hit>, String),
    Queue(StreamName),
}

impl TraceRow {
    fn stream(&self) -> &str {
        match self {
            Self::Record(hit, _) => &hit.message.record.stream,
            Self::Queue((_, name)) => name,
        }
    }

    fn hit(&self) -> Option<&Hit> {
        if let Self::Record(hit, _) = self { Some(hit) } else { None }
    }

    fn state(&self) -> &str {
        match self {
            Self::Record(_, state) => state,
            Self::Queue(_) => "not searched, since searching leases its messages",
        }
    }
}

impl Row for TraceRow {
    type Key = (String, String);

    fn key(&self) -> Self::Key {
        let place = self.hit().map_or(self.stream().to_owned(), |hit| hit.message.record.place());
        (self.connection().unwrap_or_default().to_owned(), place)
    }

    fn terms(&self) -> Vec<&str> {
        vec![self.stream(), self.state()]
    }

    fn summary(&self) -> String {
        format!("{}: {}", self.key().1, self.state())
    }

    fn connection(&self) -> Option<&str> {
        Some(match self {
            Self::Record(hit, _) => &hit.connection,
            Self::Queue((connection, _)) => connection,
        })
    }
}

fn columns() -> Vec<Column<TraceRow>> {
    type Col = Column<TraceRow>;
    vec![
        Col::new("time", Kind::Figure, |r, canvas| {
            span(
                r.hit().map(|it| clock_time(it.message.record.time, canvas)).unwrap_or_default(),
                canvas.theme.muted,
            )
        }),
        consumer_rows::connection().spare(1),
        Col::named("stream", Kind::Name(14), TraceRow::stream),
        Col::plain("at", Kind::Name(8), |r| {
            let record = r.hit().map(|hit| &hit.message.record);
            record
                .map(|it| {
                    format!(
                        "{}/{}",
                        shards::short_name(&it.partition),
                        human::position(&it.position)
                    )
                })
                .unwrap_or_default()
        })
        .spare(2),
        Col::named("consumers", Kind::Prose(30), TraceRow::state).styled(|r, canvas| {
            match r.hit() {
                Some(hit) if hit.is_dead_letter => canvas.theme.critical.not_bold(),
                Some(hit) if hit.consumers.iter().flatten().all(|it| it.1 == ReadState::Read) => {
                    Style::new()
                }
                _ => canvas.theme.warning,
            }
        }),
    ]
}

impl TraceScreen {
    pub fn new(TraceSubject { key, path }: TraceSubject) -> Self {
        let fields = vec![
            Field::text(
                KEY,
                key,
                "The records' key. A record without a key matches if its value has this word.",
            ),
            Field::toggle(ALONG, true, "Only the streams on the path that is shown."),
            Field::text(
                STREAMS,
                "",
                "Empty for all. Names or patterns, such as orders*, payments.",
            ),
            Field::text(FROM, "", format!("Empty for all retained records. {TIME_HINT}")),
            Field::text(TO, "", "Empty for the present end."),
            Field::text(FILTER, "", format!("As in a search: {SEARCH_HELP}")),
        ];
        let mut form = Form::new("Trace a key", fields, &["Search"]);
        form.show(&[ALONG], path.is_some());
        let (found, list, job_request) = (Trace::default(), List::new(columns()), JobRequest::Keep);
        Self {
            form,
            is_asking: true,
            path,
            request: None,
            found,
            is_running: false,
            list,
            job_request,
        }
    }

    fn request(&self, state: &AppState) -> Result<TraceRequest, Failure> {
        let form = &self.form;
        let read = ReadRequest {
            window: Window::parse(form.filled(FROM), form.filled(TO), state.now, &state.timezone)?,
            query: form.value(FILTER).parse()?,
            ..ReadRequest::new(Name::default())
        };
        Filter::new(&read.query)?;
        let patterns = form.value(STREAMS).split(',').map(str::trim).filter(|it| !it.is_empty());
        Ok(TraceRequest {
            key: form.filled(KEY).ok_or(Failure::usage("\"Key\" is empty"))?.to_owned(),
            patterns: patterns.map(str::to_owned).collect(),
            along: self.path.clone().filter(|_| form.is_on(ALONG)).map(|(_, streams)| streams),
            read,
        })
    }

    fn start(&mut self, request: TraceRequest) {
        self.job_request = JobRequest::start(&Name::default(), Task::Trace(request.clone()));
        (self.request, self.is_asking, self.is_running) = (Some(request), false, true);
        self.show(Trace::default());
    }

    fn show(&mut self, found: Trace) {
        let records = found.hits.iter().map(|hit| TraceRow::Record(hit.clone(), hit.describe()));
        self.list
            .set_rows(records.chain(found.queues.iter().cloned().map(TraceRow::Queue)).collect());
        self.found = found;
    }

    fn key(&self) -> &str {
        self.request.as_ref().map_or("", |request| &request.key)
    }
}

impl Screen for TraceScreen {
    has_list!();

    fn title(&self) -> String {
        format!("trace {}", self.key()).trim_end().to_owned()
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        if self.is_asking {
            return self.form.draw(canvas, area);
        }
        let (theme, found) = (canvas.theme, &self.found);
        let (status, style) = if self.is_running {
            (format!("{}   esc stops", found.progress()), theme.accent)
        } else {
            (found.conclusion(self.key()), if found.is_whole() { theme.ok } else { theme.warning })
        };
        canvas.take_paragraph(&mut area, 2, &status, style);
        for (connection, gap) in found.gaps.iter().chain(&found.consumer_gaps).take(2) {
            canvas.take_paragraph(&mut area, 2, &about_connection(connection, gap), theme.warning);
        }
        let hit = self.list.selected().and_then(TraceRow::hit);
        let panel = Constraint::Length(hit.map_or(0, |_| (area.height / 3).min(12)));
        let [table, mut panel] = Layout::vertical([Constraint::Fill(1), panel]).areas(area);
        self.list.draw(canvas, table, "");
        if let Some(hit) = hit {
            canvas.take_paragraph(
                &mut panel,
                2,
                &human::capitalised(&hit.describe()),
                theme.strong,
            );
            message_rows::draw_preview(canvas, panel, &hit.message);
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let open = self
            .list
            .selected()
            .map(|row| (Action::Open, row.hit().map_or("lease and search", |_| "record")));
        open.into_iter()
            .chain([(Action::Range, "change the search"), (Action::Refresh, "search again")])
            .collect()
    }

    fn act(&mut self, action: Action, _state: &AppState) -> Response {
        let key = self.key().to_owned();
        match (action, self.list.choose(), self.request.clone()) {
            (Action::Open, Some(TraceRow::Record(hit, _)), _) => {
                let message = &hit.message;
                return Response::Open(Box::new(RecordScreen::among(
                    &hit.connection,
                    vec![message.clone()],
                    message,
                )));
            }
            (Action::Open, Some(TraceRow::Queue((connection, name))), _) => {
                return write::browse::search(connection, name, key);
            }
            (Action::Range, ..) => self.is_asking = true,
            (Action::Refresh, _, Some(request)) => self.start(request),
            _ => {}
        }
        Response::Nothing
    }

    fn step_back(&mut self, _state: &AppState) -> Option<Response> {
        if self.is_running {
            (self.is_running, self.job_request) = (false, JobRequest::Stop);
        } else if !self.list.filter().is_empty() {
            self.list.set_filter("");
        } else if !self.list.clear_marks() {
            return None;
        }
        Some(Response::Nothing)
    }

    fn command(&self, state: &AppState) -> Option<String> {
        let request = self.request.as_ref()?;
        let path = self
            .path
            .iter()
            .filter(|_| request.along.is_some())
            .map(|(name, _)| shell::flag("--path", name));
        let streams = request.patterns.iter().map(|pattern| shell::flag("--stream", pattern));
        let flags =
            Vec::from_iter(path.chain(streams).flatten().chain(request_flags(&request.read)));
        let words = ["trace"]
            .into_iter()
            .chain(flags.iter().map(String::as_str))
            .chain(["--", &request.key]);
        Some(state.command(&Vec::from_iter(words), None))
    }

    fn on_input(&mut self, event: &Event, state: &AppState) -> Option<Response> {
        match self.is_asking.then(|| self.form.on_input(event))? {
            Outcome::Editing => {}
            Outcome::Cancelled if self.request.is_none() => return Some(Response::Close),
            Outcome::Cancelled => self.is_asking = false,
            Outcome::Pressed(_) => match self.request(state) {
                Ok(request) => self.start(request),
                Err(failure) => self.form.refuse(&failure),
            },
        }
        Some(Response::Nothing)
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        self.is_asking.then_some(form::KEYS)
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, _state: &AppState) -> Response {
        match event {
            JobEvent::Traced(Ok(found)) => {
                self.is_running = !found.has_ended;
                self.show(found);
            }
            JobEvent::Traced(Err(failure)) => {
                (self.is_running, self.is_asking, self.request) = (false, true, None);
                self.form.refuse(&failure);
            }
            _ => {}
        }
        Response::Nothing
    }
}
