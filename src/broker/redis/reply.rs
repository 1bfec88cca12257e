//! Takes Redis's answers apart. Fields are found by name, since each version adds some.

use std::collections::HashMap;

use bytes::Bytes;
use redis::Value;

use super::id::Id;

pub fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        _ => vec![],
    }
}

pub fn bytes(value: Value) -> Bytes {
    match value {
        Value::BulkString(bytes) => bytes.into(),
        _ => Bytes::new(),
    }
}

/// The value as text, if it is a string in UTF-8.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::BulkString(bytes) => String::from_utf8(bytes.clone()).ok(),
        Value::SimpleString(text) => Some(text.clone()),
        _ => None,
    }
}

/// The value as a number, unless it is negative, as Redis's own lag can be.
pub fn number(value: &Value) -> Option<u64> {
    match value {
        Value::Int(number) => (*number).try_into().ok(),
        _ => None,
    }
}

/// The id of an entry, or of anything else that starts with an id.
pub fn id(value: &Value) -> Option<Id> {
    match value {
        Value::Array(items) => id(items.first()?),
        value => Id::parse(&text(value)?),
    }
}

/// About how many bytes the value took on the wire.
pub fn size(value: &Value) -> u64 {
    const FRAMING: u64 = 8;
    FRAMING
        + match value {
            Value::Array(items) => items.iter().map(size).sum(),
            Value::BulkString(bytes) => bytes.len() as u64,
            _ => 0,
        }
}

pub fn pairs(value: Value) -> impl Iterator<Item = (Value, Value)> {
    let mut items = items(value).into_iter();
    std::iter::from_fn(move || Some((items.next()?, items.next()?)))
}

pub struct Fields(HashMap<String, Value>);

impl Fields {
    pub fn of(value: Value) -> Self {
        Self(pairs(value).filter_map(|(name, value)| Some((text(&name)?, value))).collect())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        text(self.0.get(name)?)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        number(self.0.get(name)?)
    }

    pub fn size(&self, name: &str) -> u64 {
        self.0.get(name).map_or(0, size)
    }

    pub fn id(&self, name: &str) -> Option<Id> {
        id(self.0.get(name)?)
    }
}

/// A field of an answer to INFO.
pub fn info_field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}
