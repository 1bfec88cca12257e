//! Turns the bytes of a key or value into JSON or text, or says why it cannot.

mod avro;
mod avro_patch;
mod avro_pick;
mod avro_scalar;
mod avro_schema;
mod debezium;
mod decimal;
mod decoded;
mod encode;
mod framing;
mod part;
mod protobuf;
mod scalar;
mod schemaless;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashMap;
use std::io::Read;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use prost_reflect::DescriptorPool;

use self::framing::Frame;
use self::text::{as_json, as_text};
use super::dead_letter::Conventions;
use super::json;
use super::limits::{MAX_DECODED_BYTES, too_large};
use super::need::Need;
use crate::model::{
    Encoding, Failure, Received, Record, SchemaId, SchemaLanguage, SchemaSource, WantedSchema,
};
use crate::text::nearest;

pub use self::debezium::Change;
pub use self::decoded::{Content, Decoded};
pub(super) use self::encode::{Edited, printed_bytes};
pub(super) use self::framing::names_schema_of;
pub use self::framing::{is_schema_header, names_schema};
pub(super) use self::part::Part;
pub use self::protobuf::built_in_file;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b, 0x08];

/// Past this many, failures are forgotten: binary data that looks framed names ever new schemas.
const MAX_SCHEMAS: usize = 1000;

/// The caller is to fetch this schema, hand it to [`Decoder::learn`] and try again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingSchema(pub WantedSchema);

#[derive(Clone, Debug, Default)]
pub struct Encodings {
    pub key: Encoding,
    pub value: Encoding,
}

impl Encodings {
    fn of(&self, part: Part) -> &Encoding {
        if part == Part::Key { &self.key } else { &self.value }
    }

    /// The same as [`Decoder::is_stored_plainly`], for a record that has not been copied yet.
    pub(super) fn is_received_plainly(&self, record: &Received, part: Part) -> bool {
        let bytes = if part == Part::Key { record.key } else { record.value };
        let names = framing::schema_header_names(part);
        let has_schema_header = || record.headers.iter().any(|(name, _)| names.contains(name));
        is_plain(self.of(part), bytes, has_schema_header)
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
    let bytes = bytes.unwrap_or_default();
    let is_plain_text = || !bytes.starts_with(&GZIP_MAGIC[..1]) && !text::may_be_rewritten(bytes);
    match encoding {
        Encoding::Bytes => true,
        Encoding::Json | Encoding::Text => is_plain_text(),
        Encoding::Auto => {
            is_plain_text()
                && !matches!(bytes, [1 | 3, ..] | [b'"', b'{' | b'[', ..])
                && !bytes.starts_with(schemaless::CBOR_MAGIC)
                && !debezium::may_be_wrapped(bytes)
                && !has_schema_header()
        }
        _ => false,
    }
}

enum Schema {
    Avro(avro::Reader),
    Protobuf(protobuf::Schema),
    Json,
}

/// Decodes the records of one stream.
#[derive(Default)]
pub struct Decoder {
    pub encodings: Encodings,
    local_messages: DescriptorPool,
    schemas: HashMap<SchemaId, Result<Schema, String>>,
    /// The frameworks' conventions, which name the stream that a dead letter came from.
    conventions: Conventions,
    /// Whether a schema is known to be for this stream's keys, or why not.
    proofs: HashMap<SchemaId, Result<(), String>>,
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
        Ok(Self { encodings, local_messages, ..Self::default() })
    }

    /// Takes a schema, or the reason why it could not be fetched, which its records will then show.
    pub fn learn(
        &mut self,
        wanted: impl Into<WantedSchema>,
        source: Result<&SchemaSource, String>,
    ) {
        let WantedSchema { id, stream, needs_proof, .. } = wanted.into();
        if self.schemas.len().max(self.proofs.len()) >= MAX_SCHEMAS {
            self.forget_failures();
        }
        // A schema that was not asked for on behalf of a stream is taken on trust.
        if needs_proof || stream.is_none() {
            self.proofs.insert(id, source.clone().map(drop));
        }
        if needs_proof && source.is_err() {
            return;
        }
        let schema = source.and_then(|source| {
            let parsed = match source.language {
                SchemaLanguage::Avro => avro::Reader::parse(source).map(Schema::Avro),
                SchemaLanguage::Protobuf => protobuf::compile(source).map(Schema::Protobuf),
                SchemaLanguage::Json => Ok(Schema::Json),
            };
            parsed.map_err(|error| format!("it is not a valid schema: {error}"))
        });
        self.schemas.insert(id, schema);
    }

    /// Asks again for the schemas that could not be fetched.
    pub fn forget_failures(&mut self) {
        self.schemas.retain(|_, schema| schema.is_ok());
        self.proofs.retain(|_, proof| proof.is_ok());
    }

    /// Whether decoding would leave the bytes as they are, so that they can be searched as stored.
    pub(super) fn is_stored_plainly(&self, record: &Record, part: Part) -> bool {
        let names = framing::schema_header_names(part);
        let has_schema_header = || record.headers.iter().any(|it| names.contains(&&it.name[..]));
        is_plain(self.encodings.of(part), part.of(record).map(|bytes| &**bytes), has_schema_header)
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

    /// The JSON of the needed fields of an Avro value, where [`Self::decode`] would give the same
    /// fields and no problem.
    pub(super) fn pick_value(&self, record: &Record, need: &Need) -> Option<String> {
        let is_by_schema = matches!(self.encodings.value, Encoding::Auto | Encoding::Registry);
        let bytes = record
            .value
            .as_ref()
            .filter(|it| is_by_schema && !self.schemas.is_empty() && !it.starts_with(GZIP_MAGIC))?;
        let frame = framing::frame(record, Part::Value, bytes)?;
        let may_be_json =
            matches!(frame.body, [b'{' | 0xef, ..]) && text::json_body(frame.body).is_ok();
        if frame.is_deflated || may_be_json || text::json_after_zero(bytes, Part::Value).is_some() {
            return None;
        }
        let Ok(Schema::Avro(reader)) = self.schemas.get(&frame.id)? else { return None };
        reader.pick(frame, need)
    }

    pub(super) fn decode(&self, record: &Record, part: Part) -> Result<Decoded, MissingSchema> {
        let Some(stored) = part.of(record) else {
            return Ok(Decoded::new(Content::Null, "null"));
        };
        let encoding = self.encodings.of(part);
        let gzipped = match encoding {
            Encoding::Gzip => true,
            Encoding::Bytes | Encoding::Int | Encoding::Long | Encoding::Uuid => false,
            _ => stored.starts_with(GZIP_MAGIC),
        };
        let bytes = match gzipped.then(|| inflate("gzip", MultiGzDecoder::new(&stored[..]))) {
            Some(Ok(inflated)) => inflated,
            Some(Err(problem)) => return Ok(Decoded::failed(stored, problem)),
            None => stored.clone(),
        };
        let frame = || framing::frame(record, part, &bytes);
        let decoded = match encoding {
            Encoding::Bytes => Decoded::new(Content::Bytes(bytes.clone()), "bytes"),
            Encoding::Text => as_text(&bytes),
            Encoding::Json => as_json(&bytes),
            Encoding::Int => scalar::int(&bytes),
            Encoding::Long => scalar::long(&bytes),
            Encoding::Uuid => scalar::uuid(&bytes),
            Encoding::Msgpack => schemaless::msgpack(&bytes),
            Encoding::Cbor => schemaless::cbor(&bytes),
            Encoding::Protobuf(name) => self.by_local_message(name, frame(), &bytes),
            Encoding::Registry => match frame() {
                Some(frame) => self.by_schema(record, part, frame, &bytes)?,
                None => as_text(&bytes).flagged("it names no schema, by prefix or by header"),
            },
            Encoding::Auto | Encoding::Gzip => self.detect(record, part, &bytes)?,
        };
        Ok(Decoded { gzipped, ..decoded })
    }

    fn detect(&self, record: &Record, part: Part, bytes: &Bytes) -> Result<Decoded, MissingSchema> {
        if let Some(json) = text::json_after_zero(bytes, part) {
            return Ok(json);
        }
        let frame = framing::frame(record, part, bytes);
        let Some(frame) = frame.filter(|it| part == Part::Value || !it.is_unlikely_key(bytes))
        else {
            let is_cbor = bytes.starts_with(schemaless::CBOR_MAGIC);
            return Ok(if is_cbor { schemaless::cbor(bytes) } else { text::detect(bytes, part) });
        };

        if part == Part::Value || !frame.may_be_a_long() {
            return self.by_schema(record, part, frame, bytes);
        }
        let decoded = match self.proofs.get(&frame.id) {
            None => {
                let wanted = self.wanted_schema(record, part, frame.id);
                return Err(MissingSchema(WantedSchema { needs_proof: true, ..wanted }));
            }
            Some(Ok(())) => self.by_schema(record, part, frame, bytes)?,
            Some(Err(reason)) => Decoded::failed(bytes, format!("schema {}: {reason}", frame.id)),
        };
        let advised = |problem| format!("{problem}; if it is a long, set the key format to long");
        Ok(Decoded { problem: decoded.problem.clone().map(advised), ..decoded })
    }

    /// A dead letter has the bytes of the record that failed, so its subject is its origin's.
    fn wanted_schema(&self, record: &Record, part: Part, id: SchemaId) -> WantedSchema {
        let origin = self.conventions.explain_headers(record).and_then(|letter| letter.stream);
        let wanted = WantedSchema::new(id, origin.as_deref().unwrap_or(&record.stream));
        WantedSchema { is_key: part == Part::Key, ..wanted }
    }

    fn by_schema(
        &self,
        record: &Record,
        part: Part,
        frame: Frame,
        whole: &Bytes,
    ) -> Result<Decoded, MissingSchema> {
        let missing = || MissingSchema(self.wanted_schema(record, part, frame.id));
        let inflated = frame.is_deflated.then(|| inflate("zlib", ZlibDecoder::new(frame.body)));
        let frame = match &inflated {
            Some(Ok(body)) => Frame { body, ..frame },
            Some(Err(problem)) => return Ok(Decoded::failed(whole, problem)),
            None => frame,
        };
        let json_body = || text::json_body(frame.body);
        // JSON describes itself, so it stays readable without the registry.
        let is_object = frame.body.starts_with(b"{") || frame.body.starts_with(b"\xef\xbb\xbf{");
        let (format, json) = match is_object.then(json_body) {
            Some(Ok(text)) => ("json-schema", Ok(text)),
            _ => match self.schemas.get(&frame.id).ok_or_else(missing)? {
                Ok(Schema::Avro(reader)) => ("avro", reader.to_json(frame)),
                Ok(Schema::Protobuf(schema)) => ("protobuf", schema.to_json(frame)),
                Ok(Schema::Json) => ("json-schema", json_body()),
                Err(reason) => ("bytes", Err(reason.clone())),
            },
        };
        let json = json.map_err(|reason| format!("schema {}: {reason}", frame.id));
        let decoded = Decoded::json_or_failed(whole, format, json);
        Ok(Decoded { schema: Some(frame.id), ..decoded })
    }

    fn by_local_message(&self, name: &str, frame: Option<Frame>, whole: &Bytes) -> Decoded {
        // No field has the number zero, so a bare message never looks like a frame.
        let body = frame.map_or(Ok(&whole[..]), |frame| Ok(framing::protobuf_message(frame)?.1));
        let text = body.and_then(|body| {
            let message = self.local_messages.get_message_by_name(name);
            protobuf::to_json(message.ok_or("no such message")?, body)
        });
        Decoded::json_or_failed(
            whole,
            "protobuf",
            text.map_err(|reason| format!("{name}: {reason}")),
        )
    }
}

fn no_such_message(name: &str, pool: &DescriptorPool) -> Failure {
    let known: Vec<_> = pool.all_messages().collect();
    let by_short_name = known.iter().find(|message| message.name() == name);
    let names = known.iter().map(|message| message.full_name());
    let meant = by_short_name.map(|message| message.full_name()).or_else(|| nearest(name, names));
    Failure::usage(format!("no Protobuf file defines the message {name}")).then(match meant {
        Some(meant) => format!("Did you mean {meant}?"),
        None => "Add its file to the Protobuf files (proto_files in the config).".to_owned(),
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
