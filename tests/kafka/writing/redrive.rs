//! Sending dead letters back.

use serde_json::json;

use super::{apply, assert_plan_says, blockers, dead_letter, id_of, last_run, numbers, plan};
use crate::support::HOUR;
use crate::support::kafka::drafts::{Draft, draft, read, write};
use crate::support::kafka::{Cluster, timestamp};
use crate::support::weir::{Weir, assert_has, named};

/// `count` letters from both partitions of one topic. Every third timed out.
fn queue_of(kafka: &Cluster, count: u32) -> (String, String) {
    let (origin, queue) = (kafka.topic("orders", 2, &[]), kafka.topic("orders.dlq", 1, &[]));
    let error = |n| if n % 3 == 0 { "a.Timeout" } else { "a.Invalid" };
    write(kafka, &queue, (0..count).map(|n| dead_letter(n, &origin, n % 2, error(n))));
    (origin, queue)
}

fn redriven(weir: &Weir, queue: &str) -> serde_json::Value {
    named(&weir.run("dlq list --json").json()["queues"], queue)["redriven"].clone()
}

#[test]
fn each_letter_goes_home_without_its_failure_and_with_a_count() {
    let kafka = Cluster::shared();
    let [orders, payments, queue] =
        ["orders", "payments", "all.dlq"].map(|stem| kafka.topic(stem, 3, &[]));
    let second_time = dead_letter(2, &payments, 1, "a.B")
        .header("weir-redrive-attempt", "1")
        .header("weir-run", "old");
    write(&kafka, &queue, [dead_letter(1, &orders, 2, "a.B"), second_time]);
    let document = apply(
        &kafka.weir().with_variable("WEIR_OPERATOR", "night shift"),
        &format!("dlq redrive {queue}"),
    );
    assert_plan_says(&document["plan"], "land after newer ones with the same key");

    for (topic, partition, n) in [(&orders, 2, 1), (&payments, 1, 2)] {
        let [copy] = &read(&kafka, topic, 3)[..] else { panic!("expected one record in {topic}") };
        assert_eq!((copy.partition, copy.text()), (partition, &*n.to_string()));
        assert_eq!(copy.key, Some(format!("key-{n}").into_bytes()));
        assert!(copy.headers.iter().all(|(name, _)| !name.starts_with("kafka_dlt")), "{copy:?}");
        let found = ["trace", "weir-redrive-attempt", "weir-source", "weir-run", "weir-operator"]
            .map(|name| copy.header_text(name).unwrap());
        assert_eq!(
            found,
            [
                "abc",
                &n.to_string(),
                &format!("{queue}/0/{}", n - 1),
                id_of(&document["receipt"]),
                "night shift"
            ]
        );
    }
    assert_eq!(kafka.bounds(&queue, 0), (0, 2));
}

#[test]
fn one_then_a_cause_then_the_rest_sends_each_once() {
    let kafka = Cluster::shared();
    let ((origin, queue), weir) = (queue_of(&kafka, 12), kafka.weir());
    let cause = weir.run(&format!("dlq causes {queue} --json")).json()["causes"][1]["id"].take();
    let cause = format!("--cause {}", cause.as_str().unwrap());
    for (flags, expected) in [
        (&*format!("{cause} --limit 1"), &[0][..]),
        (&cause, &[0, 6, 3, 9]),
        (&cause, &[0, 6, 3, 9]),
        ("--only 0:4,0:6,0:7", &[0, 6, 4, 3, 9, 7]),
        ("--key key-11", &[0, 6, 4, 3, 9, 7, 11]),
        ("", &[0, 6, 4, 2, 8, 10, 3, 9, 7, 11, 1, 5]),
    ] {
        apply(&weir, &format!("dlq redrive {queue} {flags}"));
        assert_eq!(numbers(&read(&kafka, &origin, 2)), expected, "{flags}");
        assert_eq!(redriven(&weir, &queue), expected.len(), "{flags}");
    }
    apply(&weir, &format!("dlq redrive {queue} {cause} --again"));
    assert_eq!((read(&kafka, &origin, 2).len(), redriven(&weir, &queue)), (16, json!(12)));
}

#[test]
fn a_colleagues_run_is_found_in_the_target() {
    let kafka = Cluster::shared();
    let (origin, queue) = queue_of(&kafka, 10);
    let colleague = kafka.weir().with_variable("WEIR_OPERATOR", "day shift");
    let theirs = apply(&colleague, &format!("dlq redrive {queue} --limit 4"));
    assert_plan_says(&theirs["plan"], "no other redrive");

    let weir = kafka.weir();
    let ours = apply(&weir, &format!("dlq redrive {queue}"));
    assert_plan_says(&ours["plan"], &format!("run {} by day shift", id_of(&theirs["receipt"])));
    assert_eq!(numbers(&read(&kafka, &origin, 2)), [0, 2, 4, 6, 8, 1, 3, 5, 7, 9]);
    assert_eq!(redriven(&weir, &queue), 10);

    kafka.delete_records_before(&origin, 0, 5);
    assert_plan_says(
        &plan(&kafka.weir(), &format!("dlq redrive {queue}")),
        "could not be ruled out",
    );
}

#[test]
fn production_is_slow_unless_told_otherwise() {
    let kafka = Cluster::shared();
    let ((_, queue), weir) = (queue_of(&kafka, 3), kafka.weir_with("production = true"));
    let rate = |flags: &str| plan(&weir, &format!("dlq redrive {queue} {flags}"))["rate"].take();
    assert_eq!(["", "--rate 7", "--rate 0"].map(rate), [json!(100), json!(7), json!(null)]);
    assert_eq!(plan(&weir, &format!("replay {queue} --into {queue}"))["rate"], 1000);
}

#[test]
fn a_letter_without_an_origin_needs_a_target() {
    let kafka = Cluster::shared();
    let ((origin, queue), weir) = (queue_of(&kafka, 2), kafka.weir());
    write(&kafka, &queue, [draft("2")]);
    weir.run(&format!("dlq redrive {queue} --execute"))
        .exits(4)
        .complains("origin of 1 record.*--into");
    assert!(read(&kafka, &origin, 2).is_empty());
    let retry = kafka.topic("retry", 1, &[]);
    apply(&weir, &format!("dlq redrive {queue} --into {retry}"));
    assert_eq!(numbers(&read(&kafka, &retry, 1)), [0, 1, 2]);
}

#[test]
fn a_recreated_queue_starts_with_a_clean_sheet() {
    let kafka = Cluster::shared();
    let ((origin, queue), weir) = (queue_of(&kafka, 1), kafka.weir());
    apply(&weir, &format!("dlq redrive {queue}"));
    kafka.delete_topic(&queue);
    kafka.create_topic(&queue, 1, &[]);
    write(&kafka, &queue, [dead_letter(50, &origin, 0, "a.B")]);
    apply(&weir, &format!("dlq redrive {queue}"));
    assert_eq!(numbers(&read(&kafka, &origin, 2)), [0, 50]);
}

#[test]
fn a_killed_redrive_is_resumed_and_a_second_one_waits_its_turn() {
    let kafka = Cluster::shared();
    let ((origin, queue), weir) = (queue_of(&kafka, 20_000), kafka.weir());
    let mut running = weir.spawn(&format!("dlq redrive {queue} --rate 200 --execute"));
    running.wait_for_progress(|| kafka.bounds(&origin, 0).1 > 100);
    weir.run(&format!("dlq redrive {queue} --execute")).exits(4).complains("is redriving");
    running.signal("KILL");
    running.wait();

    let document = apply(&weir, &format!("resume {} --rate 0", id_of(&last_run(&weir))));
    assert_has(&document["receipt"], json!({"written": 20_000}));
    let mut copies = numbers(&read(&kafka, &origin, 2));
    copies.sort_unstable();
    assert!(copies == Vec::from_iter(0..20_000), "{} copies", copies.len());
}

#[test]
fn another_redrive_is_found_behind_any_number_of_later_records() {
    let kafka = Cluster::shared();
    let (origin, queue) = queue_of(&kafka, 10);
    apply(&kafka.weir(), &format!("dlq redrive {queue} --limit 4"));
    for _ in 0..4 {
        write(&kafka, &origin, (0..60_000).map(|n| draft("").on(n % 2)));
    }
    assert_eq!(plan(&kafka.weir(), &format!("dlq redrive {queue}"))["records"], 6);
}

#[test]
fn a_letter_without_a_payload_is_sent_from_its_original() {
    let kafka = Cluster::shared();
    let [origin, queue] = ["orders", "orders.dlq"].map(|stem| kafka.topic(stem, 1, &[]));
    write(
        &kafka,
        &origin,
        (0..50).map(|n| draft(n.to_string()).key("k").header("trace", n.to_string())),
    );
    let empty = |offset: u32| {
        Draft::default()
            .header("__streams.errors.exception", "a.RecordTooLargeException")
            .header("__streams.errors.topic", &origin)
            .header("__streams.errors.partition", "0")
            .header("__streams.errors.offset", offset.to_string())
    };
    write(&kafka, &queue, (0..50).rev().map(empty));
    kafka.delete_records_before(&origin, 0, 1);

    let (weir, line) = (kafka.weir(), format!("dlq redrive {queue}"));
    let planned = plan(&weir, &line);
    assert_eq!(blockers(&planned), ["no-payload"]);
    assert_has(&planned["sample"][0], json!({"into": origin, "key": "k", "value": "49"}));
    weir.run(&format!("{line} --skip-rejected --execute"))
        .exits(3)
        .prints("no longer has its original at 0");
    let copies = read(&kafka, &origin, 1).split_off(49);
    assert_eq!(numbers(&copies), Vec::from_iter((1..50).rev()));
    assert!(copies.iter().all(|copy| copy.header_text("trace") == Some(copy.text())));
}

#[test]
fn the_plan_shows_what_is_sent_and_whether_its_time_is_kept() {
    let kafka = Cluster::shared();
    let ([origin, queue], weir) =
        (["orders", "orders.dlq"].map(|it| kafka.topic(it, 1, &[])), kafka.weir());
    let first_written = timestamp(5 * HOUR);
    let letter =
        Draft { value: Some(br#"{"card":"4111"}"#.into()), ..dead_letter(1, &origin, 0, "a.B") };
    write(
        &kafka,
        &queue,
        [letter.header("kafka_dlt-original-timestamp", first_written.to_be_bytes())],
    );
    let line = format!("dlq redrive {queue}");
    weir.run(&line)
        .exits(0)
        .prints(r#"0/0 +key-1 +\{"card":"4111"\}"#)
        .prints("event times +not kept");

    let document = apply(&weir, &format!("{line} --keep-times"));
    let headers = json!([{"name": "trace", "value": "abc"}]);
    assert_has(
        &document["plan"]["sample"][0],
        json!({"value": {"card": "4111"}, "headers": headers}),
    );
    assert_eq!(read(&kafka, &origin, 1)[0].millisecond, Some(first_written));
    let journal =
        weir.state_directory().join(format!("journal/{}.jsonl", id_of(&document["receipt"])));
    assert!(!std::fs::read_to_string(journal).unwrap().contains("card"));
    assert_eq!(plan(&kafka.weir(), &line)["records"], 0);
}

#[test]
fn one_letter_from_a_fast_clock_does_not_empty_a_redrives_window() {
    let kafka = Cluster::shared();
    let [origin, queue] = ["orders", "orders.dlq"].map(|stem| kafka.topic(stem, 1, &[]));
    let hours_ago = |n| if n == 0 { 1 } else { 3 };
    write(
        &kafka,
        &queue,
        (0..5).map(|n| dead_letter(n, &origin, 0, "a.B").at(timestamp(hours_ago(n) * HOUR))),
    );
    apply(&kafka.weir(), &format!("dlq redrive {queue} --from=-4h --to=-2h"));
    assert_eq!(numbers(&read(&kafka, &origin, 1)), [1, 2, 3, 4]);
}
