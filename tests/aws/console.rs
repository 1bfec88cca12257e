//! Kinesis and SQS by keyboard, in a pseudo-terminal.

use serde_json::json;

use crate::support::aws::Aws;
use crate::support::aws::kinesis::shard;
use crate::support::console::{APPLY, ENTER, ESCAPE, REFRESH};

const PLANNED: &str = "▸Cancel";

#[test]
fn a_shard_is_found_by_key_weighed_and_split() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 2);
    let ((holder, _), middle) = (stream.put("customer-7", "x"), stream.boundaries()[1]);
    let mut console = aws.weir("kinesis", "").console("");
    console.shows("Triage").press("2").shows("orders").press(ENTER).shows("├─+0─+┼─+1─+┤");
    console
        .press("/key:customer-7")
        .shows(&format!("goes to {holder}"))
        .press(ESCAPE)
        .stops_showing("goes to");
    console.press("r").shows("Shards").press(ESCAPE).stops_showing("Shards");
    console.press("S").shows("load by a sample").shows("OF LIMIT");
    console
        .press("g R")
        .shows("midpoint")
        .press(ENTER)
        .shows(PLANNED)
        .shows("after +├─+new─+┼─+new─+┼─+1─+┤");
    console.press(APPLY).shows("active with 3 open shards").quit();
    assert_eq!(stream.boundaries(), [0, (middle - 1) / 2 + 1, middle]);
}

#[test]
fn a_poison_record_is_found_from_triage_and_skipped() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let [(_, done), (_, poison), _] = ["done", "poison", "next"].map(|data| stream.put("k", data));
    aws.lease_table("ledger");
    aws.put_lease("ledger", &shard(0), &done, json!({}));
    let mut console = aws.weir("kinesis", "[health]\nmax_age = '1s'").console("");
    console
        .shows("stopped +ledger +orders")
        .press("m")
        .shows("2 matched")
        .press(&format!("s{ENTER}"));
    console
        .shows(PLANNED)
        .shows("1 record, saved")
        .press(APPLY)
        .shows("applied +Moved 1 position")
        .quit();
    assert_eq!(aws.checkpoints("ledger"), [(shard(0), poison)]);
}

#[test]
fn a_checkpoint_that_goes_back_is_a_rewind_in_the_timeline() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let [(_, first), (_, last)] = ["first", "last"].map(|data| stream.put("k", data));
    aws.lease_table("ledger");
    let checkpoint = |sequence: &str| aws.put_lease("ledger", &shard(0), sequence, json!({}));
    checkpoint(&first);
    let mut console = aws.weir("kinesis", "[health]\nmax_age = '1s'").console("");
    console.shows("stopped +ledger +orders");
    checkpoint(&last);
    console.press(REFRESH).shows("ok +ledger +orders").press("h").shows("It was stopped");
    console.stops_showing("rewind");
    checkpoint(&first);
    console.press(REFRESH).shows(r"rewind +ledger +orders .*It went back\.").quit();
}

#[test]
fn a_marked_dead_letter_is_redriven_from_a_browse() {
    let aws = Aws::new();
    let (failed, orders) = (aws.queue("failed", None), aws.queue("orders", Some("failed")));
    failed.send_failures("orders", ["older", "newer"]);
    let mut console = aws.weir("sqs", "").console("");
    console
        .shows("Triage")
        .press("4")
        .shows("failed .* orders")
        .press(ENTER)
        .shows("Lease and look");
    assert!(aws.proxy.take_calls().iter().all(|call| call.action != "ReceiveMessage"));
    console.press(APPLY).shows("▸ +2 .*nothing says why").press(ENTER).shows("newer");
    console
        .press(&format!(" d{ENTER}"))
        .shows(PLANNED)
        .press(APPLY)
        .shows("confirmed 1 message")
        .quit();
    assert_eq!([orders.drain_bodies(), failed.drain_bodies()], [["newer"], ["older"]]);
}
