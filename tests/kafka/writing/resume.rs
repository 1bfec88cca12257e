//! Copies that are cut short.

use serde_json::json;

use super::copies::{assert_whole, fill, written};
use super::{apply, id_of, last_run};
use crate::support::kafka::{Cluster, Trio};
use crate::support::weir::assert_has;

const RECORDS: u32 = 60_000;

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
            running.wait_for_progress(|| written(&kafka, &target) >= progress);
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
    running.wait_for_progress(|| written(&kafka, &target) > 0);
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
    let mut running =
        weir.spawn(&format!("replay {source} --into {target} --rate 2000 --timeout 4s --execute"));
    running.wait_for_progress(|| kafka.bounds(&target, 1).1 > 0);
    kafka.kill(3);
    running.wait().exits(3).prints("partial .*weir resume");

    kafka.mend();
    apply(&weir, &format!("resume {} --rate 0", id_of(&last_run(&weir))));
    assert_whole(&kafka, &target, RECORDS, 1);
}
