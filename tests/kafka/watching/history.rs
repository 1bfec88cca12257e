//! What the broker and the cache tell of the time before weir was started. The drills have the causes.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use super::{BRISK, column, lag};
use crate::support::history::{assert_near, source_problem};
use crate::support::kafka::drafts::{self, draft};
use crate::support::kafka::{Cluster, Member, Membership, timestamp};
use crate::support::weir::{Weir, assert_has, assert_says, items};
use crate::support::{HOUR, MINUTE, service_variable, wait_for, wait_until};

const OFFSETS: &str = "__consumer_offsets";

/// A member that has read up to the record at offset 30, which is no JSON. All are an hour old.
fn poisoned(kafka: &Cluster, prefix: &str) -> (String, Member) {
    let topic = kafka.topic(&format!("{prefix}entries"), 1, &[]);
    let value = |offset| if offset == 30 { "Annabel" } else { r#"{"name": "Annabel"}"# };
    let record = |offset| draft(value(offset)).key("Annabel").at(timestamp(HOUR));
    drafts::write(kafka, &topic, (0..60).map(record));
    let group = kafka.group(&format!("{prefix}ledger"));
    let hanging = Membership { reads: true, hangs_at: Some((0, 30)), ..Membership::default() };
    let member = kafka.join(&group, &topic, hanging);
    wait_until("its commit", || kafka.committed(&group, &topic, 1) == [Some(30)]);
    (group, member)
}

#[test]
fn past_writes_are_those_of_the_records_times_and_a_rewind_is_an_event() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 2, &[]);
    let calm = (600..2400).rev().map(Duration::from_secs);
    let busy = (0..3000).rev().map(|fifths| Duration::from_millis(fifths * 200));
    kafka.write_each(&topic, 0, "value", calm.clone().chain(busy));
    kafka.write_each(&topic, 1, "value", calm);
    let group = kafka.group_at("billing", &topic, &[4000, 1800]);
    kafka.commit(&group, &topic, &[1000, 1800]);

    let weir = kafka.weir();
    let history = weir.run(&format!("history {group} --since 1h --json")).exits(0).json();
    assert_near(&history, "write_per_second", 50 * MINUTE, 0.0);
    assert_near(&history, "write_per_second", 25 * MINUTE, 2.0);
    assert_near(&history, "write_per_second", 5 * MINUTE, 5.0);
    assert_near(&history, "messages", Duration::ZERO, 3800.0);
    // No commit of that time is known, which is not the same as no backlog.
    assert_has(&history["points"][60], json!({"messages": null, "consume_per_second": null}));
    assert_eq!(column(&history["events"], "kind"), json!(["rewind"]));
    assert_says(&history["events"][0], "text", "went back by 3,000");
    assert_eq!(source_problem(&history, OFFSETS), &Value::Null);
    weir.run(&format!("history {group} --since 5s")).exits(2).complains("between 1m and 7d");
}

#[test]
fn writes_that_have_ceased_end_with_the_last_record_and_not_at_the_next_look_up() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    // That long ago, the look-ups are at 1,920 and 1,800 seconds.
    kafka.write_each(&topic, 0, "value", (1890..2400).rev().map(Duration::from_secs));
    let group = kafka.group_at("billing", &topic, &[0]);

    let history = kafka.weir().run(&format!("history {group} --since 1h --json")).exits(0).json();
    assert_near(&history, "write_per_second", 35 * MINUTE, 1.0);
    assert_near(&history, "write_per_second", Duration::from_secs(1830), 0.0);
}

#[test]
fn a_stall_from_before_the_first_look_is_seen_at_once_with_its_record() {
    let kafka = Cluster::shared();
    let (group, _member) = poisoned(&kafka, "");
    let first_look = || Some(lag(&kafka.weir_with(BRISK), &group, "", 0));
    let row = wait_for("a cause", || first_look().filter(|row| row["cause"] == "poison-message"));
    assert_has(&row, json!({"verdict": "stalled", "messages": 30}));

    let weir = kafka.weir_with(BRISK);
    assert_eq!(lag(&weir, &group, "--no-age", 0)["cause"], Value::Null);
    assert!(!weir.home().join(".cache").exists());
    let incidents = weir.run(&format!("why {group} --json")).json()["incidents"].take();
    assert_has(&incidents[0], json!({"cause": "poison-message", "subject": group}));
    assert_says(&incidents[0], "next_step", "--partition 0 --skip-past 30 ");
    assert!(!incidents.to_string().contains("Annabel"), "{incidents}");
    let step = incidents[0]["next_step"].as_str().unwrap();
    let seek = step.split('`').nth(1).unwrap().strip_prefix("weir ").unwrap();
    let plan = weir.run(&format!("{seek} --json")).exits(0).json();
    assert_has(&plan["plan"]["moves"][0], json!({"before": "30", "after": "31"}));

    let events = weir.run(&format!("history {group} --json")).json()["events"].take();
    assert_eq!(column(&events, "text"), json!(["It rebalanced, to 1 member."]));
    let mut console = kafka.weir_with(BRISK).console("");
    console.shows("Triage").press(&format!("h/{group}\r"));
    console.shows("began .* poison-message: ").shows("rebalance .* to 1 member").quit();
}

#[test]
fn without_the_offsets_topic_it_says_less_until_the_cache_shows_the_stall() {
    let kafka = Cluster::shared();
    let (group, _member) = poisoned(&kafka, "team-");
    let address = service_variable("WEIR_TEST_KAFKA_SASL_PLAINTEXT");
    let weir = Weir::connected_to(
        &format!("kafka://team:team-s3cret@{address}"),
        &format!("properties.security.protocol = 'SASL_PLAINTEXT'\n{BRISK}"),
    );
    let look = || weir.run(&format!("lag {group} --json")).json()["consumers"][0].take();
    assert_has(&look(), json!({"verdict": "behind", "cause": "unknown", "since": null}));
    wait_until("a stall", || look()["verdict"] == "stalled");
    let history = weir.run(&format!("history {group} --json")).json();
    assert!(source_problem(&history, OFFSETS).is_string(), "{history:#}");

    let folder = weir.home().join(".cache/weir/samples");
    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let stored = fs::read_to_string(&file).unwrap();
    assert!(stored.contains(&group) && !stored.contains("Annabel"), "{stored}");
    fs::write(&file, &stored[..stored.len() / 2]).unwrap();
    assert_eq!(look()["verdict"], "behind");
    fs::remove_dir_all(folder).unwrap();
    assert_eq!(look()["verdict"], "behind");
}

#[test]
fn keys_are_counted_with_their_shares_and_stay_text() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 2, &[]);
    let records = [("tenant-42", 1, 60), ("\x1b[2Jwipe", 1, 20), ("tenant-7", 0, 15)];
    let keyed =
        records.map(|(key, partition, count)| vec![draft("").key(key).on(partition); count]);
    drafts::write(&kafka, &topic, keyed.concat().into_iter().chain(vec![draft("").on(0); 5]));

    let weir = kafka.weir();
    let all = weir.run(&format!("keys {topic} --json")).exits(0).json();
    assert_has(&all, json!({"sampled": 100, "without_key": 5}));
    assert_eq!(column(&all["keys"], "records"), json!([60, 20, 15]));
    let heaviest =
        json!({"key": "tenant-42", "partition": "1", "share": 0.6, "partition_share": 0.75});
    assert_has(&all["keys"][0], heaviest);
    let one = weir.run(&format!("keys {topic} --partition 0 --json")).exits(0).json();
    assert_eq!(items(&one["keys"]).len(), 1);
    let table = weir.run(&format!("keys {topic}")).exits(0).prints("^tenant-42 +1 +60 +60");
    assert!(!table.stdout.contains('\x1b'));
}
