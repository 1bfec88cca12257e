//! A broker fails that leads partitions of every topic and coordinates the group.

use super::workload::Workload;
use crate::support::kafka::Trio;

/// The `replicated` topics have a leader to take over, and the others must wait.
fn outlive(fault: fn(&Trio, i32), replicated: [&str; 3]) {
    let kafka = Trio::borrow();
    let victim = kafka.a_coordinator();
    let mut workload = Workload::start(
        &kafka,
        &kafka.url(),
        |stem| {
            if replicated.contains(&stem) {
                kafka.topic_on(stem, &[&[victim, 1], &[victim, 1], &[1, victim]])
            } else {
                kafka.topic_on(stem, &[&[victim], &[victim], &[1]])
            }
        },
        |topic, positions| kafka.group_where(|node| node == victim, "billing", topic, positions),
    );
    let trouble = format!("broker {victim} (is down|.* did not answer)");
    fault(&kafka, victim);
    workload.suffer(&trouble);
    kafka.wait_until_fenced(victim);
    kafka.mend();
    workload.recover(&trouble);
}

#[test]
fn all_work_outlives_a_broker_that_is_killed_and_restarted() {
    outlive(Trio::kill, ["large", "orders", "origin"]);
}

#[test]
fn all_work_outlives_a_broker_that_freezes_and_thaws() {
    outlive(Trio::freeze, ["watched", "copy", "failures"]);
}
