//! What producers put in records.

use std::sync::LazyLock;

use bytes::Bytes;
use md5::{Digest, Md5};

use super::target::{Target, owned};
use crate::broker::dead_letter_conventions;
use crate::broker::kinesis::aggregate;
use crate::model::{Header, PartitionId, Position, Record, SchemaId, SchemaLanguage, SchemaSource};
use crate::payload::dead_letter::{Conventions, Tally};
use crate::payload::{Decoder, Filter, Message, Outcome, Query};
use crate::text::is_terminal_control;

const AVRO: &str = r#"{"type": "record", "name": "Node", "fields": [
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "string"}}},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "next", "type": ["null", "double", "Node"]}]}"#;
const PROTOBUF: &str = "syntax = 'proto3'; message Ping { bool up = 1; }
    message Order { message Line { uint64 id = 1; string sku = 2; Line next = 3; float n = 4; } }";

static CONVENTIONS: LazyLock<Conventions> = LazyLock::new(|| dead_letter_conventions(&[]));
static DECODER: LazyLock<Decoder> = LazyLock::new(|| {
    let mut decoder = Decoder::default();
    let schemas = [(1, SchemaLanguage::Avro, AVRO), (2, SchemaLanguage::Protobuf, PROTOBUF)];
    for (number, language, text) in schemas {
        let source = SchemaSource { language, text: text.to_owned(), references: vec![] };
        let wide = number.into();
        for id in [SchemaId::Number(number), SchemaId::Guid(wide), SchemaId::Glue(wide)] {
            decoder.learn(id, Ok(&source));
        }
    }
    decoder
});

/// Headers as `name=value`, and last the value, with `|` between them.
fn record(bytes: &[u8]) -> Record {
    let mut parts = bytes.split(|byte| *byte == b'|');
    let value = parts.next_back().map(Bytes::copy_from_slice);
    let header = |part: &[u8]| {
        let mut halves = part.splitn(2, |byte| *byte == b'=').map(Bytes::copy_from_slice);
        Header { name: halves.next().unwrap_or_default(), value: halves.next() }
    };
    Record {
        stream: "orders".into(),
        partition: PartitionId::new(0),
        position: Position::counted(0),
        time: None,
        key: value.clone(),
        value,
        headers: parts.map(header).collect(),
    }
}

/// Whatever a record holds, it is printed as one line of JSON that a terminal takes as text.
fn decode_and_print(bytes: &[u8]) {
    let record = record(bytes);
    let Ok(message) = Message::decode(&record, &DECODER, &CONVENTIONS) else { return };
    let mut line = String::new();
    message.push_json(&mut line);
    serde_json::from_str::<serde::de::IgnoredAny>(&line).unwrap();
    assert!(!line.chars().any(is_terminal_control), "{line:?}");

    let mut tally = Tally::default();
    tally.add(&record, message.dead_letter.as_deref());
    assert_eq!(tally.causes().total, 1);
    assert!(CONVENTIONS.original_headers(&record).iter().all(|it| record.headers.contains(it)));
}

pub const HEADERS: Target = Target {
    name: "dead-letter-headers",
    run: decode_and_print,
    seeds: || {
        owned([
            "kafka_dlt-original-topic=a|kafka_dlt-original-partition=\0\0\0\x02|\
             kafka_dlt-original-offset=\0\0\0\0\0\0\0\x09|retry_topic-attempts=\x03|\
             kafka_dlt-exception-fqcn=a.ListenerExecutionFailedException|\
             kafka_dlt-exception-stacktrace=a\nCaused by: b.C: order 17 of 'x' at 0x1f\n|{}",
            "__connect.errors.topic=a|__connect.errors.partition=1|__connect.errors.offset=22|\
             __connect.errors.exception.message=id 3fa85f64-5717-4562-b3fc-2c963f66afa6|x",
            "__streams.errors.exception=a.B|dead-letter-reason=é|x-original-topic|",
            "CloudPubSubDeadLetterSourceSubscription=a|\
             CloudPubSubDeadLetterSourceDeliveryCount=5|pubsub:source=b|x",
            r#"sqs:receives=3|sqs:source=a|{"KinesisBatchInfo":{"streamArn":"a/b","shardId":"c",
               "startSequenceNumber":"1","endSequenceNumber":"2"},
               "requestContext":{"functionArn":"a:function:b","approximateInvokeCount":2}}"#,
        ])
    },
};

pub const FRAMING: Target = Target {
    name: "schema-framing",
    run: decode_and_print,
    seeds: || {
        let (avro, protobuf) =
            (b"\x02\x7f\x02\x02a\x02\x02b\0\0\x10\0", b"\x08\x07\x12\x01a\x1a\0");
        let [one, two] = [1_u128, 2].map(u128::to_be_bytes);
        vec![
            [&b"\0\0\0\0\x01"[..], avro].concat(),
            [&b"\0\0\0\0\x02\x04\x02\0"[..], protobuf].concat(),
            [&b"__value_schema_id=\x01"[..], &two, b"\x04\x02\0|", protobuf].concat(),
            [&b"\x03\0"[..], &one, avro].concat(),
            [&b"\x03\0"[..], &two, b"\x01", protobuf].concat(),
            [&b"\x03\x05"[..], &one, b"\x78\x9c\xab\xae\x05\0\x01\x75\0\xf9"].concat(),
            b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab\xae\x05\0\x43\xbf\xa6\xa3\x02\0\0\0".to_vec(),
            br#"{"schema":{"name":"a.Key","fields":[{"field":"n","type":"bytes","parameters":
                {"scale":"2"},"name":"org.apache.kafka.connect.data.Decimal"}]},
                "payload":{"n":"AQI="}}"#
                .to_vec(),
        ]
    },
};

pub const ASSIGNMENT: Target = Target {
    name: "assignment",
    run: |bytes| _ = crate::broker::kafka::parse_assignment(bytes.to_vec().into()),
    seeds: || owned([b"\0\x01\0\0\0\x01\0\x06orders\0\0\0\x02\0\0\0\0\0\0\0\x07\0\0\0\x02ab"]),
};

/// A record of the offsets topic: the length of its key, its key and its value.
pub const OFFSETS: Target = Target {
    name: "offsets",
    run: |bytes| {
        let parts =
            bytes.split_first().and_then(|(length, rest)| rest.split_at_checked((*length).into()));
        _ = parts.map(|(key, value)| crate::broker::kafka::parse_offsets_record(key, Some(value)));
    },
    seeds: || {
        owned([
            b"\x0c\0\x01\0\x01g\0\x01t\0\0\0\x02\0\x03\0\0\0\0\0\0\0\x09\0\0\0\x01\0\0",
            &b"\x05\0\x02\0\x01g\0\x04\x02c\0\0\0\x07\x02r\x0012345678\x03"[..],
        ])
    },
};

/// The body of an aggregate. No mutation would find its digest.
pub const KPL: Target = Target {
    name: "kpl",
    run: |body| {
        let whole = [&aggregate::MAGIC[..], body, &Md5::digest(body)].concat();
        let parts = aggregate::unpack(&whole.into()).unwrap_or_default();
        assert!(parts.iter().map(|(_, data)| data.len()).sum::<usize>() <= body.len());
        aggregate::unpack(&Bytes::copy_from_slice(body));
    },
    seeds: || owned([b"\x0a\x01a\x0a\x01b\x1a\x05\x08\x01\x1a\x01x\x1a\x06\x08\0\x1a\x02yz"]),
};

/// A jq expression's shortcuts must not change which values it matches.
pub const FILTERS: Target = Target {
    name: "filters",
    run: |bytes| {
        const EXPRESSIONS: [&str; 4] = [
            r#".value.a == "xy""#,
            r#""xy" == .value.b[].c or (.value.d | contains("é"))"#,
            r#"select(.value.n > 1 and (.value.a | endswith("y")))"#,
            ".value.n == 2",
        ];
        static PAIRS: LazyLock<[[Filter; 2]; 4]> = LazyLock::new(|| {
            let filter = |jq| Filter::new(&Query { jq: Some(jq), ..Query::default() }).unwrap();
            EXPRESSIONS.map(|jq| [jq.to_owned(), format!("first(.) | {jq}")].map(filter))
        });
        let record = Record { key: None, ..record(bytes) };
        for (jq, pair) in EXPRESSIONS.iter().zip(&*PAIRS) {
            let matches =
                |it: &Filter| it.test(&record, &DECODER, &CONVENTIONS) == Ok(Outcome::Match);
            assert_eq!(matches(&pair[0]), matches(&pair[1]), "{jq}");
        }
    },
    seeds: || {
        owned([
            r#"{"a": "xy", "n": 2, "e": [{}, null, true, -1.5e3]}"#,
            r#"{"\u0061": "\u0078y", "a": "x", "b": [{"c": "xy"}], "d": "\u00e9"}"#,
            r#"{"schema": {"name": "a.Key"}, "payload": {"d": "café"}}"#,
        ])
    },
};
