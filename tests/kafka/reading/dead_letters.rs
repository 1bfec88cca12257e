//! `weir dlq`.

use std::sync::atomic::{AtomicUsize, Ordering};

use rdkafka::Message;
use rdkafka::producer::Producer;
use serde_json::json;

use super::{Draft, draft, lines, write};
use crate::support::kafka::{Cluster, timestamp};
use crate::support::network::Tap;
use crate::support::weir::{assert_has, items, named};
use crate::support::{HOUR, MINUTE, PATIENCE, wait_until};

#[test]
fn queues_are_found_by_name_and_by_config() {
    let kafka = Cluster::shared();
    let [usual, own, ignored, plain] =
        ["orders.DLT", "rejects", "test-dlq", "orders"].map(|stem| kafka.topic(stem, 2, &[]));
    kafka.write(&usual, 0, 5, 3 * HOUR);
    kafka.write(&usual, 0, 2, MINUTE);
    kafka.write(&usual, 1, 4, 2 * HOUR);
    kafka.delete_records_before(&usual, 0, 1);
    let weir = kafka.weir_with("[dead_letters]\nnames = [\"rejects-*\"]\nignore = [\"test-*\"]");

    // Other tests' queues come and go meanwhile, so the exit code may be that of a gap.
    let queues = weir.run("dlq list --json").json()["queues"].take();
    let expected = json!({"connection": "main", "messages": 10, "new_last_hour": 2});
    assert_has(named(&queues, &usual), expected);
    assert_has(named(&queues, &own), json!({"messages": 0, "new_last_hour": 0}));
    assert!(items(&queues).iter().all(|queue| queue["name"] != ignored && queue["name"] != plain));
    weir.run("dlq list").prints(&format!("^{usual} +10 +0 +2 +[12]m \\d+s ago$"));
}

#[test]
fn a_queue_says_when_its_last_letter_came_and_no_more_than_it_knows() {
    let kafka = Cluster::shared();
    let [quiet, busy, ledger, copied] = ["quiet", "busy", "ledger", "copied"]
        .map(|stem| kafka.topic(&format!("{stem}.dlq"), 1, &[]));
    kafka.write(&quiet, 0, 50, 16 * MINUTE);
    kafka.write(&busy, 0, 2, MINUTE / 6);
    (0..2).for_each(|_| {
        kafka.write_in_transaction(&ledger, 1, HOUR * 2).commit_transaction(PATIENCE).unwrap()
    });
    wait_until("the markers", || kafka.bounds(&ledger, 0).1 == 4);
    let old = Draft { millisecond: Some(timestamp(3 * HOUR)), ..draft("value") };
    write(&kafka, &copied, [old.header("__connect.errors.topic", "orders")]);

    let queues = kafka.weir().run("dlq list --json").json()["queues"].take();
    for queue in [&quiet, &ledger] {
        let written = kafka.records(queue, 0).last().unwrap().timestamp().to_millis().unwrap();
        let last: jiff::Timestamp =
            named(&queues, queue)["last_arrival"].as_str().unwrap().parse().unwrap();
        assert_eq!(last.as_millisecond(), written);
    }
    let place = |queue: &str| items(&queues).iter().position(|it| it["name"] == queue);
    assert!(place(&busy) < place(&quiet));
    assert_has(named(&queues, &quiet), json!({"messages": 50, "messages_precision": "exact"}));
    assert_has(named(&queues, &ledger), json!({"messages": 4, "messages_precision": "at-most"}));
    assert_has(named(&queues, &copied), json!({"new_last_hour": null, "last_arrival": null}));

    let mut console = kafka.weir().console("");
    console.shows("Triage").press(&format!("/{quiet}\r"));
    console.shows(&format!("▸ quiet +{quiet} .*last 1[67]m ago")).quit();
}

#[test]
fn thousands_of_letters_come_down_to_their_causes() {
    let kafka = Cluster::shared();
    let queue = kafka.topic("orders-dlt", 2, &[]);
    let start = timestamp(HOUR) / 1000 * 1000;
    let letter = |n: u32| {
        let base = Draft {
            partition: (n % 2) as i32,
            millisecond: Some(start + i64::from(n) * 1000),
            ..draft(format!(r#"{{"n":{n}}}"#))
        };
        let spring = |class: &str, message: String| {
            base.clone()
                .header("kafka_dlt-original-topic", "orders")
                .header("kafka_dlt-original-partition", 7_u32.to_be_bytes())
                .header("kafka_dlt-original-offset", (u64::from(n) << 32).to_be_bytes())
                .header("kafka_dlt-exception-cause-fqcn", class)
                .header("kafka_dlt-exception-message", message)
        };
        match n {
            ..2000 => {
                spring("a.Missing", format!("no order {:x}-{n}", n.wrapping_mul(0x9e37_79b9)))
            }
            2000..2900 => spring("a.Timeout", format!("waited {n} ms")),
            2900..2990 => base.header("why", format!("bad sum {n}.50")).header("tries", "4"),
            _ => base,
        }
    };
    write(&kafka, &queue, (0..3000).map(letter));
    let weir = kafka.weir_with(
        "[[dead_letters.conventions]]\nname = \"ours\"\nmessage = \"why\"\nattempts = \"tries\"",
    );

    let document = weir.run(&format!("dlq causes {queue} --json --tz UTC")).exits(0).json();
    let causes = items(&document["causes"]);
    let counts =
        causes.iter().map(|cause| json!([cause["count"], cause["error"], cause["message"]]));
    let expected = json!([
        [2000, "a.Missing", "no order *"],
        [900, "a.Timeout", "waited * ms"],
        [90, null, "bad sum *"],
        [10, null, null],
    ]);
    assert_eq!(counts.collect::<serde_json::Value>(), expected);
    let seen = |key: &str| causes[1][key].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let seen = ["first_seen", "last_seen"].map(|key| seen(key).as_millisecond() - start);
    assert_eq!(seen, [2_000_000, 2_899_000]);
    weir.run(&format!("dlq causes {queue}")).exits(0).prints("3,000 records, 4 causes");

    let show = |index: usize| {
        let id = causes[index]["id"].as_str().unwrap();
        lines(&weir.run(&format!("dlq show {queue} --cause {id}")).exits(0).stdout)
    };
    assert_eq!([1, 2, 3].map(|index| show(index).len()), [900, 90, 10]);
    let origin = json!({
        "stream": "orders", "partition": "7", "offset": (2000_u64 << 32).to_string(),
        "error": "a.Timeout", "message": "waited 2000 ms", "attempts": null,
    });
    assert_has(&show(1)[0]["dead_letter"], origin);
    assert_has(&show(2)[0]["dead_letter"], json!({"convention": "ours", "attempts": 4}));
}

#[test]
fn a_record_that_failed_twice_goes_back_to_its_latest_topic_and_partition() {
    let kafka = Cluster::shared();
    let (first, latest) = (kafka.topic("orders", 1, &[]), kafka.topic("invoices", 4, &[]));
    let queue = kafka.topic("invoices-dlq", 1, &[]);
    let letter = |status: u32| {
        draft(status.to_string())
            .header("__connect.errors.topic", first.as_str())
            .header("__connect.errors.partition", "0")
            .header("x-original-topic", latest.as_str())
            .header("x-original-partition", 3_u32.to_be_bytes())
            .header("x-exception-message", format!("HTTP {status} after {} ms", status * 7))
    };
    write(&kafka, &queue, [503, 400, 503].map(letter));
    let weir = kafka.weir();
    let causes = weir.run(&format!("dlq causes {queue} --json")).exits(0).json()["causes"].take();
    let largest = json!({"message": "HTTP 503 after * ms", "count": 2, "count_precision": "exact"});
    assert_has(&causes[0], largest);

    let cause = causes[0]["id"].as_str().unwrap();
    weir.run(&format!("dlq redrive {queue} --cause {cause} --execute")).exits(0);
    let copies = kafka.records(&latest, 3);
    assert_eq!(Vec::from_iter(copies.iter().map(|it| it.payload().unwrap())), [b"503"; 2]);
    assert_eq!(kafka.bounds(&first, 0), (0, 0));
}

#[test]
fn a_list_whose_only_queue_is_deleted_meanwhile_is_empty() {
    let kafka = Cluster::shared();
    let queue = kafka.topic("zones.dlq", 1, &[]);
    let (name, seen) = (queue.clone(), AtomicUsize::new(0));
    // The first Metadata request lists the queues, and the second begins to measure them.
    let tap = Tap::passing(&kafka.address, move |request| {
        let is_metadata = request.get(4..6) == Some("\0\u{3}");
        if is_metadata && seen.fetch_add(1, Ordering::Relaxed) == 1 {
            Cluster::shared().delete_topic(&name);
        }
        true
    });
    let letters = ('!'..'z').filter(|it| !"*?".contains(*it));
    let of_other_tests = Vec::from_iter(letters.map(|it| format!("{it}*")));
    let weir = kafka.weir_with(&format!(
        "addresses = {{ {:?} = {:?} }}\n[dead_letters]\nignore = {of_other_tests:?}",
        kafka.address, tap.address
    ));
    assert_eq!(weir.run("dlq list --json").exits(0).json()["queues"], json!([]));
    assert!(!kafka.has_topic(&queue));
}
