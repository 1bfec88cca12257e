//! The console. `update` and `view` do no I/O and read no clock; `runtime` does both for them.

mod action;
mod app;
mod command;
mod job;
mod keymap;
mod message;
mod mouse;
mod queues;
mod runner;
mod runs;
mod runtime;
mod screens;
mod signals;
mod state;
mod terminal;
mod theme;
mod update;
mod view;
mod widgets;
mod worker;

#[cfg(test)]
mod tests;

use std::io::IsTerminal;

use jiff::Timestamp;

use self::app::App;
use self::keymap::Keymap;
use self::theme::Themes;
use crate::config::Connection;
use crate::model::Failure;
use crate::ops::Session;

/// Gives a sentence about each write that had to be stopped on the way out.
pub async fn run(session: Session, connections: Vec<Connection>) -> Result<Vec<String>, Failure> {
    let keymap = Keymap::new(&session.config.keys)?;
    let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let mut themes = Themes::load(session.config.themes_dir().as_deref())?;
    themes.choose(&session.config.theme)?;
    if no_color {
        themes.choose(theme::MONOCHROME)?;
    }
    if !(std::io::stdin().is_terminal() && std::io::stdout().is_terminal()) {
        return Err(Failure::usage("the console needs a terminal")
            .then("Over SSH use `ssh -t`; in a script use `weir lag`."));
    }
    if std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return Err(Failure::usage("the console cannot draw on a terminal whose TERM is dumb")
            .then("Set TERM, for example to xterm-256color, or use `weir lag`."));
    }
    if let Some(failure) = session.start_bastions(connections.iter()).await {
        return Err(failure);
    }
    session.bastions.allow_prompts(false);
    let mut app = App::new(
        keymap,
        themes,
        session.timezone.clone(),
        Timestamp::now(),
        connections.is_empty(),
    );
    app.mouse.is_on = session.config.mouse;
    app.state.configured.extend(session.config.connections.iter().map(|it| it.name.clone()));
    app.state.requirements.clone_from(&session.config.requirements);
    app.state.pipeline_links.clone_from(&session.config.links);
    runtime::run(app, session, connections).await
}
