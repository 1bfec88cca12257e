//! Command lines that are safe to paste into a shell.

use std::borrow::Cow;

use super::escape::is_active;
use crate::model::Plan;

pub fn command_line(plan: &Plan) -> String {
    join(["weir"].into_iter().chain(plan.command.iter().map(String::as_str)))
}

pub fn join<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// Plain quotes pass control characters on to the terminal, so those are spelled out in `$'…'`.
fn quote(word: &str) -> Cow<'_, str> {
    match shlex::try_quote(word) {
        Ok(quoted) if !word.chars().any(is_active) => quoted,
        _ => format!("$'{}'", word.as_bytes().escape_ascii()).into(),
    }
}
