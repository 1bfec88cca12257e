//! JSON that is safe to print: serde_json leaves C1 controls and bidirectional overrides as they
//! are.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use super::escape::is_terminal_control;

/// Writes compact JSON on one line, a piece at a time, since it may run to many megabytes.
pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut buffer = BufWriter::with_capacity(1 << 16, Inert(out));
    serde_json::to_writer(&mut buffer, value)?;
    buffer.write_all(b"\n")?;
    buffer.flush()
}

/// Each write must be of whole characters, as those of serde_json are, also through a `BufWriter`.
struct Inert<W>(W);

impl<W: Write> Write for Inert<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        write_inert(&mut self.0, str::from_utf8(json).map_err(io::Error::other)?)?;
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn write_pretty(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    write_inert(out, &(serde_json::to_string_pretty(value)? + "\n"))
}

/// Beyond ASCII, such characters can only be inside strings, where an escape means the same.
fn write_inert(out: &mut impl Write, json: &str) -> io::Result<()> {
    let mut done = 0;
    // Not `all`: without its early exit this loop is vectorised.
    let is_plain = json.bytes().fold(true, |plain, byte| plain & (byte <= b'~'));
    let suspect = if is_plain { "" } else { json };
    for (at, found) in
        suspect.match_indices(|character| character > '~' && is_terminal_control(character))
    {
        out.write_all(&json.as_bytes()[done..at])?;
        found.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
        done = at + found.len();
    }
    out.write_all(&json.as_bytes()[done..])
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

    #[test]
    fn no_character_is_split_between_the_pieces_of_a_long_document() {
        let texts = Vec::from_iter((0..3000).map(|count| "é\u{9b}€".repeat(count % 50)));
        let mut out = vec![];
        super::write(&mut out, &texts).unwrap();
        assert!(out.len() > 1 << 19 && !str::from_utf8(&out).unwrap().contains('\u{9b}'));
        assert_eq!(serde_json::from_slice::<Vec<String>>(&out).unwrap(), texts);
    }
}
