//! The guards that the contract leaves to Kafka: other listeners, ACLs, and runs without their config.

use std::fs;

use super::{apply, id_of, last_run, minutely};
use crate::support::kafka::{Cluster, Trio};
use crate::support::network::dead_address;
use crate::support::service_variable;
use crate::support::weir::Weir;

#[test]
fn another_address_of_a_guarded_cluster_is_guarded_too() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 5);
    let group = kafka.group_at("billing", &topic, &[1]);
    let tunnel =
        format!("kafka://weir:weir-s3cret@{}", service_variable("WEIR_TEST_KAFKA_SASL_PLAINTEXT"));
    let line =
        format!("seek {group} --to-latest --execute -c {tunnel} --properties sasl.properties");
    let run = |config: &str, flags: &str| {
        let weir = kafka.weir_with(config);
        weir.write_file(
            "sasl.properties",
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN",
        );
        (weir.run(&format!("{line} {flags}")), weir)
    };
    run("read_only = true", "").0.exits(4).complains("read-only");
    run("production = true", "").0.exits(4).complains("production");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(1)]);

    let (outcome, weir) = run("production = true", &format!("--confirm {group}"));
    outcome.exits(0);
    for file in fs::read_dir(weir.state_directory().join("journal")).unwrap() {
        assert!(!fs::read_to_string(file.unwrap().path()).unwrap().contains("s3cret"));
    }
}

#[test]
fn a_seek_that_the_broker_denies_is_not_called_done() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("visible-orders", 1, &[]);
    kafka.write(&topic, 0, 5, std::time::Duration::ZERO);
    let group = kafka.group_at("visible-billing", &topic, &[1]);
    let url = format!(
        "kafka://limited:limited-s3cret@{}",
        service_variable("WEIR_TEST_KAFKA_SASL_PLAINTEXT")
    );
    let weir = Weir::connected_to(&url, "properties.security.protocol = \"SASL_PLAINTEXT\"");
    weir.run(&format!("seek {group} --to-latest --execute"))
        .exits(1)
        .prints("needs Read on the group");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(1)]);
    assert_eq!(last_run(&weir)["status"], "failed");
}

#[test]
fn a_guard_that_cannot_be_checked_holds_until_its_cluster_is_known() {
    let (kafka, other) = (Cluster::shared(), Trio::borrow());
    let (topic, _) = minutely(&kafka, 1, 5);
    let elsewhere = other.topic("orders", 1, &[]);
    let line = format!("replay {topic} --into {topic} --limit 1 --execute -c {}", kafka.url());
    let guarded = |url: &str, more| Weir::connected_to(url, &format!("read_only = true\n{more}"));
    for (weir, cause) in [
        (guarded(&other.url(), "password = { env = 'UNSET' }"), "cannot be opened"),
        (guarded(&format!("kafka://{}", dead_address()), ""), "cannot be opened"),
    ] {
        weir.run(&line).exits(4).complains(&format!("read-only.*guards of main.*{cause}"));
    }
    let weir = guarded(&other.url(), "properties.client.id = { command = ['echo', 'night'] }");
    weir.run(&line).exits(4).complains("password command");
    assert_eq!(kafka.bounds(&topic, 0).1, 5);

    weir.run(&format!("read {elsewhere}")).exits(0);
    weir.run(&line).exits(0);
}

#[test]
fn undo_and_resume_keep_the_guard_of_their_run_without_its_config() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 50);
    let (group, weir) = (kafka.group_at("billing", &topic, &[4]), Weir::with_config(""));
    weir.write_file(
        "prod.toml",
        format!("[connections.prod]\nurl = {:?}\nproduction = true", kafka.url()),
    );
    weir.run(&format!("seek {group} --shift-by 1 --config prod.toml --execute --confirm {group}"))
        .exits(0)
        .prints("`weir undo \\w+ --config \\S*prod.toml` undoes it");
    let undo = format!("undo {}", id_of(&last_run(&weir)));
    weir.interrupt(
        &format!(
            "replay {topic} --into {topic} --rate 1 --config prod.toml --execute --confirm {topic}"
        ),
        || kafka.bounds(&topic, 0).1 > 50,
    );

    for (line, name) in
        [(format!("resume {} --rate 0", id_of(&last_run(&weir))), &topic), (undo, &group)]
    {
        weir.run(&format!("{line} --execute")).exits(4).complains("is production");
        assert_eq!(apply(&weir, &format!("{line} --confirm {name}"))["plan"]["production"], true);
    }
}
