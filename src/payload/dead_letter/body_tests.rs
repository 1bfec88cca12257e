use super::DeadLetter;
use crate::broker::dead_letter_conventions;
use crate::model::FailureFields;
use crate::payload::Decoder;
use crate::payload::testing::{header, record};

fn explain(own: &[FailureFields], body: &str) -> Option<DeadLetter> {
    let conventions = dead_letter_conventions(own).reading_bodies(None);
    conventions.explain(&record(body), &Decoder::default()).unwrap()
}

/// The error, the message, the origin, and the payload or why it is unclear.
fn summary(letter: DeadLetter) -> String {
    let payload = letter.payload.map(|payload| {
        payload.map_or_else(|why| why, |it| String::from_utf8(it.value.into()).unwrap())
    });
    let parts = [letter.error, letter.message, letter.stream, payload];
    parts.map(Option::unwrap_or_default).join("|")
}

#[test]
fn the_usual_envelopes_need_no_config() {
    for (body, expected) in [
        (r#"{"error":"no stock","topic":"o","payload":{"n": 1.0}}"#, r#"|no stock|o|{"n": 1.0}"#),
        (r#"{"error":{"type":"T","message":"m"},"original":{"n":1}}"#, r#"T|m||{"n":1}"#),
        (r#"{"ErrorType":"T","error_message":"m","Body":"{\"n\":1}"}"#, r#"T|m||{"n":1}"#),
        (r#"{"error":"T","message":"no answer","data":[1]}"#, "T|no answer||[1]"),
        (r#"{"meta":{"reason":"m","source_topic":"o"},"value_base64":"aGk="}"#, "|m|o|hi"),
        (r#"{"errors":[{"code":"E1","detail":"m"}],"event":{"n":1}}"#, r#"E1|m||{"n":1}"#),
        // A record that has only gained an error is its own payload.
        (r#"{"id":7,"total":3,"error":"no stock"}"#, "|no stock||"),
    ] {
        assert_eq!(summary(explain(&[], body).unwrap()), expected, "{body}");
    }
    for ordinary in [r#"{"id":7,"payload":{}}"#, r#"{"error":null}"#, "[1]", "error"] {
        assert_eq!(explain(&[], ordinary), None, "{ordinary}");
    }
}

#[test]
fn a_payload_is_not_guessed() {
    for (body, expected) in [
        (r#"{"error":"e","data":{},"payload":{}}"#, ".value.data, .value.payload"),
        (r#"{"error":"e","id":7,"data":{}}"#, ".value.data"),
        (r#"{"error":"e","topic":"o","order":{}}"#, ".value.order"),
        (r#"{"error":"e","record":{"key":"k","value":{}}}"#, ".value.record"),
        (r#"{"error":"e","payload":"aGk="}"#, "@base64d"),
    ] {
        let why = explain(&[], body).unwrap().payload.unwrap().unwrap_err();
        assert!(why.contains(expected), "{body}: {why}");
    }
}

#[test]
fn the_key_and_the_headers_beside_a_payload_go_with_it() {
    let body = r#"{"error":"e","topic":"o","key":"k","headers":{"a":"b"},"payload":{}}"#;
    let sent = explain(&[], body).unwrap().payload.unwrap().unwrap().record(&record(body));
    assert_eq!((sent.key.unwrap(), sent.headers), ("k".into(), vec![header("a", "b")]));
}

#[test]
fn a_convention_may_point_into_the_body() {
    let path = |path: &str| Some(path.to_owned());
    let own = [FailureFields {
        name: "ours".into(),
        error: path(".value.why.0"),
        stream: path(".value.from"),
        payload: path(".value.it | @base64d"),
        ..FailureFields::default()
    }];
    let letter = explain(&own, r#"{"why":["T"],"from":"o","it":"aGk="}"#).unwrap();
    assert_eq!((&*letter.convention.clone(), &*summary(letter)), ("ours", "T||o|hi"));
    assert_eq!(explain(&own, r#"{"from":"o","it":"aGk="}"#), None);
}
