//! Scrolling text, wrapped to the width it is drawn at.

use std::cell::{Cell, RefCell};

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, span};
use crate::text::escape;
use crate::tui::action::Action;
use crate::tui::theme::Theme;

/// A role, turned into a style only when drawn, so that a change of theme needs no rebuilding.
pub type ThemeStyle = fn(&Theme) -> Style;
pub const PLAIN: ThemeStyle = |_| Style::new();
pub const MUTED: ThemeStyle = |theme| theme.muted;
pub const HEADING: ThemeStyle = |theme| theme.heading;
pub const WARNING: ThemeStyle = |theme| theme.warning;

pub type Parts = Vec<(ThemeStyle, String)>;

struct Line {
    parts: Parts,
    /// Of the rows after the first.
    indent: usize,
    breaks: Breaks,
}

#[derive(Clone, Copy, PartialEq)]
enum Breaks {
    Anywhere,
    AtWords,
    Never,
}

#[derive(Default)]
pub struct Document {
    lines: Vec<Line>,
    // What the last frame found.
    wrapped: RefCell<(u16, Vec<Parts>)>,
    page: Cell<usize>,
    top: Cell<usize>,
}

impl Document {
    /// Broken anywhere, as code is.
    pub fn line(&mut self, parts: Parts) {
        let first = parts.first().map_or("", |(_, text)| text);
        let indent = first.len() - first.trim_start().len() + 2;
        self.push(parts, indent, Breaks::Anywhere);
    }

    /// Cut at the edge, for a row of a table that ends in text.
    pub fn clipped(&mut self, parts: Parts) {
        self.push(parts, 0, Breaks::Never);
    }

    pub fn blank(&mut self) {
        self.line(vec![]);
    }

    /// Broken between words, with the later rows under the start of `text`.
    pub fn labelled(&mut self, label: (ThemeStyle, &str), text: (ThemeStyle, &str)) {
        self.push(
            vec![(label.0, label.1.to_owned()), (text.0, text.1.to_owned())],
            label.1.width(),
            Breaks::AtWords,
        );
    }

    pub fn prose(&mut self, style: ThemeStyle, text: &str) {
        self.labelled((style, ""), (style, text));
    }

    /// After an empty line, unless it is the first.
    pub fn heading(&mut self, title: &str, remark: &str) {
        if !self.lines.is_empty() {
            self.blank();
        }
        self.labelled((HEADING, title), (MUTED, &format!("  {remark}")));
    }

    fn push(&mut self, parts: Parts, indent: usize, breaks: Breaks) {
        let parts =
            parts.into_iter().map(|(style, text)| (style, escape(&text).into_owned())).collect();
        self.lines.push(Line { parts, indent, breaks });
    }

    /// Takes over the place that had been reached in the document that this replaces.
    pub fn scrolled_like(self, earlier: &Self) -> Self {
        self.top.set(earlier.top.get());
        self.page.set(earlier.page.get());
        self
    }

    /// Unwrapped, and escaped already.
    pub fn text(&self) -> impl Iterator<Item = String> {
        self.lines.iter().map(|line| line.parts.iter().map(|(_, text)| text.as_str()).collect())
    }

    /// Out of sight in the last frame.
    pub fn rows_below(&self) -> usize {
        self.wrapped.borrow().1.len().saturating_sub(self.top.get().saturating_add(self.page.get()))
    }

    /// False for an action that is not a move.
    pub fn act(&mut self, action: Action) -> bool {
        let (top, page) = (self.top.get(), self.page.get().max(2) - 1);
        self.top.set(match action {
            Action::Up => top.saturating_sub(1),
            Action::Down => top.saturating_add(1),
            Action::PageUp => top.saturating_sub(page),
            Action::PageDown => top.saturating_add(page),
            Action::Top => 0,
            Action::Bottom => usize::MAX,
            _ => return false,
        });
        true
    }

    /// Leaves the last column for a scroll bar.
    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let text_area = Rect { x: area.x + 1, width: area.width.saturating_sub(3), ..area };
        let mut wrapped = self.wrapped.borrow_mut();
        if wrapped.0 != text_area.width {
            let rows = self.lines.iter().flat_map(|line| line.wrap(text_area.width.max(8).into()));
            *wrapped = (text_area.width, rows.collect());
        }
        let (rows, page) = (&wrapped.1, usize::from(area.height));
        let hidden = rows.len().saturating_sub(page);
        let top = self.top.get().min(hidden);
        self.top.set(top);
        self.page.set(page);
        for (parts, row) in rows[top..].iter().zip(text_area.rows()) {
            canvas.line(
                row,
                parts.iter().map(|(style, text)| Span::styled(text, style(canvas.theme))).collect(),
            );
        }
        if hidden > 0 && page > 0 {
            let thumb = (page * page / rows.len()).max(1);
            let first = (top * (page - thumb)).div_ceil(hidden);
            for (index, row) in area.rows().enumerate() {
                let mark = if (first..first + thumb).contains(&index) {
                    span("┃", canvas.theme.accent)
                } else {
                    span("│", canvas.theme.border)
                };
                canvas.line_right(row, vec![mark]);
            }
        }
    }
}

impl Line {
    fn wrap(&self, width: usize) -> Vec<Parts> {
        if self.breaks == Breaks::Never {
            return vec![self.parts.clone()];
        }
        let indent = self.indent.min(width / 2);
        let (mut rows, mut row, mut used) = (vec![], Parts::new(), 0);
        for (style, text) in &self.parts {
            row.push((*style, String::new()));
            for piece in self.pieces(text, width - indent) {
                let needed = if self.breaks == Breaks::AtWords {
                    piece.trim_end().width()
                } else {
                    piece.width()
                };
                if used + needed > width {
                    rows.push(std::mem::replace(&mut row, vec![(*style, " ".repeat(indent))]));
                    used = indent;
                }
                // The space after a row's last word may not fit, and is not needed.
                let piece = if used + piece.width() > width { piece.trim_end() } else { piece };
                row.last_mut().into_iter().for_each(|(_, text)| text.push_str(piece));
                used += piece.width() + usize::from(used + piece.width() == width);
            }
        }
        rows.push(row);
        rows
    }

    /// Words, or single characters where words do not matter or do not fit.
    fn pieces<'a>(&self, text: &'a str, room: usize) -> Vec<&'a str> {
        let split = |word: &'a str| {
            if self.breaks == Breaks::AtWords && word.width() <= room {
                vec![word]
            } else {
                word.graphemes(true).collect()
            }
        };
        text.split_inclusive(' ').flat_map(split).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(document: &Document, width: usize) -> Vec<String> {
        let rows = document.lines.iter().flat_map(|line| line.wrap(width));
        rows.map(|parts| parts.into_iter().map(|(_, text)| text).collect()).collect()
    }

    #[test]
    fn prose_breaks_at_words_and_code_anywhere() {
        let mut document = Document::default();
        document.labelled((MUTED, "a: "), (PLAIN, "one two three"));
        document.line(vec![(PLAIN, " 注文注文注\x1b".to_owned())]);
        assert_eq!(
            rows(&document, 10),
            ["a: one two", "   three", " 注文注文", "   注\\u{1b", "   }"]
        );
    }
}
