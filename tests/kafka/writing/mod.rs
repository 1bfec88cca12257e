//! `weir seek`, `replay`, `dlq redrive`, `reshard`, `undo`, `resume` and `journal`.

mod commands;
mod console;
pub mod copies;
mod dropping;
mod endings;
mod envelopes;
mod guards;
mod hooks;
mod members;
mod mending;
mod redrive;
mod replay;
mod reshard;
mod resume;
mod risks;
mod seek;
mod several;
mod targets;

use serde_json::Value;

use crate::support::kafka::drafts::{Draft, draft, write};
use crate::support::kafka::{Cluster, timestamp};
use crate::support::weir::{Weir, items};
use crate::support::{HOUR, service_variable, wait_for};

const MINUTE_MS: i64 = 60_000;

/// A topic in which each partition has a record a minute, and the time of the first ones.
fn minutely(kafka: &Cluster, partitions: i32, records: i64) -> (String, i64) {
    let (topic, start) = (kafka.topic("orders", partitions, &[]), timestamp(5 * HOUR));
    let record =
        |partition, n| draft(format!("{partition}:{n}")).on(partition).at(start + n * MINUTE_MS);
    write(kafka, &topic, (0..partitions).flat_map(|p| (0..records).map(move |n| record(p, n))));
    (topic, start)
}

/// It has some of the headers that Spring Kafka writes. Its value is `n`.
pub fn dead_letter(n: u32, origin: &str, partition: u32, error: &str) -> Draft {
    draft(n.to_string())
        .key(format!("key-{n}"))
        .header("trace", "abc")
        .header("kafka_dlt-original-topic", origin)
        .header("kafka_dlt-original-partition", partition.to_be_bytes())
        .header("kafka_dlt-original-offset", u64::from(n).to_be_bytes())
        .header("kafka_dlt-exception-cause-fqcn", error)
        .header("kafka_dlt-exception-message", format!("failed on {n}"))
}

/// Its ACLs let it read and write the names that start with `team-`, and see those with `visible-`.
fn as_team() -> Weir {
    let address = service_variable("WEIR_TEST_KAFKA_SASL_PLAINTEXT");
    Weir::connected_to(
        &format!("kafka://team:team-s3cret@{address}"),
        "properties.security.protocol = 'SASL_PLAINTEXT'\nproperties.sasl.mechanism = 'SCRAM-SHA-256'",
    )
}

#[track_caller]
fn plan(weir: &Weir, line: &str) -> Value {
    weir.run(&format!("{line} --json")).exits(0).json()["plan"].take()
}

/// The document of a write that must be applied in full.
#[track_caller]
pub fn apply(weir: &Weir, line: &str) -> Value {
    let document = weir.run(&format!("{line} --execute --json")).exits(0).json();
    assert_eq!(document["receipt"]["status"], "applied", "{document:#}");
    document
}

/// The codes of what blocks a plan.
fn blockers(plan: &Value) -> Vec<&str> {
    let blockers = items(&plan["findings"]).iter().filter(|it| it["severity"] == "blocker");
    blockers.map(|it| it["code"].as_str().unwrap()).collect()
}

/// Its facts, warnings and obstacles, one a line.
fn words(plan: &Value) -> Value {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let facts = items(&plan["facts"])
        .iter()
        .map(|fact| format!("{}: {}", text(&fact["label"]), text(&fact["text"])));
    let rest = items(&plan["warnings"]).iter().chain(items(&plan["obstacles"])).map(text);
    serde_json::json!({"words": facts.chain(rest).collect::<Vec<_>>().join("\n")})
}

#[track_caller]
fn assert_plan_says(plan: &Value, pattern: &str) {
    crate::support::weir::assert_says(&words(plan), "words", pattern);
}

/// The newest run of the journal, once there is one.
pub fn last_run(weir: &Weir) -> Value {
    wait_for("a run", || {
        items(&weir.run("journal --json").exits(0).json()["runs"]).first().cloned()
    })
}

pub fn id_of(run: &Value) -> &str {
    run["id"].as_str().unwrap()
}

fn numbers(records: &[Draft]) -> Vec<u32> {
    records.iter().map(|record| record.text().parse().unwrap()).collect()
}
