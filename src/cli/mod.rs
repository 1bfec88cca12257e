//! The command line: arguments, output and exit codes.

mod args;
mod check;
mod connectors;
mod exit;
mod gather;
mod journal;
mod lag;
mod layout;
mod manual;
mod mute;
mod output;
mod path;
mod read;
mod report;
mod slots;
mod status_line;
mod streams;
mod table;
mod typed_secrets;
mod wait;
mod write;

use std::process::ExitCode;
use std::sync::Arc;

use jiff::tz::TimeZone;

use self::args::{Arguments, Command};
use self::exit::{Exit, Outcome};
use crate::config::{self, Config, Connection, Overrides, Url};
use crate::model::Failure;
use crate::ops::{Reader, Session, State};
use crate::text::{escape, nearest};
use crate::tui;

const DEMO: &str = "demo://";

/// What every command that talks to a broker is given.
struct Invocation {
    session: Session,
    connections: Vec<Connection>,
    json: bool,
}

impl Invocation {
    fn readers(&self) -> Vec<Arc<Reader>> {
        self.connections
            .iter()
            .map(|connection| Reader::new(&self.session, connection.clone()))
            .collect()
    }

    /// Without the connections that are of no use to a command, unless that leaves none.
    fn narrowed(mut self, is_of_use: impl Fn(&Url) -> bool) -> Self {
        let is_kept = |it: &Connection| it.url.scheme == "demo" || is_of_use(&it.url);
        if self.connections.iter().any(is_kept) {
            self.connections.retain(is_kept);
        }
        self
    }
}

pub fn run() -> ExitCode {
    let arguments = Arguments::of_process();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(arguments));
        // A call to a hung broker may still be waiting, and its answer is no longer wanted.
        runtime.shutdown_background();
        outcome
    });
    exit::conclude(outcome).into()
}

async fn dispatch(mut arguments: Arguments) -> Outcome {
    let wanted = [&arguments.connections[..], &arguments.connection[..]].concat();
    let command = match arguments.command.take() {
        Some(Command::Init) => return init(&arguments),
        Some(Command::Completions { shell }) => return manual::completions(shell),
        Some(Command::Man { directory }) => return manual::man(directory.as_deref()),
        Some(Command::Demo) => return console(&arguments, &[DEMO.to_owned()]).await,
        Some(Command::Journal(options)) => {
            return journal::run(&session(&arguments)?, &options, arguments.json);
        }
        Some(Command::Undo(options)) => {
            return write::undo(&invocation(&arguments, &wanted, None)?, options).await;
        }
        Some(Command::Resume(options)) => {
            return write::resume(
                &invocation(&arguments, &wanted, options.registry.clone())?,
                options,
            )
            .await;
        }
        Some(Command::Query(command)) => command,
        None => return console(&arguments, &wanted).await,
    };
    let invocation = invocation(&arguments, &wanted, command.registry())?;
    if invocation.connections.is_empty() {
        let next_step = "Give one with -c kafka://HOST:9092, or run `weir init` and add it to the \
                         config. `-c demo://` needs no broker.";
        return Err(Failure::usage("there is no connection to ask").then(next_step).into());
    }
    let invocation = match &command {
        args::Query::Slots { command: None, .. } => invocation.narrowed(|url| !url.has_records()),
        args::Query::Slots { .. } => invocation.narrowed(|url| url.scheme == "postgres"),
        args::Query::Connectors { .. } => {
            invocation.narrowed(|url| url.scheme.starts_with("connect"))
        }
        _ => invocation,
    };
    match command {
        args::Query::Streams(options) => streams::run(&invocation, options).await,
        args::Query::Layout(options) => layout::run(&invocation, options).await,
        args::Query::Lag(options) => lag::run(&invocation, options).await,
        args::Query::Mute(options) => mute::run(&invocation, options, true).await,
        args::Query::Unmute(options) => mute::run(&invocation, options, false).await,
        args::Query::Read(options) => read::run(&invocation, "read", *options).await,
        args::Query::Dlq { command } => read::dlq(&invocation, *command).await,
        args::Query::Seek(options) => write::seek(&invocation, *options).await,
        args::Query::Replay(options) => write::replay(&invocation, *options).await,
        args::Query::Reshard(options) => write::reshard(&invocation, options).await,
        args::Query::Slots { command: Some(command), .. } => {
            write::slot(&invocation, command).await
        }
        args::Query::Slots { observation, .. } => slots::run(&invocation, &observation).await,
        args::Query::Connectors { command } => connectors::run(&invocation, command).await,
        args::Query::Check { all, inspection } => check::run(&invocation, &inspection, all).await,
        args::Query::Report { since, inspection } => {
            report::run(&invocation, &inspection, since).await
        }
        args::Query::Path { name, observation } => {
            path::run(&invocation, &name, &observation).await
        }
    }
}

fn invocation(
    arguments: &Arguments,
    wanted: &[String],
    registry: Option<String>,
) -> Result<Invocation, Failure> {
    let mut session = session(arguments)?;
    session.overrides.registry = registry;
    Ok(Invocation { connections: session.connections(wanted)?, session, json: arguments.json })
}

fn session(arguments: &Arguments) -> Result<Session, Failure> {
    let config = Config::load(arguments.config.as_deref())?;
    let timezone = arguments.tz.clone().or_else(|| config.timezone.clone());
    Ok(Session {
        timezone: timezone.unwrap_or_else(TimeZone::system),
        overrides: Overrides {
            read_only: arguments.read_only,
            properties_file: arguments.properties.clone(),
            profile: arguments.profile.clone(),
            registry: None,
        },
        timeout: arguments.timeout,
        state: State::of_user()?,
        config,
    })
}

fn init(arguments: &Arguments) -> Outcome {
    let path = config::init(arguments.config.as_deref())?;
    let path = path.display().to_string();
    output::print(|out| match arguments.json {
        true => output::json(&serde_json::json!({ "schema": 1, "path": path, "errors": [] })),
        false => {
            writeln!(out, "Wrote {}. Add your connections to it, then run `weir`.", escape(&path))
        }
    })?;
    Ok(Exit::Done)
}

async fn console(arguments: &Arguments, wanted: &[String]) -> Outcome {
    if arguments.json {
        let next_step = "Use it with a command, as in `weir lag --json`.";
        return Err(Failure::usage("the console has no JSON output").then(next_step).into());
    }
    let session = session(arguments)?;
    let connections = session.connections(wanted).map_err(|failure| {
        // A mistyped command arrives here, as the name of a connection.
        let commands = Arguments::grammar();
        let names = commands.get_subcommands().map(clap::Command::get_name);
        match arguments.connections.first().and_then(|typed| nearest(typed, names)) {
            Some(command) => failure.then(format!("Did you mean the command `weir {command}`?")),
            None => failure,
        }
    })?;
    tui::run(session, connections).await?.iter().for_each(|stopped| exit::complain(stopped));
    Ok(Exit::Done)
}
