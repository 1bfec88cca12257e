use super::testing::{header, record};
use super::{Decoder, Mender, Prepared};
use crate::broker::dead_letter_conventions;
use crate::model::{Mend, Record};

fn sent(record: &Record, mend: &Mend) -> Result<Record, String> {
    let (mender, conventions) = (Mender::new(mend).unwrap(), dead_letter_conventions(&[]));
    let conventions = conventions.reading_bodies(None);
    let item = Prepared::new(record, &Decoder::default(), Some(&conventions), Some(&mender));
    item.unwrap().sent().cloned().map_err(|why| why.reason().to_owned())
}

fn transformed(value: &str, code: &str) -> Result<String, String> {
    let sent = sent(&record(value), &Mend::Transform(code.to_owned()))?;
    Ok(String::from_utf8(sent.value.unwrap().into()).unwrap())
}

#[test]
fn what_a_transform_does_not_touch_keeps_its_digits_and_its_order() {
    let value = r#"{"z":12345678901234567890123,"a":1.10,"e":1E+3,"m":-0.0,"p":0.1000000000000000055511,"c":null}"#;
    assert_eq!(transformed(value, r#".value.c = "EUR""#), Ok(value.replace("null", r#""EUR""#)));
    let spaced = "{ \"a\" : 1.0 }\n";
    assert_eq!(transformed(spaced, r#".key = "k""#).unwrap(), spaced);
    assert_eq!(transformed(spaced, ".").unwrap(), spaced);
}

#[test]
fn broken_json_is_mended_as_text() {
    assert_eq!(transformed(r#"{"a": 1"#, r#".value += "}""#).unwrap(), r#"{"a": 1}"#);
    assert_eq!(transformed("plain", ".value = {a: 1}").unwrap(), r#"{"a":1}"#);
}

#[test]
fn the_key_and_the_headers_are_sent_too() {
    let headers = vec![header("binary", [0xff, 0]), header("old", "x")];
    let code = r#".key = "k" | .headers |= map(select(.name != "old")) + [{name: "n", value: 2}]"#;
    let sent = sent(&Record { headers, ..record("1") }, &Mend::Transform(code.to_owned())).unwrap();
    assert_eq!(sent.key.unwrap(), "k");
    assert_eq!(sent.headers, [header("binary", [0xff, 0]), header("n", "2")]);
}

#[test]
fn a_result_that_is_not_one_whole_record_is_refused() {
    for (code, expected) in [
        ("empty", "gives no value"),
        ("select(.value.a == 2)", "gives no value"),
        ("., .", "more than one value"),
        (".value", "must be the whole record"),
        (r#".currency = "EUR""#, "perhaps .value.currency is meant"),
        (".partition = 9", "only its key, value and headers"),
        (".value = .value.missing", "tombstone"),
        (".headers = {}", "must be a list"),
        (r#".value.a += "x""#, "cannot"),
        (r#"error("no")"#, "no"),
    ] {
        let reason = transformed(r#"{"a":1}"#, code).unwrap_err();
        assert!(reason.contains(expected), "{code}: {reason}");
    }
}

#[test]
fn in_an_envelope_a_transform_is_about_the_payload_unless_it_names_it() {
    let envelope = r#"{"error":"no currency","topic":"orders","payload":{"n":1.50}}"#;
    for code in [".value.c = 1", ".value.payload.c = 1", ".value = .value.payload + {c: 1}"] {
        assert_eq!(transformed(envelope, code).unwrap(), r#"{"n":1.50,"c":1}"#, "{code}");
    }
}

#[test]
fn an_edit_is_of_its_own_record_only() {
    let edit = |offset: u32| Mend::Edit {
        path: "edit.json".into(),
        text: format!(
            r#"{{"stream":"orders","partition":"3","offset":"{offset}","key":null,"value":{{"n":2.50}},"headers":[]}}"#
        ),
    };
    assert_eq!(sent(&record("{"), &edit(41)).unwrap().value.unwrap(), r#"{"n":2.50}"#);
    assert!(sent(&record("{"), &edit(42)).unwrap_err().contains("changes .offset"));
}
