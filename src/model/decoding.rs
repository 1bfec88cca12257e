//! How records are to be decoded, and the schemas that decode them.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Failure, Name};

/// What the user says that a key or value holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Encoding {
    #[default]
    Auto,
    Json,
    Text,
    Bytes,
    Gzip,
    /// Avro, Protobuf or JSON Schema, as the schema that the record names says.
    Registry,
    /// A big-endian integer of four bytes.
    Int,
    /// A big-endian integer of eight bytes.
    Long,
    Uuid,
    Msgpack,
    Cbor,
    /// The Protobuf message of this full name, defined in local files.
    #[strum(to_string = "protobuf:{0}")]
    Protobuf(String),
}

impl Encoding {
    /// The encodings that need no further setting.
    pub const PLAIN: [Self; 11] = [
        Self::Auto,
        Self::Json,
        Self::Text,
        Self::Bytes,
        Self::Gzip,
        Self::Registry,
        Self::Int,
        Self::Long,
        Self::Uuid,
        Self::Msgpack,
        Self::Cbor,
    ];
}

impl FromStr for Encoding {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        if let Some(message) = text.strip_prefix("protobuf:").filter(|name| !name.is_empty()) {
            return Ok(Self::Protobuf(message.to_owned()));
        }
        Self::PLAIN.into_iter().find(|encoding| encoding.to_string() == text).ok_or_else(|| {
            Failure::usage(format!("`{text}` is not a format")).then(
                "Use auto, json, text, bytes, gzip, int, long, uuid, msgpack, cbor, registry \
                 (Avro, Protobuf or JSON Schema) or protobuf:MESSAGE.",
            )
        })
    }
}

/// How to decode one stream. What is not set is left to the next source of settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decoding {
    pub key: Option<Encoding>,
    pub value: Option<Encoding>,
    /// `.proto` sources and descriptor sets.
    pub proto_files: Vec<PathBuf>,
    /// Where the imports of `proto_files` are looked for.
    pub proto_paths: Vec<PathBuf>,
}

impl Decoding {
    pub fn or(self, fallback: &Self) -> Self {
        Self {
            key: self.key.or_else(|| fallback.key.clone()),
            value: self.value.or_else(|| fallback.value.clone()),
            proto_files: [&self.proto_files[..], &fallback.proto_files].concat(),
            proto_paths: [&self.proto_paths[..], &fallback.proto_paths].concat(),
        }
    }
}

/// How a record names its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
    /// A schema version in AWS Glue.
    Glue(u128),
    /// Apicurio numbers each version of a schema, and apart from that each distinct text.
    ApicurioGlobal(u64),
    ApicurioContent(u64),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::ApicurioGlobal(number) | Self::ApicurioContent(number) => number.fmt(f),
            Self::Guid(guid) | Self::Glue(guid) => Uuid::from_u128(*guid).fmt(f),
        }
    }
}

/// A schema that a record needs, with what a registry must know to find the right one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WantedSchema {
    pub id: SchemaId,
    /// The stream that the record was first written to, if that is known.
    pub stream: Option<Name>,
    pub is_key: bool,
    /// Whether the registry must list the schema for the stream's keys, as the key may be a long.
    pub needs_proof: bool,
}

impl WantedSchema {
    pub fn new(id: SchemaId, stream: &str) -> Self {
        // A dead letter's headers can name a stream of any length.
        const MAX_NAME_BYTES: usize = 255;
        let is_usable = (1..=MAX_NAME_BYTES).contains(&stream.len());
        Self { stream: is_usable.then(|| stream.into()), ..id.into() }
    }

    /// The subject that serializers use unless they are told otherwise.
    pub fn subject(&self) -> Option<String> {
        let part = if self.is_key { "key" } else { "value" };
        Some(format!("{}-{part}", self.stream.as_ref()?))
    }
}

impl From<SchemaId> for WantedSchema {
    fn from(id: SchemaId) -> Self {
        Self { id, stream: None, is_key: false, needs_proof: false }
    }
}

impl fmt::Display for WantedSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaLanguage {
    Avro,
    Protobuf,
    Json,
}

/// A schema as a registry holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaSource {
    pub language: SchemaLanguage,
    pub text: String,
    /// The name and text of each schema that it refers to, with dependencies first.
    pub references: Vec<(String, String)>,
}

/// Where a producer says why it gave up on a record. Each is a header's name or, if it starts with
/// a dot, a [`FieldPath`](super::FieldPath).
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FailureFields {
    pub name: String,
    pub stream: Option<String>,
    pub partition: Option<String>,
    pub offset: Option<String>,
    pub consumer: Option<String>,
    pub error: Option<String>,
    pub message: Option<String>,
    pub stack_trace: Option<String>,
    pub attempts: Option<String>,
    /// Where an envelope has the value and the key of the record that failed. These are always paths.
    pub payload: Option<String>,
    pub key: Option<String>,
}

impl FailureFields {
    /// What is given as a path, or has to be one.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        let Self {
            stream, partition, offset, consumer, error, message, stack_trace, attempts, ..
        } = self;
        let facts = [stream, partition, offset, consumer, error, message, stack_trace, attempts];
        let facts = facts.into_iter().flatten().filter(|it| it.starts_with('.'));
        facts.chain(&self.payload).chain(&self.key)
    }
}
