//! Writes by keyboard, in a pseudo-terminal.

use super::{MINUTE_MS, apply, dead_letter, id_of, last_run, minutely, numbers};
use crate::support::console::{APPLY, CTRL_C, ENTER};
use crate::support::kafka::drafts::{read, write};
use crate::support::kafka::{Cluster, Membership};
use crate::support::wait_until;

const PLANNED: &str = "▸Cancel";

#[test]
fn a_poison_record_is_skipped_and_the_consumer_is_seen_to_get_on() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let group = kafka.group_at("ledger", &topic, &[4]);
    let stuck = kafka.join(&group, &topic, Membership::default());
    let mut console = kafka.weir_with("production = true").console("");
    console.shows("Triage").press(&format!("/{group}{ENTER}")).shows(&format!("▸ .*{group}"));
    console.press("m").shows("6 matched").press(&format!("js{ENTER}")).shows(PLANNED);
    console.shows("past the record at 5").shows("2 records, saved");

    console.press(APPLY).shows(&format!("Type {group} first"));
    console.press(&format!("{group}{ENTER}")).shows("Waiting for worker");
    drop(stuck);
    console.shows("applied +Moved 1 position").shows("No member is back yet");
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(6)]);

    let mended = kafka.join(&group, &topic, Membership { reads: true, ..Membership::default() });
    console.shows("has passed every target");
    drop(mended);
    console.press("u").shows("has moved since that run").press(&format!("{group}{APPLY}"));
    wait_until("the undo", || kafka.committed(&group, &topic, 1) == [Some(4)]);
    console.shows("applied +Moved").press("7").shows("applied +Undo run.*\n.*applied +Seek").quit();
}

#[test]
fn a_rewind_is_refused_when_the_consumer_moves_while_the_plan_is_read() {
    let kafka = Cluster::shared();
    let (topic, start) = minutely(&kafka, 1, 30);
    let (group, other) =
        (kafka.group_at("ledger", &topic, &[25]), kafka.group_at("other", &topic, &[25]));
    let mut console = kafka.weir().console("");
    console.shows("Triage").press(&format!("/{group}{ENTER}")).shows(&format!("▸ .*{group}"));
    console.press(&format!("r{}\t{}{ENTER}", start + 5 * MINUTE_MS, start + 20 * MINUTE_MS));
    console.shows("in the window +at most 15 records").shows("after it +at most 5 records");

    kafka.commit(&group, &topic, &[26]);
    console.press(APPLY).shows("refused .*from 25 to 26");
    console
        .press(ENTER)
        .shows("after it +at most 6 records")
        .shows(PLANNED)
        .press(APPLY)
        .shows("applied");
    assert_eq!(
        [&group, &other].map(|group| kafka.committed(group, &topic, 1)[0]),
        [Some(5), Some(25)]
    );
    console.quit();
}

#[test]
fn one_cause_is_tried_and_then_redriven() {
    let kafka = Cluster::shared();
    let (origin, queue) = (kafka.topic("orders", 1, &[]), kafka.topic("orders.dlq", 1, &[]));
    write(
        &kafka,
        &queue,
        (0..10).map(|n| dead_letter(n, &origin, 0, if n < 7 { "a.Timeout" } else { "a.Invalid" })),
    );
    let mut console = kafka.weir().console("");
    console.shows("Triage").press(&format!("4/{queue}{ENTER}")).shows(&format!("▸ {queue}"));
    console.press(ENTER).shows("10 matched +complete").press(&format!("d\x1b[A{ENTER}"));
    console.shows("Redrive 1 record").shows(PLANNED).press(APPLY).shows("confirmed 1 record");
    console
        .press(ENTER)
        .shows("Redrive 6 records")
        .shows(PLANNED)
        .press(APPLY)
        .shows("confirmed 6 records");
    assert_eq!(numbers(&read(&kafka, &origin, 1)), Vec::from_iter(0..7));
    console
        .press("1")
        .press(&format!("/{queue}{ENTER}"))
        .shows(&format!("growing +{queue} +3 "))
        .quit();
}

#[test]
fn a_replay_pauses_and_quitting_leaves_it_ready_to_resume() {
    let kafka = Cluster::shared();
    let ((topic, _), weir) = (minutely(&kafka, 1, 200), kafka.weir());
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("2/{topic}{ENTER}")).shows(&format!("▸ {topic}"));
    console.press(&format!("r\t\t\t\t\t\t\t1{ENTER}")).shows("at 1 a second").press(APPLY);
    console.shows("Copying").shows("[1-9] written.* left").press("p").shows("replay paused");
    console.press("q").shows("Quitting cancels 1 running write");
    console.press(CTRL_C).exits(0);

    let run = last_run(&weir);
    assert_eq!(run["status"], "cancelled");
    apply(&weir, &format!("resume {} --rate 0", id_of(&run)));
    assert_eq!(kafka.bounds(&topic, 0).1, 400);
}
