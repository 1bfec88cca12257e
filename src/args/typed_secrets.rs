//! Keeps the secrets in mistyped arguments out of the errors that would repeat them.

use std::io::{self, Write};

use clap::error::{ContextKind, ErrorKind};

use super::kafka_tools;
use crate::secrets;
use crate::text::escape;

fn login(argument: &str) -> Option<&str> {
    let (login, _) = argument.split_once("://")?.1.rsplit_once('@')?;
    login.contains(':').then_some(login)
}

fn query(argument: &str) -> Option<&str> {
    Some(argument.split_once("://")?.1.split_once('?')?.1).filter(|query| !query.is_empty())
}

/// A URL in place of a name would carry its password into "there is no topic …".
pub fn remember(argument: &str) {
    if argument.contains("://") {
        login(argument).into_iter().for_each(secrets::remember);
        secrets::remember_setting("", argument);
    }
}

/// Prints the argument parser's error or help, and ends the process.
pub fn exit(error: &clap::Error, typed: &[String]) -> ! {
    let shown = error.to_string();
    let mut hidden = shown.clone();
    // The parser repeats a whole argument, or what follows a flag's `=`.
    let values =
        typed.iter().flat_map(|it| [&**it, it.split_once('=').map_or("", |(_, value)| value)]);
    for value in values.filter(|value| value.contains([':', '=']) && error.use_stderr()) {
        let private_parts = login(value).into_iter().chain(query(value));
        let without_login =
            private_parts.fold(value.to_owned(), |text, part| text.replace(part, "[hidden]"));
        hidden = hidden.replace(value, &secrets::redact(&without_login, [].into_iter()));
    }
    let unknown = [ContextKind::InvalidArg, ContextKind::InvalidSubcommand].map(|it| error.get(it));
    let is_unknown =
        matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
    let hint = unknown.into_iter().flatten().find_map(|word| kafka_tools::hint(&word.to_string()));
    if let Some(hint) = hint.filter(|_| is_unknown) {
        // The parser's own tips would point to a flag that only looks alike.
        hidden = format!("{}\n{hint}", hidden.lines().next().unwrap_or_default());
    } else if hidden == shown {
        error.exit();
    }
    let mut out = io::stderr();
    hidden.lines().for_each(|line| _ = writeln!(out, "{}", escape(line)));
    if hidden.contains("://") {
        let _ =
            writeln!(out, "A connection's URL follows -c, as in `weir lag -c kafka://HOST:9092`.");
    }
    std::process::exit(error.exit_code())
}
