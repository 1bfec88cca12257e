//! Rewords TOML errors. The library's own quote the line and the value, which may be a password.

use serde::de::DeserializeOwned;

use crate::model::Failure;
use crate::text::nearest;

/// Parses TOML that a user wrote; an error names the file and the line.
pub fn parse_toml<T: DeserializeOwned>(text: &str, origin: &str) -> Result<T, Failure> {
    toml::from_str(text).map_err(|error| describe(&error, text, origin, None))
}

/// `within` is the path of the key whose value was being read, unless that was the whole file.
pub(super) fn describe(
    error: &toml::de::Error,
    text: &str,
    origin: &str,
    within: Option<&str>,
) -> Failure {
    let place = match error.span() {
        Some(span) => format!("{origin}, line {}", line_at(text, span.start)),
        None => origin.to_owned(),
    };
    let keys = within.map(str::to_owned).into_iter().chain(key_path(error));
    let path = keys.reduce(|a, b| format!("{a}.{b}"));
    reword(error.message(), path.as_deref()).about(&place)
}

pub(super) fn unknown_key(key: &str, table: Option<&str>, choices: &[&str]) -> Failure {
    let within = table.map(|path| format!(" in [{path}]")).unwrap_or_default();
    let step = match nearest(key, choices.iter().copied()) {
        Some(meant) => format!("Did you mean `{meant}`?"),
        None => format!("The keys here are {}.", choices.join(", ")),
    };
    Failure::usage(format!("unknown key `{key}`{within}")).then(step)
}

pub(super) fn line_at(text: &str, offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count() + 1
}

/// The library gives the path to the key only in its message for an error without a source.
fn key_path(error: &toml::de::Error) -> Option<String> {
    let mut error = error.clone();
    error.set_input(None);
    let text = error.to_string();
    let path = text.strip_prefix(error.message())?.trim().strip_prefix("in `")?;
    Some(path.strip_suffix('`')?.to_owned())
}

fn reword(message: &str, key_path: Option<&str>) -> Failure {
    let (found, expected) = message.rsplit_once(", expected ").unwrap_or((message, ""));
    let choices: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    let subject = key_path.map_or("the value".to_owned(), |path| format!("`{path}`"));
    let within = key_path.map(|path| format!(" in [{path}]")).unwrap_or_default();

    if let Some(key) = found.strip_prefix("unknown field ") {
        unknown_key(key.trim_matches('`'), key_path, &choices)
    } else if let Some(key) = found.strip_prefix("missing field ") {
        Failure::usage(format!("{key} is missing{within}")).then("Add it.")
    } else if ["invalid type", "invalid value", "invalid length", "unknown variant"]
        .iter()
        .any(|start| found.starts_with(start))
    {
        Failure::usage(format!("{subject} must be {}", in_toml_terms(expected)))
    } else if key_path.is_some() {
        // A value's own `Failure` has come through serde as text.
        match message.split_once(". ") {
            Some((cause, step)) => Failure::usage(format!("{subject}: {cause}")).then(step),
            None => Failure::usage(format!("{subject}: {message}")),
        }
    } else {
        Failure::usage(format!("not valid TOML: {message}")).then(syntax_advice(message))
    }
}

fn in_toml_terms(expected: &str) -> &str {
    match expected {
        "a boolean" => "true or false, without quotes",
        "a string" | "path string" => "text in quotes",
        "a sequence" => "a list, or a table under a [[doubled]] heading",
        "a map" => "a table",
        _ if expected.starts_with("struct ") => "a table",
        _ => expected,
    }
}

fn syntax_advice(message: &str) -> &'static str {
    if message.contains("duplicate") {
        "Remove or rename one of the two."
    } else if message.contains("escape") || message.contains("unicode") {
        "Put text that has backslashes in 'single quotes'."
    } else {
        "A setting reads key = \"value\", with straight quotes and ordinary spaces."
    }
}
