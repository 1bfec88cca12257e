//! What Kinesis does and no emulator does, played by the proxy; and weir's share of a shard.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::aws::kinesis::shard;
use crate::support::aws::proxy::{Call, error};
use crate::support::records::values;
use crate::support::weir::{assert_has, assert_says, items};

fn reads(aws: &Aws) -> Vec<Call> {
    aws.proxy.take_calls().into_iter().filter(|call| call.action == "GetRecords").collect()
}

fn gaps(calls: &[Call]) -> Vec<Duration> {
    calls.array_windows().map(|[earlier, later]| later.at - earlier.at).collect()
}

#[test]
fn watching_reads_a_shard_once_a_second_at_most_and_a_standing_checkpoint_twice() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let [(_, first), (_, last)] = ["done", "newest"].map(|data| stream.put("k", data));
    for (table, checkpoint) in [("stuck", &first), ("current", &last), ("current-too", &last)] {
        aws.lease_table(table);
        aws.put_lease(
            table,
            &format!("{}:orders:1:{}", aws.account, shard(0)),
            checkpoint,
            json!({}),
        );
    }
    let weir = aws.weir("kinesis", "[watch]\ninterval = '500ms'");
    weir.run("lag stuck --for 3s").exits(0);
    // Once for its age, and once for its cause.
    assert_eq!(reads(&aws).len(), 2);

    weir.run("lag --for 6s").exits(0);
    let reads = reads(&aws);
    assert!(
        reads.len() > 3 && gaps(&reads).iter().all(|gap| gap.as_secs() >= 1),
        "{:?}",
        gaps(&reads)
    );
    // Only the read for a cause asks for more, and then knows how small the records are.
    let larger = Vec::from_iter(reads.iter().filter(|call| call.body["Limit"] != 2));
    assert!(larger.len() == 1 && larger[0].body["Limit"].as_u64() <= Some(32), "{larger:#?}");
}

#[test]
fn a_read_backs_off_when_throttled_and_outlasts_empty_pages_and_an_expired_iterator() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let all = stream.put_rounds(60, 0..2);
    let count = AtomicUsize::new(0);
    aws.proxy.intercept(move |call, _| {
        let iterator = call.body.get("ShardIterator")?;
        match count.fetch_add(1, Ordering::Relaxed) {
            0 | 1 => error("ProvisionedThroughputExceededException"),
            2 | 3 => Some((200, json!({"Records": [], "NextShardIterator": iterator, "MillisBehindLatest": 3_600_000}))),
            5 => error("ExpiredIteratorException"),
            _ => None,
        }
    });
    assert_eq!(values(&aws.weir("kinesis", "").run("read orders").exits(0)), all);
    let gaps = gaps(&reads(&aws));
    assert!(
        gaps[0] >= Duration::from_millis(1500) && gaps[1] >= Duration::from_secs(3),
        "{gaps:?}"
    );
    assert!(gaps.len() >= 6 && gaps.iter().all(|gap| gap.as_secs() >= 1), "{gaps:?}");
}

#[test]
fn an_empty_page_or_a_throttled_shard_is_not_taken_for_caught_up() {
    let aws = Aws::new();
    aws.stream("orders", 1).put("k", "unread");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), "TRIM_HORIZON", json!({}));
    let weir = aws.weir("kinesis", "applications.app.stream = 'orders'");
    let empty_pages = |most: usize| {
        let count = AtomicUsize::new(0);
        aws.proxy.intercept(move |call, _| {
            let page = json!({"Records": [], "NextShardIterator": call.body.get("ShardIterator")?, "MillisBehindLatest": 7_200_000});
            (count.fetch_add(1, Ordering::Relaxed) < most).then_some((200, page))
        });
    };
    let backlog = |flags: &str, code| {
        weir.run(&format!("lag app --json {flags}")).exits(code).json()["consumers"][0]["partitions"][0].take()
    };

    empty_pages(2);
    assert!(backlog("", 0)["age_seconds"].as_f64() > Some(0.0));
    empty_pages(usize::MAX);
    assert_says(&backlog("--timeout 6s", 3), "error", "only empty pages so far, with the last 2h");
    aws.proxy.intercept(|call, _| {
        error("ProvisionedThroughputExceededException").filter(|_| call.action == "GetRecords")
    });
    let throttled = backlog("--timeout 6s", 3);
    assert_has(&throttled, json!({"age_seconds": null, "verdict": "unknown"}));
    assert_says(&throttled, "error", "throttled");
}

#[test]
fn a_record_that_retention_has_taken_is_reported() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let [(_, trimmed), _] = ["trimmed", "kept"].map(|data| stream.put("k", data));
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &trimmed, json!({}));
    aws.proxy.intercept(move |call, pass_on| {
        let mut request = call.body.clone();
        request.get("ShardIterator")?;
        request["Limit"] = 100.into();
        let (status, mut page) = pass_on(&request);
        page["Records"]
            .as_array_mut()
            .unwrap()
            .retain(|record| record["SequenceNumber"] != *trimmed);
        Some((status, page))
    });
    let weir = aws.weir("kinesis", "applications.app.stream = 'orders'");
    weir.run("lag app").exits(0).prints("retention has passed its checkpoint");
    let read = weir.run("read orders --consumer app").exits(3).complains("retention has passed");
    assert_eq!(values(&read), ["kept"]);
}

#[test]
fn more_than_a_thousand_shards_are_all_listed_and_read() {
    let aws = Aws::new();
    let stream = aws.stream("wide", 1000);
    stream.split(999, u128::MAX - 1);
    stream.put_at(u128::MAX, "in the last shard");
    aws.proxy.intercept(|call, pass_on| {
        let mut request = call.body.clone();
        request["MaxResults"] = 1000.into();
        (call.action == "ListShards").then(|| pass_on(&request))
    });
    let weir = aws.weir("kinesis", "");
    assert_eq!(items(&weir.run("layout wide --json").exits(0).json()["partitions"]).len(), 1002);
    assert!(aws.proxy.take_calls().iter().any(|call| call.body.get("NextToken").is_some()));
    let read = weir.run(&format!("read wide --partition {}", shard(1001))).exits(0);
    assert_eq!(values(&read), ["in the last shard"]);
}
