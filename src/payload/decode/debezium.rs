//! Debezium's change events: a row before and after.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use num_bigint::BigInt;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Content, Decoded, decimal};
use crate::payload::json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// `insert`, `update`, `delete`, `snapshot` or `truncate`.
    pub operation: &'static str,
    pub table: Option<String>,
    pub columns: Vec<Column>,
}

/// A column's values, as JSON that is safe for a terminal. `None` where the event has no such row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Decoded {
    /// The change that this describes, if it is a Debezium envelope in any format.
    pub fn change(&self) -> Option<Change> {
        let Content::Json(text) = &self.content else { return None };
        let envelope = Members::of(text)?;
        let operation = operation(&envelope)?;
        let source: Value = serde_json::from_str(envelope.get("source")?).ok()?;
        let table = source["table"].as_str().or(source["collection"].as_str()).map(|table| {
            let owner = source["schema"].as_str().or(source["db"].as_str());
            owner.map_or_else(|| table.to_owned(), |owner| format!("{owner}.{table}"))
        });
        let row = |side| envelope.get(side).and_then(Members::of).unwrap_or_default();
        let (before, after) = (row("before"), row("after"));
        let cell = |row: &Members, name: &str| {
            let mut line = String::new();
            json::push_line(&mut line, row.get(name)?);
            Some(line)
        };
        let dropped = before.0.iter().filter(|(name, _)| after.get(name).is_none());
        let columns = after.0.iter().chain(dropped).map(|(name, _)| Column {
            name: name.clone(),
            before: cell(&before, name),
            after: cell(&after, name),
        });
        Some(Change { operation, table, columns: columns.collect() })
    }
}

fn operation(envelope: &Members) -> Option<&'static str> {
    envelope.get("before").or(envelope.get("after"))?;
    match envelope.get("op")? {
        r#""c""# => Some("insert"),
        r#""u""# => Some("update"),
        r#""d""# => Some("delete"),
        r#""r""# => Some("snapshot"),
        r#""t""# => Some("truncate"),
        _ => None,
    }
}

/// Connect's JSON converter puts a schema in front of every key and value.
pub fn may_be_wrapped(json: &[u8]) -> bool {
    json.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\"schema\""))
}

/// A change event or its key without that schema, and with its decimals as numbers.
pub fn unwrap(text: &str) -> Option<String> {
    let wrapper = Members::of(may_be_wrapped(text.as_bytes()).then_some(text)?)?;
    let payload = wrapper.get("payload").filter(|_| wrapper.0.len() == 2)?;
    let schema: Value = serde_json::from_str(wrapper.get("schema")?).ok()?;
    let is_key = schema["name"].as_str().is_some_and(|name| name.ends_with(".Key"));
    (is_key || operation(&Members::of(payload)?).is_some()).then(|| {
        let mut out = String::new();
        push_typed(&mut out, payload, &schema);
        out
    })
}

fn push_typed(out: &mut String, text: &str, schema: &Value) {
    if let Some(number) = as_decimal(text, schema) {
        out.push_str(&number);
    } else if let Some(fields) = schema["fields"].as_array()
        && let Some(members) = Members::of(text)
    {
        json::push_each(out, ['{', '}'], members.0, |out, (name, value)| {
            let field = fields.iter().find(|field| field["field"] == name);
            json::push_name(out, &name);
            push_typed(out, value.get(), field.unwrap_or(&Value::Null));
        });
    } else {
        out.push_str(text);
    }
}

fn as_decimal(text: &str, schema: &Value) -> Option<String> {
    let (encoded, scale) = match schema["name"].as_str()? {
        "org.apache.kafka.connect.data.Decimal" => (text, schema["parameters"]["scale"].as_str()?),
        "io.debezium.data.VariableScaleDecimal" => {
            let parts = Members::of(text)?;
            (parts.get("value")?, parts.get("scale")?)
        }
        _ => return None,
    };
    let bytes = BASE64_STANDARD.decode(serde_json::from_str::<String>(encoded).ok()?).ok()?;
    decimal::to_json(&BigInt::from_signed_bytes_be(&bytes), scale.parse().ok()?).ok()
}

/// An object's members in order, their values left as they were written.
#[derive(Default)]
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Members<'a> {
    fn of(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    fn get(&self, wanted: &str) -> Option<&'a str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.get())
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
