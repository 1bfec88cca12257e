//! What people type, and the files that weir reads.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::target::{Target, owned};
use crate::broker::kafka;
use crate::guard::JournalEntry;
use crate::payload::export;
use crate::text::time::{self, Window};

/// Two times, a line each.
pub const TIMES: Target = Target {
    name: "times",
    run: |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let (from, to) = text.split_once('\n').unwrap_or((&text, "now"));
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now: Timestamp = "2026-10-25T01:30:00Z".parse().unwrap();
        if let Ok(Window { from, to }) = Window::parse(Some(from), Some(to), now, &zone) {
            assert!(from < to);
            // A plan's command spells its times so, and must mean the same.
            for at in from.into_iter().chain(to).filter(|at| *at >= Timestamp::UNIX_EPOCH) {
                assert_eq!(time::parse(&at.to_string(), now, &zone).ok(), Some(at));
                time::show(at, &zone);
            }
        }
    },
    seeds: || {
        owned([
            "14:05\n14:20:30.5",
            "2026-10-25 02:30\n2026-12-25T14:05:00+01:00",
            "2026-03-29T02:30[Europe/Berlin]\n9999-12-30 22:00",
            "1h 15m ago\n-15m",
            "1700000000\n1800000000000",
        ])
    },
};

pub const PROPERTIES: Target = Target {
    name: "properties",
    run: |bytes| _ = kafka::parse_properties(bytes),
    seeds: || {
        owned([
            "\u{feff}# c:\\users\r\nsecurity.protocol : SASL_SSL\r\nsasl.mechanism PLAIN\r\n\
             sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \\\r\n  \
             required /* a */ username=\"caf\\u00e9\" password='a\\\\\"b';\r\n",
            "metadata.broker.list=a:9092\nkcat.sasl.mechanisms=SCRAM-SHA-256\ntopic.acks=all\n",
        ])
    },
};

pub const JOURNAL: Target = Target {
    name: "journal",
    run: |bytes| {
        let Ok(Some(entry)) = JournalEntry::parse("0000abcd", bytes) else { return };
        entry.history(&TimeZone::UTC);
        entry.progress.settled();
        assert!(!(entry.is_resumable() && entry.progress.finished));
    },
    seeds: || owned([include_str!("seek.jsonl"), include_str!("redrive.jsonl")]),
};

pub const EXPORT: Target = Target {
    name: "export",
    run: |bytes| {
        let Ok(record) = export::parse_line(bytes) else { return };
        let mut line = String::new();
        export::push_line(&mut line, &record);
        assert_eq!(export::parse_line(line.as_bytes()), Ok(record));
    },
    seeds: || {
        owned([concat!(
            r#"{"version":1,"stream":"orders","partition":"3","offset":"41","#,
            r#""time":"2026-03-01T12:00:00.5Z","key":null,"value":{"base64":"AP8="},"#,
            r#""headers":[{"name":"trace\u001b","value":"\ud83d\ude00"},{"name":"","value":null}]}"#
        )])
    },
};
