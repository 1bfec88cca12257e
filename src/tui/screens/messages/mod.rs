//! The message browser: a page of a stream's records, a search through all of them, or a live tail.

mod reading;

use crossterm::event::Event as Input;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::message_rows::{self, MessageRow};
use super::range::{self, SEARCH_HELP};
use super::record::RecordScreen;
use super::save::Save;
use super::screen::{Response, Screen, TraceSubject, has_list};
use super::write;
use crate::model::{Backlog, ConsumerReport, Encoding, Failure, Name, Shape, Verdict, Vocabulary};
use crate::ops::{PartitionRange, ReadRequest, RecordSource, Start};
use crate::payload::{Filter, Query};
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest};
use crate::tui::state::AppState;
use crate::tui::widgets::form::{self, Form, Outcome};
use crate::tui::widgets::list::{AnyList, List, Row};
use crate::tui::widgets::scan::ScanStatus;
use crate::tui::widgets::{Canvas, span, take_top};

const PAGE: u64 = 200;

#[derive(Clone, Copy, PartialEq)]
enum Tail {
    Off,
    /// The newest page is being read, and the tail comes next.
    Pending,
    Live,
}

pub struct Messages {
    connection: Name,
    /// The consumer whose backlog the screen opened on.
    reader: Option<Name>,
    /// The request without its paging, which each scan adds.
    request: ReadRequest,
    query_text: String,
    /// What to bear in mind about the range that the screen opened on.
    caveat: Option<String>,
    /// Only in a log has a record a position that a consumer can be moved past.
    is_log: bool,
    tail: Tail,
    status: ScanStatus,
    list: List<MessageRow>,
    /// From the live tail, newest first. They wait here while the console is paused.
    arrivals: Vec<MessageRow>,
    range_form: Option<Form>,
    job_request: JobRequest,
}

impl Messages {
    pub fn new(connection: &Name, request: ReadRequest) -> Self {
        let mut messages = Self {
            connection: connection.clone(),
            reader: match &request.start {
                Start::Consumer(name) => Some(name.clone()),
                _ => None,
            },
            query_text: String::new(),
            request,
            caveat: None,
            is_log: false,
            tail: Tail::Off,
            status: ScanStatus::default(),
            list: List::new(vec![]),
            arrivals: vec![],
            range_form: None,
            job_request: JobRequest::Keep,
        };
        messages.restart();
        messages
    }

    pub fn newest(connection: &Name, stream: &Name, partitions: Vec<PartitionRange>) -> Self {
        Self::new(
            connection,
            ReadRequest { start: Start::Newest, partitions, ..ReadRequest::new(stream.clone()) },
        )
    }

    /// The messages that a scan of a queue has received.
    pub fn received(connection: &Name, seen: ReadRequest) -> Self {
        let caveat =
            "This is what the scan saw. It holds nothing now, and searching here fetches nothing.";
        Self {
            caveat: Some(caveat.to_owned()),
            ..Self::new(connection, ReadRequest { start: Start::Newest, ..seen })
        }
    }

    fn can_follow(&self) -> bool {
        matches!(self.request.source, RecordSource::Broker)
    }

    /// The records that a dead letter points to, through the connection that has their stream if just one does.
    pub fn originals(connection: &Name, request: ReadRequest, state: &AppState) -> Self {
        let has_it = |name: &&Name| {
            state.stream(name, &request.stream).is_some_and(|report| report.stream.is_log())
        };
        let holders: Vec<_> = state.connections.iter().map(|it| &it.name).filter(has_it).collect();
        match holders[..] {
            [only] => Self::new(only, ReadRequest { at_origin: false, ..request }),
            _ => Self::new(connection, request),
        }
    }

    /// What the consumer has yet to commit on one partition.
    pub fn unread(report: &ConsumerReport, stream: &Name, backlog: &Backlog) -> Self {
        let partitions = vec![PartitionRange::whole(backlog.partition.clone())];
        if backlog.is_waiting() != Some(true) {
            let caveat = format!(
                "{} has no known backlog here, so these are the newest records.",
                report.consumer.name
            );
            return Self {
                caveat: Some(caveat),
                ..Self::newest(&report.connection, stream, partitions)
            };
        }
        let start = Start::Consumer(report.consumer.name.clone());
        let messages = Self::new(
            &report.connection,
            ReadRequest { start, partitions, ..ReadRequest::new(stream.clone()) },
        );
        let caveat = "Consumers commit in batches, so the record that it is stuck on may be a later one than the first.";
        let is_stuck = report.verdict < Verdict::Stopped || report.idle_for.is_some();
        Self { caveat: is_stuck.then(|| caveat.to_owned()), ..messages }
    }

    fn set_query(&mut self, text: &str) -> Result<(), Failure> {
        self.query_text = text.to_owned();
        let query: Query = text.parse()?;
        Filter::new(&query)?;
        self.request.query = query;
        self.restart();
        Ok(())
    }

    fn next_format(&mut self) {
        let current = self.request.decoding.value.clone().unwrap_or_default();
        let index = Encoding::PLAIN.iter().position(|encoding| *encoding == current).unwrap_or(0);
        // Past the last, the config decides again.
        self.request.decoding.value = Encoding::PLAIN.get(index + 1).cloned();
        self.restart();
    }
}

impl Screen for Messages {
    has_list!();

    fn title(&self) -> String {
        format!("messages of {}", self.request.stream)
    }

    fn refresh(&mut self, state: &AppState) {
        self.is_log = state.shape_of(&self.connection, &self.request.stream) == Shape::Log;
        let words = self.words(state);
        self.list.ensure_columns(|| message_rows::columns(words, self.is_log));
        if !state.is_paused() {
            self.show_arrivals();
        }
    }

    fn draw(&self, canvas: &mut Canvas, whole: Rect) {
        let (theme, mut area) = (canvas.theme, whole);
        let noun = canvas.state.partition_word(&self.connection, &self.request.stream);
        let range =
            range::describe(&self.request, noun, self.is_following(), &canvas.state.timezone);
        canvas.rule(
            take_top(&mut area, 1),
            vec![span(&self.request.stream, theme.strong), span(format!(" {range}"), Style::new())],
        );
        self.status.draw(canvas, &mut area);
        if let Some(caveat) = &self.caveat {
            canvas.take_paragraph(&mut area, 2, caveat, theme.muted);
        }
        let preview = self.list.selected().map_or(0, |_| (area.height / 4).min(10));
        let [table, preview] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(preview)]).areas(area);
        let empty = match (self.status.is_running(), self.status.is_complete()) {
            (true, _) if self.tail == Tail::Live => "Waiting for new records…",
            (true, _) => "",
            (false, true) if self.request.query.is_empty() => "There are no records in this range.",
            (false, true) => "No record in this range matches.",
            (false, false) if self.status.undecided().is_some() => "No record is known to match.",
            (false, false) => "Nothing was found in the part that was read.",
        };
        self.list.draw(canvas, table, empty);
        if let Some(message) = self.list.selected() {
            message_rows::draw_preview(canvas, preview, message);
        }
        if let Some(form) = &self.range_form {
            form.draw(canvas, whole);
        }
    }

    fn words(&self, state: &AppState) -> Option<&'static Vocabulary> {
        state.words_of(&self.connection, &self.request.stream)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let is_dead = self
            .list
            .selected()
            .is_some_and(|message| message.dead_letter.is_some() || self.request.holds_failures);
        let remedy =
            if is_dead { (Action::Redrive, "redrive") } else { (Action::Seek, "skip past") };
        let mut actions = vec![
            (Action::Open, "open"),
            (Action::Filter, "search"),
            remedy,
            (Action::Edit, "edit"),
            (Action::Drop, "drop"),
            (Action::Range, "range"),
            (Action::Follow, "follow"),
            (Action::Newest, "newest"),
            (Action::Oldest, "oldest"),
            (Action::NextFlagged, "next flagged"),
            (Action::View, "format"),
            (Action::Origin, "origin"),
            (Action::Save, "save"),
            (Action::Replay, "replay"),
        ];
        actions.retain(|(action, _)| *action != Action::Drop || is_dead);
        actions.retain(|(action, _)| *action != Action::Seek || self.is_log);
        actions.retain(|(action, _)| *action != Action::Follow || self.can_follow());
        actions.retain(|(action, _)| !(action.leads_to_a_write() && self.request.at_origin));
        actions
    }

    fn takes_marked_rows(&self, action: Action) -> bool {
        matches!(action, Action::Redrive | Action::Drop)
    }

    fn trace_subject(&self) -> TraceSubject {
        TraceSubject::of(self.list.selected())
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match (action, self.list.selected().cloned()) {
            (action, _) if action.leads_to_a_write() && self.request.at_origin => {
                return Response::Problem(
                    "Connect to this stream first, with :connect.".to_owned(),
                );
            }
            (Action::Newest, _) => self.start_from(Start::Newest, Tail::Off),
            (Action::Oldest, _) => self.start_from(Start::Oldest, Tail::Off),
            (Action::Follow, _) if !self.can_follow() => {
                return Response::Problem("A queue or subscription cannot be followed.".to_owned());
            }
            (Action::Follow, _) if self.is_following() => self.stop(),
            (Action::Follow, _) => self.start_from(Start::Newest, Tail::Pending),
            (Action::Range, _) => {
                self.range_form = Some(range::form(&self.connection, &self.request, state))
            }
            (Action::View, _) => self.next_format(),
            (Action::NextFlagged, _) if !self.list.select_next(|row| row.problem().is_some()) => {
                return Response::Problem("No other loaded record is flagged.".to_owned());
            }
            // The request still holds the search from before the one that was refused.
            (Action::Save | Action::Replay | Action::Redrive | Action::Drop, _)
                if self.query_text != self.request.query.to_string() =>
            {
                return Response::Problem("Correct or clear the search first.".to_owned());
            }
            (Action::Save, _) => {
                let marked = self.list.marked().cloned().collect();
                return Response::Open(Box::new(Save::range(
                    &self.connection,
                    &self.request,
                    marked,
                    state,
                )));
            }
            (Action::Seek, Some(message)) => {
                return write::seek::past_record(
                    &self.connection,
                    &message.record,
                    self.reader.as_ref(),
                    state,
                );
            }
            (Action::Replay, _) => {
                return write::replay::open(
                    &self.connection,
                    self.request.clone(),
                    self.reader.as_ref(),
                    state,
                );
            }
            (Action::Redrive, _) => {
                let marked = self.list.marked().map(Row::key).collect();
                return write::redrive::open(&self.connection, self.request.clone(), marked, state);
            }
            (Action::Drop, selected) => {
                let mut marked = Vec::from_iter(self.list.marked().map(Row::key));
                marked.extend(selected.filter(|_| marked.is_empty()).map(|it| it.key()));
                return write::dropping::open(
                    &self.connection,
                    self.request.clone(),
                    marked,
                    state,
                );
            }
            (Action::Edit, Some(message)) => {
                return write::edit::open(&self.connection, &message, &self.request, self.is_log);
            }
            (Action::Open, Some(message)) => {
                self.list.choose();
                let siblings = self.list.shown().cloned().collect();
                return Response::Open(Box::new(
                    RecordScreen::among(&self.connection, siblings, &message)
                        .read_by(self.reader.clone()),
                ));
            }
            (Action::Origin, Some(message)) => {
                return RecordScreen::origin_of(&self.connection, &message);
            }
            _ => {}
        }
        Response::Nothing
    }

    fn on_move(&mut self, _state: &AppState) -> Response {
        let more = self.status.ending.as_ref().and_then(|ending| ending.more.clone());
        if let Some(cursor) = more.filter(|_| self.list.is_at_end()) {
            self.status.carry_on();
            self.scan(Start::Resume(cursor), false);
        }
        Response::Nothing
    }

    fn filter(&self) -> Option<&str> {
        Some(&self.query_text)
    }

    fn filter_help(&self) -> &'static str {
        SEARCH_HELP
    }

    /// A search reads the stream again, so it waits until the typing has ended.
    fn set_filter(&mut self, text: &str, is_done: bool, _state: &AppState) -> Response {
        if is_done
            && text != self.query_text
            && let Err(failure) = self.set_query(text)
        {
            self.arrivals.clear();
            self.list.set_rows(vec![]);
            self.stop();
            self.status = ScanStatus::failed(&failure);
        }
        Response::Nothing
    }

    /// The search that the screen was opened with is left alone, so that Esc goes back from it.
    fn step_back(&mut self, _state: &AppState) -> Option<Response> {
        if self.status.is_running() {
            self.stop();
        } else if !self.query_text.is_empty() && self.request.query.cause.is_none() {
            self.set_query("").ok()?;
        } else if !self.list.clear_marks() {
            return None;
        }
        Some(Response::Nothing)
    }

    fn command(&self, state: &AppState) -> Option<String> {
        let arguments = range::arguments(&self.request, self.is_following(), PAGE);
        let words = ["read"]
            .into_iter()
            .chain(arguments.iter().map(String::as_str))
            .chain(["--", &self.request.stream]);
        (!self.request.at_origin)
            .then(|| state.command(&words.collect::<Vec<_>>(), Some(&self.connection)))
    }

    fn on_input(&mut self, event: &Input, state: &AppState) -> Option<Response> {
        let form = self.range_form.as_mut()?;
        match form.on_input(event) {
            Outcome::Editing => range::adjust(form),
            Outcome::Cancelled => self.range_form = None,
            Outcome::Pressed(_) => match range::request(form, &self.request, state) {
                Ok(request) => {
                    self.request = request;
                    self.range_form = None;
                    self.caveat = None;
                    self.tail = Tail::Off;
                    self.restart();
                }
                Err(failure) => form.refuse(&failure),
            },
        }
        Some(Response::Nothing)
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        self.range_form.as_ref().map(|_| form::KEYS)
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, answer: JobEvent, state: &AppState) -> Response {
        if let JobEvent::Messages(event) = answer {
            self.take_in(event);
            self.refresh(state);
        }
        Response::Nothing
    }
}

/// A stream's newest records, or for a queue the plan that would receive its messages.
pub fn messages_of(
    connection: &Name,
    stream: &Name,
    partitions: Vec<PartitionRange>,
    state: &AppState,
) -> Response {
    let words = state.words_of(connection, stream);
    if let Some(why) = words.and_then(|words| Action::Messages.why_not(words)) {
        return Response::Problem(why);
    }
    match state.shape_of(connection, stream) {
        Shape::Queue => write::browse::queue(connection, stream, Shape::Queue, false, state),
        Shape::Topic => {
            let subscription = partitions.first().map(|range| range.partition.as_str());
            write::browse::topic(connection, stream, subscription, state)
        }
        Shape::Log => Response::Open(Box::new(Messages::newest(connection, stream, partitions))),
    }
}
