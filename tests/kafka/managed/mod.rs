//! Signing in as the clouds ask, tunnels, and Event Hubs, with Apache Kafka standing in for each.
//! A cloud's host name is always mapped to loopback, so it is never looked up.

mod checkpoints;
mod clouds;
pub mod hubs;
mod rewind;
mod tokens;
mod tunnel;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::kafka::Cluster;
use crate::support::weir::{Weir, named};
use crate::support::{HOUR, output_of, service_variable};

const NAMESPACE: &str = "shop.servicebus.windows.net";
const WITHOUT_TLS: &str = "properties.security.protocol = \"SASL_PLAINTEXT\"";

/// How every token that the OAUTH listener accepts begins.
fn jwt_header() -> String {
    BASE64.encode(r#"{"alg":"none"}"#)
}

fn jwt(expires: Timestamp) -> String {
    let claims = json!({"sub": "weir", "exp": expires.as_millisecond() as f64 / 1000.0});
    format!("{}.{}.", jwt_header(), BASE64.encode(claims.to_string()))
}

fn jwt_for(life: Duration) -> String {
    jwt(Timestamp::now() + life)
}

fn leading_to(from: &str, to: &str) -> String {
    format!("addresses = {{ {from:?} = {to:?} }}\nproduction = false")
}

fn listener(name: &str) -> String {
    service_variable(&format!("WEIR_TEST_KAFKA_{name}"))
}

/// A topic, and a group that is seven records and an hour behind on it.
fn backlog(kafka: &Cluster) -> (String, String) {
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, HOUR);
    (topic.clone(), kafka.group_at("billing", &topic, &[3]))
}

/// The age shows that the client that fetches has got in too.
#[track_caller]
fn assert_measures(weir: &Weir, group: &str) {
    let row = row(weir, group, 0);
    assert!(row["messages"] == 7 && row["age_seconds"].as_f64() > Some(3599.0), "{row:#}");
}

#[track_caller]
fn row(weir: &Weir, group: &str, exit_code: i32) -> Value {
    let document = weir.run(&format!("lag '{group}' --json")).exits(exit_code).json();
    named(&document["consumers"], group).clone()
}

/// Puts a shell script first on weir's `PATH`.
fn with_program(weir: Weir, name: &str, script: &str) -> Weir {
    let path = weir.write_file(name, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    let search = format!("{}:/usr/bin:/bin", weir.home().display());
    weir.with_variable("PATH", search)
}

pub fn python(script: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(service_variable("WEIR_TEST_PYTHON"));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    output_of(command.args(["-c", script]).args(arguments)).trim().to_owned()
}
