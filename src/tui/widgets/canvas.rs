//! Where text meets the screen. All of it passes through [`span`], which escapes it.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use tui_input::Input;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::text::cut::fitting;
use crate::text::escape;
use crate::tui::keymap::Keymap;
use crate::tui::mouse::Target;
use crate::tui::state::AppState;
use crate::tui::theme::Theme;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub state: &'a AppState,
    pub keymap: &'a Keymap,
    /// Where the terminal's cursor shows, while something is being typed.
    pub cursor: Option<Position>,
    /// What can be clicked, and where it has been drawn.
    pub targets: Vec<(Rect, Target)>,
}

pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(escape(text.as_ref()).into_owned(), style)
}

pub fn width(spans: &[Span]) -> u16 {
    spans.iter().map(Span::width).sum::<usize>().try_into().unwrap_or(u16::MAX)
}

/// Leaves a column free at each side.
pub fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// Cuts up to `height` lines off the top of `area` and gives them.
pub fn take_top(area: &mut Rect, height: u16) -> Rect {
    let taken = Rect { height: height.min(area.height), ..*area };
    area.y += taken.height;
    area.height -= taken.height;
    taken
}

impl Canvas<'_> {
    /// On the first line of `area`, ending in an ellipsis if it does not fit.
    pub fn line(&mut self, area: Rect, spans: Vec<Span>) {
        if area.is_empty() {
            return;
        }
        let is_cut = width(&spans) > area.width;
        let (x, y) = self.buffer.set_line(
            area.x,
            area.y,
            &Line::from(spans),
            area.width - u16::from(is_cut),
        );
        if is_cut {
            self.buffer.set_stringn(x, y, "…", 1, self.theme.muted);
        }
    }

    /// At the right of the first line. Gives what is left of `area`.
    pub fn line_right(&mut self, area: Rect, spans: Vec<Span>) -> Rect {
        let taken = width(&spans).min(area.width);
        self.line(Rect { x: area.right() - taken, width: taken, ..area }, spans);
        Rect { width: area.width.saturating_sub(taken + 2), ..area }
    }

    /// Wrapped at words. Gives the number of lines used.
    pub fn paragraph(&mut self, area: Rect, text: &str, style: Style) -> u16 {
        let text = escape(text);
        let lines = textwrap::wrap(&text, usize::from(area.width.max(1)));
        for (index, row) in area.rows().enumerate().take(lines.len()) {
            // What does not fit runs on in the last line, which is then cut with an ellipsis.
            let rest =
                if row.bottom() == area.bottom() { &lines[index..] } else { &lines[index..=index] };
            self.line(row, vec![Span::styled(rest.join(" "), style)]);
        }
        area.height.min(lines.len().try_into().unwrap_or(u16::MAX))
    }

    /// An inset paragraph of at most `rows`, taken off the top of `area`.
    pub fn take_paragraph(&mut self, area: &mut Rect, rows: u16, text: &str, style: Style) {
        let room = Rect { height: area.height.min(rows), ..*area };
        let used = self.paragraph(super::inset(room), text, style);
        super::take_top(area, used);
    }

    /// `label value   label value`, wrapped between pairs. Gives the number of lines used.
    pub fn facts(&mut self, area: Rect, facts: &[(String, String)]) -> u16 {
        let mut lines: Vec<Vec<Span>> = vec![];
        for (label, value) in facts {
            let pair = [span(format!("{label} "), self.theme.muted), span(value, Style::new())];
            match lines.last_mut().filter(|line| width(line) + 3 + width(&pair) <= area.width) {
                Some(line) => line.extend([Span::raw("   ")].into_iter().chain(pair)),
                None => lines.push(pair.to_vec()),
            }
        }
        let used = area.height.min(lines.len() as u16);
        area.rows().zip(lines).for_each(|(row, line)| self.line(row, line));
        used
    }

    /// `─ title ─────`
    pub fn rule(&mut self, area: Rect, title: Vec<Span>) {
        if area.is_empty() {
            return;
        }
        self.buffer.set_string(area.x, area.y, "─".repeat(area.width.into()), self.theme.border);
        if !title.is_empty() {
            let padded = [Span::raw(" ")]
                .into_iter()
                .chain(title)
                .chain([Span::raw(" ")])
                .collect::<Vec<_>>();
            let room =
                Rect { height: 1, width: width(&padded).min(inset(area).width), ..inset(area) };
            self.clear(room);
            self.line(room, padded);
        }
    }

    pub fn clear(&mut self, area: Rect) {
        Clear.render(area, self.buffer);
        self.buffer.set_style(area, self.theme.base);
    }

    /// Clears and frames `area`, and gives its inside.
    pub fn panel(&mut self, area: Rect, title: &str) -> Rect {
        self.clear(area);
        let block =
            Block::bordered().border_type(BorderType::Rounded).border_style(self.theme.border);
        let block = block.title(span(format!(" {title} "), self.theme.heading));
        let inside = inset(block.inner(area));
        block.render(area, self.buffer);
        inside
    }

    /// A few words in the middle of an empty screen.
    pub fn placeholder(&mut self, area: Rect, text: &str) {
        let width = area.width.min(64).min(text.width() as u16);
        let mut place = Rect { x: area.x + (area.width - width) / 2, width, ..area };
        take_top(&mut place, area.height / 3);
        self.paragraph(place, text, self.theme.muted);
    }

    pub fn input(&mut self, area: Rect, input: &Input, has_cursor: bool) {
        let scroll = input.visual_scroll(usize::from(area.width.saturating_sub(1)));
        let hidden = fitting(input.value().graphemes(true), scroll).concat().len();
        self.line(area, vec![span(&input.value()[hidden..], Style::new())]);
        if has_cursor {
            let x = area.x + input.visual_cursor().saturating_sub(scroll) as u16;
            self.cursor = Some(Position::new(x, area.y));
        }
    }
}

/// The time of day for today, and with the date for any other day.
pub fn clock_time(time: Option<Timestamp>, canvas: &Canvas) -> String {
    let zoned = |time: Timestamp| time.to_zoned_datetime(canvas.state.timezone.clone());
    let Some(time) = time.map(zoned) else { return "none".to_owned() };
    let today = zoned(canvas.state.now);
    let format = if time.date() == today.date() {
        "%H:%M:%S"
    } else if time.year() == today.year() {
        "%b %d %H:%M"
    } else {
        "%Y-%m-%d"
    };
    time.strftime(format).to_string()
}
