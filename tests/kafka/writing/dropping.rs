//! `dlq drop` on a log, where it marks the records.

use serde_json::json;

use super::{apply, dead_letter, id_of, numbers};
use crate::support::console::{APPLY, ENTER};
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{read, write};
use crate::support::records::text;
use crate::support::weir::{assert_has, named};

#[test]
fn what_is_dropped_is_not_redriven_until_it_is_undone_or_sent_from_its_file() {
    let kafka = Cluster::shared();
    let (origin, queue) = (kafka.topic("orders", 1, &[]), kafka.topic("orders.dlq", 1, &[]));
    write(&kafka, &queue, (0..6).map(|n| dead_letter(n, &origin, 0, "a.Junk")));
    let weir = kafka.weir();
    let listed = || named(&weir.run("dlq list --json").json()["queues"], &queue).clone();
    let drop = |filter: &str| format!("dlq drop {queue} --where {filter}");
    kafka.weir_with("read_only = true").run(&format!("{} --execute", drop("true"))).exits(4);
    let (low, high) = (apply(&weir, &drop(".value<2")), apply(&weir, &drop(".value>3")));
    assert_has(&low["receipt"], json!({"dropped": 2}));
    assert_has(&listed(), json!({"messages": 6, "dropped": 4, "redriven": 0}));

    let sent = || numbers(&read(&kafka, &origin, 1));
    let redrive = format!("dlq redrive {queue}");
    apply(&weir, &redrive);
    assert_eq!(sent(), [2, 3]);
    apply(&weir, &format!("undo {}", id_of(&high["receipt"])));
    apply(&weir, &redrive);
    assert_eq!(sent(), [2, 3, 4, 5]);

    let from_file = format!("{redrive} --file {}", text(&low["receipt"]["file"]));
    apply(&weir, &from_file);
    weir.run(&format!("{from_file} --execute"));
    assert_eq!(sent(), [2, 3, 4, 5, 0, 1]);
    let last = read(&kafka, &origin, 1).pop().unwrap();
    assert_eq!(
        (last.header_text("trace"), last.header_text("kafka_dlt-original-topic")),
        (Some("abc"), None)
    );
    assert_eq!(kafka.bounds(&queue, 0), (0, 6));
}

#[test]
fn in_a_list_of_messages_the_console_drops_the_selected_one() {
    let kafka = Cluster::shared();
    let queue = kafka.topic("orders.dlq", 1, &[]);
    write(&kafka, &queue, (0..3).map(|n| dead_letter(n, "orders", 0, "a.Junk")));
    let weir = kafka.weir();
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("4/{queue}{ENTER}")).shows(&format!("▸ .*{queue}"));
    console.press("m").shows("3 matched").press(&format!("D{ENTER}")).shows("▸Cancel");
    console.press(APPLY).shows("applied +Done: 1 record").quit();
    assert_has(named(&weir.run("dlq list --json").json()["queues"], &queue), json!({"dropped": 1}));
}
