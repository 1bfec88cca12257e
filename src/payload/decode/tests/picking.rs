//! That picking fields out of Avro gives what decoding all of it would.

use super::*;
use crate::payload::need::{NOTHING, Need};

const SCHEMA: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "id", "type": "long"},
    {"name": "paid", "type": "boolean"},
    {"name": "note", "type": ["null", "string", "bytes", "int", "float", "double"]},
    {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["s", "{", "l"]}},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "code", "type": {"type": "fixed", "name": "Code", "size": 2}},
    {"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line",
        "fields": [{"name": "id", "type": "int"}, {"name": "size", "type": "Size"}]}}},
    {"name": "tags", "type": {"type": "map", "values": "string"}},
    {"name": "next", "type": ["null", "Line"]}]}"#;

const DATUM: &[u8] =
    b"\xd0\x0f\x01\x02\x04h\"\x02\x04\x04\xe2\x80\x01ab\x03\x08\x02\0\x04\x04\x02\x06\x02\0\x02\x02k\x02v\0\x02\x0e\x04";

fn members(names: &[(&str, Need)]) -> Need {
    Need::Members(names.iter().map(|(name, need)| ((*name).to_owned(), need.clone())).collect())
}

/// The JSON with only what is needed.
fn cut(json: serde_json::Value, need: &Need) -> serde_json::Value {
    let serde_json::Value::Object(all) = json else { return json };
    all.into_iter()
        .filter_map(|(name, value)| Some((name.clone(), cut(value, need.member(&name)?))))
        .collect()
}

fn shop() -> Decoder {
    let mut decoder = Decoder::default();
    decoder.learn(SchemaId::Number(1), Ok(&source(SchemaLanguage::Avro, SCHEMA)));
    decoder
}

#[test]
fn only_the_needed_fields_are_written() {
    let need =
        members(&[("id", Need::All), ("price", NOTHING), ("next", members(&[("size", NOTHING)]))]);
    let picked = shop().pick_value(&record(framed(1, DATUM)), &need);
    assert_eq!(picked.unwrap(), r#"{"id":1000,"price":12.50,"next":{"size":"l"}}"#);
}

#[test]
fn a_damaged_datum_gives_the_librarys_fields_or_none() {
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..Default::default() };
    let names = vec!["id", "paid", "note", "size", "price", "at", "code", "lines", "next"];
    let byte = prop_oneof![3 => 0..12_u8, 1 => any::<u8>()];
    let changes = prop::collection::vec((0..DATUM.len(), byte), 0..3);
    let (decoder, picked_count) = (shop(), std::cell::Cell::new(0));
    proptest!(config, |(changes in changes, wanted in prop::sample::subsequence(names, 0..4))| {
        let mut datum = DATUM.to_vec();
        changes.into_iter().for_each(|(at, byte)| datum[at] = byte);
        let need = members(&Vec::from_iter(wanted.into_iter().map(|name| (name, members(&[("id", Need::All)])))));
        let record = record(framed(1, &datum));
        let whole = shown(decoder.decode(&record, Part::Value).unwrap());
        let parse = |json: &str| serde_json::from_str::<serde_json::Value>(json).unwrap();
        let picked = decoder.pick_value(&record, &need);
        picked_count.set(picked_count.get() + usize::from(picked.is_some()));
        prop_assert_eq!(picked.as_deref().map(parse), whole.ok().map(|json| cut(parse(&json), &need)));
    });
    assert!((1000..3500).contains(&picked_count.get()), "{picked_count:?} of them decode");
}
