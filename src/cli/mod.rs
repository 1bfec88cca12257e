//! The command line: arguments, output and exit codes.

mod brokers;
mod check;
mod connectors;
mod doctor;
mod exit;
mod gather;
mod history;
mod invocation;
mod jobs;
mod journal;
mod keys;
mod lag;
mod layout;
mod manual;
mod mute;
mod output;
mod path;
mod pending;
mod read;
mod report;
mod slots;
mod status_line;
mod streams;
mod table;
mod tasks;
mod trace;
mod transactions;
mod wait;
mod why;
mod write;

use std::sync::Arc;

use jiff::tz::TimeZone;

use self::exit::{Exit, Outcome};
use self::invocation::Invocation;
use crate::args::{Arguments, Command, LayoutOptions, StreamsOptions, WriteRequest};
use crate::config::{self, Config};
use crate::model::Failure;
use crate::net::Bastions;
use crate::ops::{
    Client, Overrides, Resource, Session, StateDirectory, connection_from_config, driver,
};
use crate::text::{escape, nearest};
use crate::{args, tui};

const DEMO: &str = "demo://";

pub fn run() -> Exit {
    let arguments = Arguments::of_process();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(arguments));
        // A call to a hung broker may still be waiting, and its answer is no longer wanted.
        runtime.shutdown_background();
        outcome
    });
    exit::conclude(outcome)
}

async fn dispatch(mut arguments: Arguments) -> Outcome {
    if let Some(path) = &arguments.log_file {
        crate::log::start(&config::expand_home(path), std::env::var("WEIR_LOG").ok().as_deref())?;
        tracing::info!(
            version = env!("CARGO_PKG_VERSION"),
            os = std::env::consts::OS,
            "weir has started"
        );
    }
    let wanted = arguments.wanted();
    let command = match arguments.command.take() {
        Some(Command::Init) => return init(&arguments),
        Some(Command::Completions { shell }) => return manual::completions(shell),
        Some(Command::Man { directory }) => return manual::man(directory.as_deref()),
        Some(Command::Demo) => return console(&arguments, &[DEMO.to_owned()]).await,
        Some(Command::Journal(options)) => {
            return journal::run(&session(&arguments)?, &options, arguments.json);
        }
        Some(Command::Undo(options)) => {
            return write::conduct(
                &invocation(&arguments, &wanted, None)?,
                WriteRequest::undo(options),
            )
            .await;
        }
        Some(Command::Resume(options)) => {
            let invocation = invocation(&arguments, &wanted, options.registry.clone())?;
            return write::conduct(&invocation, WriteRequest::resume(options)).await;
        }
        Some(Command::Query(command)) => command,
        None => return console(&arguments, &wanted).await,
    };
    refuse_misplaced_url(&command, &wanted)?;
    let invocation = invocation(&arguments, &wanted, command.registry())?;
    if invocation.clients.is_empty() {
        let next_step = "Give one with -c kafka://HOST:9092, or run `weir init` and add it to the \
                         config. `-c demo://` needs no broker.";
        return Err(Failure::usage("there is no connection to ask").then(next_step).into());
    }
    let invocation = match &command {
        args::Query::Slots { command: None, .. } => {
            invocation.narrowed(&[Resource::Slots, Resource::Connectors])
        }
        args::Query::Slots { .. } => invocation.narrowed(&[Resource::Slots]),
        args::Query::Connectors { .. } => invocation.narrowed(&[Resource::Connectors]),
        args::Query::Jobs { .. } => invocation.narrowed(&[Resource::Jobs]),
        args::Query::Tasks { .. } => invocation.narrowed(&[Resource::Tasks]),
        args::Query::Pending(_) => invocation.narrowed(&[Resource::PendingEntries]),
        args::Query::Brokers => invocation.narrowed(&[Resource::Brokers]),
        args::Query::Transactions => invocation.narrowed(&[Resource::Transactions]),
        _ => invocation,
    };
    let connections = invocation.clients.iter().map(|client| &client.connection);
    invocation.session.start_bastions(connections).await;
    let zone = &invocation.session.timezone;
    match command {
        args::Query::Doctor { .. } => doctor::run(&invocation).await,
        args::Query::Streams(StreamsOptions { topic: Some(stream), observation, .. }) => {
            layout::run(&invocation, LayoutOptions { stream, key: None, sample: None, observation })
                .await
        }
        args::Query::Streams(options) => streams::run(&invocation, options).await,
        args::Query::Layout(options) => layout::run(&invocation, options).await,
        args::Query::Lag(options) => lag::run(&invocation, options).await,
        args::Query::Why(options) => why::run(&invocation, options).await,
        args::Query::History(options) => history::run(&invocation, options).await,
        args::Query::Keys(options) => keys::run(&invocation, options).await,
        args::Query::Brokers => brokers::run(&invocation).await,
        args::Query::Transactions => transactions::run(&invocation).await,
        args::Query::Mute(options) => mute::run(&invocation, options, true).await,
        args::Query::Unmute(options) => mute::run(&invocation, options, false).await,
        args::Query::Read(options) => read::run(&invocation, "read", *options).await,
        args::Query::Trace(options) => trace::run(&invocation, *options).await,
        args::Query::Pending(options) => pending::run(&invocation, *options).await,
        args::Query::Dlq { command } => read::dlq(&invocation, *command).await,
        args::Query::Seek(options) => {
            write::conduct(&invocation, WriteRequest::seek(*options, zone)?).await
        }
        args::Query::Replay(options) => {
            let edits = options.copy.edit;
            write::conduct_copy(&invocation, WriteRequest::replay(*options, zone)?, edits).await
        }
        args::Query::Reshard(options) => {
            write::conduct(&invocation, WriteRequest::reshard(options)?).await
        }
        args::Query::Slots { command: Some(command), .. } => {
            write::conduct(&invocation, WriteRequest::slot(command)?).await
        }
        args::Query::Slots { observation, .. } => slots::run(&invocation, &observation).await,
        args::Query::Snapshots(command) => write::conduct(&invocation, command.write()?).await,
        args::Query::Connectors { command } => connectors::run(&invocation, command).await,
        args::Query::Jobs { command } => jobs::run(&invocation, command).await,
        args::Query::Tasks { command } => tasks::run(&invocation, command).await,
        args::Query::Check { all, inspection } => check::run(&invocation, &inspection, all).await,
        args::Query::Report { since, inspection } => {
            report::run(&invocation, &inspection, since).await
        }
        args::Query::Path { name, observation } => {
            path::run(&invocation, &name, &observation).await
        }
    }
}

/// `weir lag kafka://HOST` would look for a consumer of that name, on the config's connections.
fn refuse_misplaced_url(command: &args::Query, wanted: &[String]) -> Result<(), Failure> {
    let (verb, consumer) = match command {
        args::Query::Lag(options) => ("lag", &options.consumer),
        args::Query::Why(options) => ("why", &options.consumer),
        _ => return Ok(()),
    };
    match consumer.as_deref().and_then(|name| name.split_once("://")) {
        Some((scheme, _)) if wanted.is_empty() && driver(scheme).is_ok() => {
            Err(Failure::usage("a URL was given in place of a consumer's name")
                .then(format!("Put -c in front of it, as in `weir {verb} -c {scheme}://HOST`.")))
        }
        _ => Ok(()),
    }
}

fn invocation(
    arguments: &Arguments,
    wanted: &[String],
    registry: Option<String>,
) -> Result<Invocation, Failure> {
    let mut session = session(arguments)?;
    session.overrides.registry = registry;
    let clients =
        session.connections(wanted)?.into_iter().map(|it| Client::new(&session, it)).collect();
    Ok(Invocation { clients, session, json: arguments.json })
}

fn session(arguments: &Arguments) -> Result<Session, Failure> {
    let config = Config::load(arguments.config.as_deref(), connection_from_config)?;
    let timezone = arguments.tz.clone().or_else(|| config.timezone.clone());
    Ok(Session {
        timezone: timezone.unwrap_or_else(TimeZone::system),
        overrides: Overrides {
            read_only: arguments.read_only,
            properties_file: arguments.properties.clone(),
            profile: arguments.profile.clone(),
            proxy: arguments.proxy()?,
            registry: None,
        },
        timeout: arguments.timeout,
        state: StateDirectory::of_user()?,
        bastions: Arc::new(Bastions::new(arguments.timeout)),
        config,
    })
}

fn init(arguments: &Arguments) -> Outcome {
    let path = config::init(arguments.config.as_deref())?;
    let path = path.display().to_string();
    output::print(|out| {
        if arguments.json {
            output::json(&serde_json::json!({ "schema": 1, "path": path, "errors": [] }))
        } else {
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
        let names = commands
            .get_subcommands()
            .flat_map(|it| [it.get_name()].into_iter().chain(it.get_all_aliases()));
        let typed = arguments.connections.first().map_or("", String::as_str);
        match (args::kafka_tool_hint(typed), nearest(typed, names)) {
            (Some(hint), _) => failure.then(hint),
            (_, Some(command)) => {
                failure.then(format!("Did you mean the command `weir {command}`?"))
            }
            _ => failure,
        }
    })?;
    tui::run(session, connections).await?.iter().for_each(|stopped| exit::complain(stopped));
    Ok(Exit::Done)
}
