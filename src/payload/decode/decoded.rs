//! A key or value after decoding, and the forms in which it is shown.

use bytes::Bytes;

use crate::model::SchemaId;
use crate::payload::json;
use crate::payload::limits::MAX_DECODED_BYTES;
use crate::text::escape;

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Null,
    /// A valid document, with its numbers as they were written.
    Json(String),
    Text(String),
    Bytes(Bytes),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decoded {
    pub content: Content,
    /// What it was read as, such as `json` or `avro`. It is `bytes` where decoding failed.
    pub format: &'static str,
    pub gzipped: bool,
    pub schema: Option<SchemaId>,
    /// Why it is not what it seems or is said to be.
    pub problem: Option<String>,
}

impl Decoded {
    pub(super) fn new(content: Content, format: &'static str) -> Self {
        Self { content, format, gzipped: false, schema: None, problem: None }
    }

    pub(super) fn failed(bytes: &Bytes, problem: impl Into<String>) -> Self {
        Self::new(Content::Bytes(bytes.clone()), "bytes").flagged(problem)
    }

    /// The JSON that `bytes` were turned into, or else the bytes with the reason why not.
    pub(super) fn json_or_failed(
        bytes: &Bytes,
        format: &'static str,
        json: Result<String, String>,
    ) -> Self {
        match json {
            Ok(json) => Self::new(Content::Json(json), format),
            Err(problem) => Self::failed(bytes, problem),
        }
    }

    pub(super) fn flagged(self, problem: impl Into<String>) -> Self {
        Self { problem: Some(problem.into()), ..self }
    }

    /// The format with any compression, such as `json` or `gzip+json`.
    pub fn format_name(&self) -> String {
        format!("{}{}", if self.gzipped { "gzip+" } else { "" }, self.format)
    }

    /// One line that is safe for a terminal, from no more than the first `max_chars` characters.
    pub fn preview(&self, max_chars: usize) -> String {
        let start =
            |text: &str| text.char_indices().nth(max_chars).map_or(text.len(), |(at, _)| at);
        let mut line = String::new();
        match &self.content {
            Content::Null => line.push_str("(null)"),
            _ if self.as_bytes().is_empty() => line.push_str("(empty)"),
            Content::Json(text) => json::push_line(&mut line, &text[..start(text)]),
            Content::Text(text) => line.push_str(&escape(&text[..start(text)])),
            Content::Bytes(bytes) => {
                line.push_str("0x");
                line.push_str(&hex::encode(&bytes[..bytes.len().min(max_chars / 2)]));
            }
        }
        line
    }

    /// The JSON, indented and safe for a terminal. `None` for other content.
    pub fn pretty(&self) -> Option<String> {
        let Content::Json(text) = &self.content else { return None };
        Some(json::pretty(text, MAX_DECODED_BYTES))
    }

    pub fn as_bytes(&self) -> &[u8] {
        match &self.content {
            Content::Null => &[],
            Content::Json(text) | Content::Text(text) => text.as_bytes(),
            Content::Bytes(bytes) => bytes,
        }
    }

    pub(in crate::payload) fn push_json(&self, out: &mut String) {
        match &self.content {
            Content::Null => out.push_str("null"),
            Content::Json(text) => json::push_line(out, text),
            Content::Text(text) => json::push_string(out, text),
            Content::Bytes(bytes) => json::push_base64(out, bytes),
        }
    }
}
