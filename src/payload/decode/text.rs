//! Text and JSON, in the forms in which different platforms write them.

use std::borrow::Cow;
use std::sync::LazyLock;

use bytes::Bytes;
use encoding_rs::{UTF_16BE, UTF_16LE};
use regex::{Captures, Regex};

use super::{Content, Decoded, Part, debezium};
use crate::payload::json;

/// Whether text that starts like this may be rewritten, so that it cannot be searched as stored.
pub fn may_be_rewritten(bytes: &[u8]) -> bool {
    matches!(bytes, [0 | 0xfe | 0xff, ..] | [_, 0, ..] | [0xef, 0xbb, 0xbf, ..])
}

pub fn as_text(bytes: &Bytes) -> Decoded {
    if let Some(text) = utf16(bytes) {
        return Decoded::new(Content::Text(text), "utf-16+text");
    }
    as_utf8(bytes)
}

fn as_utf8(bytes: &Bytes) -> Decoded {
    match str::from_utf8(bytes) {
        Ok(text) => Decoded::new(Content::Text(without_bom(text).to_owned()), "text"),
        Err(error) => Decoded::failed(bytes, format!("not UTF-8 at byte {}", error.valid_up_to())),
    }
}

/// Reads JSON. Broken JSON stays text, which shows the mistake better than hex does.
pub fn as_json(bytes: &Bytes) -> Decoded {
    let decoded = as_text(bytes);
    let Content::Text(text) = &decoded.content else { return decoded };
    match parse(text) {
        Ok((json, _)) if decoded.format != "text" => {
            Decoded::new(Content::Json(json), "utf-16+json")
        }
        Ok((json, format)) => Decoded::new(Content::Json(json), format),
        Err(problem) => decoded.flagged(problem),
    }
}

/// The body of a record with a JSON Schema.
pub fn json_body(bytes: &[u8]) -> Result<String, String> {
    let text = str::from_utf8(bytes).map_err(|error| error.to_string())?;
    Ok(parse(without_bom(text))?.0)
}

/// JSON whose first byte is zero, as a schema's prefix is. The prefix of a small id has three or
/// four zeros, and its other bytes could pass for JSON's.
pub fn json_after_zero(bytes: &Bytes, part: Part) -> Option<Decoded> {
    let zeros = bytes.iter().take_while(|byte| **byte == 0).count();
    let is_likely =
        !matches!(zeros, 0 | 3 | 4) && matches!(significant_bytes(bytes).next(), Some(b'{' | b'['));
    is_likely.then(|| detect(bytes, part)).filter(|it| matches!(it.content, Content::Json(_)))
}

/// Only objects and arrays count as JSON, so that the texts `null` and `007` stay what they are.
pub fn detect(bytes: &Bytes, part: Part) -> Decoded {
    let mut start = significant_bytes(bytes);
    let decoded = match (start.next(), start.next(), part) {
        (Some(b'{'), _, Part::Value) | (Some(b'['), Some(b'{' | b'[' | b'"'), Part::Value) => {
            let json = as_json(bytes);
            let is_binary = json.problem.is_some() && json.as_bytes().contains(&0);
            if is_binary { as_text_or_bytes(bytes) } else { json }
        }
        // Log lines start with a bracket too, and keys such as `{tenant}:7` with a brace.
        (Some(b'{' | b'['), ..) => {
            let json = as_json(bytes);
            if json.problem.is_none() { json } else { as_text_or_bytes(bytes) }
        }
        (Some(b'"'), Some(b'{' | b'['), Part::Value) => {
            as_quoted_json(bytes).unwrap_or_else(|| as_text_or_bytes(bytes))
        }
        _ => as_text_or_bytes(bytes),
    };
    match &decoded.content {
        Content::Json(text)
            if text.starts_with(r#"{"messageType""#) && text.contains(r#""logEvents""#) =>
        {
            Decoded { format: "cloudwatch-logs", ..decoded }
        }
        Content::Json(text) => debezium::unwrap(text)
            .map_or(decoded, |payload| Decoded::new(Content::Json(payload), "debezium")),
        // Binary keys, such as integers, are ordinary.
        Content::Bytes(_) if part == Part::Key => Decoded { problem: None, ..decoded },
        _ => decoded,
    }
}

/// The bytes that are not a byte order mark, padding, or the zeros of UTF-16.
fn significant_bytes(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let bom = encoding_rs::Encoding::for_bom(bytes).map_or(0, |(_, length)| length);
    bytes[bom..].iter().copied().filter(|byte| !byte.is_ascii_whitespace() && *byte != 0)
}

/// Nearly any bytes are valid UTF-16, so it is believed only with a BOM and mostly Latin letters.
fn as_text_or_bytes(bytes: &Bytes) -> Decoded {
    let is_latin = |text: &String| {
        let letters = text.bytes().filter(|byte| matches!(byte, b' '..=b'~')).count();
        letters >= 4 && letters * 2 > text.chars().count()
    };
    let has_bom = matches!(bytes[..], [0xfe | 0xff, ..]);
    match has_bom.then(|| utf16(bytes)).flatten().filter(is_latin) {
        Some(text) => Decoded::new(Content::Text(text), "utf-16+text"),
        None if bytes.contains(&0) => Decoded::failed(bytes, "binary data of no known format"),
        None => as_utf8(bytes),
    }
}

/// Decodes UTF-16 that has a byte order mark, or starts with two ASCII characters as JSON does.
fn utf16(bytes: &[u8]) -> Option<String> {
    let (encoding, bytes) = match bytes {
        [0xff, 0xfe, rest @ ..] => (UTF_16LE, rest),
        [0xfe, 0xff, rest @ ..] => (UTF_16BE, rest),
        [1..=0x7f, 0, 1..=0x7f, 0, ..] => (UTF_16LE, bytes),
        [0, 1..=0x7f, 0, 1..=0x7f, ..] => (UTF_16BE, bytes),
        _ => return None,
    };
    Some(encoding.decode_without_bom_handling_and_without_replacement(bytes)?.into_owned())
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// An object or array that was serialized, and the resulting string serialized again.
fn as_quoted_json(bytes: &Bytes) -> Option<Decoded> {
    let Content::Json(outer) = as_json(bytes).content else { return None };
    let (json, _) = parse(&serde_json::from_str::<String>(&outer).ok()?).ok()?;
    Some(Decoded::new(Content::Json(json), "string+json"))
}

/// A valid document, and the name of the form that it came in.
fn parse(text: &str) -> Result<(String, &'static str), String> {
    // C producers send a string's terminator, and .NET ones the unused end of a buffer.
    let text = text.trim_matches(|it: char| it == '\0' || it.is_ascii_whitespace());
    let Err(problem) = json::check(text) else { return Ok((text.to_owned(), "json")) };
    let finite = with_quoted_floats(text);
    if finite.len() != text.len() && json::check(&finite).is_ok() {
        return Ok((finite.into_owned(), "json-with-nan"));
    }
    let lines = || finite.lines().filter(|line| !line.trim().is_empty());
    if lines().count() > 1 && lines().all(|it| it.starts_with('{') && json::check(it).is_ok()) {
        let mut array = String::new();
        json::push_each(&mut array, ['[', ']'], lines(), |out, line| out.push_str(line));
        return json::check(&array).map(|()| (array, "json-lines"));
    }
    Err(problem)
}

/// Python writes `NaN` and `Infinity` bare. They become strings, as in Protobuf's JSON.
fn with_quoted_floats(text: &str) -> Cow<'_, str> {
    static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"?|NaN|-?Infinity"#).expect("the pattern is valid")
    });
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    TOKENS.replace_all(text, |found: &Captures| match &found[0] {
        string if string.starts_with('"') => string.to_owned(),
        float => format!("\"{float}\""),
    })
}
