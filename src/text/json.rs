//! JSON that is safe to print: serde_json leaves C1 controls and bidirectional overrides as they are.

use std::io::{self, Write};

use serde::Serialize;

use super::escape::is_active;

/// Compact, on one line.
pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_inert(out, &serde_json::to_string(value)?)
}

pub fn write_pretty(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_inert(out, &serde_json::to_string_pretty(value)?)
}

/// Beyond ASCII, such characters can only be inside strings, where an escape means the same.
fn write_inert(out: &mut impl Write, json: &str) -> io::Result<()> {
    let mut done = 0;
    // Not `all`: without its early exit this loop is vectorised.
    let is_plain = json.bytes().fold(true, |plain, byte| plain & (byte <= b'~'));
    let suspect = if is_plain { "" } else { json };
    for (at, found) in suspect.match_indices(|character| character > '~' && is_active(character)) {
        out.write_all(&json.as_bytes()[done..at])?;
        found.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        done = at + found.len();
    }
    out.write_all(&json.as_bytes()[done..])?;
    out.write_all(b"\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn controls_are_escaped_and_read_back_the_same() {
        let (text, mut out) = ("a\u{9b}2J\u{1b}\u{202e}é", vec![]);
        super::write(&mut out, &text).unwrap();
        assert_eq!(str::from_utf8(&out).unwrap(), "\"a\\u009b2J\\u001b\\u202eé\"\n");
        assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
    }
}
