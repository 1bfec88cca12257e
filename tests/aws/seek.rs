//! What a seek writes into a lease table, and when it writes nothing.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::aws::kinesis::{MIDDLE, shard};
use crate::support::records::{command_of, moment, text};

fn at(checkpoints: &[(usize, &str)]) -> Vec<(String, String)> {
    checkpoints.iter().map(|(number, at)| (shard(*number), (*at).to_owned())).collect()
}

#[test]
fn a_rewind_across_a_merge_restores_both_parents_and_is_undone() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 2);
    stream.put_at(u128::MAX, "before");
    let time = moment();
    let target = stream.put_at(0, "after");
    stream.merge(0, 1);
    let last = stream.put_at(0, "in the child");
    aws.lease_table("app");
    let held = json!({"leaseOwner": {"S": "gone"}, "pendingCheckpoint": {"S": last}, "throughputKBps": {"N": "0.5"}});
    aws.put_lease("app", &shard(2), &last, held);
    let weir = aws.weir("kinesis", "applications.app.failover = '1s'");

    let (leases, plan) =
        (aws.leases("app"), weir.run(&format!("seek app --to-time {time} --json")).exits(0).json());
    assert_eq!(aws.leases("app"), leases);
    let run = weir.run(&format!("{} --json", command_of(&plan))).exits(0).json();
    assert_eq!(
        aws.checkpoints("app"),
        at(&[(0, &format!("{target}.-1")), (1, "SHARD_END"), (2, "TRIM_HORIZON")])
    );
    let [parent, finished, child] = &aws.leases("app")[..] else { panic!() };
    assert_eq!(parent["endingHashKey"]["S"], stream.shards()[0]["HashKeyRange"]["EndingHashKey"]);
    assert_eq!(finished["childShardIds"]["SS"], json!([shard(2)]));
    assert!(child["leaseOwner"].is_null() && child["pendingCheckpoint"].is_null(), "{child}");
    assert_eq!(
        (&child["leaseCounter"]["N"], &child["throughputKBps"]["N"]),
        (&json!("1007"), &json!("0.5"))
    );

    weir.run(&format!("undo {} --execute", text(&run["receipt"]["id"]))).exits(0);
    assert_eq!(aws.checkpoints("app"), at(&[(2, &last)]));
    weir.run("seek app --to-earliest --execute").exits(0);
    assert_eq!(aws.checkpoints("app"), at(&[0, 1, 2].map(|number| (number, "TRIM_HORIZON"))));
}

#[test]
fn a_rewind_skips_nothing_unless_it_is_allowed_to() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 2);
    let [first, _] = ["done", "unread"].map(|data| stream.put_at(0, data));
    let idle_last = stream.put_at(MIDDLE, "unread");
    let time = moment();
    let target = stream.put_at(0, "later");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &first, json!({}));
    aws.put_lease("app", &shard(1), "TRIM_HORIZON", json!({}));
    let (weir, before) = (aws.weir("kinesis", ""), aws.checkpoints("app"));

    weir.run(&format!("seek app --to-time {time} --execute"))
        .exits(0)
        .prints("unchanged, since it is not past");
    assert_eq!(aws.checkpoints("app"), before);
    weir.run(&format!("seek app --to-time {time} --allow-skip --execute")).exits(0);
    assert_eq!(aws.checkpoints("app"), at(&[(0, &format!("{target}.-1")), (1, &idle_last)]));
}

#[test]
fn the_end_is_the_one_that_was_planned_and_a_skipped_record_is_saved() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let [(_, done), (_, poison), (_, last)] =
        ["done", "poison", "last"].map(|data| stream.put("k", data));
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &done, json!({}));
    let weir = aws.weir("kinesis", "");

    let skip = weir
        .run(&format!("seek app --partition 0 --skip-past {poison} --execute --json"))
        .exits(0)
        .json();
    assert_eq!(aws.checkpoints("app"), at(&[(0, &poison)]));
    assert_eq!(skip["plan"]["tables"][0]["rows"].as_array().unwrap().len(), 1);
    assert_eq!(skip["plan"]["tables"][0]["rows"][0][3], "poison");

    let plan = weir.run("seek app --to-latest --json").exits(0).json();
    stream.put("k", "after the plan");
    weir.run(&command_of(&plan)).exits(0);
    assert_eq!(aws.checkpoints("app"), at(&[(0, &last)]));
}

#[test]
fn a_table_of_unknown_shape_or_of_another_stream_is_never_written() {
    let aws = Aws::new();
    let (_, sequence) = aws.stream("orders", 1).put("k", "done");
    // The emulator numbers alike the records of streams that were made in the same second.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    aws.stream("other", 1).put("k", "unrelated");
    aws.table("golang", "ShardID");
    for table in ["empty", "extended", "mixed", "app"] {
        aws.lease_table(table);
    }
    aws.put_lease("extended", &shard(0), &sequence, json!({"tenant": {"S": "a"}}));
    aws.put_lease("mixed", &shard(0), &sequence, json!({}));
    aws.put_lease("mixed", "settings", "none", json!({}));
    aws.put_lease("app", &shard(0), &sequence, json!({}));

    let weir = aws.weir("kinesis", "");
    for (arguments, why) in [
        ("golang --stream orders", "not keyed by leaseKey"),
        ("empty --stream orders", "no leases"),
        ("extended --stream orders", "unknown attribute tenant"),
        ("mixed --stream orders", "settings is not a lease"),
        ("app --stream other", "do not belong to other"),
    ] {
        weir.run(&format!("seek {arguments} --to-earliest --execute")).exits(4).complains(why);
    }
    weir.run(&format!("seek app --to-positions orders/{}=SHARD_END --execute", shard(0))).exits(4);
    weir.run("seek app --shift-by 5 --execute").exits(2);
    assert!(aws.proxy.take_calls().iter().all(|call| call.action != "TransactWriteItems"));
}

#[test]
fn a_worker_that_starts_just_before_the_write_stops_it() {
    let aws = std::sync::Arc::new(Aws::new());
    let (_, sequence) = aws.stream("orders", 1).put("k", "done");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &sequence, json!({}));
    let (worker, checkpoint) = (aws.clone(), sequence.clone());
    aws.proxy.intercept(move |call, _| {
        if call.action == "TransactWriteItems" {
            worker.put_lease("app", &shard(0), &checkpoint, json!({"leaseCounter": {"N": "8"}}));
        }
        None
    });
    aws.weir("kinesis", "")
        .run("seek app --to-earliest --execute")
        .exits(4)
        .complains("a worker has written to the lease meanwhile");
    aws.proxy.behave();
    assert_eq!(aws.checkpoints("app"), at(&[(0, &sequence)]));
}

#[test]
fn more_leases_than_one_transaction_takes_are_all_moved() {
    let aws = Aws::new();
    aws.stream("wide", 105);
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), "LATEST", json!({}));
    let seek = aws.weir("kinesis", "").run("seek app --stream wide --to-earliest --execute");
    seek.exits(0).prints("several writes").prints("Nothing proves");
    assert_eq!(
        aws.checkpoints("app"),
        at(&Vec::from_iter((0..105).map(|number| (number, "TRIM_HORIZON"))))
    );
}

#[test]
fn a_transaction_that_is_cancelled_by_throttling_is_tried_again() {
    let aws = Aws::new();
    let last = aws.stream("orders", 1).put_at(0, "one");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &last, json!({}));
    let tries = AtomicUsize::new(0);
    aws.proxy.intercept(move |call, _| {
        let is_early =
            call.action == "TransactWriteItems" && tries.fetch_add(1, Ordering::Relaxed) < 2;
        let message = "Transaction cancelled, see the reasons [ThrottlingError]";
        let reasons = json!([{"Code": "ThrottlingError"}]);
        let error = json!({"__type": "TransactionCanceledException", "Message": message, "CancellationReasons": reasons});
        is_early.then_some((400, error))
    });
    aws.weir("kinesis", "").run("seek app --stream orders --to-earliest --execute").exits(0);
    assert_eq!(aws.checkpoints("app"), at(&[(0, "TRIM_HORIZON")]));
}

#[test]
fn a_rewind_returns_once_the_application_is_past_the_window() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let from = moment();
    stream.put_at(0, "in the window");
    let to = moment();
    let [past, _, last] = ["past it", "later", "last"].map(|data| stream.put_at(0, data));
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &last, json!({}));
    let weir = aws.weir("kinesis", "shard_reads_per_second = 5");
    let mut running =
        weir.spawn(&format!("seek app --to-time {from} --return-after {to} --execute"));
    running.says("to read the window");
    aws.put_lease("app", &shard(0), &past, json!({}));
    running.wait().exits(0).prints("back where it was");
    assert_eq!(aws.checkpoints("app"), at(&[(0, &last)]));
}
