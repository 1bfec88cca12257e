//! One record in full: where it is, why it failed, its headers, key and value.

use std::sync::Arc;

use jiff::tz::TimeZone;
use ratatui::layout::Rect;

use super::messages::MessageRow;
use super::save::Save;
use super::{Response, Screen};
use crate::model::{Header, Name};
use crate::payload::dead_letter::DeadLetter;
use crate::payload::{Change, Content, Decoded, Message};
use crate::text::{escape, human};
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::job::{Answer, Order, Task};
use crate::tui::widgets::document::{Document, Ink, MUTED, PLAIN, WARNING};
use crate::tui::widgets::{Canvas, highlight, span, take_top};

const HEADER_SHOWN: usize = 240;
const MOST_HEADERS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
enum View {
    Decoded,
    Text,
    Hex,
}

pub struct RecordScreen {
    connection: Name,
    title: String,
    /// The browser's rows when this was opened, to step through.
    siblings: Vec<MessageRow>,
    index: usize,
    view: View,
    /// `None` until it has been laid out for the present record and view.
    document: Option<Document>,
    placeholder: String,
    order: Order,
}

fn place(
    stream: &str,
    partition: impl std::fmt::Display,
    position: impl std::fmt::Display,
) -> String {
    format!("{stream}/{partition} at {position}")
}

impl RecordScreen {
    pub fn among(connection: &Name, siblings: Vec<MessageRow>, chosen: &MessageRow) -> Self {
        Self {
            connection: connection.clone(),
            title: "record".to_owned(),
            index: siblings.iter().position(|other| Arc::ptr_eq(other, chosen)).unwrap_or(0),
            siblings,
            view: View::Decoded,
            document: None,
            placeholder: String::new(),
            order: Order::Keep,
        }
    }

    /// Fetches the record that a dead letter was made from.
    pub fn origin_of(connection: &Name, message: &MessageRow) -> Response {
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
            order: Order::start(connection, task),
            ..Self::among(connection, vec![], message)
        }))
    }

    fn message(&self) -> Option<&MessageRow> {
        self.siblings.get(self.index)
    }

    fn lay_out(&mut self, estate: &Estate) {
        self.document =
            self.message().map(|message| document(message, self.view, &estate.timezone));
    }
}

fn fact(document: &mut Document, label: &str, ink: Ink, text: &str) {
    document.labelled((MUTED, &format!("{label:10}")), (ink, text));
}

fn document(message: &Message, view: View, zone: &TimeZone) -> Document {
    let (record, mut document) = (&message.record, Document::default());
    let time = record.time.map(|time| {
        time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S%.3f %Z").to_string()
    });
    fact(&mut document, "time", PLAIN, time.as_deref().unwrap_or("none"));
    let is_short =
        record.key.as_ref().is_none_or(|key| key.len() <= 60) && message.key.problem.is_none();
    if is_short && view == View::Decoded {
        let ink = if message.key.as_bytes().is_empty() { MUTED } else { PLAIN };
        fact(&mut document, "key", ink, &message.key.preview(400));
    }
    if let Some(letter) = &message.dead_letter {
        failure(&mut document, letter);
    }
    if !(is_short && view == View::Decoded) {
        part(&mut document, "KEY", &message.key, record.key.as_deref(), view);
    }
    if let Some(change) = message.value.change().filter(|_| view == View::Decoded) {
        before_and_after(&mut document, &change);
    }
    part(&mut document, "VALUE", &message.value, record.value.as_deref(), view);
    headers(&mut document, &record.headers, view);
    if let Some(trace) = message.dead_letter.as_ref().and_then(|letter| letter.stack_trace.as_ref())
    {
        document.heading("STACK TRACE", "");
        highlight::text(&mut document, trace.as_bytes());
    }
    document
}

fn failure(document: &mut Document, letter: &DeadLetter) {
    document.heading("DEAD LETTER", &letter.convention);
    let origin = letter.stream.as_ref().map(|stream| {
        match letter.partition.as_ref().zip(letter.position.as_ref()) {
            Some((partition, position)) => place(stream, partition, position),
            None => stream.clone(),
        }
    });
    let critical: Ink = |theme| theme.critical;
    let facts = [
        ("error", critical, letter.error.clone()),
        ("message", PLAIN, letter.message.clone()),
        ("origin", PLAIN, origin),
        ("consumer", PLAIN, letter.consumer.clone()),
        ("attempts", PLAIN, letter.attempts.map(human::grouped)),
        ("cause id", PLAIN, Some(letter.cause().to_string())),
    ];
    for (label, ink, text) in facts {
        text.iter()
            .for_each(|text| fact(document, label, ink, &text[..text.floor_char_boundary(4000)]));
    }
}

fn part(
    document: &mut Document,
    title: &str,
    decoded: &Decoded,
    stored: Option<&[u8]>,
    view: View,
) {
    let format = match view {
        View::Decoded => decoded.format_name(),
        View::Text => "stored bytes as text".to_owned(),
        View::Hex => "stored bytes".to_owned(),
    };
    let schema = decoded.schema.map(|id| format!(", schema {id}")).unwrap_or_default();
    let size =
        stored.map(|bytes| format!(", {}", human::bytes(bytes.len() as u64))).unwrap_or_default();
    document.heading(title, &format!("{format}{schema}{size}"));
    if let Some(problem) = &decoded.problem {
        document.prose(WARNING, &format!("Not decoded: {problem}"));
    }
    match (view, stored) {
        (View::Text, Some(bytes)) => highlight::text(document, bytes),
        (View::Hex, Some(bytes)) => highlight::hex(document, bytes),
        _ => highlight::decoded(document, decoded),
    }
}

fn before_and_after(document: &mut Document, change: &Change) {
    document.heading(
        "CHANGE",
        &format!("{} {}", change.operation, change.table.as_deref().unwrap_or_default()),
    );
    let width =
        change.columns.iter().map(|column| column.name.chars().count()).max().unwrap_or(0).min(30);
    let cut = |text: &String| text[..text.floor_char_boundary(HEADER_SHOWN)].to_owned();
    for column in change.columns.iter().take(MOST_HEADERS) {
        let mut parts = vec![(MUTED, format!("{:width$}  ", column.name))];
        match (column.before.as_ref().map(cut), column.after.as_ref().map(cut)) {
            (Some(before), Some(after)) if column.before != column.after => {
                parts.extend([
                    (WARNING, before),
                    (MUTED, " → ".to_owned()),
                    (|theme| theme.ok, after),
                ]);
            }
            (before, after) => parts.extend(after.or(before).map(|value| (PLAIN, value))),
        }
        document.line(parts);
    }
}

fn headers(document: &mut Document, headers: &[Header], view: View) {
    if !headers.is_empty() {
        document.heading("HEADERS", &format!("{}, in their stored order", headers.len()));
    }
    let shown = |bytes: &[u8]| {
        let head = &bytes[..bytes.len().min(HEADER_SHOWN)];
        let rest = if head.len() < bytes.len() {
            format!("… ({})", human::bytes(bytes.len() as u64))
        } else {
            String::new()
        };
        match str::from_utf8(bytes) {
            Ok(text) if view != View::Hex && !text.contains('\0') => {
                text[..text.floor_char_boundary(HEADER_SHOWN)].to_owned() + &rest
            }
            _ => {
                head.iter().fold("0x".to_owned(), |digits, byte| digits + &format!("{byte:02x}"))
                    + &rest
            }
        }
    };
    for header in headers.iter().take(MOST_HEADERS) {
        let name = String::from_utf8_lossy(&header.name[..header.name.len().min(HEADER_SHOWN)]);
        let value = match header.value.as_deref() {
            None => (MUTED, "(null)".to_owned()),
            Some([]) => (MUTED, "(empty)".to_owned()),
            Some(bytes) => (PLAIN, shown(bytes)),
        };
        document.line(vec![
            (|theme| theme.json_name, name.into_owned()),
            (MUTED, ": ".to_owned()),
            value,
        ]);
    }
    if headers.len() > MOST_HEADERS {
        document.prose(
            WARNING,
            &format!("The first {MOST_HEADERS} are shown. Saving writes all of them."),
        );
    }
}

impl Screen for RecordScreen {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn refresh(&mut self, estate: &Estate) {
        if self.document.is_none() {
            self.lay_out(estate);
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

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let has_origin = self.message().is_some_and(|message| message.dead_letter.is_some());
        let mut actions = vec![
            (Action::View, "text/hex"),
            (Action::Next, "next"),
            (Action::Previous, "previous"),
        ];
        actions.extend(has_origin.then_some((Action::Origin, "origin")));
        actions.extend([(Action::Copy, "copy"), (Action::Save, "save")]);
        actions
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        let Some(message) = self.message().cloned() else { return Response::Nothing };
        match action {
            Action::Origin => return RecordScreen::origin_of(&self.connection, &message),
            Action::Save => {
                return Response::Open(Box::new(Save::record(&self.connection, message)));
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
        self.lay_out(estate);
        Response::Nothing
    }

    fn copy(&self, _estate: &Estate) -> Vec<String> {
        let Some(value) = self.message().map(|message| &message.value) else { return vec![] };
        let text = match &value.content {
            Content::Text(text) => text.clone(),
            _ => value.pretty().unwrap_or_else(|| value.preview(usize::MAX)),
        };
        text.lines().map(|line| escape(line).into_owned()).collect()
    }

    fn command(&self, estate: &Estate) -> Option<String> {
        let record = &self.message()?.record;
        let offsets = format!("{}:{}", record.partition, record.position);
        Some(estate.command(
            &["read", "--offsets", &offsets, "--", &record.stream],
            Some(&self.connection),
        ))
    }

    fn take_order(&mut self) -> Order {
        std::mem::take(&mut self.order)
    }

    fn on_answer(&mut self, answer: Answer, estate: &Estate) -> Response {
        match answer {
            Answer::Fetched(Ok(message)) => self.siblings = vec![message.into()],
            Answer::Fetched(Err(failure)) => {
                self.placeholder = human::capitalised(&failure.to_string())
            }
            _ => {}
        }
        self.lay_out(estate);
        Response::Nothing
    }
}
