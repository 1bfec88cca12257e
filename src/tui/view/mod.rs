//! Draws a frame: the bars, any trouble with the connections, the screen, and what lies over it.

mod banner;
mod bars;
mod help;
mod palette;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};

use super::app::{App, Overlay};
use super::widgets::Canvas;

/// Below this nothing useful fits.
const SMALLEST: (u16, u16) = (40, 10);

pub fn draw(app: &App, frame: &mut Frame) {
    let area = frame.area();
    let theme = app.themes.current();
    let buffer = frame.buffer_mut();
    buffer.set_style(area, theme.base);
    let mut canvas = Canvas {
        buffer,
        theme,
        state: &app.state,
        keymap: &app.keymap,
        cursor: None,
        targets: vec![],
    };
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        let text = format!("weir needs at least {}x{}.", SMALLEST.0, SMALLEST.1);
        canvas.paragraph(area, &text, theme.muted);
        return app.mouse.set_targets(vec![]);
    }
    let rows =
        [Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
    let [status, tabs, body, footer] = Layout::vertical(rows).areas(area);
    bars::status(&mut canvas, status);
    bars::tabs(&mut canvas, tabs, app);
    let screen_area = banner::draw(&mut canvas, body);
    app.screen().draw(&mut canvas, screen_area);
    match &app.overlay {
        Some(Overlay::Help(scroll)) => help::draw(&mut canvas, body, app.screen(), scroll),
        Some(Overlay::Command(bar)) => palette::draw(&mut canvas, body, bar),
        Some(Overlay::Filter(_)) | None => {}
    }
    bars::footer(&mut canvas, footer, app);
    app.mouse.set_targets(canvas.targets);
    if let Some(position) = canvas.cursor {
        frame.set_cursor_position(position);
    }
}
