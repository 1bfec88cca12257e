//! Protobuf messages as JSON, and the compiling of schemas that come from a registry.

use std::collections::HashMap;
use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost::encoding::decode_varint;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor, SerializeOptions};
use protox::file::{File, FileResolver, GoogleFileResolver};

use crate::model::SchemaSource;
use crate::payload::{MAX_DECODED_BYTES, json};

const ROOT: &str = "registry-schema.proto";

/// Imports that registries have built in, and so list under no schema's references.
const BUILT_IN: &[(&[&str], &str)] = &[
    (
        &["confluent/meta.proto"],
        r#"package confluent; import "google/protobuf/descriptor.proto";
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        message Meta {
            string doc = 1; map<string, string> params = 2; repeated string tags = 3;
            repeated Rule rules = 4;
        }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        &["confluent/type/decimal.proto", "confluent/types/decimal.proto"],
        "package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        &["google/type/date.proto"],
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (&["google/type/decimal.proto"], "package google.type; message Decimal { string value = 1; }"),
    (
        &["google/type/latlng.proto"],
        "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
    ),
    (
        &["google/type/money.proto"],
        "package google.type;
        message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        &["google/type/timeofday.proto"],
        "package google.type;
        message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

struct Sources(HashMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let Some(text) = self.0.get(name) else {
            return match BUILT_IN.iter().find(|(names, _)| names.contains(&name)) {
                Some((_, text)) => File::from_source(name, &format!("syntax = 'proto3'; {text}")),
                None => GoogleFileResolver::new().open_file(name),
            };
        };
        // The registry's protocol carries a file as source or as its descriptor in base64.
        let Ok(encoded) = BASE64_STANDARD.decode(text) else {
            return File::from_source(name, text);
        };
        let file = FileDescriptorProto::decode(&encoded[..]).map_err(protox::Error::new)?;
        let named = FileDescriptorProto { name: Some(name.to_owned()), ..file };
        Ok(File::from_file_descriptor_proto(named))
    }
}

pub fn compile(source: &SchemaSource) -> Result<FileDescriptor, String> {
    let files = source.references.iter().cloned().chain([(ROOT.to_owned(), source.text.clone())]);
    let mut compiler = protox::Compiler::with_file_resolver(Sources(files.collect()));
    compiler.open_file(ROOT).map_err(|error| error.to_string())?;
    compiler.descriptor_pool().get_file_by_name(ROOT).ok_or_else(|| "it is empty".to_owned())
}

/// The message that a frame's indexes lead to.
pub fn find(file: &FileDescriptor, path: &[usize]) -> Result<MessageDescriptor, String> {
    let found = path.split_first().and_then(|(first, nested)| {
        let outermost = file.messages().nth(*first)?;
        nested.iter().try_fold(outermost, |message, index| message.child_messages().nth(*index))
    });
    found.ok_or_else(|| format!("it has no message at the indexes {path:?}"))
}

/// Glue puts an index in front, into all of the file's messages in the order of their full names.
pub fn of_glue(file: &FileDescriptor, mut body: &[u8]) -> Result<String, String> {
    let index = decode_varint(&mut body).map_err(|_| "its Protobuf message index is broken")?;
    let all = file.parent_pool().all_messages();
    let mut messages: Vec<_> = all.filter(|message| message.parent_file() == *file).collect();
    messages.sort_by(|a, b| a.full_name().cmp(b.full_name()));
    let found = usize::try_from(index).ok().and_then(|index| messages.into_iter().nth(index));
    to_json(found.ok_or_else(|| format!("it has no message at the index {index}"))?, body)
}

pub fn to_json(descriptor: MessageDescriptor, body: &[u8]) -> Result<String, String> {
    const OPTIONS: SerializeOptions = SerializeOptions::new()
        .stringify_64_bit_integers(false)
        .use_proto_field_name(true)
        .skip_default_fields(false);
    let message = DynamicMessage::decode(descriptor, body).map_err(|error| error.to_string())?;
    if message.fields().next().is_none() && message.unknown_fields().next().is_some() {
        return Err("none of its fields belong to this message".to_owned());
    }
    let mut out = Bounded(Vec::new());
    message
        .serialize_with_options(&mut serde_json::Serializer::new(&mut out), &OPTIONS)
        .map_err(|error| error.to_string())?;
    let text = String::from_utf8(out.0).map_err(|error| error.to_string())?;
    match json::nests_too_deep(text.as_bytes()) {
        true => Err("it is nested too deeply".to_owned()),
        false => Ok(text),
    }
}

/// Two bytes of an empty message can stand for any number of default fields.
struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.len() + bytes.len() {
            ..=MAX_DECODED_BYTES => self.0.write(bytes),
            _ => Err(io::Error::other(super::too_large())),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
