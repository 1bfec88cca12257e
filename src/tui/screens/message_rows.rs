//! A record as a row, and the few lines about the selected one.

use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::columns::{Kind, SortKey};
use crate::model::{PartitionId, Parts, Position, Vocabulary};
use crate::payload::dead_letter::DeadLetter;
use crate::payload::{Content, Decoded, Message};
use crate::text::{human, shards};
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::Row;
use crate::tui::widgets::{Canvas, clock_time, inset, span, take_top};

pub type MessageRow = Arc<Message>;

const PREVIEW: usize = 300;

impl Row for MessageRow {
    type Key = (PartitionId, Position);

    fn key(&self) -> Self::Key {
        (self.record.partition.clone(), self.record.position.clone())
    }

    /// The browser searches the stream and not its list.
    fn terms(&self) -> Vec<&str> {
        vec![]
    }

    fn summary(&self) -> String {
        self.to_json()
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

fn preview(decoded: &Decoded, most: usize, canvas: &Canvas) -> ratatui::text::Span<'static> {
    let is_nothing = decoded.content == Content::Null || decoded.as_bytes().is_empty();
    let style = match decoded.problem {
        Some(_) => canvas.theme.warning,
        None if is_nothing => canvas.theme.muted,
        None => Style::new(),
    };
    span(decoded.preview(most), style)
}

/// The error's class without its package, which is the same in every row.
fn error_name(letter: &DeadLetter) -> &str {
    let error = letter.error.as_deref().map(|class| class.rsplit('.').next().unwrap_or(class));
    error.or(letter.message.as_deref()).unwrap_or_default()
}

/// The size of the value as it is stored. `None` for a null value.
fn value_size(message: &Message) -> Option<u64> {
    message.record.value.as_ref().map(|value| value.len() as u64)
}

pub fn columns(words: Option<&Vocabulary>, is_log: bool) -> Vec<Column<MessageRow>> {
    type Col = Column<MessageRow>;
    let has_shards = words.is_some_and(|words| words.parts == Parts::Shards);
    let position = words.map_or("position", |words| words.position);
    vec![
        Col::plain(if has_shards { "shard" } else { "p" }, Kind::Name(6), move |r| {
            if is_log { shards::short_name(&r.record.partition) } else { String::new() }
        })
        .sorted(|r| SortKey::id(r.record.partition.as_str())),
        Col::plain(position, Kind::Figure, |r| human::position(&r.record.position))
            .sorted(|r| SortKey::id(r.record.position.as_str()))
            // A message's id is long, and tells less than its body.
            .spare(if is_log { 0 } else { 5 }),
        Col::new("time", Kind::Figure, |r, canvas| {
            span(clock_time(r.record.time, canvas), canvas.theme.muted)
        })
        .sorted(|r| SortKey::number(r.record.time.map(Timestamp::as_millisecond))),
        Col::new("key", Kind::Name(12), |r, canvas| preview(&r.key, 40, canvas))
            .sorted(|r| SortKey::text(&r.key.preview(PREVIEW)))
            .spare(2),
        Col::plain("size", Kind::Figure, |r| value_size(r).map_or("-".to_owned(), human::bytes))
            .sorted(|r| SortKey::number(value_size(r)))
            .spare(4),
        Col::new("error", Kind::Prose(16), |r, canvas| {
            span(r.dead_letter.as_deref().map_or("", error_name), canvas.theme.critical.not_bold())
        })
        .sorted(|r| SortKey::text(r.dead_letter.as_deref().map_or("", error_name)))
        .spare(1),
        Col::new("!", Kind::Word, |r, canvas| {
            span(r.problem().map_or("", |_| "!"), canvas.theme.critical)
        })
        .sorted(|r| SortKey::number(r.problem().map(|_| 0))),
        Col::new("value", Kind::Prose(20), |r, canvas| preview(&r.value, PREVIEW, canvas)),
    ]
}

pub fn draw_preview(canvas: &mut Canvas, mut area: Rect, message: &Message) {
    let theme = canvas.theme;
    let record = &message.record;
    let headers = human::counted(record.headers.len(), "header");
    let size = value_size(message).map(|size| format!(", {}", human::bytes(size)));
    let title = format!("{}{}, {headers}", message.value.format_name(), size.unwrap_or_default());
    canvas.rule(take_top(&mut area, 1), vec![span(title, theme.muted)]);
    let letter = message.dead_letter.as_deref().map(|letter| {
        let parts = [letter.error.as_deref(), letter.message.as_deref()];
        parts
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": ")
            .chars()
            .take(PREVIEW)
            .collect::<String>()
    });
    let problem = message.problem().map(|problem| format!("Not decoded: {problem}"));
    for text in [problem, letter].into_iter().flatten() {
        canvas.take_paragraph(&mut area, 2, &text, theme.warning);
    }
    let room = usize::from(area.width) * usize::from(area.height) + 1;
    canvas.paragraph(inset(area), &message.value.preview(room), Style::new());
}
