//! Asks for a system to connect to, and offers the demo. The drivers say which systems there are.

use crossterm::event::{Event, KeyCode};
use ratatui::layout::Rect;

use super::screen::{Response, Screen};
use crate::model::{Failure, Name};
use crate::ops::{System, UrlOption, driver, systems};
use crate::text::{human, nearest};
use crate::tui::message::Effect;
use crate::tui::state::AppState;
use crate::tui::widgets::Canvas;
use crate::tui::widgets::form::{self, Field, Form, Outcome};

const SYSTEM: &str = "System";
const URL: &str = "URL";
const PROPERTIES: &str = "Properties";
const CONNECT: usize = 0;

/// The label and the hint of each option's field, which shows only for a system that takes it.
const OPTIONS: &[(UrlOption, &str, &str)] = &[
    (
        UrlOption::PropertiesFile,
        PROPERTIES,
        "Optional. For TLS or a password: the path of a Java client.properties or kcat file. \
         With an empty URL, weir uses the file's bootstrap.servers.",
    ),
    (
        UrlOption::AwsProfile,
        "AWS profile",
        "Optional. A profile in ~/.aws/config. Empty for the one that weir was started with, or the default.",
    ),
    (
        UrlOption::Bastion,
        "Bastion",
        "Optional. A host to go through, as ssh takes it. Empty for the one that weir was started with, or none.",
    ),
];

pub struct Connect {
    form: Form,
    /// The names of the config's connections.
    configured: Vec<Name>,
}

impl Connect {
    pub fn new(configured: &[Name]) -> Self {
        let names = Vec::from_iter(systems().map(|system| system.name));
        let mut fields = vec![Field::choice(SYSTEM, &names, "", "").wrapped(), Field::url(URL)];
        fields.extend(OPTIONS.iter().map(|(_, label, hint)| Field::text(label, "", *hint)));
        let introduction = match configured {
            [] => "Choose a system with ← →, and type its address. `weir init` writes a config \
                   that keeps your connections for next time."
                .to_owned(),
            names => format!(
                "Choose a system with ← →, and type its address. Or type a name from the config: {}.",
                human::list(names, 4)
            ),
        };
        let form = Form::new("Connect", fields, &["Connect", "Try the demo"]);
        let mut screen =
            Self { form: form.introduced(introduction), configured: configured.into() };
        screen.adjust();
        screen
    }

    fn system(&self) -> &'static System {
        let chosen = systems().find(|system| system.name == self.form.value(SYSTEM));
        chosen.expect("the options are the systems' names")
    }

    /// The system that the scheme of the typed URL names.
    fn typed_system(&self) -> Option<&'static System> {
        driver(self.form.value(URL).split_once("://")?.0).ok()?.system()
    }

    /// A name from the config, or a likely typo for one, which must not be taken for a host.
    fn has_name(&self) -> bool {
        let (typed, names) = (self.form.value(URL), self.configured.iter().map(|name| &**name));
        self.configured.iter().any(|name| **name == *typed)
            || (!typed.contains([':', '.', '/']) && nearest(typed, names).is_some())
    }

    /// Keeps the system and the URL in step, and shows what that system needs.
    fn adjust(&mut self) {
        match self.typed_system().filter(|typed| typed.name != self.system().name) {
            Some(_) if self.form.has_focus(SYSTEM) => self.form.set(URL, ""),
            Some(typed) => self.form.set(SYSTEM, typed.name),
            None => {}
        }
        let (system, has_name) = (self.system(), self.has_name());
        self.form.explain(SYSTEM, system.hint, "");
        for (option, label, _) in OPTIONS {
            self.form.show(&[label], system.options.contains(option) && !has_name);
        }
        let example = match self.form.filled(PROPERTIES) {
            Some(_) => "the servers in the properties file".to_owned(),
            None => format!("such as {}", system.example),
        };
        self.form.explain(URL, system.hint, &example);
    }

    fn target(&self) -> Result<String, Failure> {
        let example = self.system().example;
        let scheme = example.split("://").next().unwrap_or_default();
        match self.form.filled(URL) {
            Some(typed) if typed.contains("://") || self.has_name() => Ok(typed.to_owned()),
            Some(address) => Ok(format!("{scheme}://{address}")),
            None if self.form.filled(PROPERTIES).is_some() => Ok(format!("{scheme}://")),
            // Any other example could be somebody's production.
            None if example.contains("localhost") => Ok(example.to_owned()),
            None => Err(Failure::usage(format!("type a URL, such as {example}"))),
        }
    }

    fn connect(&mut self) -> Response {
        let filled = OPTIONS
            .iter()
            .filter_map(|(option, label, _)| Some((*option, self.form.filled(label)?.to_owned())));
        match self.target() {
            Ok(target) => Response::Effect(Effect::Connect { target, options: filled.collect() }),
            Err(failure) => self.on_failure(failure),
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
        let key = event.as_key_event().map(|key| key.code);
        let is_text = event.is_paste() || matches!(key, Some(KeyCode::Char(it)) if it != ' ');
        if self.form.has_focus(SYSTEM) && (is_text || key == Some(KeyCode::Enter)) {
            self.form.focus_on(URL);
            if !is_text {
                return Some(Response::Nothing);
            }
        }
        Some(match self.form.on_input(event) {
            Outcome::Editing => {
                self.adjust();
                Response::Nothing
            }
            Outcome::Cancelled => Response::Close,
            Outcome::Pressed(CONNECT) => self.connect(),
            Outcome::Pressed(_) => {
                Response::Effect(Effect::Connect { target: "demo://".to_owned(), options: vec![] })
            }
        })
    }

    fn fixed_keys(&self) -> Option<&'static [(&'static str, &'static str)]> {
        Some(form::KEYS)
    }

    fn on_failure(&mut self, failure: Failure) -> Response {
        self.form.refuse(&failure);
        Response::Nothing
    }
}
