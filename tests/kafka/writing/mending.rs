//! `--transform` and `--edit`.

use serde_json::json;

use super::{apply, assert_plan_says, blockers, dead_letter, id_of, last_run, plan};
use crate::support::console::{APPLY, ENTER};
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{Draft, read, write};
use crate::support::records::command_of;
use crate::support::weir::assert_has;

const ORDERS: [&str; 3] = [
    r#"{"id":18446744073709551617,"total":1.10,"currency":null}"#,
    r#"{"id":2, "currency": "EUR"}"#,
    r#"{"id":3,"currency":"#,
];
const TO_EUROS: &str = r#"--transform '.value.currency = "EUR"'"#;

/// The origin and its dead-letter queue.
fn failed_orders(kafka: &Cluster) -> (String, String) {
    let (origin, queue) = (kafka.topic("orders", 1, &[]), kafka.topic("orders.dlq", 1, &[]));
    let letter = |(n, value): (u32, &str)| Draft {
        value: Some(value.into()),
        ..dead_letter(n, &origin, 0, "a.Invalid")
    };
    write(kafka, &queue, (0..).zip(ORDERS).map(letter));
    (origin, queue)
}

fn values(kafka: &Cluster, topic: &str) -> Vec<String> {
    read(kafka, topic, 1).iter().map(|it| it.text().to_owned()).collect()
}

#[test]
fn a_transform_is_counted_and_shown_first_and_what_it_sent_counts_as_redriven() {
    let kafka = Cluster::shared();
    let ((origin, queue), weir) = (failed_orders(&kafka), kafka.weir());
    let redrive = format!("dlq redrive {queue} {TO_EUROS}");
    let planned = plan(&weir, &redrive);
    assert_eq!(blockers(&planned), ["mend-fails"]);
    assert_plan_says(&planned, "1 changed, 1 unchanged, 1 failed");
    assert_has(&planned["sample"][0]["before"]["value"], json!({"currency": null}));
    assert_has(&planned["sample"][0]["value"], json!({"currency": "EUR"}));
    weir.run(&format!("{redrive} --execute")).exits(4).complains(&format!("{queue}/0 at 2"));
    weir.run(&format!("dlq redrive {queue} --transform empty --execute"))
        .exits(4)
        .complains("gives no value");
    weir.run(&format!("dlq redrive {queue} --transform .value= --execute"))
        .exits(2)
        .complains("the transform");
    weir.run(&format!("dlq redrive {queue} --transform . --execute"))
        .exits(4)
        .complains("No record is changed");
    assert_eq!(kafka.bounds(&origin, 0), (0, 0));

    apply(&weir, &format!("{redrive} --only 0:0,0:1"));
    apply(&weir, &format!("dlq redrive {queue}"));
    assert_eq!(
        values(&kafka, &origin),
        [&ORDERS[0].replace("null", "\"EUR\""), ORDERS[1], ORDERS[2]]
    );
    assert_eq!(read(&kafka, &origin, 1)[0].header_text("kafka_dlt-original-topic"), None);
}

#[test]
fn a_transform_still_applies_when_its_replay_is_resumed() {
    let kafka = Cluster::shared();
    let (source, target) = (kafka.topic("from", 1, &[]), kafka.topic("to", 1, &[]));
    write(&kafka, &source, (0..6).map(|n| dead_letter(n, "any", 0, "a.B")));
    let (weir, replay) =
        (kafka.weir(), format!("replay {source} --into {target} --transform .value+=100"));
    weir.interrupt(&format!("{replay} --rate 2 --execute"), || kafka.bounds(&target, 0).1 > 0);
    apply(&weir, &format!("resume {} --rate 0", id_of(&last_run(&weir))));
    assert_eq!(values(&kafka, &target), Vec::from_iter((100..106).map(|n| n.to_string())));
}

#[test]
fn an_edit_is_sent_only_if_the_editor_leaves_a_changed_record() {
    let kafka = Cluster::shared();
    let (origin, queue) = failed_orders(&kafka);
    let with = |editor: &str| kafka.weir().with_variable("EDITOR", editor);
    let edit = format!("dlq redrive {queue} --only 0:0 --edit");
    let mends = r#"sed -i 's/"currency": null/"currency": "GBP"/'"#;
    for (editor, code, complaint) in [
        ("false", 1, "the editor failed.*Nothing was sent"),
        ("true", 4, "not changed"),
        ("no-such-editor", 1, "set EDITOR"),
        ("echo junk >>", 2, "Nothing was sent. The edit is kept in"),
    ] {
        with(editor).run(&format!("{edit} --execute")).exits(code).complains(complaint);
    }
    let weir = with(mends);
    weir.run(&format!("dlq redrive {queue} --edit --execute"))
        .exits(2)
        .complains("selects 3 records");
    assert_eq!(kafka.bounds(&origin, 0), (0, 0));

    let planned = weir.run(&format!("{edit} --json")).exits(0).json();
    weir.run(&command_of(&planned)).exits(0);
    apply(&weir, &format!("dlq redrive {queue} --only 0:0,0:1"));
    assert_eq!(values(&kafka, &origin), [&ORDERS[0].replace("null", "\"GBP\""), ORDERS[1]]);
}

#[test]
fn the_console_hands_the_terminal_to_the_editor_and_goes_on_to_the_plan() {
    let kafka = Cluster::shared();
    let (origin, queue) = failed_orders(&kafka);
    let editor =
        r#"printf 'Currency? '; read -r c; sed -i "s/\"currency\": null/\"currency\": \"$c\"/""#;
    let mut console = kafka.weir().with_variable("EDITOR", editor).console("");
    console.shows("Triage").press(&format!("4/{queue}{ENTER}")).shows(&format!("▸ .*{queue}"));
    console.press("m").shows("3 matched").press("GE").shows(r"Currency\?");
    console
        .press(&format!("CHF{ENTER}"))
        .shows("▸Cancel")
        .shows("CHF")
        .press(APPLY)
        .shows("applied")
        .quit();
    assert_eq!(values(&kafka, &origin), [ORDERS[0].replace("null", "\"CHF\"")]);
}
