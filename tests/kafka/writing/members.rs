//! Seeking a group that is running, or that would take no notice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use super::{MINUTE_MS, apply, blockers, id_of, last_run, minutely, plan};
use crate::support::kafka::drafts::{draft, write};
use crate::support::kafka::{Cluster, Membership, timestamp};
use crate::support::{Background, HOUR, wait_until};

const IDLE: Membership =
    Membership { client_id: Some("pod-7"), next_generation: false, reads: false, hangs_at: None };

#[test]
fn members_are_named_and_waited_for_under_either_protocol() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    for next_generation in [false, true] {
        let (group, weir) = (kafka.group_at("billing", &topic, &[4]), kafka.weir());
        let member = kafka.join(&group, &topic, Membership { next_generation, ..IDLE });
        let line = format!("seek {group} --to-earliest --execute");
        weir.run(&line).exits(4).complains("running, on pod-7 .*--wait");

        let mut waiting = weir.spawn(&format!("{line} --wait"));
        waiting.says(&format!("Scale {group} to zero. Waiting for pod-7"));
        // As in a rolling restart, the next member is there before the last has gone.
        let successor = kafka.subscribe(
            &group,
            &topic,
            Membership { client_id: Some("pod-8"), next_generation, ..IDLE },
        );
        waiting.says("Waiting for .*pod-8");
        drop(member);
        waiting.says("Waiting for pod-8 \\S+ to leave");
        assert_eq!(kafka.committed(&group, &topic, 1), [Some(4)]);

        drop(successor);
        waiting.wait().exits(0).prints("applied +Moved 1 position");
        assert_eq!(kafka.committed(&group, &topic, 1), [Some(0)]);
    }
}

#[test]
fn a_rewind_holds_though_the_group_reads_on_and_its_undo_goes_to_where_it_had_got() {
    let kafka = Cluster::shared();
    let (topic, start) = (kafka.topic("orders", 2, &[]), timestamp(HOUR));
    write(&kafka, &topic, (0..10).map(|n| draft("").at(start + n * MINUTE_MS)));
    let (group, weir) = (kafka.group_at("billing", &topic, &[10, 0]), kafka.weir());
    let member = kafka.join(&group, &topic, Membership { reads: true, ..IDLE });

    let time = start + 4 * MINUTE_MS;
    let mut waiting = weir.spawn(&format!("seek {group} --to-time {time} --wait --execute"));
    waiting.says("Waiting for pod-7");
    (0..2).for_each(|partition| kafka.write(&topic, partition, 2, Duration::ZERO));
    let reached = [Some(12), Some(2)];
    wait_until("the member to commit", || kafka.committed(&group, &topic, 2) == reached);
    drop(member);
    waiting.wait().exits(0).prints("read further before it stopped");
    assert_eq!(kafka.committed(&group, &topic, 2), [Some(4), Some(0)]);
    apply(&weir, &format!("undo {}", id_of(&last_run(&weir))));
    assert_eq!(kafka.committed(&group, &topic, 2), reached);
}

#[test]
fn a_skip_that_the_group_has_overtaken_does_not_become_a_rewind() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let (group, weir) = (kafka.group_at("billing", &topic, &[2]), kafka.weir());
    let stuck = kafka.join(&group, &topic, IDLE);
    let mut waiting = weir.spawn(&format!("seek {group} --to-offset 5 --wait --execute"));
    waiting.says("Waiting for pod-7");
    let successor = kafka.subscribe(
        &group,
        &topic,
        Membership { client_id: Some("pod-8"), reads: true, ..IDLE },
    );
    waiting.says("Waiting for .*pod-8");
    drop(stuck);
    wait_until("the member to commit", || kafka.committed(&group, &topic, 1) == [Some(10)]);
    drop(successor);
    waiting.wait().exits(4).complains(&format!("is past 5 in {topic}/0 already"));
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(10)]);
}

#[test]
fn a_member_that_joins_between_plan_and_apply_means_refusal() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let (group, weir) = (kafka.group_at("billing", &topic, &[4]), kafka.weir());
    let planned = plan(&weir, &format!("seek {group} --to-earliest"));
    let _member = kafka.join(&group, &topic, IDLE);
    weir.run(planned["command"].as_str().unwrap().strip_prefix("weir ").unwrap())
        .exits(4)
        .complains("pod-7");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(4)]);
}

#[test]
fn an_interrupt_ends_the_wait_and_changes_nothing() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let (group, weir) = (kafka.group_at("billing", &topic, &[4]), kafka.weir());
    let _member = kafka.join(&group, &topic, IDLE);
    let mut waiting = weir.spawn(&format!("seek {group} --to-latest --wait --execute"));
    waiting.says("Waiting for").signal("INT");
    waiting.wait().exits(3).complains("cancelled");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(4)]);
}

#[test]
fn a_group_configured_with_its_own_checkpoints_needs_offsets_only() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let group = kafka.group_at("flink", &topic, &[4]);
    let weir = kafka.weir_with("[[budgets]]\nconsumer = \"flink-*\"\nown_checkpoints = true");
    let line = format!("seek {group} --to-earliest");
    weir.run(&format!("{line} --execute")).exits(4).complains("savepoint.*--offsets-only");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(4)]);
    apply(&weir, &format!("{line} --offsets-only"));
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(0)]);
}

#[test]
fn a_group_seen_to_commit_without_members_is_refused() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 1);
    kafka.write(&topic, 0, 10_000, Duration::ZERO);
    let group = kafka.group_at("job", &topic, &[1]);
    let is_done = AtomicBool::new(false);
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            let positions = (2..10_000).take_while(|_| !is_done.load(Ordering::Relaxed));
            positions.for_each(|position| kafka.commit(&group, &topic, &[position]));
        });
        let outcome = kafka.weir().run(&format!("seek {group} --to-earliest --execute"));
        is_done.store(true, Ordering::Relaxed);
        outcome
    });
    outcome.exits(4).complains("commits without having members");
}

#[test]
fn checkpoints_that_are_further_apart_than_a_plan_watches_are_found_in_the_offsets_topic() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let group = kafka.group("job");
    let (commits, line) = (Arc::new(AtomicU32::new(0)), format!("seek {group} --to-earliest"));
    let (made, committer) = (commits.clone(), kafka.committer(&group, &topic, &[4]));
    // An idle job commits the same offsets each time, so watching them shows nothing.
    let _job = Background::repeat(move |elapsed| {
        if elapsed >= Duration::from_secs(4) * made.load(Ordering::Relaxed) {
            committer();
            made.fetch_add(1, Ordering::Relaxed);
        }
    });
    wait_until("three checkpoints", || commits.load(Ordering::Relaxed) >= 3);
    wait_until("the job to be known", || {
        blockers(&plan(&kafka.weir(), &line)) == ["own-checkpoints"]
    });
}
