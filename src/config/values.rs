//! Values as they are written in the config. Each checks itself, so that an error has a line.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::units::parse_duration;
use crate::model::Failure;

pub type ValueTable = BTreeMap<Spanned<String>, Value>;

/// Any TOML value. Unlike the library's own, it remembers where each key is.
pub enum Value {
    Text(String),
    /// A number or a boolean.
    Bare(String),
    List(Vec<String>),
    Table(ValueTable),
}

impl Value {
    fn scalar(self) -> Option<String> {
        match self {
            Self::Text(text) | Self::Bare(text) => Some(text),
            Self::List(_) | Self::Table(_) => None,
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes, or a smaller number")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bare(flag.to_string()))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Bare(number.to_string()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Bare(number.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Value::Table)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Period(pub Duration);

impl TryFrom<Value> for Period {
    type Error = Failure;

    fn try_from(value: Value) -> Result<Self, Failure> {
        let text = value.scalar().ok_or(Failure::usage("write one duration, like \"30s\""))?;
        parse_duration(&text).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Count(pub u64);

impl TryFrom<Value> for Count {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let count = value.scalar().and_then(|text| text.parse().ok());
        count.filter(|count| *count > 0).map(Self).ok_or("write a whole number above zero")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Size(pub u64);

impl TryFrom<Value> for Size {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let size = value.scalar().and_then(|text| text.trim().parse::<ByteSize>().ok());
        let bytes = size.map(|size| size.as_u64()).filter(|bytes| *bytes > 0);
        bytes.map(Self).ok_or("write a size above zero, like 500000 or \"4MiB\"")
    }
}
