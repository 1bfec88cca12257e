//! The command line that applies a plan.

use crate::model::Plan;
use crate::ops::{Reader, Session};

pub struct Command {
    verb: &'static str,
    operand: Option<String>,
    flags: Vec<String>,
}

impl Command {
    pub fn new(verb: &'static str, operand: Option<&str>) -> Self {
        Self { verb, operand: operand.map(str::to_owned), flags: vec![] }
    }

    pub fn value(mut self, flag: &str, value: Option<impl ToString>) -> Self {
        match value.map(|value| value.to_string()) {
            Some(value) if value.starts_with('-') => self.flags.push(format!("{flag}={value}")),
            Some(value) => self.flags.extend([flag.to_owned(), value]),
            None => {}
        }
        self
    }

    pub fn list(self, flag: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        self.value(flag, (!values.is_empty()).then(|| values.join(",")))
    }

    pub fn switch(self, flag: &str, is_on: bool) -> Self {
        self.with(is_on.then(|| flag.to_owned()))
    }

    pub fn with(mut self, flags: impl IntoIterator<Item = String>) -> Self {
        self.flags.extend(flags);
        self
    }

    pub fn on(self, reader: &Reader) -> Self {
        self.with(reader.session.flags_for(&reader.connection))
    }

    pub fn finish(self, session: &Session, plan: &mut Plan) {
        // A URL with a login, a query or a fragment may hold a secret.
        let registry =
            session.overrides.registry.as_ref().filter(|url| !url.contains(['@', '?', '#']));
        let Self { verb, operand, flags } = self
            .value("--registry", registry)
            .value("--config", session.config.unusual_path().map(|path| path.display()))
            .switch("--execute", true)
            .value("--confirm", plan.needs_name().then(|| plan.subject()));
        let verb = verb.split(' ').map(str::to_owned);
        plan.command = match operand {
            Some(name) if name.starts_with('-') => {
                verb.chain(flags).chain(["--".to_owned(), name]).collect()
            }
            operand => verb.chain(operand).chain(flags).collect(),
        };
    }
}
