//! The command bar's completions.

use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::text::human::counted;
use crate::tui::command::CommandBar;
use crate::tui::widgets::{Canvas, span};

const SHOWN: usize = 8;

pub fn draw(canvas: &mut Canvas, area: Rect, bar: &CommandBar) {
    let count = bar.matches().len();
    if count == 0 {
        return;
    }
    let height = (count.min(SHOWN) as u16 + 2).min(area.height);
    let place = Rect { y: area.bottom() - height, height, width: area.width.min(80), ..area };
    let inside = canvas.panel(place, &format!("{}; tab completes", counted(count, "command")));
    let first = (bar.highlighted + 1).saturating_sub(inside.height.into());
    for ((index, candidate), row) in bar.matches().enumerate().skip(first).zip(inside.rows()) {
        let text = span(format!("{:28}  ", candidate.text), Style::new());
        canvas.line(row, vec![text, span(&candidate.help, canvas.theme.muted)]);
        if index == bar.highlighted {
            canvas.buffer.set_style(row, canvas.theme.selected);
        }
    }
}
