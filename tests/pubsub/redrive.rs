//! Dead letters, as the emulator itself forwards them.

use serde_json::json;

use crate::shop;
use crate::support::pubsub::{Project, data, message};
use crate::support::records::{command_of, numbered, sorted};
use crate::support::wait_until;
use crate::support::weir::{assert_has, named};

fn dead_lettered(all: &[String]) -> Project {
    let project = shop();
    project.publish("orders", all);
    project.fail_all("billing");
    project
}

#[test]
fn dead_letters_are_listed_and_grouped_by_their_subscription() {
    let project = dead_lettered(&numbered(3));
    project.topic("nowhere", None);
    project.subscribe("careless", "orders", project.failing_to("nowhere"));
    project.topic("refunds", None);
    project.subscribe("ledger", "refunds", project.failing_to("failed"));
    project.publish("refunds", ["refund"]);
    project.fail_all("ledger");
    project.front.backlog("parked", 4, 600);

    let weir = project.weir("");
    let list = weir.run("dlq list --json").complains("nowhere has no subscription").json();
    assert_has(
        named(&list["queues"], "parked"),
        json!({"messages": 4, "sources": ["billing", "ledger"]}),
    );
    assert_has(named(&list["queues"], "nowhere"), json!({"messages": null}));
    weir.run("dlq causes failed --execute")
        .exits(0)
        .prints(" 3 .*\n +billing gave up after 5 deliveries")
        .prints(" 1 .*\n +ledger gave up after 5 deliveries");
    let letter = weir.run("dlq show parked --grep refund --execute").exits(0).lines().remove(0);
    let expected = json!({"stream": "refunds", "consumer": "ledger", "attempts": 5});
    assert_has(&letter["dead_letter"], expected);

    weir.run("dlq redrive parked --all-consumers --execute").exits(0);
    assert_eq!(project.drain_data("ledger"), ["refund"]);
    assert_eq!(sorted(project.drain_data("billing")), numbered(3));
}

#[test]
fn a_redrive_names_all_who_get_copies_and_keeps_data_attributes_and_key() {
    let project = shop();
    let mut whole = message("k:whole");
    whole["attributes"] = json!({"trace": "t-1", "googclient_schemaname": "orders"});
    project.publish_whole("orders", json!([whole]));
    project.fail_all("billing");
    project.subscribe("audit", "orders", json!({}));
    project.drain("audit");

    let weir = project.weir("");
    weir.run("dlq redrive parked --execute").exits(4).complains("--all-consumers");
    let plan = weir.run("dlq redrive parked --all-consumers --json").exits(0).json();
    assert_has(&plan["plan"], json!({"affected": ["audit", "billing"]}));
    weir.run(&command_of(&plan)).exits(0).prints("orders confirmed 1 message");
    let [back] = &project.drain("billing")[..] else { panic!("expected one message") };
    assert_has(&back["message"], json!({"attributes": {"trace": "t-1"}, "orderingKey": "k"}));
    assert_eq!([data(back)], &project.drain_data("audit")[..]);
    assert_eq!(project.drain_data("parked"), [""; 0]);
}

#[test]
fn what_a_filter_passes_over_stays() {
    let all = numbered(30);
    let project = dead_lettered(&all);
    project.weir("").run("dlq redrive parked --grep m2 --execute").exits(0);
    assert_eq!(sorted(project.drain_data("billing")), all[20..]);
    assert_eq!(sorted(project.drain_data("parked")), all[..20]);
}

#[test]
fn nothing_is_acknowledged_unless_its_publish_is_confirmed() {
    let all = numbered(4);
    let project = dead_lettered(&all);
    project.front.drop_publishes(true);
    project.weir("").run("dlq redrive parked --execute --timeout 5s").exits(1);
    assert!(project.front.take_calls().iter().all(|call| !call.line.ends_with(":acknowledge")));
    assert_eq!(sorted(project.drain_data("parked")), all);
}

#[test]
fn a_kill_loses_nothing() {
    let all = numbered(60);
    let project = dead_lettered(&all);
    let running = project.weir("").spawn("dlq redrive parked --rate 20 --execute");
    let mut found = vec![];
    wait_until("some copies", || {
        found.extend(project.pull("billing", 100, true).iter().map(data));
        found.len() >= 10
    });
    drop(running);
    assert!(found.len() < all.len());
    // Seeking to its own snapshot ends the killed run's leases, and brings nothing else back.
    let source = json!({"subscription": project.path("subscriptions/parked")});
    project.call("PUT", "snapshots/left", source);
    project.call(
        "POST",
        "subscriptions/parked:seek",
        json!({"snapshot": project.path("snapshots/left")}),
    );
    found.extend([project.drain_data("billing"), project.drain_data("parked")].concat());
    let mut found = sorted(found);
    found.dedup();
    assert_eq!(found, all);
}

#[test]
fn a_dropped_message_comes_back_from_its_file_and_the_rest_is_mended() {
    let project = dead_lettered(&numbered(3));
    let weir = project.weir("");
    let dropped = weir.run("dlq drop parked --grep m01 --execute --json").exits(0).json();
    weir.run("dlq redrive parked --transform '.value += \"!\"' --execute").exits(0);
    assert_eq!(sorted(project.drain_data("billing")), ["m00!", "m02!"]);
    let file = dropped["receipt"]["file"].as_str().unwrap();
    weir.run(&format!("dlq redrive parked --file {file} --execute")).exits(0);
    assert_eq!(
        (project.drain_data("billing"), project.drain_data("parked")),
        (vec!["m01".into()], vec![])
    );
}
