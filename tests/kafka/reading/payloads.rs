//! What records hold: filters, awkward content, and the export.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Draft, draft, lines, places, write};
use crate::support::kafka::Cluster;
use crate::support::weir::{assert_has, assert_says};

#[test]
fn filters_narrow_a_read() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    let drafts = [
        Draft { key: Some("a".into()), ..draft(r#"{"id":9007199254740993,"status":"failed"}"#) },
        draft(r#"{"id":9007199254740992,"status":"ok"}"#).header("try", "1").header("try", "2"),
        draft("FAILED to parse"),
    ];
    write(&kafka, &topic, drafts);
    let weir = kafka.weir();
    let cases = [
        ("--key a", "0:0"),
        ("--header try=2", "0:1"),
        ("--grep failed", "0:0"),
        ("--grep failed -i", "0:0 0:2"),
        ("--regex 99[23], --grep ok", "0:1"),
        ("--where .value.id==9007199254740993", "0:0"),
    ];
    for (flags, expected) in cases {
        assert_eq!(
            places(&weir.run(&format!("read {topic} {flags}")).exits(0)),
            expected,
            "{flags}"
        );
    }
    weir.run(&format!("read {topic} --where .value.id")).exits(0).complains("failed on 1 record,");
    weir.run(&format!("read {topic} --where last(repeat(1))")).exits(2).complains("forever");
}

#[test]
fn awkward_records_are_kept_apart_and_the_scan_goes_on() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("awkward", 1, &[("max.message.bytes", "20000000")]);
    let digits = r#"{"n":123456789012345678901234567890,"d":0.10000000000000000000001}"#;
    let escapes = "\x1b[2J\u{9b}\u{202e}注文";
    let large = json!({"text": "x".repeat(10_000_000)});
    let drafts = [
        Draft { headers: vec![("h".into(), None)], ..Draft::default() },
        Draft { key: Some(vec![]), ..draft("").header("h", "") },
        Draft { key: Some("null".into()), ..draft("null").header("h", "null") },
        draft(digits),
        draft(escapes).header(escapes, escapes),
        draft(b"\xff\xfe"),
        draft(r#"{"cut": "#),
        draft("[".repeat(100_000) + &"]".repeat(100_000)),
        draft(large.to_string()),
        draft("last"),
    ];
    write(&kafka, &topic, drafts.clone());
    let weir = kafka.weir();
    let outcome = weir.run(&format!("read {topic}")).exits(0);
    assert!(outcome.stdout.contains(digits));
    assert!(!outcome.stdout.contains(['\x1b', '\u{9b}', '\u{202e}']));
    let read = lines(&outcome.stdout);
    for (line, same) in read.iter().zip([json!(null), json!(""), json!("null")]) {
        assert_has(
            line,
            json!({"key": same, "value": same, "headers": [{"name": "h", "value": same}]}),
        );
    }
    assert_has(
        &read[4],
        json!({"value": escapes, "headers": [{"name": escapes, "value": escapes}]}),
    );
    assert_has(&read[5], json!({"value": {"base64": "//4="}, "value_format": "bytes"}));
    for (index, reason) in [(5, "not UTF-8"), (6, "broken JSON"), (7, "100 levels")] {
        assert_says(&read[index], "value_error", reason);
    }
    assert!(read[8]["value"] == large && read[9]["value"] == "last");
    let flagged = weir.run(&format!("read {topic} --last 9 --where .value_error")).exits(0);
    assert_eq!(places(&flagged), "0:5 0:6 0:7");

    let export = format!("read {topic} --export out.jsonl");
    weir.run(&export).exits(0).complains("exported 10 records");
    weir.run(&export).exits(2).complains("already exists");
    let exported = lines(&std::fs::read_to_string(weir.home().join("out.jsonl")).unwrap());
    assert_eq!(exported.len(), drafts.len());
    for (line, draft) in exported.iter().zip(drafts) {
        assert_eq!(line["version"], 1);
        assert!([restored(&line["key"]), restored(&line["value"])] == [draft.key, draft.value]);
        let headers = line["headers"].as_array().unwrap().iter();
        let headers =
            headers.map(|h| (h["name"].as_str().unwrap().to_owned(), restored(&h["value"])));
        assert_eq!(headers.collect::<Vec<_>>(), draft.headers);
    }
}

/// The Rust, Java and Python clients all refuse to write such a name.
#[test]
fn a_header_name_need_not_be_utf8() {
    let kafka = Cluster::shared();
    let (topic, weir) = (kafka.topic("names", 1, &[]), kafka.weir());
    let written = Command::new("kcat")
        .args(["-P", "-b", &kafka.address, "-t", &topic, "-H"])
        .arg(OsStr::from_bytes(b"\xffbad=\xfe"))
        .arg(weir.write_file("value", "value"))
        .status();
    assert!(written.unwrap().success());
    for (flags, name) in [("", json!("\u{fffd}bad")), ("--export -", json!({"base64": "/2JhZA=="}))]
    {
        let read = lines(&weir.run(&format!("read {topic} {flags}")).exits(0).stdout);
        assert_eq!(read[0]["headers"], json!([{"name": name, "value": {"base64": "/g=="}}]));
    }
}

fn restored(field: &Value) -> Option<Vec<u8>> {
    match field {
        Value::Null => None,
        Value::String(text) => Some(text.clone().into()),
        _ => Some(BASE64_STANDARD.decode(field["base64"].as_str().unwrap()).unwrap()),
    }
}
