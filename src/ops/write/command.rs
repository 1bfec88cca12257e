//! The command line that applies a plan.

use crate::model::{Plan, Risk};
use crate::ops::{Reader, Session};
use crate::text::shell;

const MOST_IN_A_LIST: usize = 32;

pub struct Command {
    verb: &'static str,
    operand: Option<String>,
    flags: Vec<String>,
}

impl Command {
    pub fn new(verb: &'static str, operand: Option<&str>) -> Self {
        Self { verb, operand: operand.map(str::to_owned), flags: vec![] }
    }

    pub fn value(self, flag: &str, value: Option<impl ToString>) -> Self {
        self.with(value.iter().flat_map(|value| shell::flag(flag, &value.to_string())))
    }

    /// A long list is spread over several flags, since an argument has a largest size.
    pub fn list(self, flag: &str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
        values
            .chunks(MOST_IN_A_LIST)
            .fold(self, |command, part| command.value(flag, Some(part.join(","))))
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

/// The arguments that accept `risk`.
pub fn override_flag(risk: Risk) -> Vec<&'static str> {
    match risk {
        Risk::SeveralConsumers | Risk::HiddenConsumers => vec!["--all-consumers"],
        Risk::OwnCheckpoints => vec!["--offsets-only"],
        Risk::SkipsUnread => vec!["--allow-skip"],
        risk => vec!["--accept", risk.code()],
    }
}

/// A command accepts only what the user has, with one exception: where the plan lists every
/// consumer of its target, the command that applies it is for them all.
pub fn add_overrides(plan: &mut Plan, given: &[Risk], is_resume: bool) {
    let found: Vec<_> = plan.findings.iter().filter_map(|finding| finding.risk()).collect();
    let hides_some =
        found.contains(&Risk::HiddenConsumers) && !given.contains(&Risk::HiddenConsumers);
    for risk in found {
        let words = match risk {
            // A resume has these from its run, and takes no flag for them.
            Risk::SeveralConsumers | Risk::HiddenConsumers if is_resume => continue,
            Risk::SeveralConsumers if !hides_some => override_flag(risk),
            _ if !given.contains(&risk) => continue,
            Risk::SeveralConsumers => vec!["--accept", risk.code()],
            Risk::OwnCheckpoints if plan.undoes.is_some() => continue,
            _ => override_flag(risk),
        };
        if !plan.command.windows(words.len()).any(|present| present == words)
            && let Some(at) = plan.command.iter().position(|word| word == "--execute")
        {
            plan.command.splice(at..at, words.into_iter().map(str::to_owned));
        }
    }
}
