mod formats;
mod picking;
mod schemas;

use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::payload::testing::{header, record};

const LIST: &str = r#"{"type": "record", "name": "Node", "namespace": "shop", "fields": [
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "gaps", "type": {"type": "array", "items": "null"}},
    {"name": "next", "type": ["null", "Node"]}]}"#;

const ORDERS: &str = r#"syntax = "proto3"; package shop;
    import "sku.proto"; import "google/type/money.proto"; import "confluent/meta.proto";
    message Ping { bool up = 1 [(confluent.field_meta) = { doc: "alive" }]; }
    message Order { message Line { uint64 id = 1; Sku sku = 2; } google.type.Money total = 1; }"#;

fn source(language: SchemaLanguage, text: &str) -> SchemaSource {
    SchemaSource { language, text: text.to_owned(), references: vec![] }
}

fn decoder() -> Decoder {
    let sku = "syntax = 'proto3'; package shop; message Sku { string code = 1; }";
    let references = vec![("sku.proto".into(), sku.into())];
    let orders = SchemaSource { references, ..source(SchemaLanguage::Protobuf, ORDERS) };
    let mut decoder = Decoder::default();
    decoder.learn(SchemaId::Number(1), Ok(&source(SchemaLanguage::Avro, LIST)));
    decoder.learn(SchemaId::Number(2), Ok(&orders));
    decoder.learn(SchemaId::Guid(2), Ok(&orders));
    decoder.learn(SchemaId::Number(3), Err("the registry is down".into()));
    decoder
}

fn value(bytes: impl AsRef<[u8]>) -> Decoded {
    decoder().decode(&record(bytes), Part::Value).unwrap()
}

fn keyed(key: &[u8]) -> Record {
    Record { key: Some(Bytes::copy_from_slice(key)), ..record("") }
}

/// As `read` prints it, or why it does not decode.
fn shown(decoded: Decoded) -> Result<String, String> {
    let mut text = String::new();
    decoded.push_json(&mut text);
    decoded.problem.map_or(Ok(text), Err)
}

fn framed(id: u8, body: &[u8]) -> Vec<u8> {
    [&[0, 0, 0, 0, id], body].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn formats_are_detected_and_broken_ones_flagged() {
    let cases: [(&[u8], &str, Option<&str>); 14] = [
        (br#" {"a": 1}"#, "json", None),
        (b"[1, 2]", "json", None),
        (b"null", "text", None),
        (b"", "text", None),
        (b"[INFO] started", "text", None),
        (br#"{"a": 1"#, "text", Some("broken JSON: EOF")),
        (br#"[{"a": nil}]"#, "text", Some("broken JSON")),
        (b"{\"a\": \"\xff\"}", "bytes", Some("not UTF-8 at byte 7")),
        (b"a\0b", "bytes", Some("binary data")),
        (&gzip(b"{}"), "gzip+json", None),
        (&gzip(b"{}")[..12], "bytes", Some("broken gzip")),
        (&framed(9, b"{}"), "json-schema", None),
        (&framed(3, b"\x02"), "bytes", Some("schema 3: the registry is down")),
        (&framed(2, b"\x02\x12"), "bytes", Some("no message at the indexes [9]")),
    ];
    for (bytes, format, problem) in cases {
        let decoded = value(bytes);
        assert_eq!(decoded.format_name(), format, "{bytes:?}");
        assert_eq!(decoded.problem.is_some(), problem.is_some(), "{decoded:?}");
        assert!(decoded.problem.unwrap_or_default().contains(problem.unwrap_or("")), "{bytes:?}");
    }
}

#[test]
fn unusual_keys_are_not_flagged() {
    for key in [&7_u64.to_be_bytes()[..], b"\xfe\xff", b"{tenant}:7"] {
        assert_eq!(decoder().decode(&keyed(key), Part::Key).unwrap().problem, None);
    }
}

#[test]
fn a_stated_format_overrides_detection() {
    let with = |value, bytes: &[u8]| {
        let encodings = Encodings { value, ..Default::default() };
        let decoder = Decoder::new(encodings, DescriptorPool::new()).unwrap();
        let decoded = decoder.decode(&record(bytes), Part::Value).unwrap();
        (decoded.format, decoded.problem.is_some())
    };
    assert_eq!(with(Encoding::Json, b"12"), ("json", false));
    assert_eq!(with(Encoding::Json, b"plain"), ("text", true));
    assert_eq!(with(Encoding::Text, b"{"), ("text", false));
    assert_eq!(with(Encoding::Bytes, &gzip(b"{}")), ("bytes", false));
    assert_eq!(with(Encoding::Gzip, b"{}"), ("bytes", true));
    assert_eq!(with(Encoding::Registry, b"{}"), ("text", true));
}

#[test]
fn an_unknown_schema_is_asked_for_and_a_failed_one_again_later() {
    let mut decoder = decoder();
    let missing = |decoder: &Decoder, id| {
        decoder.decode(&record(framed(id, b"\x02")), Part::Value).err().map(|missing| missing.0.id)
    };
    assert_eq!([1, 3, 4].map(|id| missing(&decoder, id)), [None, None, Some(SchemaId::Number(4))]);
    decoder.forget_failures();
    assert_eq!([1, 3].map(|id| missing(&decoder, id)), [None, Some(SchemaId::Number(3))]);
}

#[test]
fn recursive_avro_keeps_its_decimals() {
    let decoded = value(framed(1, b"\x04\x04\xe2\0\x02\x02\xfb\0\0"));
    assert_eq!(
        decoded.preview(200),
        r#"{"price":12.50,"gaps":[],"next":{"price":-0.05,"gaps":[],"next":null}}"#
    );
}

#[test]
fn hostile_sizes_are_refused() {
    let huge = b"\xfe\xff\xff\xff\xff\x01";
    let cases = [
        (framed(1, huge), "beyond 32.0 MiB"),
        (framed(1, &[b"\x02\x01", &huge[..]].concat()), "beyond 32.0 MiB"),
        (framed(1, &b"\x02\x01\0\x02".repeat(100_000)), "more than 48 levels"),
        (framed(1, b"\x02\x01\0\0extra"), "5 bytes are left over"),
        (gzip(&[0; 1 << 20]).repeat(33), "beyond 32.0 MiB"),
    ];
    for (bytes, reason) in cases {
        let decoded = value(&bytes);
        assert!(decoded.problem.as_ref().unwrap().contains(reason), "{:?}", decoded.problem);
        assert_eq!(decoded.as_bytes(), bytes);
    }
}

#[test]
fn protobuf_indexes_come_from_the_prefix_or_the_header() {
    let line = b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x12\x03\x0a\x01x";
    let indexes = b"\x04\x02\x00";
    let guid = [&[1], &2_u128.to_be_bytes()[..], indexes].concat();
    let records = [
        record(framed(2, &[indexes, &line[..]].concat())),
        record([&guid, &line[..]].concat()),
        Record { headers: vec![header("__value_schema_id", &guid)], ..record(line) },
    ];
    for record in records {
        let decoded = decoder().decode(&record, Part::Value).unwrap();
        assert_eq!(decoded.preview(99), r#"{"id":18446744073709551615,"sku":{"code":"x"}}"#);
    }
    assert_eq!(value(framed(2, b"\0")).preview(99), r#"{"up":false}"#);
}

#[test]
fn a_debezium_event_becomes_before_and_after() {
    let row = r#""fields": [{"field": "total", "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2"}}]"#;
    let decoded = value(format!(
        r#"{{"schema": {{"fields": [{{"field": "before", {row}}}, {{"field": "after", {row}}}]}},
        "payload": {{"before": {{"id": 9007199254740993, "total": "BOI="}},
        "after": {{"id": 9007199254740993, "total": "+w=="}},
        "source": {{"schema": "public", "table": "orders"}}, "op": "u"}}}}"#
    ));
    assert_eq!(decoded.format, "debezium");
    let change = decoded.change().unwrap();
    assert_eq!((change.operation, change.table.as_deref()), ("update", Some("public.orders")));
    let cells = change.columns.iter().map(|column| {
        [&column.name, column.before.as_ref().unwrap(), column.after.as_ref().unwrap()]
    });
    assert_eq!(
        cells.collect::<Vec<_>>(),
        [["id", "9007199254740993", "9007199254740993"], ["total", "12.50", "-0.05"]]
    );
    assert_eq!(value(r#"{"schema": {}, "payload": {"a": 1}}"#).format, "json");
}

#[test]
fn any_bytes_give_valid_json_and_an_inert_preview() {
    let decoder = decoder();
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() };
    let byte = prop_oneof![0_u8..8, any::<u8>()];
    proptest!(config, |(id in 1_u8..4, body in prop::collection::vec(byte, 0..24))| {
        let decoded = decoder.decode(&record(framed(id, &body)), Part::Value).unwrap();
        let mut text = String::new();
        decoded.push_json(&mut text);
        prop_assert_eq!(json::check(&text), Ok(()));
        prop_assert!(!decoded.preview(40).chars().any(char::is_control));
    });
}
