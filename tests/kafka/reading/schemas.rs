//! Records from Confluent's own serializers, and the registry that explains them.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::registry::{Demands, FakeRegistry};
use super::{DIRECTORY, draft, lines, places, write};
use crate::support::kafka::Cluster;
use crate::support::network::{dead_address, silent_address};
use crate::support::service_variable;
use crate::support::weir::{assert_has, assert_says};

const ORDER: &str = concat!(
    r#""value":{"id":9223372036854775807,"total":{"amount":1234567890123456789.0123456780},"#,
    r#""refund":{"amount":-0.0500000000},"state":"PAID","day":"2026-03-01","#,
    r#""at":"2026-03-01T12:00:00.00025Z","tags":{"depth":null,"weight":1.5}}"#
);
const PARCEL: &str = r#""value":{"parcel_id":18446744073709551615,"to":{"city":"東京"},"sent":"2023-11-14T22:13:20Z"}"#;

/// Fills a topic, and gives what a registry would answer about it.
fn serialize(kafka: &Cluster, topic: &str, compiled: &TempDir) -> Value {
    let output = Command::new(service_variable("WEIR_TEST_PYTHON"))
        .args([&format!("{DIRECTORY}/serialize.py"), &kafka.address, topic])
        .arg(compiled.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn confluent_records_decode_with_every_digit() {
    let kafka = Cluster::shared();
    let (topic, compiled) = (kafka.topic("encoded", 1, &[]), TempDir::new().unwrap());
    let registry = FakeRegistry::start(&serialize(&kafka, &topic, &compiled), Demands::default());
    let weir = kafka.weir_with(&format!("schema_registry.url = \"http://{}\"", registry.address));
    let read = |flags: &str| weir.run(&format!("read {topic} {flags}")).exits(0);

    let all = read("");
    let texts: Vec<_> = all.stdout.lines().collect();
    let big = format!(r#":1{}}}"#, "0".repeat(30));
    for (index, expected) in [(0, ORDER), (1, ORDER), (2, PARCEL), (3, PARCEL), (5, &big)] {
        assert!(texts[index].replace(": ", ":").contains(expected), "{}", texts[index]);
    }
    let objects = lines(&all.stdout);
    let formats: Vec<_> = objects.iter().map(|line| line["value_format"].clone()).collect();
    assert_eq!(
        formats,
        ["avro", "avro", "protobuf", "protobuf", "bytes", "json-schema", "gzip+json"]
    );
    assert_has(&objects[6], json!({"value": {"packed": true}}));

    assert_eq!(places(&read("--key order-7")), "0:0");
    assert_eq!(places(&read("--grep PAID")), "0:0 0:1");
    assert_eq!(places(&read("--where .value.parcel_id==18446744073709551615")), "0:2 0:3");

    let by_source = format!(
        "--value-format protobuf:shop.Shipment.Parcel --proto {DIRECTORY}/protos/shop/shipment.proto"
    );
    let decoded = read(&format!("--offsets 0:2..5 {by_source} --proto-path {DIRECTORY}/protos"));
    assert_eq!(decoded.stdout.matches(PARCEL).count(), 3);
    weir.run(&format!("read {topic} {by_source}")).exits(2).complains("place.proto.*--proto-path");
    let by_descriptors = kafka.weir_with(&format!(
        "[[decoders]]\nstream = \"encoded-*\"\nvalue = \"protobuf:shop.Shipment.Parcel\"\n\
         proto_files = [{:?}]",
        compiled.path().join("shop.binpb")
    ));
    assert!(by_descriptors.run(&format!("read {topic} --offsets 0:4")).stdout.contains(PARCEL));
}

/// Avro strings under the schema ids 1, 1, 2, 2, and then plain text.
fn strings(kafka: &Cluster) -> (String, Value) {
    let topic = kafka.topic("strings", 1, &[]);
    let framed = [1, 1, 2, 2].map(|id| draft([&[0, 0, 0, 0, id][..], b"\x04hi"].concat()));
    write(kafka, &topic, framed.into_iter().chain([draft("plain")]));
    (topic, json!({"/schemas/ids/1": {"schema": "\"string\""}}))
}

#[test]
fn each_way_of_signing_in_works_and_each_schema_is_asked_for_once() {
    let kafka = Cluster::shared();
    let (topic, answers) = strings(&kafka);
    let keys = service_variable("WEIR_TEST_KAFKA_CERTIFICATES");
    let basic = Demands { authorization: Some("Basic bWU6czNjcmV0"), tls: false };
    let cases = [
        (basic, r#"{ url = "http://HOST", username = "me", password = "s3cret" }"#.to_owned()),
        (basic, format!(r#"{{ url = "http://{},http://me:s3cret@HOST/" }}"#, dead_address())),
        (basic, String::new()),
        (
            Demands { authorization: Some("Bearer s3cret"), tls: true },
            format!(
                "{{ url = 'https://HOST', token = 's3cret', ca_file = '{keys}/ca.pem', \
                 certificate_file = '{keys}/client.pem', key_file = '{keys}/client.key' }}"
            ),
        ),
    ];
    for (demands, table) in cases {
        let registry = FakeRegistry::start(&answers, demands);
        let weir = kafka.weir_with(&match table.is_empty() {
            true => "properties_file = \"client.properties\"".to_owned(),
            false => format!("schema_registry = {}", table.replace("HOST", &registry.address)),
        });
        let url = format!("schema.registry.url=http\\://{}", registry.address);
        weir.write_file("client.properties", format!("{url}\nbasic.auth.user.info=me:s3cret"));
        let read = lines(&weir.run(&format!("read {topic}")).exits(0).stdout);
        assert_has(&read[1], json!({"value": "hi"}));
        assert_says(&read[3], "value_error", "schema 2: the registry does not have it");
        assert_eq!(registry.paths_asked(), ["/schemas/ids/1", "/schemas/ids/2"]);
    }
}

#[test]
fn without_a_working_registry_records_stay_bytes_and_the_scan_goes_on() {
    let kafka = Cluster::shared();
    let (topic, answers) = strings(&kafka);
    let locked =
        FakeRegistry::start(&answers, Demands { authorization: Some("other"), tls: false });
    let untrusted = FakeRegistry::start(&answers, Demands { authorization: None, tls: true });
    let (silent, _listener) = silent_address();
    let cases = [
        (String::new(), "no schema registry is set"),
        (format!("--registry http://me:s3cret@{}", dead_address()), "refused"),
        (format!("--registry http://{silent}"), "did not answer in time"),
        (format!("--registry http://me:s3cret@{}", locked.address), "credentials"),
        (format!("--registry https://{}", untrusted.address), "certificate verify failed"),
    ];
    for (flags, reason) in cases {
        let outcome = kafka.weir().run(&format!("read {topic} {flags}")).exits(0).complains(reason);
        let read = lines(&outcome.stdout);
        assert_has(&read[0], json!({"value": {"base64": "AAAAAAEEaGk="}}));
        assert_says(&read[3], "value_error", reason);
        assert_has(&read[4], json!({"value": "plain"}));
    }
    assert_eq!(locked.paths_asked().len(), 1, "a failed registry is left alone for a while");
}
