//! Several groups in one plan, and a rewind that returns.

use super::{MINUTE_MS, apply, id_of, last_run, minutely};
use crate::support::console::{APPLY, ENTER};
use crate::support::kafka::{Cluster, Membership};
use crate::support::weir::items;

#[test]
fn groups_are_moved_by_name_or_pattern_with_one_receipt_and_one_undo() {
    let kafka = Cluster::shared();
    let (topic, start) = minutely(&kafka, 1, 10);
    let groups = [7, 8, 9].map(|at| kafka.group_at(&format!("{topic}-app"), &topic, &[at]));
    let bystander = kafka.group_at("other", &topic, &[9]);
    let at = || groups.each_ref().map(|group| kafka.committed(group, &topic, 1)[0].unwrap());
    let (weir, to) =
        (kafka.weir_with("production = true"), format!("--to-time {}", start + 2 * MINUTE_MS));

    let [a, b, _] = &groups;
    weir.run(&format!("seek {a} {b} {to} --execute --confirm {a}")).exits(4);
    weir.run(&format!("seek {a} no-such-group {to} --execute")).exits(1).complains("no-such-group");
    assert_eq!(at(), [7, 8, 9]);
    let run = apply(&weir, &format!("seek {topic}-app* {to} --confirm 3-consumers"));
    assert_eq!((at(), kafka.committed(&bystander, &topic, 1)), ([2; 3], vec![Some(9)]));
    assert_eq!(items(&weir.run("journal --json").json()["runs"]).len(), 1);
    apply(&weir, &format!("undo {} --confirm 3-consumers", id_of(&run["receipt"])));
    assert_eq!(at(), [7, 8, 9]);

    let mut console = weir.console("");
    console
        .shows("Triage")
        .press(&format!("3/{topic}-app{ENTER}"))
        .shows(r"▸ .*\n.*-app.*\n.*-app");
    console.press("  r").press(&format!("{}{ENTER}", start + 3 * MINUTE_MS)).shows("▸Cancel");
    console.press(&format!("2-consumers{APPLY}")).shows("applied +Moved 2 consumers").quit();
    assert_eq!(at(), [3, 3, 9]);
    let again = format!("seek {a} {b} --to-offset 3 --confirm 2-consumers");
    assert_eq!(apply(&weir, &again)["receipt"]["summary"], "There was nothing to move.");
}

#[test]
fn a_failure_partway_says_what_moved_and_its_undo_takes_back_only_that() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let groups = ["a", "b", "c"].map(|stem| kafka.group_at(stem, &topic, &[2]));
    let at = || groups.each_ref().map(|group| kafka.committed(group, &topic, 1)[0].unwrap());
    let ([a, b, c], weir) = (&groups, kafka.weir());
    let member = kafka.join(c, &topic, Membership::default());
    let mut waiting = weir.spawn(&format!("seek {a} {b} {c} --to-offset 5 --wait --execute"));
    waiting.says("Waiting for");
    kafka.commit(b, &topic, &[8]);
    assert_eq!(at(), [2, 8, 2]);
    drop(member);
    waiting
        .wait()
        .exits(3)
        .prints(&format!(r"Moved: {a}\.\s+Stopped\s+at\s+{b}(?s:.*)Not\s+moved:\s+{c}"));
    assert_eq!(at(), [5, 8, 2]);
    apply(&weir, &format!("undo {}", id_of(&last_run(&weir))));
    assert_eq!(at(), [2, 8, 2]);
}

#[test]
fn a_rewind_returns_once_the_window_is_read_and_says_how_far_past_it_the_group_got() {
    let kafka = Cluster::shared();
    let (topic, start) = minutely(&kafka, 1, 30);
    let (group, weir) = (kafka.group_at("billing", &topic, &[25]), kafka.weir());
    let [from, to] = [5, 10].map(|minutes| start + minutes * MINUTE_MS);
    let seek = format!("seek {group} --to-time {from} --return-after {to} --execute");
    let mut running = weir.spawn(&seek);
    running.says("to be started, and to read the window");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(5)]);
    let reads = Membership { reads: true, hangs_at: Some((0, 13)), ..Membership::default() };
    let member = kafka.join(&group, &topic, reads);
    running.says("has read the window. Scale it to zero");
    crate::support::wait_until("it to hang", || kafka.committed(&group, &topic, 1) == [Some(13)]);
    drop(member);
    running.wait().exits(0).prints(r"at most 3\s+records\s+after\s+it");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(25)]);

    let mut cancelled = weir.spawn(&seek);
    cancelled.says("to be started").signal("INT");
    cancelled.wait().exits(3).prints("Rewound and not put back");
    apply(&weir, &format!("undo {}", id_of(&last_run(&weir))));
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(25)]);
}
