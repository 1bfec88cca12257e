//! Asks for a cluster to connect to, and offers the demo.

use std::path::PathBuf;

use crossterm::event::Event;
use ratatui::layout::Rect;

use super::screen::{Response, Screen};
use crate::model::Failure;
use crate::tui::message::Effect;
use crate::tui::state::AppState;
use crate::tui::widgets::Canvas;
use crate::tui::widgets::form::{self, Field, Form, Outcome};

const TARGET: &str = "Connection";
const PROPERTIES: &str = "Properties";

pub struct Connect {
    form: Form,
}

impl Connect {
    pub fn new() -> Self {
        let fields = vec![
            Field::text(TARGET, "kafka://localhost:9092", "A URL, or a name from the config."),
            Field::text(
                PROPERTIES,
                "",
                "For TLS or a password: a Java client.properties or kcat file.",
            ),
        ];
        let form = Form::new("Connect", fields, &["Connect", "Try the demo"]);
        Self {
            form: form.introduced(
                "`weir init` writes a config that keeps your connections for next time.",
            ),
        }
    }
}

impl Screen for Connect {
    fn title(&self) -> String {
        "Connect".to_owned()
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        self.form.draw(canvas, area);
    }

    fn on_input(&mut self, event: &Event, _state: &AppState) -> Option<Response> {
        let (target, properties) = match self.form.on_input(event) {
            Outcome::Editing => return Some(Response::Nothing),
            Outcome::Cancelled => return Some(Response::Close),
            Outcome::Pressed(0) => (self.form.value(TARGET), self.form.filled(PROPERTIES)),
            Outcome::Pressed(_) => ("demo://", None),
        };
        let properties_file = properties.map(PathBuf::from);
        Some(Response::Effect(Effect::Connect { target: target.to_owned(), properties_file }))
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        Some(form::KEYS)
    }

    fn on_failure(&mut self, failure: Failure) -> Response {
        self.form.refuse(&failure);
        Response::Nothing
    }
}
