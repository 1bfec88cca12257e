//! Saves a record, the marked records, or a whole range to a file.

use std::path::PathBuf;

use bytes::Bytes;
use crossterm::event::Event;
use ratatui::layout::Rect;

use super::message_rows::MessageRow;
use super::screen::{Response, Screen};
use crate::config::expand_home;
use crate::model::{Failure, Name};
use crate::ops::{ReadRequest, Start};
use crate::payload::export;
use crate::text::human::counted;
use crate::tui::job::{JobEvent, JobRequest, Task};
use crate::tui::state::AppState;
use crate::tui::widgets::form::{self, Field, Form, Outcome};
use crate::tui::widgets::scan::ScanStatus;
use crate::tui::widgets::{Canvas, span, take_top};

const FILE: &str = "File";
const WHAT: &str = "What";
const EXPORT_HINT: &str = "An export keeps every byte, and `weir replay --file` reads it.";

pub struct Save {
    connection: Name,
    messages: Vec<MessageRow>,
    range: Option<ReadRequest>,
    form: Form,
    /// Set once a range is being exported.
    status: Option<ScanStatus>,
    job_request: JobRequest,
}

/// A name from a broker may hold a slash.
fn file_name(stem: &str, extension: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || matches!(character, '-' | '.');
    let stem: String =
        stem.chars().map(|character| if is_plain(character) { character } else { '_' }).collect();
    format!("{}.{extension}", stem.trim_start_matches(['.', '-']))
}

impl Save {
    fn new(
        connection: &Name,
        file: String,
        what: Field,
        messages: Vec<MessageRow>,
        range: Option<ReadRequest>,
    ) -> Self {
        let file = Field::text(
            FILE,
            file,
            "On the machine that weir runs on. An existing file is never overwritten.",
        );
        let form = Form::new("Save", vec![file, what], &["Save"]);
        Self {
            connection: connection.clone(),
            messages,
            range,
            form,
            status: None,
            job_request: JobRequest::Keep,
        }
    }

    pub fn record(connection: &Name, message: MessageRow) -> Self {
        let record = &message.record;
        let file = file_name(
            &format!("{}-{}-{}", record.stream, record.partition, record.position),
            "jsonl",
        );
        let hint = format!("{EXPORT_HINT} Decoded is what `weir read` prints.");
        let what = Field::choice(WHAT, &["export", "decoded", "value's bytes"], "", hint);
        Self::new(connection, file, what, vec![message], None)
    }

    pub fn range(
        connection: &Name,
        request: &ReadRequest,
        marked: Vec<MessageRow>,
        state: &AppState,
    ) -> Self {
        let time = state.now.to_zoned_datetime(state.timezone.clone());
        let file =
            file_name(&format!("{}-{}", request.stream, time.strftime("%Y%m%d-%H%M%S")), "jsonl");
        let options =
            [format!("the {} marked", marked.len()), "all matches in the range".to_owned()];
        let what = Field::choice(WHAT, &options[usize::from(marked.is_empty())..], "", EXPORT_HINT);
        // A file is replayed from its top, so it is written oldest first.
        let start =
            if request.start == Start::Newest { Start::Oldest } else { request.start.clone() };
        Self::new(connection, file, what, marked, Some(ReadRequest { start, ..request.clone() }))
    }

    fn task(&mut self, path: PathBuf) -> Task {
        let mut text = String::new();
        let content = match (self.form.value(WHAT), &self.range, self.messages.first()) {
            (what, Some(request), _) if what.starts_with("all") => {
                self.status = Some(ScanStatus::default());
                return Task::Export { request: request.clone(), path };
            }
            ("value's bytes", _, Some(message)) => message.record.value.clone().unwrap_or_default(),
            ("decoded", _, Some(message)) => {
                message.push_json(&mut text);
                Bytes::from(text + "\n")
            }
            _ => {
                self.messages.sort_by_key(|message| {
                    let record = &message.record;
                    (record.partition.clone(), record.position.count(), record.time)
                });
                self.messages
                    .iter()
                    .for_each(|message| export::push_line(&mut text, &message.record));
                Bytes::from(text)
            }
        };
        Task::Save { content, path }
    }

    fn done(&self, count: impl TryInto<u64>) -> Response {
        Response::Done(format!("Saved {} to {}.", counted(count, "record"), self.form.value(FILE)))
    }
}

impl Screen for Save {
    fn title(&self) -> String {
        "save".to_owned()
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(status) = &self.status else { return self.form.draw(canvas, area) };
        let title = format!("Saving to {}", self.form.value(FILE));
        canvas.rule(take_top(&mut area, 1), vec![span(title, canvas.theme.strong)]);
        status.draw(canvas, &mut area);
        if !status.is_running() {
            canvas.placeholder(area, "The file holds only part of the range.");
        }
    }

    fn step_back(&mut self, _state: &AppState) -> Option<Response> {
        self.status.as_mut().filter(|status| status.is_running())?.stop();
        self.job_request = JobRequest::Stop;
        Some(Response::Nothing)
    }

    fn on_input(&mut self, event: &Event, _state: &AppState) -> Option<Response> {
        if self.status.is_some() {
            return None;
        }
        match (
            self.form.on_input(event),
            self.form.filled(FILE).map(|file| expand_home(file.as_ref())),
        ) {
            (Outcome::Editing, _) => {}
            (Outcome::Cancelled, _) => return Some(Response::Close),
            (Outcome::Pressed(_), None) => {
                self.form.refuse(&Failure::usage("the file has no name"))
            }
            (Outcome::Pressed(_), Some(path)) => {
                let task = self.task(path);
                self.job_request = JobRequest::start(&self.connection, task);
            }
        }
        Some(Response::Nothing)
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        self.status.is_none().then_some(form::KEYS)
    }

    fn take_job_request(&mut self) -> JobRequest {
        std::mem::take(&mut self.job_request)
    }

    fn on_job_event(&mut self, event: JobEvent, _state: &AppState) -> Response {
        match (event, &mut self.status) {
            (JobEvent::Saved(Ok(())), _) => return self.done(self.messages.len()),
            (JobEvent::Saved(Err(failure)), _) => {
                self.status = None;
                self.form.refuse(&failure);
            }
            (JobEvent::Exporting(event), Some(status)) => {
                status.take(event);
                if status.is_complete() {
                    let count = status.matched();
                    return self.done(count);
                }
            }
            _ => {}
        }
        Response::Nothing
    }
}
