//! Seeks, purges and their undoing.

use serde_json::{Value, json};

use crate::shop;
use crate::support::pubsub::Project;
use crate::support::pubsub::front::error;
use crate::support::records::{command_of, moment, sorted, text};
use crate::support::weir::{assert_has, assert_says};

#[test]
fn a_rewind_replays_from_its_time_and_ends_as_accepted() {
    let project = shop();
    project.publish("orders", ["old"]);
    let from = moment();
    project.publish("orders", ["new", "newer"]);
    project.drain("billing");
    project.front.backlog("billing", 0, 0);

    let weir = project.weir("");
    // The last sample is older than that time, so it does not show what was unread by then.
    let seek = format!("seek billing --to-time {from}");
    weir.run(&format!("{seek} --execute")).exits(4).complains("last measured at.*--allow-skip");
    weir.run("seek billing --to-time -1h").exits(0).prints("skipped +none");
    let plan = weir.run(&format!("{seek} --allow-skip --json")).exits(0).json();
    assert_has(&plan["plan"], json!({"undoable": true, "repeated": null}));
    assert_eq!((project.drain_data("billing"), project.names("snapshots")), (vec![], vec![]));
    let run = weir.run(&format!("{} --json", command_of(&plan))).exits(0).json();
    assert_has(&run["receipt"], json!({"status": "accepted"}));
    assert_eq!(sorted(project.drain_data("billing")), ["new", "newer"]);
    weir.run("seek billing --to-earliest --execute").exits(0);
    assert_eq!(sorted(project.drain_data("billing")), ["new", "newer", "old"]);
    weir.run("seek billing --shift-by -5").exits(2).complains("no offsets");
}

#[test]
fn a_purge_is_undone_by_its_snapshot_until_that_is_gone() {
    let project = shop();
    project.publish("orders", ["done"]);
    project.drain("billing");
    project.publish("orders", ["a", "b"]);
    moment();
    let weir = project.weir("");
    let run = weir.run("seek billing --to-latest --execute --json").exits(0).json();
    assert_says(&run["plan"], "way_back", "until it expires.*delivered again");
    project.publish("orders", ["later"]);
    assert_eq!(project.drain_data("billing"), ["later"]);

    let id = text(&run["receipt"]["id"]);
    let snapshot = format!("snapshots/weir-undo-{id}");
    let expires = text(&project.call("GET", &snapshot, Value::Null)["expireTime"]);
    weir.run(&format!("undo {id}"))
        .exits(0)
        .prints(&format!("expires at {}.{}", &expires[..10], &expires[11..19]))
        .prints("acknowledged since the snapshot");
    weir.run(&format!("undo {id} --execute")).exits(0).prints("accepted");
    assert_eq!(sorted(project.drain_data("billing")), ["a", "b", "later"]);
    project.call("DELETE", &snapshot, Value::Null);
    weir.run(&format!("undo {id} --execute")).exits(4).complains("expired or been deleted");
}

#[test]
fn a_rewind_that_would_replay_nothing_or_drop_unread_messages_is_refused() {
    let project = Project::new();
    project.topic("orders", None);
    project.subscribe("forgetful", "orders", json!({}));
    project.subscribe("keeping", "orders", json!({"retainAckedMessages": true}));
    project.publish("orders", ["unread"]);
    project.front.backlog("keeping", 1, 7200);
    let weir = project.weir("");
    weir.run("seek forgetful --to-time -1h --execute").exits(4).complains("would replay nothing");
    weir.run("seek keeping --to-time -1h --execute").exits(4).complains("would drop them");
    project.front.deny("GET timeSeries");
    weir.run("seek keeping --to-time -3h --execute").exits(4).complains("is unknown.*--allow-skip");
    assert!(project.front.take_calls().iter().all(|call| call.line.starts_with("GET")));
}

#[test]
fn a_named_snapshot_must_be_of_the_same_topic() {
    let project = shop();
    project.publish("orders", ["a"]);
    for (name, source) in [("before-deploy", "billing"), ("other", "parked")] {
        let source = json!({"subscription": project.path(&format!("subscriptions/{source}"))});
        project.call("PUT", &format!("snapshots/{name}"), source);
    }
    project.drain("billing");
    let weir = project.weir("");
    weir.run("seek billing --to-snapshot other --execute").exits(4).complains("a different topic");
    weir.run("seek billing --to-snapshot before-deplyo").exits(1).complains("before-deploy");
    weir.run("seek billing --to-snapshot before-deploy --execute").exits(0);
    assert_eq!(project.drain_data("billing"), ["a"]);
}

#[test]
fn no_seek_follows_a_snapshot_that_failed_and_a_lost_answer_is_unknown() {
    let project = shop();
    project.publish("orders", ["kept"]);
    let weir = project.weir("");
    project.front.deny("PUT snapshots");
    weir.run("seek billing --to-latest --execute").exits(4).complains("--no-snapshot");
    assert!(project.front.take_calls().iter().all(|call| !call.line.ends_with(":seek")));
    assert_eq!(project.pull("billing", 1, false).len(), 1);
    let run = weir.run("seek billing --to-latest --no-snapshot --execute --json").exits(0).json();
    assert_has(&run["plan"], json!({"undoable": false}));
    assert_eq!(project.drain_data("billing"), [""; 0]);

    project
        .front
        .intercept(|call| error(503, "UNAVAILABLE").filter(|_| call.line.ends_with(":seek")));
    let run = weir.run("seek billing --to-latest --execute --json --timeout 5s").exits(3).json();
    assert_has(&run["receipt"], json!({"status": "unknown"}));
}

#[test]
fn two_subscriptions_are_purged_in_one_run_and_undone_in_one() {
    let project = shop();
    project.subscribe("audit", "orders", json!({}));
    project.publish("orders", ["waiting"]);
    let weir = project.weir("");
    let run = weir.run("seek billing audit --to-latest --execute --json").exits(0).json();
    let waiting = || ["billing", "audit"].map(|name| project.drain_data(name).join(" "));
    assert_eq!(waiting(), ["", ""]);
    weir.run(&format!("undo {} --execute", text(&run["receipt"]["id"]))).exits(0);
    assert_eq!(waiting(), ["waiting", "waiting"]);
}

#[test]
fn an_undo_snapshot_is_dropped_past_every_guard_and_no_other_snapshot_is() {
    let project = shop();
    let weir = project.weir("");
    let run = weir.run("seek billing --to-latest --execute --json").exits(0).json();
    let id = text(&run["receipt"]["id"]);
    let (name, subscription) = (format!("weir-undo-{id}"), project.path("subscriptions/billing"));
    project.call("PUT", "snapshots/theirs", json!({"subscription": subscription}));

    let drop = format!("snapshots drop {name}");
    let plan = weir.run(&format!("{drop} --json")).exits(0).json();
    weir.run(&drop).exits(0).prints(&format!("run {id} can then no longer be undone"));
    weir.run(&format!("{drop} --execute")).exits(4).complains("--confirm");
    weir.run(&format!("{} --read-only", command_of(&plan))).exits(4);
    weir.run("snapshots drop theirs --execute --confirm theirs").exits(4).complains("drops only");
    project.front.deny("DELETE snapshots");
    weir.run(&command_of(&plan)).exits(1).complains("pubsub.snapshots.delete");
    assert_eq!(sorted(project.names("snapshots")), ["theirs", &name]);

    project.front.behave();
    weir.run(&command_of(&plan)).exits(0).prints("applied .* is gone");
    assert_eq!(project.names("snapshots"), ["theirs"]);
    weir.run("journal").prints(&format!("applied\n +Drop the snapshot {name}"));
    weir.run(&format!("undo {id} --execute")).exits(4).complains("expired or been deleted");
    weir.run(&drop).exits(1).complains(&name);
}
