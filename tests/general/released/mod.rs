//! What a release stored still opens, and what it offered is still there. Each folder beside this
//! file was written by that commit's binary.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rdkafka::Message;
use serde_json::{Value, json};

use crate::support::kafka::Cluster;
use crate::support::pubsub::Project;
use crate::support::weir::{Weir, items};

fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/general/released/743d948").join(name)
}

fn json_file(name: &str) -> Value {
    serde_json::from_slice(&fs::read(released(name)).unwrap()).unwrap()
}

/// Fields may have been added, but none may be missing or differ.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, path: &str) {
    match then {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| {
            let found = now.get(key).unwrap_or_else(|| panic!("{path}.{key} is missing"));
            assert_holds(found, value, &format!("{path}.{key}"));
        }),
        Value::Array(all) => {
            assert_eq!(items(now).len(), all.len(), "{path}");
            items(now).iter().zip(all).for_each(|(now, then)| assert_holds(now, then, path));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn a_journal_opens_whole() {
    let weir = Weir::with_config("");
    let journal = weir.state_directory().join("journal");
    fs::create_dir_all(&journal).unwrap();
    for file in fs::read_dir(released("state/journal")).unwrap().flatten() {
        fs::copy(file.path(), journal.join(file.file_name())).unwrap();
    }
    let then = json_file("journal.json");
    assert_holds(&weir.run("journal --json").exits(0).json(), &then, "");
    for run in items(&then["runs"]) {
        let summary = regex::escape(&run["receipt"]["summary"].as_str().unwrap()[..12]);
        weir.run(&format!("journal {}", run["id"].as_str().unwrap())).exits(0).prints(&summary);
    }
}

#[test]
fn a_run_that_selects_by_one_of_its_causes_is_not_resumed_to_an_empty_done() {
    let weir = Weir::with_config("");
    let journal = weir.state_directory().join("journal");
    fs::create_dir_all(&journal).unwrap();
    let run = fs::read_to_string(released("state/journal/9f6ea1ca.jsonl")).unwrap();
    let plan = run
        .split_inclusive('\n')
        .next()
        .unwrap()
        .replace(r#""cause":null"#, r#""cause":"afc83c8c""#);
    fs::write(journal.join("9f6ea1ca.jsonl"), plan).unwrap();
    weir.run("resume 9f6ea1ca --execute -c demo://").exits(4).complains("selects by a cause");
}

#[test]
fn a_seek_is_undone_and_a_replay_is_resumed() {
    let kafka = Cluster::shared();
    let (topic, weir) = (kafka.topic("released", 1, &[]), Weir::with_config(""));
    kafka.write(&topic, 0, 25, Duration::ZERO);
    let group = kafka.group_at("released", &topic, &[25]);
    // The same seek as the release made, whose journal tells today's ids of the cluster and the topic.
    let seek = format!("seek {group} --to-offset 10 -c {} --execute --json", kafka.url());
    let seek = weir.run(&seek).exits(0).json();
    let file = |id: &str| weir.state_directory().join(format!("journal/{id}.jsonl"));
    let own = fs::read_to_string(file(seek["receipt"]["id"].as_str().unwrap())).unwrap();
    let own: Value = serde_json::from_str(own.lines().next().unwrap()).unwrap();
    let topic_id = own["approved"]["plan"]["operation"]["unique_ids"][&topic].as_str().unwrap();
    let names = [
        ("kafka://127.0.0.1:19092", &*kafka.url()),
        ("AEgmES7GQxWTlO-ZtGTH8w", seek["plan"]["cluster"].as_str().unwrap()),
        ("g_776f66c0", &group),
        ("t_e5744aa9", &topic),
        ("t_15b89030", &topic),
        ("8453d7e000004317aa400e26a0d36147", topic_id),
        ("692ecc2fa541464ea647963999509264", topic_id),
    ];
    for id in ["6853952a", "598755ba"] {
        let run = fs::read_to_string(released(&format!("state/journal/{id}.jsonl"))).unwrap();
        fs::write(file(id), names.iter().fold(run, |run, (then, now)| run.replace(then, now)))
            .unwrap();
    }

    weir.run("undo 6853952a --execute").exits(0);
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(25)]);

    weir.run("resume 598755ba --execute").exits(0);
    let records = kafka.records(&topic, 0);
    assert_eq!((records.len(), records[25].payload()), (26, records[0].payload()));
    let run = weir.run("journal 598755ba --json").exits(0).json()["runs"][0].take();
    assert_eq!((&run["status"], &run["written"]), (&"applied".into(), &1.into()));
    weir.run("resume 598755ba --execute").exits(4).complains("has finished");
}

#[test]
fn a_purge_is_undone_by_its_snapshot() {
    let project = Project::new();
    project.topic("orders", None);
    project.subscribe("billing", "orders", json!({}));
    project.publish("orders", ["a"]);
    let snapshot = json!({"subscription": project.path("subscriptions/billing")});
    project.call("PUT", "snapshots/weir-undo-f587cc37", snapshot);
    assert_eq!(project.drain_data("billing"), ["a"]);

    let weir = project.equip(Weir::with_config(""));
    let journal = weir.state_directory().join("journal");
    fs::create_dir_all(&journal).unwrap();
    let run = fs::read_to_string(released("state/journal/f587cc37.jsonl")).unwrap();
    let run = run.replace("p-7a852f75", project.url().trim_start_matches("pubsub://"));
    fs::write(journal.join("f587cc37.jsonl"), run).unwrap();
    weir.run("undo f587cc37 --execute").exits(0);
    assert_eq!(project.drain_data("billing"), ["a"]);
}

#[test]
fn an_export_is_replayed_byte_for_byte() {
    use base64::Engine;
    use rdkafka::message::Headers;

    let kafka = Cluster::shared();
    let topic = kafka.topic("restored", 1, &[]);
    let file = released("export.jsonl");
    let replay = format!("replay --file {} --into {topic} --all-consumers", file.display());
    kafka.weir().run(&format!("{replay} --execute")).exits(0);

    let bytes = |value: &Value| match value["base64"].as_str() {
        Some(text) => base64::prelude::BASE64_STANDARD.decode(text).unwrap(),
        None => value.as_str().unwrap().into(),
    };
    let (lines, records) = (fs::read_to_string(file).unwrap(), kafka.records(&topic, 0));
    assert_eq!(records.len(), lines.lines().count());
    for (record, line) in records.iter().zip(lines.lines()) {
        let line: Value = serde_json::from_str(line).unwrap();
        assert_eq!(record.key().unwrap(), bytes(&line["key"]));
        assert_eq!(record.payload().unwrap(), bytes(&line["value"]));
        for (index, expected) in items(&line["headers"]).iter().enumerate() {
            let header = record.headers().unwrap().get(index);
            assert_eq!(header.key, expected["name"]);
            assert_eq!(header.value.unwrap(), bytes(&expected["value"]));
        }
    }
}

#[test]
fn a_config_and_its_theme_apply() {
    let weir = Weir::with_config("").with_variable("WEIR_CONFIG", released("config/config.toml"));
    let row = weir.run("lag ledger-writer -c show --json").exits(0).json()["consumers"][0].take();
    assert_eq!(row["budget_seconds"], 5.0);
    assert!(
        ["+01:00", "+02:00"].iter().any(|it| row["measured_at"].as_str().unwrap().ends_with(it))
    );

    let mut console = weir.console("show");
    console.shows("stalled +ledger-writer");
    // The theme's `critical`, and the remapped key.
    assert!(console.output().contains("38;2;215;0;0"));
    console.press("Q").exits(0);
}

#[test]
fn every_flag_is_still_offered() {
    let weir = Weir::with_config("");
    for (command, flags) in json_file("interface.json")["flags"].as_object().unwrap() {
        let help = weir.run(&format!("{command} --help")).exits(0).stdout;
        let offered =
            BTreeSet::from_iter(help.split(|it: char| it != '-' && !it.is_alphanumeric()));
        for flag in items(flags) {
            assert!(offered.contains(flag.as_str().unwrap()), "{command} has lost {flag}");
        }
    }
}

fn collect_fields(value: &Value, path: &str, fields: &mut BTreeSet<String>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(key, member)| {
            fields.insert(format!("{path}.{key}"));
            collect_fields(member, &format!("{path}.{key}"), fields);
        }),
        Value::Array(all) => {
            all.iter().for_each(|it| collect_fields(it, &format!("{path}[]"), fields))
        }
        _ => {}
    }
}

#[test]
fn every_json_field_is_still_printed() {
    let weir = Weir::with_config("");
    for (command, expected) in json_file("interface.json")["json_fields"].as_object().unwrap() {
        let mut fields = BTreeSet::new();
        for document in weir.run(&format!("{command} -c demo:// --json")).lines() {
            collect_fields(&document, "", &mut fields);
        }
        for field in items(expected) {
            assert!(fields.contains(field.as_str().unwrap()), "{command} has lost {field}");
        }
    }
}
