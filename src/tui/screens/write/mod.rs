//! Every write takes three screens: a form, its plan, and the run.

pub mod browse;
mod chosen;
mod copy;
pub mod dropping;
pub mod edit;
pub mod job;
pub mod pending;
pub mod pipeline;
mod plan;
mod plan_text;
pub mod redrive;
mod remedy;
pub mod replay;
pub mod reshard;
pub mod run;
pub mod seek;
pub mod snapshot;
pub mod tasks;

use std::str::FromStr;

use crossterm::event::Event;
use ratatui::layout::Rect;

use self::plan::PlanScreen;
use super::screen::{Response, Screen};
use crate::model::{Failure, Name};
use crate::ops::write::Intent;
use crate::tui::state::AppState;
use crate::tui::widgets::Canvas;
use crate::tui::widgets::form::{self, Form, Outcome};

/// What one kind of write asks before it can be planned.
trait Questions {
    /// Shows the fields that apply to what has been chosen.
    fn adjust(&self, _form: &mut Form) {}

    fn intent(&self, form: &Form, button: usize, state: &AppState) -> Result<Intent, Failure>;
}

struct WriteForm<Q> {
    title: &'static str,
    connection: Name,
    form: Form,
    questions: Q,
}

fn ask(
    title: &'static str,
    connection: &Name,
    mut form: Form,
    questions: impl Questions + 'static,
) -> Response {
    questions.adjust(&mut form);
    Response::Open(Box::new(WriteForm { title, connection: connection.clone(), form, questions }))
}

fn plan(connection: &Name, intent: Intent) -> Response {
    Response::Open(Box::new(PlanScreen::new(connection, intent)))
}

fn required<'f>(form: &'f Form, label: &str) -> Result<&'f str, Failure> {
    form.filled(label)
        .ok_or_else(|| Failure::usage(format!("\"{}\" is empty", form.caption(label))))
}

/// Without the commas that the console puts between thousands, so that a figure can be copied.
fn ungrouped(text: &str) -> String {
    let mut groups = text.trim_start_matches(['-', '+']).split(',').skip(1);
    let is_grouped = groups.all(|group| group.len() == 3);
    if is_grouped { text.replace(',', "") } else { text.to_owned() }
}

fn number<T: FromStr>(form: &Form, label: &str) -> Result<Option<T>, Failure> {
    let parse = |text: &str| {
        let invalid =
            |_| Failure::usage(format!("\"{label}\" takes a whole number, and not `{text}`"));
        ungrouped(text).parse().map_err(invalid)
    };
    form.filled(label).map(parse).transpose()
}

fn required_number<T: FromStr + Default>(form: &Form, label: &str) -> Result<T, Failure> {
    required(form, label).and_then(|_| number(form, label)).map(Option::unwrap_or_default)
}

impl<Q: Questions> Screen for WriteForm<Q> {
    fn title(&self) -> String {
        self.title.to_owned()
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        self.form.draw(canvas, area);
    }

    fn on_input(&mut self, event: &Event, state: &AppState) -> Option<Response> {
        match self.form.on_input(event) {
            Outcome::Editing => self.questions.adjust(&mut self.form),
            Outcome::Cancelled => return Some(Response::Close),
            Outcome::Pressed(button) => match self.questions.intent(&self.form, button, state) {
                Ok(intent) => return Some(plan(&self.connection, intent)),
                Err(failure) => self.form.refuse(&failure),
            },
        }
        Some(Response::Nothing)
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        Some(form::KEYS)
    }

    fn leads_to_a_write(&self) -> bool {
        true
    }
}
