//! A dialog of fields and buttons.

use std::ops::Range;

use crossterm::event::{Event, KeyCode};
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::Span;
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, paste, span, take_top};
use crate::model::Failure;
use crate::text::human::capitalised;

const LABEL_WIDTH: u16 = 13;
const WIDTH: u16 = 76;
/// For the focused field's hint, or a problem.
const FOOT_HEIGHT: u16 = 3;

pub const KEYS: &[(&str, &str)] =
    &[("enter", "continue"), ("tab ↓ ↑", "field"), ("← →", "choose"), ("esc", "cancel")];

enum Value {
    Text(Input),
    Choice { options: Vec<String>, chosen: usize },
}

pub fn without_password(url: &Input) -> Input {
    Input::new(crate::secrets::mask_typed_url(url.value())).with_cursor(url.cursor())
}

pub struct Field {
    label: &'static str,
    /// Shown in place of the label.
    caption: Option<String>,
    hint: String,
    /// Shown dimly while a text field is empty. It is no part of the value.
    example: String,
    value: Value,
    /// A choice shows all of its options, on as many lines as they take.
    wraps: bool,
    is_url: bool,
    is_shown: bool,
}

impl Field {
    pub fn text(label: &'static str, value: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(label, Value::Text(Input::new(value.into())), hint.into())
    }

    /// A password in it is shown as stars.
    pub fn url(label: &'static str) -> Self {
        Self { is_url: true, ..Self::text(label, "", "") }
    }

    fn new(label: &'static str, value: Value, hint: String) -> Self {
        Self {
            label,
            caption: None,
            hint,
            example: String::new(),
            value,
            wraps: false,
            is_url: false,
            is_shown: true,
        }
    }

    pub fn wrapped(self) -> Self {
        Self { wraps: true, ..self }
    }

    pub fn captioned(self, caption: &str) -> Self {
        Self { caption: Some(capitalised(caption)), ..self }
    }

    pub fn choice(
        label: &'static str,
        options: &[impl AsRef<str>],
        chosen: &str,
        hint: impl Into<String>,
    ) -> Self {
        let options: Vec<_> = options.iter().map(|option| option.as_ref().to_owned()).collect();
        let chosen = options.iter().position(|option| option == chosen).unwrap_or(0);
        Self::new(label, Value::Choice { options, chosen }, hint.into())
    }

    pub fn toggle(label: &'static str, is_on: bool, hint: impl Into<String>) -> Self {
        Self::choice(label, &["no", "yes"], if is_on { "yes" } else { "no" }, hint)
    }
}

pub struct Form {
    title: String,
    introduction: String,
    fields: Vec<Field>,
    buttons: &'static [&'static str],
    /// Counts through the fields and then the buttons.
    focus: usize,
    problem: Option<String>,
}

pub enum Outcome {
    Editing,
    Cancelled,
    /// Enter in a field presses the first button.
    Pressed(usize),
}

impl Form {
    pub fn new(
        title: impl Into<String>,
        fields: Vec<Field>,
        buttons: &'static [&'static str],
    ) -> Self {
        Self {
            title: title.into(),
            introduction: String::new(),
            fields,
            buttons,
            focus: 0,
            problem: None,
        }
    }

    pub fn introduced(self, introduction: impl Into<String>) -> Self {
        Self { introduction: introduction.into(), ..self }
    }

    pub fn focused_on(mut self, label: &str) -> Self {
        self.focus_on(label);
        self
    }

    pub fn focus_on(&mut self, label: &str) {
        self.focus = self.fields.iter().position(|field| field.label == label).unwrap_or(0);
    }

    pub fn has_focus(&self, label: &str) -> bool {
        self.fields.get(self.focus).is_some_and(|field| field.label == label)
    }

    fn field_mut(&mut self, label: &str) -> Option<&mut Field> {
        self.fields.iter_mut().find(|field| field.label == label)
    }

    /// Gives a field another hint, and an example for as long as it is empty.
    pub fn explain(&mut self, label: &str, hint: &str, example: &str) {
        if let Some(field) = self.field_mut(label) {
            (field.hint, field.example) = (hint.to_owned(), example.to_owned());
        }
    }

    /// Replaces a field's text, or picks the option that has this text.
    pub fn set(&mut self, label: &str, text: &str) {
        match self.field_mut(label).map(|field| &mut field.value) {
            Some(Value::Text(input)) => *input = Input::new(text.to_owned()),
            Some(Value::Choice { options, chosen }) => {
                *chosen = options.iter().position(|option| option == text).unwrap_or(*chosen)
            }
            None => {}
        }
    }

    /// Empty for a field that is hidden.
    pub fn value(&self, label: &str) -> &str {
        match self
            .fields
            .iter()
            .find(|field| field.label == label && field.is_shown)
            .map(|field| &field.value)
        {
            Some(Value::Text(input)) => input.value().trim(),
            Some(Value::Choice { options, chosen }) => {
                options.get(*chosen).map_or("", |option| option)
            }
            None => "",
        }
    }

    /// What the user sees a field called.
    pub fn caption<'a>(&'a self, label: &'a str) -> &'a str {
        let field = self.fields.iter().find(|field| field.label == label);
        field.and_then(|field| field.caption.as_deref()).unwrap_or(label)
    }

    pub fn filled(&self, label: &str) -> Option<&str> {
        Some(self.value(label)).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, label: &str) -> bool {
        self.value(label) == "yes"
    }

    pub fn show(&mut self, labels: &[&str], is_shown: bool) {
        let named = self.fields.iter_mut().filter(|field| labels.contains(&field.label));
        named.for_each(|field| field.is_shown = is_shown);
    }

    pub fn refuse(&mut self, failure: &Failure) {
        self.problem = Some(capitalised(&failure.to_string()));
    }

    fn step(&mut self, forward: bool) {
        let stops = self.fields.len() + self.buttons.len();
        loop {
            self.focus = (self.focus + if forward { 1 } else { stops - 1 }) % stops;
            if self.fields.get(self.focus).is_none_or(|field| field.is_shown) {
                return;
            }
        }
    }

    pub fn on_input(&mut self, event: &Event) -> Outcome {
        self.problem = None;
        let key = event.as_key_event().map(|key| key.code);
        match (key, self.fields.get_mut(self.focus).map(|field| &mut field.value)) {
            (Some(KeyCode::Esc), _) => return Outcome::Cancelled,
            (Some(KeyCode::Enter), _) => {
                return Outcome::Pressed(self.focus.saturating_sub(self.fields.len()));
            }
            (Some(KeyCode::Tab | KeyCode::Down), _) | (Some(KeyCode::Right), None) => {
                self.step(true)
            }
            (Some(KeyCode::BackTab | KeyCode::Up), _) | (Some(KeyCode::Left), None) => {
                self.step(false)
            }
            (_, Some(Value::Text(input))) => match event {
                Event::Paste(text) => paste(input, text),
                _ => _ = input.handle_event(event),
            },
            (Some(key), Some(Value::Choice { options, chosen })) => {
                let mut onward = (1..=options.len()).map(|step| (*chosen + step) % options.len());
                let next = match key {
                    KeyCode::Right | KeyCode::Char(' ') => onward.next(),
                    KeyCode::Left => onward.nth_back(1),
                    KeyCode::Char(letter) => {
                        onward.find(|index| options[*index].starts_with(letter))
                    }
                    _ => None,
                };
                *chosen = next.unwrap_or(*chosen);
            }
            _ => {}
        }
        Outcome::Editing
    }

    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let theme = canvas.theme;
        let shown: Vec<_> =
            self.fields.iter().enumerate().filter(|(_, field)| field.is_shown).collect();
        let introduction = if self.introduction.is_empty() {
            0
        } else {
            textwrap::wrap(&self.introduction, usize::from(WIDTH.min(area.width) - 4)).len() as u16
                + 1
        };
        // On a short screen each field has one line.
        let value_width = (WIDTH.min(area.width) - 4).saturating_sub(LABEL_WIDTH);
        let lines = |field: &Field| field.lines_of_options(value_width).len().max(1) as u16;
        let wanted: u16 = shown.iter().map(|(_, field)| lines(field)).sum();
        let is_roomy = wanted + 3 + FOOT_HEIGHT + 2 <= area.height;
        let rows = if is_roomy { wanted } else { shown.len() as u16 };
        let height = introduction + rows + 3 + FOOT_HEIGHT + 2;
        let mut inside = canvas
            .panel(area.centered(Constraint::Max(WIDTH), Constraint::Max(height)), &self.title);
        let spare = inside.height.saturating_sub(height - 2 - introduction);
        canvas.paragraph(
            take_top(&mut inside, introduction.min(spare)),
            &self.introduction,
            Style::new(),
        );
        // On a very short screen the focused field is kept in view.
        let room = usize::from(inside.height.saturating_sub(2).max(1));
        let first =
            shown.iter().filter(|(index, _)| *index <= self.focus).count().saturating_sub(room);
        for (index, field) in shown.into_iter().skip(first).take(room) {
            let place = take_top(&mut inside, if is_roomy { lines(field) } else { 1 });
            field.draw(canvas, place, index == self.focus);
        }
        take_top(&mut inside, 1);
        let buttons =
            self.buttons.iter().zip(self.fields.len()..).flat_map(|(label, stop)| {
                [button(canvas, label, stop == self.focus), Span::raw("  ")]
            });
        let buttons = buttons.collect();
        canvas.line(indented(take_top(&mut inside, 1)), buttons);
        take_top(&mut inside, 1);
        match (&self.problem, self.fields.get(self.focus)) {
            (Some(problem), _) => canvas.paragraph(inside, problem, theme.warning),
            (None, field) => {
                canvas.paragraph(inside, field.map_or("", |field| &field.hint), theme.muted)
            }
        };
    }
}

/// The focused one has a pointer as well as a colour.
pub fn button(canvas: &Canvas, label: &str, is_focused: bool) -> Span<'static> {
    if is_focused {
        span(format!("[▸{label} ]"), canvas.theme.brand)
    } else {
        span(format!("[ {label} ]"), canvas.theme.bar)
    }
}

fn indented(row: Rect) -> Rect {
    Rect { x: row.x + LABEL_WIDTH, width: row.width.saturating_sub(LABEL_WIDTH), ..row }
}

impl Field {
    /// For a choice that wraps, the indexes of the options on each line.
    fn lines_of_options(&self, width: u16) -> Vec<Range<usize>> {
        let (Value::Choice { options, .. }, true) = (&self.value, self.wraps) else {
            return vec![];
        };
        let (mut lines, mut used) = (Vec::<Range<usize>>::new(), 0);
        for (index, option) in options.iter().enumerate() {
            let needed = option.width() + "[]".len();
            match lines.last_mut().filter(|_| used + needed <= usize::from(width)) {
                Some(line) => (line.end, used) = (index + 1, used + needed),
                None => {
                    lines.push(index..index + 1);
                    used = needed;
                }
            }
        }
        lines
    }

    fn draw(&self, canvas: &mut Canvas, row: Rect, is_focused: bool) {
        let theme = canvas.theme;
        let caption = self.caption.as_deref().unwrap_or(self.label);
        canvas.line(row, vec![span(caption, if is_focused { theme.key } else { theme.muted })]);
        let place = indented(row);
        match &self.value {
            Value::Text(input) => {
                let masked = self.is_url.then(|| without_password(input));
                canvas.input(place, masked.as_ref().unwrap_or(input), is_focused);
                canvas.buffer.set_style(place, if is_focused { theme.selected } else { theme.bar });
                if input.value().is_empty() {
                    canvas.line(place, vec![span(&self.example, theme.muted)]);
                }
            }
            Value::Choice { options, chosen } => {
                let style = if is_focused { theme.key } else { theme.strong };
                let all = |on: fn(&str) -> String, off: fn(&str) -> String| {
                    let option = |(index, text): (usize, &String)| {
                        if index == *chosen {
                            span(on(text), style)
                        } else {
                            span(off(text), theme.muted)
                        }
                    };
                    options.iter().enumerate().map(option).collect::<Vec<_>>()
                };
                let only = || {
                    let count = format!("  {} of {}", chosen + 1, options.len());
                    vec![span(format!("‹ {} ›", options[*chosen]), style), span(count, theme.muted)]
                };
                let bracketed = all(|text| format!("[{text}]"), |text| format!(" {text} "));
                if place.height > 1 {
                    for (line, options) in place.rows().zip(self.lines_of_options(place.width)) {
                        canvas.line(line, bracketed[options].to_vec());
                    }
                    return;
                }
                let forms = match options.len() {
                    1 => vec![all(str::to_owned, str::to_owned)],
                    _ => vec![
                        all(|text| format!("(•) {text}  "), |text| format!("( ) {text}  ")),
                        bracketed,
                    ],
                };
                let fitting = forms.into_iter().find(|spans| super::width(spans) <= place.width);
                canvas.line(place, fitting.unwrap_or_else(only));
            }
        }
    }
}
