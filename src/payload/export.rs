//! The export file: JSON Lines that keep every byte of a record.

use super::json;
use crate::model::Record;

/// On every line, so that files can be joined, split and searched with ordinary tools.
const VERSION: &str = "1";

/// Appends a record's line, with its line break.
pub fn push_line(out: &mut String, record: &Record) {
    out.push_str("{\"version\":");
    out.push_str(VERSION);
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

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use bytes::Bytes;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;
    use crate::model::Header;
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
            let line: Value = serde_json::from_str(&line).unwrap();
            let first = &line["headers"][0];
            let fields = [&line["key"], &line["value"], &first["name"], &first["value"]];
            prop_assert_eq!(fields.map(restored), [key, value, Some(name), header]);
        }
    }
}
