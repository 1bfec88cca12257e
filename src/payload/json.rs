//! JSON handled as text, so that no number ever passes through a float.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;

use super::limits::{MAX_DECODED_BYTES, MAX_DEPTH, too_deep, too_large};
use crate::text::is_terminal_control;

/// Says what is wrong with `text` as one JSON document.
pub fn check(text: &str) -> Result<(), String> {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("broken JSON: {error}"))?;
    if nests_too_deep(text.as_bytes()) {
        Err(format!("JSON nested more than {MAX_DEPTH} levels deep"))
    } else {
        Ok(())
    }
}

pub fn nests_too_deep(text: &[u8]) -> bool {
    // Counting one byte is vectorised, and several times faster than finding each of two.
    let count = |bracket| memchr::memchr_iter(bracket, text).count();
    if count(b'{') + count(b'[') <= MAX_DEPTH {
        return false;
    }
    let mut strings = StringTracker::default();
    let mut depth = 0_usize;
    text.iter().filter(|byte| !strings.is_in_string(char::from(**byte))).any(|byte| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_DEPTH
    })
}

/// Follows a document character by character to tell its strings from the rest.
#[derive(Default)]
struct StringTracker {
    inside: bool,
    after_backslash: bool,
}

impl StringTracker {
    fn is_in_string(&mut self, character: char) -> bool {
        let was_inside = self.inside;
        self.inside ^= character == '"' && !self.after_backslash;
        self.after_backslash = was_inside && character == '\\' && !self.after_backslash;
        was_inside || self.inside
    }
}

/// Appends valid JSON, or the start of it, on one line and safe for a terminal.
pub fn push_line(out: &mut String, json: &str) {
    // Not `all`: without its early exit this loop is vectorised.
    if json.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) {
        return out.push_str(json);
    }
    let mut strings = StringTracker::default();
    for character in json.chars() {
        if strings.is_in_string(character) || !character.is_ascii_whitespace() {
            push_escaped(out, character);
        }
    }
}

/// Valid JSON with one member a line, safe for a terminal. It stops after `max_bytes`.
pub fn pretty(json: &str, max_bytes: usize) -> String {
    let mut out = String::with_capacity(json.len().min(max_bytes));
    let mut strings = StringTracker::default();
    let mut depth = 0_usize;
    let mut previous = None;
    for character in json.chars() {
        let quoted = strings.is_in_string(character);
        if !quoted && character.is_ascii_whitespace() {
            continue;
        }
        if out.len() >= max_bytes {
            out.push('…');
            break;
        }
        let mark = (!quoted).then_some(character);
        let opened = matches!(previous, Some('{' | '['));
        let closes = matches!(mark, Some('}' | ']'));
        depth = (depth + usize::from(opened)).saturating_sub(usize::from(closes));
        if opened != closes || previous == Some(',') {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth));
        } else if previous == Some(':') {
            out.push(' ');
        }
        push_escaped(&mut out, character);
        previous = mark;
    }
    out
}

/// Appends `text` as a JSON string that is safe for a terminal.
pub fn push_string(out: &mut String, text: &str) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
            _ => push_escaped(out, character),
        }
    }
    out.push('"');
}

pub fn push_optional(out: &mut String, text: Option<&str>) {
    match text {
        Some(text) => push_string(out, text),
        None => out.push_str("null"),
    }
}

pub fn push_base64(out: &mut String, bytes: &[u8]) {
    out.push_str("{\"base64\":\"");
    BASE64_STANDARD.encode_string(bytes, out);
    out.push_str("\"}");
}

/// Appends null, a string or `{"base64": ...}`, whichever keeps every byte.
pub fn push_lossless(out: &mut String, bytes: Option<&[u8]>) {
    match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)).transpose() {
        Ok(text) => push_optional(out, text),
        Err(bytes) => push_base64(out, bytes),
    }
}

/// Appends `items` between the two `brackets`, with commas.
pub fn push_each<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    mut push: impl FnMut(&mut String, T),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        push(out, item);
    }
    out.push(close);
}

pub fn push_name(out: &mut String, name: &str) {
    push_string(out, name);
    out.push(':');
}

fn push_escaped(out: &mut String, character: char) {
    if matches!(character, ' '..='~') || !is_terminal_control(character) {
        return out.push(character);
    }
    for unit in character.encode_utf16(&mut [0; 2]) {
        let _ = write!(out, "\\u{unit:04x}");
    }
}

/// The JSON that a binary format was turned into, unless it is too large or too deep.
pub fn within_limits(json: String) -> Result<String, String> {
    if json.len() > MAX_DECODED_BYTES {
        Err(too_large())
    } else if nests_too_deep(json.as_bytes()) {
        Err(too_deep())
    } else {
        Ok(json)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(check(&nested(100)), Ok(()));
        assert!(check(&nested(101)).unwrap_err().contains("100 levels"));
        assert_eq!(check(&format!(r#"["\\","\"{}"]"#, "[".repeat(500))), Ok(()));
    }

    #[test]
    fn indenting_keeps_digits_and_stops_at_its_limit() {
        assert_eq!(
            pretty("[1.10,12345678901234567890123]", 99),
            "[\n  1.10,\n  12345678901234567890123\n]"
        );
        assert_eq!(pretty("[1,2,3,4]", 5), "[\n  1…");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rewriting_changes_no_meaning_and_leaves_nothing_active(
            text in r#"[\x00-\xa0\u{202e}注"\\{}\[\],:]{0,12}"#,
        ) {
            let value = json!({ &text: [&text, {}, [], { "n": [1] }] });
            let (mut line, mut string) = (String::new(), String::new());
            push_line(&mut line, &format!("{value:#}"));
            push_string(&mut string, &text);
            prop_assert_eq!(&serde_json::from_str::<Value>(&line).unwrap(), &value);
            prop_assert_eq!(serde_json::from_str::<String>(&string).unwrap(), text);
            prop_assert!(!line.chars().chain(string.chars()).any(is_terminal_control));

            let indented = pretty(&value.to_string(), usize::MAX);
            prop_assert_eq!(&serde_json::from_str::<Value>(&indented).unwrap(), &value);
            prop_assert_eq!(indented.lines().count(), format!("{value:#}").lines().count());
        }
    }
}
