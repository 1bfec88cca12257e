//! The commands of the README and the runbooks, as they are written.

use std::time::Duration;

use serde_json::json;

use crate::support::kafka::drafts::{draft, read, write};
use crate::support::kafka::{Cluster, Trio, timestamp};
use crate::support::manual::{commands, runbook};
use crate::support::records::text;
use crate::support::weir::items;
use crate::support::{MINUTE, wait_until};

/// A topic with a payment a minute for the last half hour, and the times of its 5th and 20th.
fn payments(kafka: &Cluster) -> (String, [String; 2]) {
    let (topic, start) = (kafka.topic("payments", 1, &[]), timestamp(30 * MINUTE));
    let at = |minute: i64| start + minute * 60_000;
    let payment =
        |n| draft(json!({"amount": n * 100}).to_string()).key(format!("{}", 4700 + n)).at(at(n));
    write(kafka, &topic, (0..30).map(payment));
    (topic, [5, 20].map(|minute| at(minute).to_string()))
}

/// On brokers of its own, since these commands look at the whole cluster.
#[test]
fn the_commands_that_only_look() {
    let kafka = Trio::borrow();
    let (topic, [from, to]) = payments(&kafka);
    let (group, queue) =
        (kafka.group_at("billing", &topic, &[3]), kafka.topic("payments.DLT", 1, &[]));
    write(&kafka, &queue, [crate::writing::dead_letter(1, &topic, 0, "a.Invalid")]);
    let names = [
        ("billing", &*group),
        ("payments", &topic),
        ("orders", &topic),
        ("payments.DLT", &queue),
        ("14:05", &from),
        ("14:20", &to),
    ];
    let mut lines = commands("README.md", "On the command line", &names);
    for heading in [
        "A producer spike, or a slow consumer?",
        "An open transaction",
        "A broker is down",
        "Where is order 4711?",
        "A share group or a Streams group",
        "A rebalance storm, or a hot key",
    ] {
        lines.extend(commands("docs/runbooks.md", heading, &names));
    }
    lines.sort();
    lines.dedup();
    let weir = kafka.weir();
    for (line, running) in Vec::from_iter(lines.iter().map(|line| (line, weir.spawn(line)))) {
        let (code, shown) = match line.split(' ').next().unwrap() {
            "lag" | "why" | "path" | "seek" | "report" | "trace" => (0, &*group),
            "read" => (0, r#"\A[^\n]*"amount":1100(?s:.*)"amount":1900[^\n]*\n\z"#),
            "dlq" => (0, "a.Invalid"),
            "keys" => (0, "^47"),
            "brokers" => (0, kafka.node_address(3)),
            "transactions" => (0, "No open transactions"),
            "check" => (5, "finding"),
            _ => panic!("this test expects nothing of `weir {line}`"),
        };
        running.wait().exits(code).prints(shown);
    }
}

#[test]
fn a_poison_message_is_edited_and_skipped() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("entries", 2, &[]);
    write(&kafka, &topic, (0..102).map(|n| draft(format!(r#"{{"n":"v{n}"}}"#)).on(1)));
    let group = kafka.group_at("ledger", &topic, &[0, 100]);
    let weir = kafka.weir().with_variable("EDITOR", "sed -i s/v100/fixed/");
    let [edit, skip] = runbook("A poison message", &[("entries", &topic), ("ledger", &group)]);
    weir.run(&edit).exits(0);
    assert_eq!(read(&kafka, &topic, 2).last().unwrap().text(), r#"{"n":"fixed"}"#);
    weir.run(&skip).exits(0);
    assert_eq!(kafka.committed(&group, &topic, 2), [Some(0), Some(101)]);
}

#[test]
fn a_bad_deploys_window_is_read_again_or_republished() {
    let kafka = Cluster::shared();
    let (topic, [from, to]) = payments(&kafka);
    let groups = ["billing", "search", "mail"].map(|stem| kafka.group_at(stem, &topic, &[28]));
    let [billing, search, mail] = &groups;
    let names = [
        ("billing", &**billing),
        ("search", search),
        ("mail", mail),
        ("payments", &topic),
        ("14:05", &from),
        ("14:20", &to),
    ];
    let ([seek, replay], weir) = (runbook("A bad deploy", &names), kafka.weir());
    let positions = || groups.each_ref().map(|group| kafka.committed(group, &topic, 1)[0]);

    let seeking = weir.spawn(&seek);
    wait_until("the rewind", || positions() == [Some(5); 3]);
    groups.iter().for_each(|group| kafka.commit(group, &topic, &[20]));
    seeking.wait().exits(0);
    assert_eq!(positions(), [Some(28); 3]);
    weir.run(&replay).exits(0);
    assert_eq!(kafka.bounds(&topic, 0), (0, 45));
}

#[test]
fn dead_letters_are_dropped_or_edited_by_their_cause() {
    const HEADING: &str = "Dead letters with the error in the body";
    let kafka = Cluster::shared();
    let (origin, queue) = (kafka.topic("payments", 1, &[]), kafka.topic("payments.dlq", 1, &[]));
    let letter = |error| {
        draft(json!({"error": {"type": error}, "topic": origin, "payload": {"id": 1}}).to_string())
            .at(timestamp(Duration::ZERO))
    };
    write(&kafka, &queue, ["Junk", "Junk", "NoCurrency"].map(letter));
    let (weir, [causes, ..]) = (kafka.weir(), runbook::<3>(HEADING, &[("payments.dlq", &queue)]));
    let causes = weir.run(&format!("{causes} --json")).exits(0).json();
    let ids = Vec::from_iter(items(&causes["causes"]).iter().map(|cause| text(&cause["id"])));
    let names = [("payments.dlq", &*queue), ("18ce3976", &ids[0]), ("22835565", &ids[1])];
    let [_, drop, redrive] = runbook(HEADING, &names);
    weir.run(&drop).exits(0).prints("2 records");
    weir.run(&redrive).exits(0);
    let sent = read(&kafka, &origin, 1);
    assert_eq!(Vec::from_iter(sent.iter().map(|it| it.text())), [r#"{"id":1,"currency":"EUR"}"#]);
}
