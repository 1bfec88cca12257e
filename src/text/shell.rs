//! Command lines that are safe to paste into a shell.

use std::borrow::Cow;

use super::escape::is_terminal_control;

pub fn command_line(arguments: &[String]) -> String {
    join(["weir"].into_iter().chain(arguments.iter().map(String::as_str)))
}

pub fn join<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// For a terminal. dash takes at most 4,095 bytes of a pasted line, so a long command gets several.
pub fn command_lines(arguments: &[String]) -> String {
    const LONGEST_LINE: usize = 2000;
    let (mut text, mut line_start) = ("weir".to_owned(), 0);
    for word in arguments.iter().map(|word| quote(word)) {
        if text.len() - line_start + word.len() > LONGEST_LINE {
            text.push_str(" \\\n");
            line_start = text.len();
        }
        text.extend([" ", &word]);
    }
    text
}

/// Plain quotes pass control characters on to the terminal, and dash has no `$'…'`, so `printf` spells them.
fn quote(word: &str) -> Cow<'_, str> {
    if let Ok(quoted) = shlex::try_quote(word)
        && !word.chars().any(is_terminal_control)
    {
        return quoted;
    }
    // A shell drops the line feeds at the end of a command's output.
    let body = word.trim_end_matches('\n');
    let spelled = body.bytes().enumerate().map(|(index, byte)| {
        let is_plain = byte.is_ascii_alphanumeric() || index > 0 && b"-_./:=, ".contains(&byte);
        if is_plain { char::from(byte).to_string() } else { format!("\\{byte:03o}") }
    });
    let feeds =
        if body.len() < word.len() { format!("'{}'", &word[body.len()..]) } else { String::new() };
    format!("\"$(printf '{}')\"{feeds}", spelled.collect::<String>()).into()
}

/// A flag with its value. Apart from its flag, a value that starts with a dash would be taken for
/// another flag.
pub fn flag(flag: &str, value: &str) -> Vec<String> {
    if value.starts_with('-') {
        vec![format!("{flag}={value}")]
    } else {
        vec![flag.to_owned(), value.to_owned()]
    }
}
