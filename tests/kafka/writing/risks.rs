//! Likely harm blocks a plan until it is accepted, and a routine write meets no blocker.

use std::time::Duration;

use serde_json::json;

use super::{
    apply, as_team, assert_plan_says, blockers, dead_letter, id_of, last_run, minutely, numbers,
    plan,
};
use crate::managed::hubs::namespace;
use crate::support::http::serve;
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{Draft, draft, read, write};
use crate::support::network::dead_address;
use crate::support::weir::{assert_has, assert_says};

const COMPACTED: &[(&str, &str)] = &[("cleanup.policy", "compact")];

#[test]
fn a_copy_that_rolls_back_keys_is_blocked_and_one_that_does_not_is_routine() {
    let kafka = Cluster::shared();
    let ([state, empty], weir) =
        (["state", "copy"].map(|it| kafka.topic(it, 1, COMPACTED)), kafka.weir());
    let records = [("a", "1"), ("b", "2"), ("a", "3")].map(|(key, value)| draft(value).key(key));
    write(&kafka, &state, records);
    let queue = kafka.topic("state.dlq", 1, &[]);
    write(
        &kafka,
        &queue,
        [dead_letter(2, &state, 0, "a.B").key("b"), dead_letter(1, &state, 0, "a.B").key("a")],
    );

    for routine in [
        format!("replay {state} --into {empty}"),
        format!("replay {state} --into {state} --offsets 0:1.."),
        format!("dlq redrive {queue} --only 0:0"),
    ] {
        assert_eq!(blockers(&plan(&weir, &routine)), [""; 0], "{routine}");
    }
    let rollback = format!("replay {state} --into {state} --offsets 0:0");
    for line in [&rollback, &format!("dlq redrive {queue}")] {
        let planned = plan(&weir, line);
        assert_eq!(blockers(&planned), ["rolls-back-keys"]);
        assert_plan_says(
            &planned,
            "current value of 1 key, such as \"a\". Accept that with --accept rolls-back-keys",
        );
        assert!(!planned["command"].as_str().unwrap().contains("--accept"));
    }

    weir.run(&format!("{rollback} --execute --accept other-registry"))
        .exits(4)
        .complains("rolls-back-keys");
    weir.run(&format!("{rollback} --execute --accept read-only"))
        .exits(2)
        .complains("rolls-back-keys");
    let accepted = format!("{rollback} --accept other-registry --accept rolls-back-keys");
    weir.run(&format!("{accepted} --execute --read-only")).exits(4).complains("read-only");
    kafka
        .weir_with("production = true")
        .run(&format!("{accepted} --execute"))
        .exits(4)
        .complains("--confirm");
    assert_eq!(kafka.bounds(&state, 0).1, 3);

    let command = apply(&weir, &accepted)["plan"]["command"].as_str().unwrap().to_owned();
    assert!(
        command.contains("--accept rolls-back-keys") && !command.contains("other-registry"),
        "{command}"
    );
    assert_eq!(numbers(&read(&kafka, &state, 1)), [1, 2, 3, 1]);
    assert_has(
        &last_run(&weir)["plan"]["findings"][0],
        json!({"severity": "accepted", "code": "rolls-back-keys"}),
    );
}

#[test]
fn only_records_with_schema_ids_are_kept_from_another_registry() {
    let kafka = Cluster::shared();
    let [source, target] = ["orders", "copy"].map(|stem| kafka.topic(stem, 1, &[]));
    write(&kafka, &source, [draft("plain"), draft(b"\0\0\0\0\x07avro")]);
    let weir = kafka.weir_with(&format!(
        "schema_registry.url = 'http://{}'\n[connections.other]\nurl = {:?}\nschema_registry.url = 'http://{}'",
        dead_address(),
        kafka.url(),
        dead_address()
    ));
    let line = format!("replay {source} -c main --into {target} --into-connection other");
    assert_eq!(blockers(&plan(&weir, &format!("{line} --limit 1"))), [""; 0]);
    assert_eq!(blockers(&plan(&weir, &line)), ["other-registry"]);
    apply(&weir, &format!("{line} --accept other-registry"));
    assert_eq!(kafka.bounds(&target, 0).1, 2);
}

#[test]
fn a_team_with_prefixed_acls_accepts_nothing_but_the_consumers_that_it_cannot_see() {
    let kafka = Cluster::shared();
    let [topic, queue] = ["team-orders", "team-orders.dlq"].map(|stem| kafka.topic(stem, 1, &[]));
    kafka.write(&topic, 0, 5, Duration::ZERO);
    write(&kafka, &queue, [dead_letter(1, &topic, 0, "a.B")]);
    let own = kafka.group_at("team-billing", &topic, &[5]);
    kafka.group_at("emails", &topic, &[5]);
    let _busy = kafka.keep_writing(&topic, 1, "live", 200.0);
    let weir = as_team();

    let seek = apply(&weir, &format!("seek {own} --to-earliest"));
    assert_plan_says(&seek["plan"], &format!("Only {topic} can be seen"));
    for line in
        [format!("replay {topic} --into {topic} --offsets 0:0..5"), format!("dlq redrive {queue}")]
    {
        let planned = plan(&weir, &line);
        assert_eq!(
            (blockers(&planned), &planned["affected"]),
            (vec!["hidden-consumers"], &json!([own]))
        );
        assert!(!planned["command"].as_str().unwrap().contains("--all-consumers"));
        apply(&weir, &format!("{line} --all-consumers"));
    }
}

#[test]
fn a_target_that_cannot_be_searched_blocks_a_redrive() {
    let kafka = Cluster::shared();
    let [topic, queue] =
        ["visible-orders", "team-orders.dlq"].map(|stem| kafka.topic(stem, 1, &[]));
    kafka.write(&topic, 0, 1, Duration::ZERO);
    write(&kafka, &queue, [dead_letter(1, &topic, 0, "a.B")]);
    let planned = plan(&as_team(), &format!("dlq redrive {queue} --all-consumers"));
    assert_eq!(blockers(&planned), ["duplicates-unknown"]);
}

#[test]
fn a_reshard_that_stops_a_service_is_blocked() {
    let kafka = Cluster::shared();
    let [plain, state] = ["clicks", "state"].map(|stem| kafka.topic(stem, 1, COMPACTED));
    kafka.group_at("loader", &plain, &[0]);
    write(&kafka, &state, [draft("{}").key("session-key")]);
    let weir = kafka.weir();
    for (topic, expected) in [(&state, &["service-topic"][..]), (&plain, &[])] {
        assert_eq!(
            blockers(&plan(&weir, &format!("reshard {topic} --to 2 --for 100ms"))),
            expected,
            "{topic}"
        );
    }
}

#[test]
fn a_hub_keeps_neither_times_nor_amqp_properties_nor_a_record_over_its_request_size() {
    let kafka = Cluster::shared();
    let [source, hub] =
        ["orders", "copy"].map(|stem| kafka.topic(stem, 1, &[("max.message.bytes", "5000000")]));
    let records: [Draft; 3] = [
        draft("0").header("kind", "hello"),
        draft([b'x'; 1_046_000]),
        draft("2").header("kind", b"\xa1\x05hello"),
    ];
    write(&kafka, &source, records);
    let (weir, line) = (namespace(""), format!("replay {source} --into {hub}"));
    assert_eq!(blockers(&plan(&weir, &line)), ["properties-become-bytes"]);
    assert_eq!(
        blockers(&plan(&weir, &format!("{line} --limit 1 --keep-times"))),
        ["times-not-kept"]
    );
    weir.run(&format!("{line} --accept properties-become-bytes --skip-rejected --execute"))
        .exits(3)
        .prints("at 1 .*too large.*Event Hubs takes");
    assert_eq!(numbers(&read(&kafka, &hub, 1)), [0, 2]);
}

#[test]
fn a_topic_that_dates_its_records_cannot_keep_their_times() {
    let kafka = Cluster::shared();
    let target = kafka.topic("copy", 1, &[("message.timestamp.type", "LogAppendTime")]);
    let line = format!("replay {} --into {target} --keep-times", minutely(&kafka, 1, 1).0);
    assert_eq!(blockers(&plan(&kafka.weir(), &line)), ["times-not-kept"]);
}

#[test]
fn a_record_that_the_filter_cannot_judge_is_neither_sent_nor_passed_over_in_silence() {
    let kafka = Cluster::shared();
    let ([target, queue], weir) =
        (["orders", "orders.dlq"].map(|it| kafka.topic(it, 1, &[])), kafka.weir());
    let values: [&[u8]; 3] = [br#"{"status":"new"}"#, b"\0\0\0\0\x07avro", br#"{"status":"done"}"#];
    let letter =
        |value: &[u8]| Draft { value: Some(value.into()), ..dead_letter(1, &target, 0, "a.B") };
    write(&kafka, &queue, values.map(letter));
    for command in [format!("replay {queue} --into {target}"), format!("dlq redrive {queue}")] {
        for routine in ["", "--header trace=abc", "--where .value_error"] {
            assert_eq!(
                blockers(&plan(&weir, &format!("{command} {routine}"))),
                [""; 0],
                "{routine}"
            );
        }
        let line = format!(r#"{command} --where '.value.status != "done"'"#);
        weir.run(&format!("{line} --execute")).exits(4).complains("cannot tell.*/0 at 1");
        let document = apply(&weir, &format!("{line} --accept undecided-records"));
        assert_says(
            &json!({"note": document["receipt"]["notes"][0]}),
            "note",
            "could not judge 1 record",
        );
    }
    assert!(read(&kafka, &target, 1).iter().map(Draft::text).eq([r#"{"status":"new"}"#; 2]));
}

#[test]
fn a_copy_stops_at_such_a_record_that_its_plan_did_not_see() {
    let kafka = Cluster::shared();
    let ([source, target], weir) =
        (["orders", "copy"].map(|it| kafka.topic(it, 1, &[])), kafka.weir());
    let value = |n| if n == 50 { draft(b"\0\0\0\0\x07\x02") } else { draft(r#"{"n":1}"#) };
    write(&kafka, &source, (0..60).map(value));
    let schema = json!({"type": "record", "name": "N", "fields": [{"name": "n", "type": "int"}]});
    let found = json!({"schema": schema.to_string()}).to_string();
    let knowing = serve(move |_| (200, String::new(), found.clone().into()), || None);
    let forgetful = serve(|_| (404, String::new(), vec![]), || None);
    let line = format!(
        "replay {source} --into {target} --where '.value.n == 1' --registry http://{knowing}"
    );
    weir.interrupt(&format!("{line} --rate 1 --execute"), || kafka.bounds(&target, 0).1 > 0);

    let resume =
        format!("resume {} --rate 0 --registry http://{forgetful}", id_of(&last_run(&weir)));
    weir.run(&format!("{resume} --execute")).exits(3).prints("cannot tell.*/0 at 50");
    assert_eq!(kafka.bounds(&target, 0).1, 50);
    assert_eq!(blockers(&plan(&weir, &resume)), ["undecided-records"]);
    weir.run(&format!("{resume} --accept undecided-records --execute"))
        .exits(3)
        .prints("1 record that the plan counted");
    assert_eq!(kafka.bounds(&target, 0).1, 59);
    weir.run(&format!("journal {}", id_of(&last_run(&weir))))
        .prints("^accepted +The filter cannot tell");
}

#[test]
fn a_registry_that_is_down_does_not_make_good_records_match_a_filter_for_broken_ones() {
    let kafka = Cluster::shared();
    let [source, target] = ["orders", "copy"].map(|stem| kafka.topic(stem, 1, &[]));
    write(&kafka, &source, [draft(b"\0\0\0\0\x07\x02")]);
    let line = format!("replay {source} --into {target} --where .value_error --execute");
    kafka
        .weir()
        .run(&format!("{line} --registry http://{}", dead_address()))
        .exits(1)
        .complains("once the registry answers");
    assert_eq!(kafka.bounds(&target, 0).1, 0);
}
