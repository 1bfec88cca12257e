//! A decoded key or value as lines of a document: JSON in colour, text, or hex.

use std::fmt::Write;

use super::document::{Document, MUTED, PLAIN, Parts, ThemeStyle, WARNING};
use crate::payload::{Content, Decoded};
use crate::text::human;

/// More than this would take longer to lay out than anybody would scroll.
const SHOWN_BYTES: usize = 128 << 10;
const HEX_ROW: usize = 16;

const NAME: ThemeStyle = |theme| theme.json_name;
const STRING: ThemeStyle = |theme| theme.json_string;
const LITERAL: ThemeStyle = |theme| theme.json_literal;

pub fn decoded(document: &mut Document, decoded: &Decoded) {
    match (&decoded.content, decoded.pretty()) {
        (_, Some(pretty)) => {
            let shown = &pretty[..pretty.floor_char_boundary(SHOWN_BYTES)];
            shown.lines().for_each(|line| document.line(json_line(line)));
            note_cut(document, shown.len(), pretty.len());
        }
        (Content::Null, _) => document.prose(MUTED, "(null)"),
        (Content::Bytes(bytes), _) => hex(document, bytes),
        _ => text(document, decoded.as_bytes()),
    }
}

pub fn text(document: &mut Document, bytes: &[u8]) {
    let shown = &bytes[..bytes.len().min(SHOWN_BYTES)];
    for line in String::from_utf8_lossy(shown).lines() {
        document.line(vec![(PLAIN, line.replace('\t', "    "))]);
    }
    note_cut(document, shown.len(), bytes.len());
}

pub fn hex(document: &mut Document, bytes: &[u8]) {
    let shown = &bytes[..bytes.len().min(SHOWN_BYTES)];
    for (index, row) in shown.chunks(HEX_ROW).enumerate() {
        let mut digits = String::new();
        row.iter().for_each(|byte| _ = write!(digits, "{byte:02x} "));
        let letters =
            row.iter().map(|byte| if (b' '..=b'~').contains(byte) { *byte as char } else { '·' });
        document.line(vec![
            (MUTED, format!("{:06x}  ", index * HEX_ROW)),
            (PLAIN, format!("{digits:49}")),
            (STRING, letters.collect()),
        ]);
    }
    note_cut(document, shown.len(), bytes.len());
}

fn note_cut(document: &mut Document, shown: usize, whole: usize) {
    if whole == 0 {
        document.prose(MUTED, "(empty)");
    } else if shown < whole {
        let (shown, whole) = (human::bytes(shown as u64), human::bytes(whole as u64));
        document.prose(
            WARNING,
            &format!("The first {shown} of {whole} are shown. Saving writes all of it."),
        );
    }
}

/// One line of indented JSON, in which no token runs on to the next line.
fn json_line(mut rest: &str) -> Parts {
    let is_punctuation = |character| matches!(character, ' ' | '{' | '}' | '[' | ']' | ',' | ':');
    let mut parts = vec![];
    while let Some(first) = rest.chars().next() {
        let end_of = |found: Option<usize>| found.unwrap_or(rest.len());
        let (style, length) = match first {
            '"' => {
                let length = string_length(rest);
                (if rest[length..].starts_with(':') { NAME } else { STRING }, length)
            }
            _ if is_punctuation(first) => {
                (MUTED, end_of(rest.find(|other| !is_punctuation(other))))
            }
            _ => (LITERAL, end_of(rest.find(is_punctuation))),
        };
        parts.push((style, rest[..length].to_owned()));
        rest = &rest[length..];
    }
    parts
}

fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let closing = text.bytes().skip(1).position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    closing.map_or(text.len(), |at| at + 2)
}

#[cfg(test)]
mod tests {
    #[test]
    fn tokens_end_where_json_says() {
        let tokens =
            |line| super::json_line(line).into_iter().map(|(_, text)| text).collect::<Vec<_>>();
        assert_eq!(tokens(r#"  "a\":\\": -1.5e3,"#), ["  ", r#""a\":\\""#, ": ", "-1.5e3", ","]);
        assert_eq!(tokens("\"cut sho"), ["\"cut sho"]);
    }
}
