//! Schemas and frames that the producers' own clients read.

use super::*;

fn read(source: &SchemaSource, record: &Record) -> Result<String, String> {
    let mut decoder = Decoder::default();
    let MissingSchema(wanted) = decoder.decode(record, Part::Value).unwrap_err();
    decoder.learn(wanted, Ok(source));
    shown(decoder.decode(record, Part::Value).unwrap())
}

fn avro(schema: &str, body: &[u8]) -> Result<String, String> {
    read(&source(SchemaLanguage::Avro, schema), &record(framed(1, body)))
}

fn protobuf(text: &str, body: &[u8]) -> Result<String, String> {
    let source = source(SchemaLanguage::Protobuf, &format!("syntax = 'proto3'; {text}"));
    read(&source, &record(framed(1, body)))
}

fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost_reflect::prost::encoding::encode_varint(content.len() as u64, &mut bytes);
    [&bytes, content].concat()
}

#[test]
fn avro_is_read_whatever_its_names_and_defaults() {
    let schema = r#"{"type": "record", "name": "db-prod.1st.Order-v2", "doc": 7, "fields": [
        {"name": "default", "type": "string", "default": null, "aliases": "x"},
        {"name": "order-id", "type": ["null", {"type": "string", "logicalType": "uuid"}], "default": 1},
        {"name": "größe", "type": {"type": "enum", "name": "S", "symbols": ["x-l"], "default": "?"}},
        {"name": "again", "type": "db-prod.1st.S"},
        {"name": "fault", "type": {"type": "error", "name": "F", "namespace": null, "fields": []}}]}"#;
    assert_eq!(
        avro(schema, b"\x02a\x02\0\0\0").unwrap(),
        r#"{"default":"a","order-id":"","größe":"x-l","again":"x-l","fault":{}}"#
    );
    assert_eq!(avro(r#""bytes""#, b"raw").unwrap(), r#""cmF3""#);
}

#[test]
fn message_indexes_count_the_messages_that_the_text_declares() {
    let nested = "message Paid { int32 paid = 1; } message Refunded { int32 refunded = 1; }";
    let short = format!("message Events {{ map<string, string> tags = 1; {nested} }}");
    let spelled_out = format!(
        "message Events {{ repeated TagsEntry tags = 1; message TagsEntry {{
            option map_entry = true; string key = 1; string value = 2; }} {nested} }}"
    );
    let at = |text, index: u8| protobuf(text, &[4, 0, index * 2, 8, 50]).unwrap();
    assert_eq!([at(&short, 0), at(&spelled_out, 1)], [r#"{"paid":50}"#; 2]);
    assert_eq!([at(&short, 1), at(&short, 2), at(&spelled_out, 2)], [r#"{"refunded":50}"#; 3]);
    let tags = [vec![0], field(1, &[field(1, b"a"), field(2, b"b")].concat())].concat();
    for text in [&short, &spelled_out] {
        assert_eq!(protobuf(text, &tags).unwrap(), r#"{"tags":{"a":"b"}}"#);
    }
}

#[test]
fn the_types_that_registries_build_in_are_known() {
    let types = "calendar_period:CalendarPeriod color:Color date:Date datetime:DateTime \
        dayofweek:DayOfWeek decimal:Decimal expr:Expr fraction:Fraction interval:Interval \
        latlng:LatLng localized_text:LocalizedText money:Money month:Month \
        phone_number:PhoneNumber postal_address:PostalAddress quaternion:Quaternion \
        timeofday:TimeOfDay";
    let google = types.split(' ').map(|pair| ("google", pair.split_once(':').unwrap()));
    for (owner, (file, name)) in google.chain([("confluent", ("variant", "Variant"))]) {
        let text = format!(
            "import '{owner}/type/{file}.proto'; message M {{ repeated {owner}.type.{name} v = 1; }}"
        );
        assert_eq!(protobuf(&text, b"\0").as_deref(), Ok(r#"{"v":[]}"#), "{file}");
    }
}

#[test]
fn a_part_with_no_json_form_leaves_the_rest_readable() {
    let text = "import 'google/protobuf/any.proto'; import 'google/protobuf/timestamp.proto';
        message Envelope { google.protobuf.Any body = 1; google.protobuf.Timestamp at = 2; }
        message Paid { enum Kind { CASH = 0; } Kind kind = 1; repeated float parts = 2; }";
    let any = |name: &str, packed: &[u8]| [field(1, name.as_bytes()), field(2, packed)].concat();
    let envelope = |fields: Vec<u8>| protobuf(text, &[vec![0], fields].concat());
    let cases = [
        (
            field(1, &any("a/shop.Gone", b"\x08\x01")),
            r#"{"body":{"@type":"a/shop.Gone","base64":"CAE="}}"#,
        ),
        (
            field(1, &any("a/Paid", b"\x08\x07\x15\xcd\xcc\xcc\x3d\x15\0\0\x80\x7f")),
            r#"{"body":{"@type":"a/Paid","kind":7,"parts":[0.1,"Infinity"]}}"#,
        ),
        (
            field(1, &any("a/google.protobuf.Duration", b"\x08\x05")),
            r#"{"body":{"@type":"a/google.protobuf.Duration","value":"5s"}}"#,
        ),
        (
            field(2, b"\x08\x80\xd0\x95\xff\xbc\x31"),
            r#"{"at":{"seconds":1700000000000,"nanos":0}}"#,
        ),
    ];
    for (fields, expected) in cases {
        assert_eq!(envelope(fields).as_deref(), Ok(expected));
    }
    let deep = (0..500).fold(vec![], |inner, _| any("a/google.protobuf.Any", &inner));
    assert!(envelope(field(1, &deep)).unwrap_err().contains("100 levels"));
}

#[test]
fn apicurio_names_its_schema_in_a_header_or_a_prefix() {
    let id = 7_u64.to_be_bytes();
    let with = |headers, body: &[u8]| Record { headers, ..record(body) };
    let global = || header("apicurio.value.globalId", id);
    let strings = source(SchemaLanguage::Avro, r#""string""#);
    let cases = [
        (with(vec![global()], b"\x04hi"), SchemaId::ApicurioGlobal(7)),
        (
            with(vec![header("apicurio.value.contentId", id)], b"\x04hi"),
            SchemaId::ApicurioContent(7),
        ),
        (record([&[0], &id[..], b"\x04hi"].concat()), SchemaId::ApicurioGlobal(7)),
    ];
    for (record, expected) in cases {
        assert!(!decoder().is_stored_plainly(&record, Part::Value));
        assert_eq!(decoder().decode(&record, Part::Value).unwrap_err().0.id, expected);
        assert_eq!(read(&strings, &record).unwrap(), r#""hi""#);
    }

    let text = "syntax = 'proto3'; message Ping { bool up = 1; } message Paid { int32 paid = 1; }";
    let messages = source(SchemaLanguage::Protobuf, text);
    let named = b"\x06\x0a\x04Paid\x08\x32";
    let class = header("apicurio.value.msgType", "com.shop.Events$Paid");
    for record in [
        record(framed(1, named)),
        with(vec![global()], named),
        with(vec![global(), class], b"\x08\x32"),
    ] {
        assert_eq!(read(&messages, &record).unwrap(), r#"{"paid":50}"#);
    }
    assert!(read(&messages, &with(vec![global()], b"\x08\x32")).unwrap_err().contains("which"));
}

#[test]
fn a_key_that_may_be_a_long_needs_proof_that_the_schema_is_its_own() {
    let longs = source(SchemaLanguage::Avro, r#""long""#);
    let record =
        Record { value: Some(framed(1, b"\x02").into()), ..keyed(&25_330_694_u64.to_be_bytes()) };
    let mut decoder = Decoder::default();
    let for_value = decoder.decode(&record, Part::Value).unwrap_err().0;
    decoder.learn(for_value, Ok(&longs));
    let for_key = decoder.decode(&record, Part::Key).unwrap_err().0;
    assert_eq!((for_key.subject().unwrap(), for_key.needs_proof), ("orders-key".into(), true));

    decoder.learn(for_key.clone(), Err("it is not listed".into()));
    assert!(shown(decoder.decode(&record, Part::Key).unwrap()).unwrap_err().contains("a long"));
    assert_eq!(shown(decoder.decode(&record, Part::Value).unwrap()).unwrap(), "1");
    decoder.learn(for_key, Ok(&longs));
    assert_eq!(shown(decoder.decode(&record, Part::Key).unwrap()).unwrap(), "49409");
}

#[test]
fn a_dead_letters_subject_is_its_origins() {
    let headers = vec![header("kafka_dlt-original-topic", "invoices")];
    let letter = Record { headers, ..record(framed(9, b"\x02")) };
    let wanted = decoder().decode(&letter, Part::Value).unwrap_err().0;
    assert_eq!(wanted.subject().unwrap(), "invoices-value");
}
