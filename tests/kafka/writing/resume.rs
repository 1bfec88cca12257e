//! Copies that are cut short.

use std::collections::BTreeSet;

use serde_json::json;

use super::{apply, id_of, last_run, numbers};
use crate::support::kafka::drafts::{draft, read, write};
use crate::support::kafka::{Cluster, Trio};
use crate::support::wait_until;
use crate::support::weir::assert_has;

const RECORDS: u32 = 60_000;
/// The bound that the plan and the docs state.
const MOST_REPEATED: usize = 5000;

fn fill(kafka: &Cluster, topic: &str, records: u32) {
    write(kafka, topic, (0..records).map(|n| draft(n.to_string()).on(n as i32 % 3)));
}

fn written(kafka: &Cluster, topic: &str) -> i64 {
    (0..3).map(|partition| kafka.bounds(topic, partition).1).sum()
}

/// Every record is there, each partition's first copies are in order, and few came twice.
#[track_caller]
fn assert_whole(kafka: &Cluster, target: &str, records: u32, interruptions: usize) {
    let (mut copies, mut seen) = (numbers(&read(kafka, target, 3)), BTreeSet::new());
    let repeated = copies.len().saturating_sub(records as usize);
    assert!(repeated <= interruptions * MOST_REPEATED, "{repeated} were repeated");
    copies.retain(|n| seen.insert(*n));
    assert!(copies == Vec::from_iter((0..3).flat_map(|partition| (partition..records).step_by(3))));
}

#[test]
fn after_each_kill_a_resume_loses_nothing() {
    let kafka = Cluster::shared();
    let (source, weir) = (kafka.topic("orders", 3, &[]), kafka.weir());
    fill(&kafka, &source, RECORDS);
    weir.run(&format!("read {source} --export saved.jsonl")).exits(0);

    for from in [&source, "--file saved.jsonl"] {
        let target = kafka.topic("copy", 3, &[]);
        let mut line = format!("replay {from} --into {target} --rate 10000");
        for progress in [0, 1, 15_000, 30_000] {
            let mut running = weir.spawn(&format!("{line} --execute"));
            running.says("has begun");
            wait_until("progress", || written(&kafka, &target) >= progress);
            running.signal("KILL");
            running.wait();
            let run = last_run(&weir);
            assert_has(&run, json!({"status": "interrupted", "resumable": true}));
            line = format!("resume {}", id_of(&run));
        }
        let document = apply(&weir, &format!("{line} --rate 0"));
        assert_eq!(document["receipt"]["written"], RECORDS);
        assert_whole(&kafka, &target, RECORDS, 4);
        weir.run(&format!("{line} --execute")).exits(4).complains("has finished");
    }
}

#[test]
fn a_cancelled_copy_repeats_nothing_and_a_running_one_is_not_resumed() {
    let kafka = Cluster::shared();
    let ([source, target], weir) =
        (["orders", "copy"].map(|stem| kafka.topic(stem, 3, &[])), kafka.weir());
    fill(&kafka, &source, 9000);
    let mut running = weir.spawn(&format!("replay {source} --into {target} --rate 100 --execute"));
    wait_until("progress", || written(&kafka, &target) > 0);
    let resume = format!("resume {} --rate 0", id_of(&last_run(&weir)));
    weir.run(&format!("{resume} --execute")).exits(4).complains("still running");
    running.signal("TERM");
    running.wait().exits(3).prints("cancelled .*weir resume");
    apply(&weir, &resume);
    assert_whole(&kafka, &target, 9000, 0);
}

#[test]
fn a_resume_is_refused_once_retention_has_taken_what_is_left() {
    let kafka = Cluster::shared();
    let ([source, target], weir) =
        (["orders", "copy"].map(|stem| kafka.topic(stem, 3, &[])), kafka.weir());
    fill(&kafka, &source, 9000);
    let mut running = weir.spawn(&format!("replay {source} --into {target} --rate 1 --execute"));
    running.says("has begun").signal("KILL");
    running.wait();
    kafka.delete_records_before(&source, 1, 2000);
    weir.run(&format!("resume {} --execute", id_of(&last_run(&weir))))
        .exits(4)
        .complains("retention has removed");
}

#[test]
fn a_broker_restart_loses_nothing() {
    let kafka = Trio::borrow();
    // Its only replica goes down, so there is no other leader to carry on with.
    let (source, target) = (
        kafka.topic_on("orders", &[&[1], &[1], &[1]]),
        kafka.topic_on("copy", &[&[1], &[3], &[1]]),
    );
    let weir = kafka.weir();
    fill(&kafka, &source, RECORDS);
    let running =
        weir.spawn(&format!("replay {source} --into {target} --rate 2000 --timeout 4s --execute"));
    wait_until("progress", || kafka.bounds(&target, 1).1 > 0);
    kafka.kill(3);
    running.wait().exits(3).prints("partial .*weir resume");

    kafka.mend();
    apply(&weir, &format!("resume {} --rate 0", id_of(&last_run(&weir))));
    assert_whole(&kafka, &target, RECORDS, 1);
}
