//! Reading across reshards, and what is packed or framed inside records.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::aws::kinesis::{MIDDLE, shard};
use crate::support::aws::{Aws, REGION, kcl};
use crate::support::kafka::Cluster;
use crate::support::records::{assert_same_by_key, moment, text, values};
use crate::support::weir::{Weir, assert_has};
use crate::support::{output_of, wait_until};

#[test]
fn parents_come_before_their_children() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 2);
    let mut all = stream.put_rounds(8, 0..2);
    let from = moment();
    all.extend(stream.put_rounds(8, 2..3));
    stream.split(0, MIDDLE / 2);
    all.extend(stream.put_rounds(8, 3..4));
    stream.merge(3, 1);
    all.extend(stream.put_rounds(8, 4..5));
    let to = moment();
    all.extend(stream.put_rounds(8, 5..6));
    let weir = aws.weir("kinesis", "shard_reads_per_second = 5");
    let read = |flags: &str| values(&weir.run(&format!("read orders {flags}")).exits(0));

    assert_same_by_key(&read(&format!("--from {from} --to {to}")), &all[16..40]);
    assert_same_by_key(&read("--last 24"), &all[24..]);
    assert_eq!(read("--key k3 --grep :4"), ["k3:4"]);
    // Times that run against the lineage must not decide the order.
    aws.proxy.intercept(|call, pass_on| {
        let (status, mut page) = (call.action == "GetRecords").then(|| pass_on(&call.body))?;
        for record in page["Records"].as_array_mut().unwrap() {
            let time = record["ApproximateArrivalTimestamp"].as_f64().unwrap();
            record["ApproximateArrivalTimestamp"] = (3e9 - time).into();
        }
        Some((status, page))
    });
    assert_same_by_key(&read(""), &all);
}

#[test]
fn the_newest_records_are_found_behind_more_than_a_page() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let big = "x".repeat(300_000);
    (0..8).for_each(|_| _ = stream.put("old", big.as_str()));
    std::thread::sleep(std::time::Duration::from_secs(3));
    let newest = stream.put_rounds(3, 0..1);
    let weir = aws.weir("kinesis", "shard_reads_per_second = 5");
    assert_eq!(values(&weir.run("read orders --last 2").exits(0)), newest[1..]);
    assert_eq!(values(&weir.run("read orders --last 20").exits(0)).len(), 11);
}

#[test]
fn following_goes_on_through_a_split() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let mut all = stream.put_rounds(6, 0..1);
    let mut following = aws.weir("kinesis", "").spawn("read orders --follow --from -1h --limit 18");
    wait_until("the first records", || following.so_far().stdout.contains("k5:0"));
    all.extend(stream.put_rounds(6, 1..2));
    stream.split(0, MIDDLE);
    all.extend(stream.put_rounds(6, 2..3));
    assert_same_by_key(&values(&following.wait().exits(0)), &all);
}

#[test]
fn aggregates_and_cloudwatch_logs_are_unpacked() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let (_, packed) = stream.put_aggregate(&[("a", "zero"), ("b", "one"), ("a", "two")]);
    let logs = json!({"messageType": "DATA_MESSAGE", "logGroup": "api", "logEvents": [{"id": "1", "message": "timeout"}]});
    let mut gzip = GzEncoder::new(vec![], Default::default());
    gzip.write_all(logs.to_string().as_bytes()).unwrap();
    stream.put("logs", json!({"base64": BASE64_STANDARD.encode(gzip.finish().unwrap())}));
    let whole = aws.call("kpl", "aggregate", json!({"records": [["a", "x"], ["b", "y"]]}));
    let mut broken = BASE64_STANDARD.decode(text(&whole["base64"])).unwrap();
    *broken.last_mut().unwrap() ^= 1;
    stream.put("broken", json!({"base64": BASE64_STANDARD.encode(broken)}));

    let weir = aws.weir("kinesis", "shard_reads_per_second = 5");
    let records = weir.run("read orders").exits(0).lines();
    assert_eq!(records.len(), 5);
    assert_has(&records[1], json!({"key": "b", "value": "one", "offset": format!("{packed}.1")}));
    assert_has(&records[3], json!({"value": logs, "value_format": "gzip+cloudwatch-logs"}));
    assert_has(&records[4], json!({"key": "broken", "value_format": "bytes"}));
    assert_eq!(
        values(&weir.run(&format!("read orders --offsets {}:{packed}.1", shard(0)))),
        ["one"]
    );
    assert_eq!(weir.run("read orders --grep timeout").lines().len(), 1);
}

/// The records are made by AWS's own serializer, which registers their schemas in moto's Glue.
#[test]
fn glue_records_are_decoded_on_kinesis_and_on_kafka() {
    let aws = Aws::new();
    aws.call("glue", "create_registry", json!({"RegistryName": "default-registry"}));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/aws/GlueRecords.java");
    let framed = output_of(kcl::java(&aws, 3).arg(source));
    let stream = aws.stream("orders", 1);
    framed.lines().for_each(|line| _ = stream.put("k", json!({"base64": line})));
    let check = |records: Vec<Value>| {
        let found: Vec<_> =
            records.iter().map(|record| json!([record["value_format"], record["value"]])).collect();
        let order = json!({"id": 7, "item": "kettle"});
        assert_eq!(
            json!(found),
            json!([["avro", order], ["avro", order], ["protobuf", {"count": 3}]])
        );
    };
    let weir = aws.weir("kinesis", "");
    check(weir.run("read orders").exits(0).lines());

    let kafka = Cluster::shared();
    let topic = kafka.topic("glue", 1, &[]);
    let replay =
        format!("replay orders --into {topic} --into-connection {} --execute", kafka.url());
    weir.run(&replay).exits(4).complains("may have different schema registries");
    weir.run(&format!("{replay} --accept other-registry")).exits(0);
    let on_kafka = aws.equip(Weir::connected_to(&kafka.url(), ""));
    check(on_kafka.run(&format!("read {topic} --registry glue://{REGION}")).exits(0).lines());

    aws.proxy.deny("GetSchemaVersion");
    weir.run("read orders").exits(0).complains("glue:GetSchemaVersion was denied");
}

#[test]
fn a_trace_follows_a_key_across_a_split_and_reads_each_record_once() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let (_, first) = stream.put("4711", "created");
    stream.put("other", "unrelated");
    stream.put("4711", "paid");
    stream.split(0, MIDDLE);
    stream.put("4711", "shipped");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &first, json!({}));
    let weir = aws.weir("kinesis", "shard_reads_per_second = 5");
    let found = weir.run("trace 4711 --json").exits(0).json();
    assert_has(&found, json!({"complete": true, "scanned": 4}));
    let summary = |it: &Value| {
        format!("{} {}", text(&it["record"]["value"]), text(&it["consumers"][0]["state"]))
    };
    let hits = Vec::from_iter(found["records"].as_array().unwrap().iter().map(summary));
    assert_eq!(hits, ["created read", "paid waiting", "shipped waiting"]);
}
