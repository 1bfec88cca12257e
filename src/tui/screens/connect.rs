//! Asks for a cluster to connect to, and offers the demo.

use std::path::PathBuf;

use crossterm::event::Event;
use ratatui::layout::{Constraint, Rect};

use super::{Response, Screen};
use crate::model::Failure;
use crate::tui::estate::Estate;
use crate::tui::message::Effect;
use crate::tui::widgets::form::{self, Field, Form, Outcome};
use crate::tui::widgets::{Canvas, take_top};

const TARGET: usize = 0;
const PROPERTIES: usize = 1;
const CONNECT: usize = 0;

pub struct Connect {
    form: Form,
}

impl Connect {
    pub fn new() -> Self {
        let fields = vec![
            Field::text("Connection", "a URL, or a name from the config", "kafka://localhost:9092"),
            Field::text("Properties", "optional: a Java client.properties or kcat file", ""),
        ];
        Self { form: Form::new(fields, &["Connect", "Try the demo"]) }
    }
}

impl Screen for Connect {
    fn title(&self) -> String {
        "Connect".to_owned()
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let place = area.centered(Constraint::Max(68), Constraint::Max(self.form.height() + 6));
        let mut inside = canvas.panel(place, "Connect");
        take_top(&mut inside, 1);
        let advice = "`weir init` writes a config that keeps your connections for next time.";
        canvas.paragraph(take_top(&mut inside, 3), advice, canvas.theme.muted);
        self.form.draw(canvas, inside);
    }

    fn on_input(&mut self, event: &Event, _estate: &Estate) -> Option<Response> {
        let (target, properties) = match self.form.on_input(event) {
            Outcome::Editing => return Some(Response::Nothing),
            Outcome::Cancelled => return Some(Response::Close),
            Outcome::Pressed(CONNECT) => (self.form.value(TARGET), self.form.value(PROPERTIES)),
            Outcome::Pressed(_) => ("demo://", ""),
        };
        let properties_file = (!properties.is_empty()).then(|| PathBuf::from(properties));
        Some(Response::Effect(Effect::Connect { target: target.to_owned(), properties_file }))
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        Some(form::KEYS)
    }

    fn on_failure(&mut self, failure: Failure) -> Response {
        self.form.problem = Some(crate::text::human::capitalised(&failure.to_string()));
        Response::Nothing
    }
}
