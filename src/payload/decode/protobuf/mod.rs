//! Compiles the Protobuf schemas that come from a registry, and finds a record's message in one.

mod built_in;
mod patch;
mod to_json;

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver};

use super::framing::{Frame, MessageRef, protobuf_message};
use crate::model::SchemaSource;

pub use self::built_in::built_in_file;
pub use self::patch::patch;
pub use self::to_json::to_json;

const ROOT: &str = "registry-schema.proto";

pub struct Schema {
    file: FileDescriptor,
    /// The full names of the messages that the compiler made up for `map<>` fields.
    map_entries: HashSet<String>,
}

struct SchemaFiles(HashMap<String, String>);

impl FileResolver for SchemaFiles {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let Some(text) = self.0.get(name) else { return built_in_file(name) };
        // The registry's protocol carries a file as source or as its descriptor in base64.
        let Ok(encoded) = BASE64_STANDARD.decode(text) else {
            return File::from_source(name, text);
        };
        let file = FileDescriptorProto::decode(&encoded[..]).map_err(protox::Error::new)?;
        let named = FileDescriptorProto { name: Some(name.to_owned()), ..file };
        Ok(File::from_file_descriptor_proto(named))
    }
}

pub fn compile(source: &SchemaSource) -> Result<Schema, String> {
    let files = source.references.iter().cloned().chain([(ROOT.to_owned(), source.text.clone())]);
    let mut compiler = protox::Compiler::with_file_resolver(SchemaFiles(files.collect()));
    compiler.open_file(ROOT).map_err(|error| error.to_string())?;
    let file = compiler.descriptor_pool().get_file_by_name(ROOT).ok_or("it is empty")?;
    // A schema that came from a descriptor spells its maps' entries out.
    let words = source.text.split(|it: char| !it.is_alphanumeric() && it != '_');
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let declared: HashSet<_> =
        words.windows(2).filter(|pair| pair[0] == "message").map(|pair| pair[1]).collect();
    let is_text = BASE64_STANDARD.decode(&source.text).is_err();
    let map_entries = messages(&file)
        .filter(|it| is_text && it.is_map_entry() && !declared.contains(it.name()))
        .map(|message| message.full_name().to_owned())
        .collect();
    Ok(Schema { file, map_entries })
}

fn messages(file: &FileDescriptor) -> impl Iterator<Item = MessageDescriptor> {
    file.parent_pool().all_messages().filter(move |message| message.parent_file() == *file)
}

impl Schema {
    pub fn to_json(&self, frame: Frame) -> Result<String, String> {
        let (message, body) = self.message(frame)?;
        to_json(message, body)
    }

    /// The message that a frame holds, and its own bytes.
    pub fn message<'f>(&self, frame: Frame<'f>) -> Result<(MessageDescriptor, &'f [u8]), String> {
        let (which, body) = protobuf_message(frame)?;
        Ok((self.find(which)?, body))
    }

    fn find(&self, which: MessageRef) -> Result<MessageDescriptor, String> {
        match which {
            // Java counts the messages that the text declares, and other clients all of them.
            MessageRef::Indexes(path) => (self.at(&path, &self.map_entries))
                .or_else(|| self.at(&path, &HashSet::new()))
                .ok_or_else(|| format!("it has no message at the indexes {path:?}")),
            MessageRef::Sorted(index) => {
                let mut all = Vec::from_iter(messages(&self.file));
                all.sort_by(|a, b| a.full_name().cmp(b.full_name()));
                let found =
                    usize::try_from(index).ok().and_then(|index| all.into_iter().nth(index));
                found.ok_or_else(|| format!("it has no message at the index {index}"))
            }
            MessageRef::Name(name) => {
                let name = String::from_utf8_lossy(name);
                let own = name.rsplit(['.', '$']).next().unwrap_or_default();
                let found =
                    self.file.messages().chain(messages(&self.file)).find(|it| it.name() == own);
                found
                    .ok_or_else(|| "it has no message of the name that the record gives".to_owned())
            }
            MessageRef::Unspecified => (self.file.messages().next())
                .filter(|_| self.file.messages().len() == 1)
                .ok_or_else(|| "the record does not say which of its messages it is".to_owned()),
        }
    }

    fn at(&self, path: &[usize], uncounted: &HashSet<String>) -> Option<MessageDescriptor> {
        let (first, nested) = path.split_first()?;
        nested.iter().try_fold(self.file.messages().nth(*first)?, |message, index| {
            message.child_messages().filter(|it| !uncounted.contains(it.full_name())).nth(*index)
        })
    }
}
