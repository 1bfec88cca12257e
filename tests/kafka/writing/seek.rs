//! Where a seek goes, and the way back.

use serde_json::json;

use super::{MINUTE_MS, apply, assert_plan_says, id_of, last_run, minutely, plan};
use crate::support::kafka::Relay;
use crate::support::kafka::drafts::{draft, read, write};
use crate::support::kafka::{Cluster, java};
use crate::support::weir::Weir;
use crate::support::weir::assert_has;

#[test]
fn each_destination_is_committed_as_planned() {
    let kafka = Cluster::shared();
    let (topic, start) = minutely(&kafka, 2, 100);
    let (group, weir) = (kafka.group("billing"), kafka.weir());
    let at = |minute: i64| start + minute * MINUTE_MS - 1;
    for (flags, expected) in [
        (format!("--to-time {}", at(20)), [20, 20]),
        (format!("--to-time {}", at(50)), [40, 50]),
        (format!("--to-time {} --allow-skip", at(50)), [50, 50]),
        (format!("--to-time {} --allow-skip", at(200)), [100, 100]),
        ("--to-earliest --partition 1".to_owned(), [40, 0]),
        ("--to-latest".to_owned(), [100, 100]),
        ("--to-offset 7 --partition 0".to_owned(), [7, 60]),
        ("--shift-by -50".to_owned(), [0, 10]),
        ("--shift-by 50".to_owned(), [90, 100]),
    ] {
        kafka.commit(&group, &topic, &[40, 60]);
        apply(&weir, &format!("seek {group} {flags}"));
        assert_eq!(kafka.committed(&group, &topic, 2), expected.map(Some), "{flags}");
    }
}

#[test]
fn the_plan_counts_and_its_command_applies_just_that() {
    let kafka = Cluster::shared();
    let (topic, start) = minutely(&kafka, 2, 100);
    let (group, weir) = (kafka.group_at("billing", &topic, &[40, 60]), kafka.weir());

    let window =
        format!("--to-time {} --count-until {}", start + 30 * MINUTE_MS, start + 45 * MINUTE_MS);
    let rewind = plan(&weir, &format!("seek {group} {window}"));
    assert_has(
        &rewind["moves"][1],
        json!({"before": "60", "after": "30", "repeated": 30, "skipped": 0}),
    );
    assert_plan_says(
        &rewind,
        "in the window: at most 25 records(?s:.*)after it: at most 15 records",
    );

    let skip = plan(&weir, &format!("seek {group} --to-latest"));
    assert_has(&skip, json!({"repeated": 0, "skipped": 100}));
    kafka.write(&topic, 0, 5, std::time::Duration::ZERO);
    weir.run(skip["command"].as_str().unwrap().strip_prefix("weir ").unwrap()).exits(0);
    assert_eq!(kafka.committed(&group, &topic, 2), [Some(100), Some(100)]);
}

#[test]
fn a_place_outside_the_log_warns_or_is_refused() {
    let kafka = Cluster::shared();
    let (topic, start) = minutely(&kafka, 1, 100);
    let (group, weir) = (kafka.group_at("billing", &topic, &[60]), kafka.weir());
    kafka.delete_records_before(&topic, 0, 30);

    let seek = |flags: &str| weir.run(&format!("seek {group} {flags} --execute"));
    seek("--to-offset 101").exits(4).complains("beyond the end");
    seek("--to-offset=-1").exits(2).complains("not a valid offset");
    seek("--to-time 2099-01-01T00:00:00Z").exits(4).complains("in the future");
    seek("--to-latest --partition 9").exits(1).complains("no partition 9");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(60)]);

    seek(&format!("--to-time {start}")).exits(0).prints("warning .*have been removed");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(30)]);
}

#[test]
fn a_group_of_two_topics_moves_on_both_or_on_the_named_one() {
    let kafka = Cluster::shared();
    let [(one, _), (other, _)] = [(); 2].map(|()| minutely(&kafka, 1, 10));
    let (group, weir) = (kafka.group_at("billing", &one, &[5]), kafka.weir());
    kafka.commit(&group, &other, &[5]);
    let both = || [&one, &other].map(|topic| kafka.committed(&group, topic, 1)[0].unwrap());

    weir.run(&format!("seek {group} --to-offset 2 --execute")).exits(2).complains("--stream");
    apply(&weir, &format!("seek {group} --stream {other} --to-offset 2"));
    assert_eq!(both(), [5, 2]);
    apply(&weir, &format!("seek {group} --to-latest"));
    assert_eq!(both(), [10, 10]);
}

#[test]
fn the_csv_of_kafkas_own_tool_is_applied() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 2, 20);
    let (group, weir) = (kafka.group_at("billing", &topic, &[10, 15]), kafka.weir());
    let export = [
        "--reset-offsets",
        "--group",
        &group,
        "--all-topics",
        "--shift-by",
        "-3",
        "--dry-run",
        "--export",
    ];
    weir.write_file("offsets.csv", java::consumer_group_command(&kafka, &export));
    apply(&weir, &format!("seek {group} --from-file offsets.csv"));
    assert_eq!(kafka.committed(&group, &topic, 2), [Some(7), Some(12)]);
}

#[test]
fn skipped_records_are_listed_and_saved_for_a_replay() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let (group, weir) = (kafka.group_at("billing", &topic, &[4]), kafka.weir());

    let document = apply(&weir, &format!("seek {group} --partition 0 --skip-past 6"));
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(7)]);
    let listed = crate::support::weir::items(&document["plan"]["tables"][0]["rows"]);
    assert_eq!(Vec::from_iter(listed.iter().map(|row| &row[3])), ["0:4", "0:5", "0:6"]);

    let saved = weir
        .state_directory()
        .join(format!("journal/{}.skipped.jsonl", id_of(&document["receipt"])));
    let parked = kafka.topic("parked", 1, &[]);
    apply(
        &weir,
        &format!("replay --file {} --into {parked} --keep-times --no-provenance", saved.display()),
    );
    assert_eq!(read(&kafka, &parked, 1), read(&kafka, &topic, 1)[4..7]);
}

#[test]
fn undo_restores_positions_and_the_lack_of_one() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 2, 10);
    let group = kafka.group_at("billing", &topic, &[4]);
    let weir = kafka.weir().with_variable("WEIR_OPERATOR", "night shift");

    apply(&weir, &format!("seek {group} --to-latest"));
    assert_eq!(kafka.committed(&group, &topic, 2), [Some(10), Some(10)]);
    let run = last_run(&weir);
    assert_has(
        &run,
        json!({"operator": "night shift", "action": "seek", "status": "applied", "undoable": true}),
    );
    assert_has(&run["plan"]["moves"][0], json!({"before": "4", "after": "10"}));

    let undo = format!("undo {}", id_of(&run));
    weir.run(&undo).exits(0).prints("Nothing has been changed");
    assert_eq!(kafka.committed(&group, &topic, 2), [Some(10), Some(10)]);
    apply(&weir, &undo);
    assert_eq!(kafka.committed(&group, &topic, 2), [Some(4), None]);
    weir.run("journal").exits(0).prints("night shift +main +applied\n +Undo run");
}

#[test]
fn a_seek_is_not_undone_on_a_recreated_topic() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let (group, weir) = (kafka.group_at("billing", &topic, &[4]), kafka.weir());
    let seek = apply(&weir, &format!("seek {group} --to-latest"));
    kafka.delete_topic(&topic);
    kafka.create_topic(&topic, 1, &[]);
    weir.run(&format!("undo {} --execute", id_of(&seek["receipt"])))
        .exits(4)
        .complains("created again");
}

#[test]
fn an_undo_restores_what_the_consumer_had_stored_with_its_commit() {
    let kafka = Cluster::shared();
    let ((topic, _), group, weir) = (minutely(&kafka, 1, 20), kafka.group("billing"), kafka.weir());
    kafka.commit_with_metadata(&group, &topic, 10, "done: 12, 14 – é");
    let seek = apply(&weir, &format!("seek {group} --to-offset 5"));
    assert_eq!(kafka.commit_metadata(&group, &topic), "");
    apply(&weir, &format!("undo {}", id_of(&seek["receipt"])));
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(10)]);
    assert_eq!(kafka.commit_metadata(&group, &topic), "done: 12, 14 – é");
}

#[test]
fn a_commit_that_times_out_in_the_broker_is_unknown_and_can_be_undone() {
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let (topic, _) = minutely(&kafka, 1, 20);
    let (group, weir) =
        (kafka.group_at("billing", &topic, &[10]), Weir::connected_to(&relay.url(), ""));
    relay.time_out_commits();
    let document =
        weir.run(&format!("seek {group} --to-offset 5 --execute --json")).exits(3).json();
    assert_eq!(document["receipt"]["status"], "unknown");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(5)]);

    weir.write_file("config.toml", format!("[connections.main]\nurl = {:?}", kafka.url()));
    apply(&weir, &format!("undo {}", id_of(&document["receipt"])));
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(10)]);
}

#[test]
fn a_rewind_by_time_says_when_the_records_have_no_usable_one() {
    let kafka = Cluster::shared();
    for (time, fault) in [(-1, "have no time"), (1_790_000_000, "timed in seconds")] {
        let topic = kafka.topic("orders", 1, &[("retention.ms", "-1")]);
        write(&kafka, &topic, (0..5).map(|_| draft("").at(time)));
        let line = format!("seek {} --to-time=-1h", kafka.group_at("billing", &topic, &[5]));
        assert_plan_says(&plan(&kafka.weir(), &line), fault);
    }
}
