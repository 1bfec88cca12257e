//! Text fields and a row of buttons.

use crossterm::event::{Event, KeyCode};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::{Canvas, span, take_top};
use crate::tui::update::paste;

const LABEL_WIDTH: u16 = 13;

pub const KEYS: &[(&str, &str)] =
    &[("enter", "confirm"), ("tab", "next"), ("esc", "back"), ("ctrl-c", "quit")];

pub struct Field {
    label: &'static str,
    hint: &'static str,
    input: Input,
}

impl Field {
    pub fn text(label: &'static str, hint: &'static str, value: &str) -> Self {
        Self { label, hint, input: Input::new(value.to_owned()) }
    }
}

pub struct Form {
    fields: Vec<Field>,
    buttons: &'static [&'static str],
    /// Counts through the fields and then the buttons.
    focus: usize,
    pub problem: Option<String>,
}

pub enum Outcome {
    Editing,
    Cancelled,
    /// Enter in a field presses the first button.
    Pressed(usize),
}

impl Form {
    pub fn new(fields: Vec<Field>, buttons: &'static [&'static str]) -> Self {
        Self { fields, buttons, focus: 0, problem: None }
    }

    pub fn value(&self, field: usize) -> &str {
        self.fields[field].input.value().trim()
    }

    pub fn on_input(&mut self, event: &Event) -> Outcome {
        let stops = self.fields.len() + self.buttons.len();
        let key = event.as_key_event().map(|key| key.code);
        match (key, self.fields.get_mut(self.focus)) {
            (Some(KeyCode::Esc), _) => return Outcome::Cancelled,
            (Some(KeyCode::Enter), _) => {
                return Outcome::Pressed(self.focus.saturating_sub(self.fields.len()));
            }
            (Some(KeyCode::Tab | KeyCode::Down), _) | (Some(KeyCode::Right), None) => {
                self.focus = (self.focus + 1) % stops;
            }
            (Some(KeyCode::BackTab | KeyCode::Up), _) | (Some(KeyCode::Left), None) => {
                self.focus = (self.focus + stops - 1) % stops;
            }
            (_, Some(field)) => match event {
                Event::Paste(text) => paste(&mut field.input, text),
                _ => _ = field.input.handle_event(event),
            },
            (_, None) => {}
        }
        Outcome::Editing
    }

    /// With three lines for a problem.
    pub fn height(&self) -> u16 {
        self.fields.len() as u16 * 2 + 5
    }

    pub fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let theme = canvas.theme;
        let indented = |row: Rect| Rect {
            x: row.x + LABEL_WIDTH,
            width: row.width.saturating_sub(LABEL_WIDTH),
            ..row
        };
        for (index, field) in self.fields.iter().enumerate() {
            let (row, is_focused) = (take_top(&mut area, 1), index == self.focus);
            canvas.line(
                row,
                vec![span(field.label, if is_focused { theme.key } else { Style::new() })],
            );
            canvas.input(indented(row), &field.input, is_focused);
            canvas
                .buffer
                .set_style(indented(row), if is_focused { theme.selected } else { theme.bar });
            canvas.line(indented(take_top(&mut area, 1)), vec![span(field.hint, theme.muted)]);
        }
        take_top(&mut area, 1);
        let buttons = self.buttons.iter().zip(self.fields.len()..).flat_map(|(label, stop)| {
            let style = if stop == self.focus { theme.brand } else { theme.bar };
            [span(format!("[ {label} ]"), style), Span::raw("  ")]
        });
        canvas.line(indented(take_top(&mut area, 1)), buttons.collect());
        if let Some(problem) = &self.problem {
            canvas.paragraph(area, problem, theme.warning);
        }
    }
}
