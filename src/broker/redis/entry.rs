//! An entry is a list of fields, and a record is a key, a value and headers.
//!
//! An entry with a value field is a record already: `key` is its key, and other fields are headers.
//! Any other becomes a JSON object, with a header that has it taken apart again when it is written.

use std::fmt;

use bytes::Bytes;
use redis::Value;
use serde::de::{MapAccess, Visitor};
use serde::{Deserializer, Serializer};

use super::adapter::whole_stream;
use super::config::RedisConfig;
use super::id::Id;
use super::reply;
use crate::broker::Outgoing;
use crate::model::{Header, Name, Record};

/// The headers that are added to an entry of a stream that the config names as a dead-letter
/// stream.
pub const SOURCE_HEADER: &str = "redis:source";
pub const ERROR_HEADER: &str = "redis:error";

const KEY: &str = "key";
const IS_FIELDS: &str = "redis:fields";
/// The prefix of weir's provenance fields, which are no part of the payload.
const OWN_PREFIX: &[u8] = b"weir-";

type Field = (Bytes, Bytes);

pub fn record(settings: &RedisConfig, stream: &Name, entry: Value) -> Option<Record> {
    let id: Id = reply::id(&entry)?;
    let fields = reply::pairs(reply::items(entry).pop()?);
    let mut fields: Vec<Field> =
        fields.map(|(name, it)| (reply::bytes(name), reply::bytes(it))).collect();
    let mut added: Vec<(&'static str, Bytes)> = vec![];
    if let Some(origin) = settings.dead_letters.get(stream) {
        added.push((SOURCE_HEADER, Bytes::copy_from_slice(origin.from.as_bytes())));
        let error = take(&mut fields, origin.error_field.as_deref().unwrap_or("error"));
        added.extend(error.map(|error| (ERROR_HEADER, error)));
    }
    let (key, value) = match take(&mut fields, &settings.value_field) {
        Some(value) => (take(&mut fields, KEY), value),
        None => {
            added.push((IS_FIELDS, Bytes::new()));
            (None, take_object(&mut fields))
        }
    };
    let added = added.into_iter().map(|(name, value)| (Bytes::from(name), value));
    Some(Record {
        stream: stream.clone(),
        partition: whole_stream(),
        position: id.position(),
        time: id.time(),
        key,
        value: Some(value),
        headers: fields
            .into_iter()
            .chain(added)
            .map(|(name, it)| Header { name, value: Some(it) })
            .collect(),
    })
}

fn take(fields: &mut Vec<Field>, name: &str) -> Option<Bytes> {
    Some(fields.remove(fields.iter().position(|(own, _)| own == name)?).1)
}

/// Takes the fields that are text, as a JSON object.
fn take_object(fields: &mut Vec<Field>) -> Bytes {
    let is_text = |(name, value): &mut Field| {
        !name.starts_with(OWN_PREFIX)
            && str::from_utf8(name).is_ok()
            && str::from_utf8(value).is_ok()
    };
    let texts: Vec<_> = fields.extract_if(.., is_text).collect();
    let pairs =
        texts.iter().map(|(name, it)| (String::from_utf8_lossy(name), String::from_utf8_lossy(it)));
    let mut json = vec![];
    // Writing text to memory cannot fail.
    let _ = serde_json::Serializer::new(&mut json).collect_map(pairs);
    json.into()
}

/// The fields of the entry for a record. There is at least one, as XADD requires.
pub fn fields(settings: &RedisConfig, record: Outgoing) -> Vec<Field> {
    let is_fields = record.headers.iter().any(|header| header.name == IS_FIELDS);
    let object =
        record.value.as_ref().filter(|_| is_fields).and_then(|json| {
            serde_json::Deserializer::from_slice(json).deserialize_map(Pairs).ok()
        });
    let mut fields = object.unwrap_or_else(|| {
        let value = (Bytes::from(settings.value_field.clone()), record.value.unwrap_or_default());
        record.key.map(|key| (Bytes::from(KEY), key)).into_iter().chain([value]).collect()
    });
    let headers = record.headers.into_iter().filter(|header| header.name != IS_FIELDS);
    fields.extend(headers.map(|header| (header.name, header.value.unwrap_or_default())));
    if fields.is_empty() {
        fields.push((settings.value_field.clone().into(), Bytes::new()));
    }
    fields
}

/// Reads a JSON object as a list, since a map would drop a name that comes twice.
struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Vec<Field>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of texts")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<Field>, A::Error> {
        let pairs = std::iter::from_fn(|| map.next_entry::<String, String>().transpose());
        pairs.map(|pair| pair.map(|(name, value)| (name.into(), value.into()))).collect()
    }
}
