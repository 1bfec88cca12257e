//! One record in full: where it is, why it failed, its headers, key and value.

mod sections;

use std::sync::Arc;

use ratatui::layout::Rect;

use self::sections::{View, document, place};
use super::message_rows::MessageRow;
use super::route::Route;
use super::save::Save;
use super::screen::{Response, Screen, TraceSubject};
use super::write;
use crate::model::{Name, Shape, Vocabulary};
use crate::ops::{ReadRequest, RecordSource};
use crate::payload::Content;
use crate::payload::dead_letter::DeadLetter;
use crate::text::{escape, human};
use crate::tui::action::Action;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::document::Document;
use crate::tui::widgets::list::Row;
use crate::tui::widgets::{Canvas, span, take_top};

pub struct RecordScreen {
    connection: Name,
    /// The consumer in whose backlog it was found.
    reader: Option<Name>,
    /// Only in a log has a record a position that a consumer can be moved past.
    is_log: bool,
    title: String,
    /// The browser's rows when this was opened, to step through.
    siblings: Vec<MessageRow>,
    index: usize,
    view: View,
    /// `None` until it has been laid out for the present record and view.
    document: Option<Document>,
    placeholder: String,
    job_request: JobRequest,
}

impl RecordScreen {
    pub fn among(connection: &Name, siblings: Vec<MessageRow>, chosen: &MessageRow) -> Self {
        Self {
            connection: connection.clone(),
            reader: None,
            is_log: false,
            title: "record".to_owned(),
            index: siblings.iter().position(|other| Arc::ptr_eq(other, chosen)).unwrap_or(0),
            siblings,
            view: View::Decoded,
            document: None,
            placeholder: String::new(),
            job_request: JobRequest::Keep,
        }
    }

    pub fn read_by(self, reader: Option<Name>) -> Self {
        Self { reader, ..self }
    }

    /// Fetches the record that a dead letter was made from.
    pub fn origin_of(connection: &Name, message: &MessageRow) -> Response {
        let batch = message.dead_letter.as_deref().filter(|letter| letter.end.is_some());
        if let Some(request) = batch.and_then(ReadRequest::originals) {
            return Response::Go(Route::Originals {
                connection: connection.clone(),
                request: request.into(),
            });
        }
        let Some(DeadLetter {
            stream: Some(stream),
            partition: Some(partition),
            position: Some(position),
            ..
        }) = message.dead_letter.as_deref()
        else {
            return Response::Problem(
                "This record's headers do not say where it came from.".to_owned(),
            );
        };
        let task = Task::Fetch {
            stream: stream.as_str().into(),
            partition: partition.clone(),
            position: position.clone(),
        };
        Response::Open(Box::new(Self {
            title: "original".to_owned(),
            placeholder: format!("Reading {}…", place(stream, partition, position)),
            job_request: JobRequest::start(connection, task),
            ..Self::among(connection, vec![], message)
        }))
    }

    fn message(&self) -> Option<&MessageRow> {
        self.siblings.get(self.index)
    }

    fn lay_out(&mut self, state: &AppState) {
        let shape = self.message().map(|it| state.shape_of(&self.connection, &it.record.stream));
        self.is_log = shape == Some(Shape::Log);
        self.document = self.message().map(|message| document(message, self.view, &state.timezone));
    }
}

impl Screen for RecordScreen {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn refresh(&mut self, state: &AppState) {
        if self.document.is_none() {
            self.lay_out(state);
        }
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let (Some(message), Some(document)) = (self.message(), &self.document) else {
            return canvas.placeholder(area, &self.placeholder);
        };
        let record = &message.record;
        let title = place(&record.stream, &record.partition, human::position(&record.position));
        let count = format!("  {} of {}", self.index + 1, self.siblings.len());
        let count = (self.siblings.len() > 1).then(|| span(count, canvas.theme.muted));
        canvas.rule(
            take_top(&mut area, 1),
            [span(title, canvas.theme.strong)].into_iter().chain(count).collect(),
        );
        document.draw(canvas, area);
    }

    fn words(&self, state: &AppState) -> Option<&'static Vocabulary> {
        state.words_of(&self.connection, &self.message()?.record.stream)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let has_origin = self.message().is_some_and(|message| message.dead_letter.is_some());
        let mut actions = vec![
            (Action::View, "text/hex"),
            (Action::Next, "next"),
            (Action::Previous, "previous"),
        ];
        if has_origin {
            actions.extend([
                (Action::Redrive, "redrive"),
                (Action::Edit, "edit"),
                (Action::Drop, "drop"),
                (Action::Origin, "origin"),
            ])
        } else if self.is_log {
            actions.extend([(Action::Seek, "skip past"), (Action::Edit, "edit")])
        }
        actions.extend([(Action::Copy, "copy"), (Action::Save, "save")]);
        actions
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        let Some(message) = self.message().cloned() else { return Response::Nothing };
        match action {
            Action::Origin => return RecordScreen::origin_of(&self.connection, &message),
            Action::Save => {
                return Response::Open(Box::new(Save::record(&self.connection, message)));
            }
            Action::Seek => {
                return write::seek::past_record(
                    &self.connection,
                    &message.record,
                    self.reader.as_ref(),
                    state,
                );
            }
            Action::Redrive | Action::Drop | Action::Edit => {
                let mut queue = ReadRequest::new(message.record.stream.clone());
                if !self.is_log {
                    queue.source = RecordSource::Memory([message.record.clone()].into());
                }
                return match action {
                    Action::Edit => {
                        write::edit::open(&self.connection, &message, &queue, self.is_log)
                    }
                    Action::Drop => {
                        write::dropping::open(&self.connection, queue, vec![message.key()], state)
                    }
                    _ => write::redrive::open(&self.connection, queue, vec![message.key()], state),
                };
            }
            Action::Next => self.index = (self.index + 1).min(self.siblings.len() - 1),
            Action::Previous => self.index = self.index.saturating_sub(1),
            Action::View => {
                self.view = match self.view {
                    View::Decoded => View::Text,
                    View::Text => View::Hex,
                    View::Hex => View::Decoded,
                };
            }
            _ => {
                self.document.iter_mut().for_each(|document| _ = document.act(action));
                return Response::Nothing;
            }
        }
        self.lay_out(state);
        Response::Nothing
    }

    fn trace_subject(&self) -> TraceSubject {
        TraceSubject::of(self.message())
    }

    fn copy(&self, _state: &AppState) -> Vec<String> {
        let Some(value) = self.message().map(|message| &message.value) else { return vec![] };
        let text = match &value.content {
            Content::Text(text) => text.clone(),
            _ => value.pretty().unwrap_or_else(|| value.preview(usize::MAX)),
        };
        text.lines().map(|line| escape(line).into_owned()).collect()
    }

    fn command(&self, state: &AppState) -> Option<String> {
        let record = &self.message()?.record;
        let offsets = format!("{}:{}", record.partition, record.position);
        Some(state.command(
            &["read", "--offsets", &offsets, "--", &record.stream],
            Some(&self.connection),
        ))
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, state: &AppState) -> Response {
        match event {
            JobEvent::Fetched(Ok(message)) => self.siblings = vec![message.into()],
            JobEvent::Fetched(Err(failure)) => {
                self.placeholder = human::capitalised(&failure.to_string())
            }
            _ => {}
        }
        self.lay_out(state);
        Response::Nothing
    }
}
