//! "Done" means the same source, the same target, and every planned record accounted for.

use serde_json::json;

use super::copies::{fill, written};
use super::{apply, assert_plan_says, dead_letter, id_of, last_run, numbers, plan};
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{draft, read, write};
use crate::support::wait_until;
use crate::support::weir::{Running, Weir, assert_has};

/// Starts a copy that would take half a minute, and stops its process in the middle.
fn frozen(kafka: &Cluster, weir: &Weir, line: &str, target: &str) -> Running {
    let mut running = weir.spawn(&format!("{line} --rate 20 --execute"));
    running.wait_for_progress(|| written(kafka, target) > 0);
    running.signal("STOP");
    running
}

fn recreate(kafka: &Cluster, topic: &str) {
    kafka.delete_topic(topic);
    kafka.create_topic(topic, 3, &[]);
}

#[test]
fn a_copy_stops_when_its_source_is_replaced_and_sends_nothing_of_the_new_one() {
    let kafka = Cluster::shared();
    let ([source, target], weir) =
        (["orders", "copy"].map(|it| kafka.topic(it, 3, &[])), kafka.weir());
    fill(&kafka, &source, 600);
    let mut running = frozen(&kafka, &weir, &format!("replay {source} --into {target}"), &target);
    recreate(&kafka, &source);
    write(&kafka, &source, (0..600).map(|n| draft("1000").on(n % 3)));
    running.signal("CONT");
    running
        .wait()
        .exits(3)
        .prints(&format!("Stopped: {source} has been deleted and created again"));
    assert!(!numbers(&read(&kafka, &target, 3)).contains(&1000));
    weir.run(&format!("resume {} --execute", id_of(&last_run(&weir))))
        .exits(4)
        .complains("created again");
}

#[test]
fn a_redrive_whose_target_is_replaced_is_not_done_and_what_was_lost_goes_again() {
    let kafka = Cluster::shared();
    let ([target, queue], weir) =
        (["orders", "orders.dlq"].map(|it| kafka.topic(it, 3, &[])), kafka.weir());
    write(&kafka, &queue, (0..600).map(|n| dead_letter(n, &target, n % 3, "a.B")));
    let line = format!("dlq redrive {queue}");
    let mut running = frozen(&kafka, &weir, &line, &target);
    recreate(&kafka, &target);
    running.signal("CONT");
    running.wait().exits(3).prints("created again .*may be gone");

    apply(&weir, &line);
    let mut copies = numbers(&read(&kafka, &target, 3));
    copies.sort_unstable();
    assert_eq!(copies, Vec::from_iter(0..600));
}

#[test]
fn a_deleted_target_is_named_as_the_cause() {
    let kafka = Cluster::shared();
    let ([source, target], weir) =
        (["orders", "copy"].map(|it| kafka.topic(it, 3, &[])), kafka.weir());
    fill(&kafka, &source, 600);
    let mut running = frozen(&kafka, &weir, &format!("replay {source} --into {target}"), &target);
    kafka.delete_topic(&target);
    running.signal("CONT");
    running.wait().exits(3).prints(&format!("Stopped: there is no .*{target}"));
}

#[test]
fn a_file_that_is_cut_or_added_to_ends_the_copy() {
    let kafka = Cluster::shared();
    let (source, weir) = (kafka.topic("orders", 3, &[]), kafka.weir());
    fill(&kafka, &source, 600);
    let export = weir.run(&format!("read {source} --export -")).exits(0).stdout;
    let half: String = export.split_inclusive('\n').take(300).collect();
    for changed in [half, export.repeat(2)] {
        let target = kafka.topic("copy", 3, &[]);
        weir.write_file("saved.jsonl", &export);
        let mut running =
            frozen(&kafka, &weir, &format!("replay --file saved.jsonl --into {target}"), &target);
        weir.write_file("saved.jsonl", changed);
        running.signal("CONT");
        running.wait().exits(3).prints("saved.jsonl has changed since the plan");
    }
}

#[test]
fn planned_records_that_compaction_has_removed_are_counted() {
    let kafka = Cluster::shared();
    let settings =
        [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    let (source, target) = (kafka.topic("state", 1, &settings), kafka.topic("copy", 3, &[]));
    write(&kafka, &source, (0..100).map(|n| draft(n.to_string()).key(n.to_string())));
    let weir = kafka.weir();
    weir.interrupt(&format!("replay {source} --into {target} --rate 1 --execute"), || {
        written(&kafka, &target) > 0
    });

    write(&kafka, &source, (90..100).map(|n| draft("1000").key(n.to_string())));
    wait_until("compaction", || {
        write(&kafka, &source, [draft("1000").key("roll")]);
        !numbers(&read(&kafka, &source, 1)).contains(&99)
    });
    weir.run(&format!("resume {} --rate 0 --execute", id_of(&last_run(&weir))))
        .exits(3)
        .prints("10 records that the plan counted could no longer be found: .* confirmed 90");
}

#[test]
fn a_resumed_redrive_leaves_out_what_another_machine_has_sent_since() {
    let kafka = Cluster::shared();
    let ([target, queue], weir) =
        (["orders", "orders.dlq"].map(|it| kafka.topic(it, 3, &[])), kafka.weir());
    write(&kafka, &queue, (0..600).map(|n| dead_letter(n, &target, n % 3, "a.B")));
    weir.interrupt(&format!("dlq redrive {queue} --rate 20 --execute"), || {
        written(&kafka, &target) > 0
    });
    let first = written(&kafka, &target);
    apply(&kafka.weir(), &format!("dlq redrive {queue} --limit 100"));

    let resume = format!("resume {} --rate 0", id_of(&last_run(&weir)));
    assert_plan_says(
        &plan(&weir, &resume),
        &format!("left: {}\nleft out: 100 already", 500 - first),
    );
    assert_has(&apply(&weir, &resume)["receipt"], json!({"written": 500}));
    assert_eq!(written(&kafka, &target), 600);
    assert_eq!(plan(&weir, &format!("dlq redrive {queue}"))["records"], 0);
}

#[test]
fn of_redrives_that_start_together_one_runs() {
    let kafka = Cluster::shared();
    let ([target, queue], weir) =
        (["orders", "orders.dlq"].map(|it| kafka.topic(it, 3, &[])), kafka.weir());
    write(&kafka, &queue, (0..60).map(|n| dead_letter(n, &target, n % 3, "a.B")));
    let running = [(); 3].map(|()| weir.spawn(&format!("dlq redrive {queue} --rate 30 --execute")));
    let codes = running.map(|it| it.wait().code);
    assert!(
        codes.contains(&Some(0)) && codes.iter().all(|it| matches!(it, Some(0 | 4))),
        "{codes:?}"
    );
    assert_eq!(written(&kafka, &target), 60);
}
