//! Records from Confluent's own serializers, and the registry that explains them.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::registry::{Demands, FakeRegistry};
use super::{DIRECTORY, draft, lines, places, write};
use crate::support::bastion::with_private_names;
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::read;
use crate::support::network::{dead_address, silent_address};
use crate::support::service_variable;
use crate::support::weir::{assert_has, assert_says};

const ORDER: &str = concat!(
    r#""value":{"id":9223372036854775807,"total":{"amount":1234567890123456789.0123456780},"#,
    r#""refund":{"amount":-0.0500000000},"state":"PAID","day":"2026-03-01","#,
    r#""at":"2026-03-01T12:00:00.00025Z","tags":{"depth":null,"weight":1.5}}"#
);
const PARCEL: &str = r#""value":{"parcel_id":18446744073709551615,"to":{"city":"東京"},"sent":"2023-11-14T22:13:20Z"}"#;

const CLOUD: &[&str] = &["target-sr-cluster: lsrc-1", "confluent-identity-pool-id: pool-1"];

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
    // One record is Protobuf with no schema's id, so a filter on values cannot tell for it.
    let search = |flags: &str| places(&weir.run(&format!("read {topic} {flags}")).exits(3));
    assert_eq!(search("--grep PAID"), "0:0 0:1");
    assert_eq!(search("--where .value.parcel_id==18446744073709551615"), "0:2 0:3");

    let by_source = format!(
        "--value-format protobuf:shop.Shipment.Parcel --proto {DIRECTORY}/protos/shop/shipment.proto"
    );
    let decoded = read(&format!("--offsets 0:2..5 {by_source} --proto-path {DIRECTORY}/protos"));
    assert_eq!(decoded.stdout.matches(PARCEL).count(), 3);
    weir.run(&format!("read {topic} {by_source}")).exits(2).complains("place.proto.*proto_paths");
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
fn a_bastion_carries_the_registry_too() {
    let kafka = Cluster::shared();
    let (topic, answers) = strings(&kafka);
    let registry = FakeRegistry::start(&answers, Demands::default());
    let config = format!("ssh = 'bastion'\nschema_registry.url = 'http://{}'", registry.address);
    let weir = with_private_names(kafka.weir_with(&config));
    assert_has(
        &lines(&weir.run(&format!("read {topic}")).exits(0).stdout)[1],
        json!({"value": "hi"}),
    );
}

#[test]
fn each_way_of_signing_in_works_and_each_schema_is_asked_for_once() {
    let kafka = Cluster::shared();
    let (topic, answers) = strings(&kafka);
    let keys = service_variable("WEIR_TEST_KAFKA_CERTIFICATES");
    let basic = Demands { authorization: Some("Basic bWU6czNjcmV0"), ..Demands::default() };
    let cases = [
        (basic, r#"{ url = "http://HOST", username = "me", password = "s3cret" }"#.to_owned()),
        (basic, format!(r#"{{ url = "http://{},http://me:s3cret@HOST/" }}"#, dead_address())),
        (basic, String::new()),
        (
            Demands { authorization: Some("Bearer s3cret"), tls: true, headers: CLOUD, ..basic },
            format!(
                "{{ url = 'https://HOST', token = 's3cret', logical_cluster = 'lsrc-1', \
                 identity_pool = 'pool-1', ca_file = '{keys}/ca.pem', \
                 certificate_file = '{keys}/client.pem', key_file = '{keys}/client.key' }}"
            ),
        ),
    ];
    for (demands, table) in cases {
        let registry = FakeRegistry::start(&answers, demands);
        let weir = kafka.weir_with(&if table.is_empty() {
            "properties_file = \"client.properties\"".to_owned()
        } else {
            format!("schema_registry = {}", table.replace("HOST", &registry.address))
        });
        let url = format!("schema.registry.url=http\\://{}", registry.address);
        weir.write_file("client.properties", format!("{url}\nbasic.auth.user.info=me:s3cret"));
        let read = lines(&weir.run(&format!("read {topic}")).exits(0).stdout);
        assert_has(&read[1], json!({"value": "hi"}));
        assert_says(&read[3], "value_error", "schema 2: the registry does not have it");
        let [first, second] = [1, 2].map(|id| format!("/schemas/ids/{id}?subject={topic}-value"));
        assert_eq!(registry.paths_asked(), [&*first, &*second, "/schemas/ids/2"]);
    }
}

#[test]
fn without_a_working_registry_records_stay_bytes_and_the_scan_goes_on() {
    let kafka = Cluster::shared();
    let (topic, answers) = strings(&kafka);
    let locked = FakeRegistry::start(
        &answers,
        Demands { authorization: Some("other"), ..Demands::default() },
    );
    let untrusted = FakeRegistry::start(&answers, Demands { tls: true, ..Demands::default() });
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

fn values(outcome: &str) -> Value {
    lines(outcome).iter().map(|line| line["value"].clone()).collect()
}

#[test]
fn a_busy_registry_is_asked_again_with_what_an_applications_file_gives() {
    let kafka = Cluster::shared();
    let (topic, answers) = strings(&kafka);
    let demands = Demands {
        authorization: Some("Bearer s3cret"),
        headers: CLOUD,
        first_statuses: &[429, 503],
        tls: false,
    };
    let registry = FakeRegistry::start(&answers, demands);
    let weir = kafka.weir_with("properties_file = \"client.properties\"");
    let token = weir.write_file("secrets", "token=s3cret");
    let settings = [
        format!("schema.registry.url=http://{}", registry.address),
        format!("bearer.auth.token=${{file:{}:token}}", token.display()),
        "bearer.auth.logical.cluster=lsrc-1".to_owned(),
        "bearer.auth.identity.pool.id=pool-1".to_owned(),
    ];
    let settings = settings.map(|line| format!("value.converter.{line}\n")).concat();
    weir.write_file("client.properties", format!("\u{feff}config.providers=file\n{settings}"));
    let read = weir.run(&format!("read {topic} --offsets 0:0..2")).exits(0);
    assert_eq!(values(&read.stdout), json!(["hi", "hi"]));
}

#[test]
fn an_id_is_looked_up_in_its_subjects_context_with_deleted_references() {
    let kafka = Cluster::shared();
    let (topic, mut answers) = strings(&kafka);
    let record = |name, kind| {
        json!({"type": "record", "name": name, "fields": [{"name": "a", "type": kind}]}).to_string()
    };
    answers[format!("/schemas/ids/1?subject={topic}-value")] = json!({
        "subject": format!(":.eu:{topic}-value"),
        "schema": record("Outer", "Inner"),
        "references": [{"name": "Inner", "subject": "inner", "version": 3}],
    });
    answers["/subjects/%3A.eu%3Ainner/versions/3?deleted=true"] =
        json!({"schema": record("Inner", "string")});
    let registry = FakeRegistry::start(&answers, Demands::default());
    let line = format!("read {topic} --offsets 0:0 --registry http://{}", registry.address);
    assert_eq!(values(&kafka.weir().run(&line).exits(0).stdout), json!([{"a": {"a": "hi"}}]));
}

#[test]
fn apicurios_records_are_read_through_its_own_api() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("apicurio", 1, &[]);
    let by_header = draft(b"\x04hi").header("apicurio.value.globalId", 7_u64.to_be_bytes());
    write(&kafka, &topic, [by_header, draft(b"\0\0\0\0\x07\x06\x0a\x04Paid\x08\x32")]);
    let inner =
        json!({"type": "record", "name": "Inner", "fields": [{"name": "b", "type": "string"}]});
    let outer =
        json!({"type": "record", "name": "Outer", "fields": [{"name": "a", "type": "Inner"}]});
    let references =
        json!([{"name": "Inner", "groupId": null, "artifactId": "in", "version": "1"}]);
    let answers = json!({
        "/apis/registry/v2/ids/globalIds/7": outer,
        "/apis/registry/v2/ids/globalIds/7/references": references,
        "/apis/registry/v2/groups/default/artifacts/in/versions/1": inner,
        "/apis/registry/v3/ids/globalIds/7": outer,
        "/apis/registry/v3/ids/globalIds/7/references": references,
        "/apis/registry/v3/groups/default/artifacts/in/versions/1/content": inner,
        "/apis/registry/v3/ids/contentIds/7": "syntax = 'proto3'; message Paid { int32 paid = 1; }",
        "/apis/ccompat/v7/schemas/ids/7":
            {"schemaType": "PROTOBUF", "schema": "syntax = 'proto3'; message Paid { int32 paid = 1; }"},
    });
    let registry = FakeRegistry::start(&answers, Demands::default());
    for api in ["registry/v3", "ccompat/v7"] {
        let line = format!("read {topic} --registry http://{}/apis/{api}", registry.address);
        let read = kafka.weir().run(&line).exits(0);
        assert_eq!(values(&read.stdout), json!([{"a": {"b": "hi"}}, {"paid": 50}]), "{api}");
    }
}

#[test]
fn binary_keys_are_not_another_topics_avro_and_cost_no_value_its_schema() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("longs", 1, &[]);
    // The first two are also a long under schema 1 and under schema 2.
    let longs = [0x0182_8406, 0x0282_8406, 42].into_iter().chain((3..120).map(|id| id << 24));
    let drafts = longs.map(|key: u64| draft("{}").key(key.to_be_bytes()));
    write(&kafka, &topic, drafts.chain([draft(b"\0\0\0\0\xff\x04hi")]));
    let answers = json!({
        "/schemas/ids/1": {"schema": "\"long\""},
        "/schemas/ids/1/versions": [{"subject": "other-key", "version": 1}],
        "/schemas/ids/2": {"schema": "\"long\""},
        "/schemas/ids/2/versions": [{"subject": format!("{topic}-key"), "version": 1}],
        "/schemas/ids/255": {"schema": "\"string\""},
    });
    let registry = FakeRegistry::start(&answers, Demands::default());
    let weir = kafka.weir_with(&format!("schema_registry.url = \"http://{}\"", registry.address));
    let read = lines(&weir.run(&format!("read {topic}")).exits(0).stdout);
    assert_says(&read[0], "key_error", "set the key format to long");
    assert_has(&read[1], json!({"key": 49409, "key_format": "avro"}));
    assert_has(&read[120], json!({"value": "hi"}));
    let found = weir.run(&format!("read {topic} --key-format long --key 42")).exits(0);
    assert_eq!(places(&found), "0:2");
}

#[test]
fn a_mended_record_is_encoded_again_with_its_own_schema_or_refused() {
    let kafka = Cluster::shared();
    let (topic, compiled) = (kafka.topic("encoded", 1, &[]), TempDir::new().unwrap());
    let registry = FakeRegistry::start(&serialize(&kafka, &topic, &compiled), Demands::default());
    let weir = kafka.weir_with(&format!("schema_registry.url = \"http://{}\"", registry.address));
    let target = kafka.topic("mended", 1, &[]);
    let replay = |offset: usize, code: &str| {
        weir.run(&format!(
            "replay {topic} --offsets 0:{offset} --into {target} --transform '{code}' --execute"
        ))
    };
    for (offset, code, complaint) in [
        (0, r#".value.state = "LOST""#, "state: it must be one of NEW, PAID"),
        (0, ".value.extra = 1", "extra"),
        (0, ".value.total.amount = 0.00000000001", "amount: "),
        (0, ".value.id += 1", "id: "),
        (2, ".value.to.city = 1", "city"),
        (2, ".value.extra = 1", "extra"),
    ] {
        replay(offset, code).exits(4).complains(complaint);
    }
    // Both encodings spell these out, so the expected bytes are Confluent's with that part replaced.
    let avro = (".value.tags.weight = 2.5", &1.5f64.to_le_bytes()[..], &2.5f64.to_le_bytes()[..]);
    let protobuf = (r#".value.to.city = "京都""#, "東京".as_bytes(), "京都".as_bytes());
    let stored = read(&kafka, &topic, 1);
    for (offset, (code, old, new)) in [avro, avro, protobuf, protobuf].into_iter().enumerate() {
        replay(offset, code).exits(0);
        let (sent, mut expected) =
            (read(&kafka, &target, 1).remove(offset), stored[offset].value.clone().unwrap());
        let at = expected.windows(old.len()).position(|part| part == old).unwrap();
        expected[at..at + old.len()].copy_from_slice(new);
        let mut value = sent.value.unwrap();
        if offset < 2 {
            // A map's entries have no order.
            let ends = expected.len() - 25;
            [&mut value, &mut expected].into_iter().for_each(|it| it[ends..].sort_unstable());
        }
        assert_eq!((value, &sent.key), (expected, &stored[offset].key), "{offset}");
        assert!(stored[offset].headers.iter().all(|it| sent.headers.contains(it)));
    }
}
