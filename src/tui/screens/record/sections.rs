//! A record laid out as a document: its failure, key, value, headers and stack trace.

use jiff::tz::TimeZone;

use crate::model::Header;
use crate::payload::dead_letter::DeadLetter;
use crate::payload::{Change, Decoded, Message};
use crate::text::human;
use crate::tui::widgets::document::{Document, MUTED, PLAIN, ThemeStyle, WARNING};
use crate::tui::widgets::highlight;

const HEADER_SHOWN: usize = 240;
const MAX_HEADERS: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Decoded,
    Text,
    Hex,
}

pub fn place(
    stream: &str,
    partition: impl std::fmt::Display,
    position: impl std::fmt::Display,
) -> String {
    format!("{stream}/{partition} at {position}")
}

fn fact(document: &mut Document, label: &str, style: ThemeStyle, text: &str) {
    document.labelled((MUTED, &format!("{label:10}")), (style, text));
}

pub fn document(message: &Message, view: View, zone: &TimeZone) -> Document {
    let (record, mut document) = (&message.record, Document::default());
    let time = record.time.map(|time| {
        time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S%.3f %Z").to_string()
    });
    fact(&mut document, "time", PLAIN, time.as_deref().unwrap_or("none"));
    let is_short =
        record.key.as_ref().is_none_or(|key| key.len() <= 60) && message.key.problem.is_none();
    if is_short && view == View::Decoded {
        let style = if message.key.as_bytes().is_empty() { MUTED } else { PLAIN };
        fact(&mut document, "key", style, &message.key.preview(400));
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
    let critical: ThemeStyle = |theme| theme.critical;
    let facts = [
        ("error", critical, letter.error.clone()),
        ("message", PLAIN, letter.message.clone()),
        ("origin", PLAIN, origin),
        ("consumer", PLAIN, letter.consumer.clone()),
        ("attempts", PLAIN, letter.attempts.map(human::grouped)),
        ("cause id", PLAIN, Some(letter.cause().to_string())),
    ];
    for (label, style, text) in facts {
        text.iter()
            .for_each(|text| fact(document, label, style, &text[..text.floor_char_boundary(4000)]));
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
    for column in change.columns.iter().take(MAX_HEADERS) {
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
            _ => format!("0x{}{rest}", hex::encode(head)),
        }
    };
    for header in headers.iter().take(MAX_HEADERS) {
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
    if headers.len() > MAX_HEADERS {
        document.prose(
            WARNING,
            &format!("The first {MAX_HEADERS} are shown. Saving writes all of them."),
        );
    }
}
