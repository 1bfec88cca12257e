//! The export file: JSON Lines that keep every byte of a record.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use jiff::Timestamp;
use serde::Deserialize;

use super::json;
use crate::model::{Header, Name, PartitionId, Position, Record};

/// The version is on every line, so that ordinary tools can join, split and search files.
const VERSION: u64 = 1;

/// Appends a record's line, with its line break.
pub fn push_line(out: &mut String, record: &Record) {
    let _ = write!(out, "{{\"version\":{VERSION}");
    let time = record.time.map(|time| time.to_string());
    let fields = [
        ("stream", Some(record.stream.as_bytes())),
        ("partition", Some(record.partition.as_str().as_bytes())),
        ("offset", Some(record.position.as_str().as_bytes())),
        ("time", time.as_deref().map(str::as_bytes)),
        ("key", record.key.as_deref()),
        ("value", record.value.as_deref()),
    ];
    for (name, bytes) in fields {
        out.push(',');
        json::push_name(out, name);
        json::push_lossless(out, bytes);
    }
    out.push_str(",\"headers\":");
    json::push_each(out, ['[', ']'], &record.headers, |out, header| {
        out.push_str("{\"name\":");
        json::push_lossless(out, Some(&header.name));
        out.push_str(",\"value\":");
        json::push_lossless(out, header.value.as_deref());
        out.push('}');
    });
    out.push_str("}\n");
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<u64>,
}

/// Every field must be there, since a missing value would pass for a tombstone.
#[derive(Deserialize)]
struct Line {
    version: u64,
    stream: Name,
    partition: PartitionId,
    offset: String,
    time: Option<Timestamp>,
    #[serde(deserialize_with = "Option::deserialize")]
    key: Option<Stored>,
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<Stored>,
    headers: Vec<StoredHeader>,
}

#[derive(Deserialize)]
struct StoredHeader {
    name: Stored,
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<Stored>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a key, value or header is neither text nor {\"base64\": text}"
)]
enum Stored {
    Text(String),
    Encoded { base64: String },
}

impl Stored {
    fn bytes(self) -> Result<Bytes, String> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::Encoded { base64 } => BASE64_STANDARD
                .decode(base64)
                .map(Bytes::from)
                .map_err(|error| format!("its base64 is broken: {error}")),
        }
    }
}

pub fn parse_line(text: &[u8]) -> Result<Record, String> {
    let line = match serde_json::from_slice::<Line>(text) {
        Ok(line) if line.version == VERSION => line,
        parsed => return Err(describe_problem(text, parsed.err())),
    };
    let bytes = |stored: Option<Stored>| stored.map(Stored::bytes).transpose();
    let header =
        |StoredHeader { name, value }| Ok(Header { name: name.bytes()?, value: bytes(value)? });
    Ok(Record {
        stream: line.stream,
        partition: line.partition,
        position: Position::with_text(&line.offset, line.offset.parse().ok()),
        time: line.time,
        key: bytes(line.key)?,
        value: bytes(line.value)?,
        headers: line.headers.into_iter().map(header).collect::<Result<_, String>>()?,
    })
}

fn describe_problem(text: &[u8], error: Option<serde_json::Error>) -> String {
    match (serde_json::from_slice(text), error) {
        (Ok(Versioned { version: None }), _) => {
            "it has no version; what `weir read` prints is decoded, and cannot be replayed"
                .to_owned()
        }
        (Ok(Versioned { version: Some(version) }), _) if version != VERSION => {
            format!("it has version {version}, and this weir reads version {VERSION}")
        }
        (Ok(_), Some(error)) => error.to_string().replace(" at line 1 column", " at column"),
        (Err(error), _) if error.is_data() && text.trim_ascii_start().starts_with(b"{") => {
            "its version is not a whole number".to_owned()
        }
        _ => "it is not one whole JSON object".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;
    use crate::payload::testing::record;

    fn bytes() -> impl Strategy<Value = Bytes> {
        prop_oneof![
            r#"[\x00-\xa0注"\\]{0,8}"#.prop_map(Bytes::from),
            prop::collection::vec(any::<u8>(), 0..8).prop_map(Bytes::from),
        ]
    }

    fn restored(field: &Value) -> Option<Bytes> {
        match field {
            Value::Null => None,
            Value::String(text) => Some(text.clone().into()),
            _ => Some(BASE64_STANDARD.decode(field["base64"].as_str().unwrap()).unwrap().into()),
        }
    }

    #[test]
    fn a_line_that_could_change_a_record_is_refused() {
        let mut line = String::new();
        push_line(&mut line, &record("paid"));
        for (from, to, cause) in [
            (r#""value":"paid","#, "", "missing field `value`"),
            (r#""paid""#, r#"{"status":"paid"}"#, "base64"),
            (r#""paid""#, r#"{"base64":"*"}"#, "base64 is broken"),
            (r#""version":1,"#, "", "no version"),
            (r#""version":1"#, r#""version":2"#, "version 2"),
            (r#""version":1"#, r#""version":"1""#, "whole number"),
            ("]}", "", "whole JSON"),
        ] {
            let problem = parse_line(line.replace(from, to).as_bytes()).unwrap_err();
            assert!(problem.contains(cause), "{problem}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_byte_can_be_restored(
            [key, value, header] in prop::array::uniform3(prop::option::of(bytes())),
            name in bytes(),
        ) {
            let headers = vec![Header { name: name.clone(), value: header.clone() }];
            let mut line = String::new();
            let record = Record { key: key.clone(), value: value.clone(), headers, ..record("") };
            push_line(&mut line, &record);
            prop_assert_eq!(line.lines().count(), 1);
            prop_assert_eq!(parse_line(line.as_bytes()), Ok(record));
            let line: Value = serde_json::from_str(&line).unwrap();
            let first = &line["headers"][0];
            let fields = [&line["key"], &line["value"], &first["name"], &first["value"]];
            prop_assert_eq!(fields.map(restored), [key, value, Some(name), header]);
        }
    }
}
