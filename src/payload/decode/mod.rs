//! Turns the bytes of a key or value into JSON or text, or says why it cannot.

mod avro;
mod debezium;
mod decimal;
mod decoded;
mod framing;
mod protobuf;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io::Read;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use prost_reflect::{DescriptorPool, FileDescriptor};

pub use self::debezium::Change;
pub use self::decoded::{Content, Decoded};
use self::framing::Frame;
pub use self::framing::names_schema;
use super::{MAX_DECODED_BYTES, json};
use crate::model::{Encoding, Failure, Received, Record, SchemaId, SchemaLanguage, SchemaSource};
use crate::text::{human, nearest};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 0x08];

/// Binary data that merely looks framed names ever new schemas.
const MAX_SCHEMAS: usize = 1000;

/// The caller is to fetch this schema, hand it to [`Decoder::learn`] and try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingSchema(pub SchemaId);

#[derive(Clone, Debug, Default)]
pub struct Encodings {
    pub key: Encoding,
    pub value: Encoding,
}

impl Encodings {
    /// The same as [`Decoder::is_stored_plainly`], for a record that has not been copied yet.
    pub(super) fn is_received_plainly(&self, record: &Received, part: Part) -> bool {
        let (encoding, bytes) = match part {
            Part::Key => (&self.key, record.key),
            Part::Value => (&self.value, record.value),
        };
        let header = framing::schema_header_name(part);
        is_plain(encoding, bytes, || record.headers.iter().any(|(name, _)| *name == header))
    }

    /// Whether a plain value starts as a JSON object that decoding would not rewrite.
    pub(super) fn is_object(&self, value: &[u8]) -> bool {
        matches!(self.value, Encoding::Auto | Encoding::Json)
            && value.starts_with(b"{")
            && !debezium::may_be_wrapped(value)
    }
}

fn is_plain(
    encoding: &Encoding,
    bytes: Option<&[u8]>,
    has_schema_header: impl Fn() -> bool,
) -> bool {
    let first = bytes.and_then(<[u8]>::first);
    match encoding {
        Encoding::Json | Encoding::Text | Encoding::Bytes => !matches!(first, Some(0x1f)),
        Encoding::Auto => {
            !matches!(first, Some(0 | 1 | 3 | 0x1f))
                && !bytes.is_some_and(debezium::may_be_wrapped)
                && !has_schema_header()
        }
        Encoding::Gzip | Encoding::Registry | Encoding::Protobuf(_) => false,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Key,
    Value,
}

impl Part {
    pub fn of(self, record: &Record) -> Option<&Bytes> {
        match self {
            Self::Key => record.key.as_ref(),
            Self::Value => record.value.as_ref(),
        }
    }
}

enum Schema {
    Avro(avro::Reader),
    Protobuf(FileDescriptor),
    Json,
}

/// Decodes the records of one stream.
#[derive(Default)]
pub struct Decoder {
    pub encodings: Encodings,
    local_messages: DescriptorPool,
    schemas: HashMap<SchemaId, Result<Schema, String>>,
}

impl Decoder {
    pub fn new(encodings: Encodings, local_messages: DescriptorPool) -> Result<Self, Failure> {
        for encoding in [&encodings.key, &encodings.value] {
            if let Encoding::Protobuf(name) = encoding
                && local_messages.get_message_by_name(name).is_none()
            {
                return Err(no_such_message(name, &local_messages));
            }
        }
        Ok(Self { encodings, local_messages, schemas: HashMap::new() })
    }

    /// Takes a schema, or the reason why it cannot be had, which its records will then show.
    pub fn learn(&mut self, id: SchemaId, source: Result<&SchemaSource, String>) {
        let schema = source.and_then(|source| {
            let parsed = match source.language {
                SchemaLanguage::Avro => avro::Reader::parse(source).map(Schema::Avro),
                SchemaLanguage::Protobuf => protobuf::compile(source).map(Schema::Protobuf),
                SchemaLanguage::Json => Ok(Schema::Json),
            };
            parsed.map_err(|error| format!("it is not a valid schema: {error}"))
        });
        if self.schemas.len() >= MAX_SCHEMAS {
            self.forget_failures();
        }
        self.schemas.insert(id, schema);
    }

    /// Asks again for the schemas that could not be had.
    pub fn forget_failures(&mut self) {
        self.schemas.retain(|_, schema| schema.is_ok());
    }

    /// Whether decoding would leave the bytes as they are, so that they can be searched as stored.
    pub(super) fn is_stored_plainly(&self, record: &Record, part: Part) -> bool {
        let has_schema_header = || framing::schema_header(record, part).is_some();
        is_plain(self.encoding(part), part.of(record).map(|bytes| &**bytes), has_schema_header)
    }

    /// The stored value, where it starts as a JSON object and decoding would not rewrite it.
    pub(super) fn stored_object<'r>(&self, record: &'r Record) -> Option<&'r [u8]> {
        let bytes = record.value.as_deref().filter(|bytes| self.encodings.is_object(bytes))?;
        self.is_stored_plainly(record, Part::Value).then_some(bytes)
    }

    /// The stored value, where it decodes to itself provided that it parses as a JSON object.
    pub(super) fn presumed_object<'r>(&self, record: &'r Record) -> Option<&'r str> {
        let bytes = self.stored_object(record).filter(|bytes| !json::nests_too_deep(bytes))?;
        str::from_utf8(bytes).ok()
    }

    pub(super) fn decode(&self, record: &Record, part: Part) -> Result<Decoded, MissingSchema> {
        let Some(stored) = part.of(record) else {
            return Ok(Decoded::new(Content::Null, "null"));
        };
        let encoding = self.encoding(part);
        let gzipped = match encoding {
            Encoding::Gzip => true,
            Encoding::Bytes => false,
            _ => stored.starts_with(GZIP_MAGIC),
        };
        let bytes = match gzipped.then(|| inflate("gzip", MultiGzDecoder::new(&stored[..]))) {
            Some(Ok(inflated)) => inflated,
            Some(Err(problem)) => return Ok(Decoded::failed(stored, problem)),
            None => stored.clone(),
        };
        let frame = || framing::frame(framing::schema_header(record, part), &bytes);
        let decoded = match encoding {
            Encoding::Bytes => Decoded::new(Content::Bytes(bytes.clone()), "bytes"),
            Encoding::Text => as_text(&bytes),
            Encoding::Json => as_json(&bytes),
            Encoding::Protobuf(name) => self.by_local_message(name, frame(), &bytes),
            Encoding::Registry => match frame() {
                Some(frame) => self.by_schema(frame, &bytes)?,
                None => as_text(&bytes).flagged("it names no schema, by prefix or by header"),
            },
            Encoding::Auto | Encoding::Gzip => match frame() {
                Some(frame) => self.by_schema(frame, &bytes)?,
                None => detect(&bytes, part),
            },
        };
        Ok(Decoded { gzipped, ..decoded })
    }

    fn encoding(&self, part: Part) -> &Encoding {
        match part {
            Part::Key => &self.encodings.key,
            Part::Value => &self.encodings.value,
        }
    }

    fn by_schema(&self, frame: Frame, whole: &Bytes) -> Result<Decoded, MissingSchema> {
        let inflated = frame.is_deflated.then(|| inflate("zlib", ZlibDecoder::new(frame.body)));
        let frame = match &inflated {
            Some(Ok(body)) => frame.with_body(body),
            Some(Err(problem)) => return Ok(Decoded::failed(whole, problem)),
            None => frame,
        };
        let json_body = || {
            let text = str::from_utf8(frame.body).map_err(|error| error.to_string())?;
            json::check(text).map(|()| text.to_owned())
        };
        // JSON describes itself, so it stays readable without the registry.
        let outcome = match frame.body.starts_with(b"{").then(json_body) {
            Some(Ok(text)) => Ok(("json-schema", text)),
            _ => match self.schemas.get(&frame.id).ok_or(MissingSchema(frame.id))? {
                Ok(Schema::Avro(reader)) => reader.to_json(frame.body).map(|text| ("avro", text)),
                Ok(Schema::Protobuf(file)) if matches!(frame.id, SchemaId::Glue(_)) => {
                    protobuf::of_glue(file, frame.body).map(|text| ("protobuf", text))
                }
                Ok(Schema::Protobuf(file)) => framing::message_indexes(frame)
                    .and_then(|(path, body)| protobuf::to_json(protobuf::find(file, &path)?, body))
                    .map(|text| ("protobuf", text)),
                Ok(Schema::Json) => json_body().map(|text| ("json-schema", text)),
                Err(reason) => Err(reason.clone()),
            },
        };
        let decoded = match outcome {
            Ok((format, text)) => Decoded::new(Content::Json(text), format),
            Err(reason) => Decoded::failed(whole, format!("schema {}: {reason}", frame.id)),
        };
        Ok(Decoded { schema: Some(frame.id), ..decoded })
    }

    fn by_local_message(&self, name: &str, frame: Option<Frame>, whole: &Bytes) -> Decoded {
        // No field has the number zero, so a bare message never looks like a frame.
        let body = frame.map_or(Ok(&whole[..]), |frame| Ok(framing::message_indexes(frame)?.1));
        let text = body.and_then(|body| {
            let message = self.local_messages.get_message_by_name(name);
            protobuf::to_json(message.ok_or("no such message")?, body)
        });
        match text {
            Ok(text) => Decoded::new(Content::Json(text), "protobuf"),
            Err(reason) => Decoded::failed(whole, format!("{name}: {reason}")),
        }
    }
}

fn no_such_message(name: &str, pool: &DescriptorPool) -> Failure {
    let known: Vec<_> = pool.all_messages().collect();
    let by_short_name = known.iter().find(|message| message.name() == name);
    let names = known.iter().map(|message| message.full_name());
    let meant = by_short_name.map(|message| message.full_name()).or_else(|| nearest(name, names));
    Failure::usage(format!("no Protobuf file defines the message {name}")).then(match meant {
        Some(meant) => format!("Did you mean {meant}?"),
        None => "Name its file with --proto, or with proto_files in the config.".to_owned(),
    })
}

fn inflate(method: &str, decoder: impl Read) -> Result<Bytes, String> {
    let mut inflated = Vec::new();
    match decoder.take(MAX_DECODED_BYTES as u64 + 1).read_to_end(&mut inflated) {
        Ok(..=MAX_DECODED_BYTES) => Ok(inflated.into()),
        Ok(_) => Err(format!("{method}: {}", too_large())),
        Err(error) => Err(format!("broken {method}: {error}")),
    }
}

fn too_large() -> String {
    format!("it would grow beyond {}", human::bytes(MAX_DECODED_BYTES as u64))
}

fn as_text(bytes: &Bytes) -> Decoded {
    match str::from_utf8(bytes) {
        Ok(text) => Decoded::new(Content::Text(text.to_owned()), "text"),
        Err(error) => Decoded::failed(bytes, format!("not UTF-8 at byte {}", error.valid_up_to())),
    }
}

/// Broken JSON stays text, which shows the fault better than hex does.
fn as_json(bytes: &Bytes) -> Decoded {
    let decoded = as_text(bytes);
    let Content::Text(text) = decoded.content else { return decoded };
    match json::check(&text) {
        Ok(()) => Decoded::new(Content::Json(text), "json"),
        Err(problem) => Decoded::new(Content::Text(text), "text").flagged(problem),
    }
}

/// Only objects and arrays count as JSON, so that the texts `null` and `007` stay what they are.
fn detect(bytes: &Bytes, part: Part) -> Decoded {
    let mut marks = bytes.iter().filter(|byte| !byte.is_ascii_whitespace());
    let decoded = match (marks.next(), marks.next(), part) {
        (Some(b'{'), _, Part::Value) | (Some(b'['), Some(b'{' | b'[' | b'"'), Part::Value) => {
            as_json(bytes)
        }
        // Log lines start with a bracket too, and keys such as `{tenant}:7` with a brace.
        (Some(b'{' | b'['), ..) => match as_json(bytes) {
            json if json.problem.is_none() => json,
            _ => as_text(bytes),
        },
        _ if bytes.contains(&0) => Decoded::failed(bytes, "binary data of no known format"),
        _ => as_text(bytes),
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
