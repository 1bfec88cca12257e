//! Keeps the secrets in mistyped arguments out of the errors that would repeat them.

use std::io::{self, Write};

use crate::secrets;
use crate::text::escape;

/// A URL's login and query, which a name in its place would carry into "there is no topic …".
fn private_parts(argument: &str) -> impl Iterator<Item = &str> {
    let rest = argument.split_once("://").map_or("", |(_, rest)| rest);
    let login = rest.rsplit_once('@').map(|(login, _)| login).filter(|it| it.contains(':'));
    login
        .into_iter()
        .chain(rest.split_once('?').map(|(_, query)| query))
        .filter(|it| !it.is_empty())
}

pub fn remember(argument: &str) {
    private_parts(argument).for_each(secrets::remember);
    if argument.contains("://") {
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
        let without_login = private_parts(value)
            .fold(value.to_owned(), |text, part| text.replace(part, "[hidden]"));
        hidden = hidden.replace(value, &secrets::redact(&without_login, [].into_iter()));
    }
    if hidden == shown {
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
