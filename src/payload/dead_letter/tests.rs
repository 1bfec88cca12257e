use jiff::Timestamp;

use super::*;
use crate::model::{FailureHeaders, Header, Record};
use crate::payload::testing::{header, record};

fn explain(conventions: &Conventions, headers: Vec<Header>) -> String {
    let letter = conventions.explain(&Record { headers, ..record("") }).unwrap();
    let facts = [
        Some(letter.convention.to_string()),
        letter.stream,
        letter.partition.map(|partition| partition.to_string()),
        letter.position.map(|position| position.to_string()),
        letter.error,
        letter.message,
        letter.attempts.map(|attempts| attempts.to_string()),
    ];
    facts.map(|fact| fact.unwrap_or("-".into())).join(" ")
}

fn texts(prefix: &str, pairs: &str) -> Vec<Header> {
    let pairs = pairs.split(' ').map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(name, value)| header(format!("{prefix}{name}"), value)).collect()
}

fn spring(prefix: &str, topic: &str, offset: u64, rest: Vec<Header>) -> Vec<Header> {
    let origin = vec![
        header(format!("{prefix}original-topic"), topic),
        header(format!("{prefix}original-partition"), 7_u32.to_be_bytes()),
        header(format!("{prefix}original-offset"), offset.to_be_bytes()),
    ];
    [origin, rest].concat()
}

#[test]
fn each_convention_gives_origin_and_error() {
    let origin = "topic=orders partition=1234 offset=12345678";
    let wrapper = "org.springframework.kafka.listener.ListenerExecutionFailedException";
    let retried = [
        spring("kafka_", "orders", 5, vec![header("retry_topic-attempts", 2_u32.to_be_bytes())]),
        spring("kafka_", "orders-retry-0", 0, vec![header("retry_topic-attempts", [3])]),
        texts("kafka_exception-", &format!("fqcn={wrapper} cause-fqcn=E message=m")),
    ];
    let trace =
        format!("{wrapper}: failed\n\tat a.B\nCaused by: java.io.IOException: gone\n\tat c");
    let wrapped =
        vec![header("x-exception-fqcn", wrapper), header("x-exception-stacktrace", trace)];
    let cases = [
        (
            texts("__connect.errors.", &format!("{origin} exception.class.name=E")),
            "kafka-connect orders 1234 12345678 E - -",
        ),
        (
            texts("__streams.errors.", &format!("{origin} exception=E message=m")),
            "kafka-streams orders 1234 12345678 E m -",
        ),
        (
            texts("dead-letter-", &format!("{origin} exception-class-name=E reason=m")),
            "smallrye orders 1234 12345678 E m -",
        ),
        (
            spring("kafka_dlt-", "orders", 1 << 40, texts("kafka_dlt-", "key-exception-fqcn=K")),
            "spring-kafka orders 7 1099511627776 K - -",
        ),
        (spring("kafka_dlt-", "orders", u64::MAX, vec![]), "spring-kafka orders 7 - - - -"),
        (retried.concat(), "spring-kafka orders 7 5 E m 3"),
        (
            spring("x-", "orders", 5, wrapped),
            "spring-cloud-stream orders 7 5 java.io.IOException gone -",
        ),
    ];
    for (headers, expected) in cases {
        assert_eq!(explain(&Conventions::default(), headers), expected);
    }
    let ordinary = Record { headers: vec![header("trace", "1")], ..record("") };
    assert_eq!(Conventions::default().explain(&ordinary), None);
}

#[test]
fn a_home_made_convention_comes_first() {
    let ours = FailureHeaders {
        name: "ours".into(),
        stream: Some("x-original-topic".into()),
        offset: Some("x-original-offset".into()),
        attempts: Some("x-tries".into()),
        ..Default::default()
    };
    let headers = texts("x-", "original-topic=orders original-offset=1234 tries=4");
    assert_eq!(explain(&Conventions::new(&[ours]), headers), "ours orders - 1234 - - 4");
}

#[test]
fn queues_are_known_by_name() {
    let queues = "orders.DLT orders-dlt dlq-orders a_dlq_v2 ordersDlq dead-letter-topic-in \
        orders.DeadLetters error.orders.billing orders_error orders.failed orders-parking-lot";
    assert_eq!(queues.split(' ').find(|name| !has_queue_name(name)), None);
    let others = ["orders", "orders-retry-0", "midlterm", "error.logs", "letters"];
    assert_eq!(others.into_iter().find(|name| has_queue_name(name)), None);
}

#[test]
fn ids_and_numbers_leave_a_message() {
    let cases = [
        ("Order 8812 not found.", "Order * not found."),
        ("balance -12.50 < 3e9", "balance * < *"),
        ("no user 3f2b8c1e-aaaa-4bbb-8ccc-deadbeefcafe (ada@example.com)", "no user * (*)"),
        ("timed out at 2026-03-01 12:00:07 on 10.0.0.7:5432", "timed out at * on *"),
        ("missing [1, 22, 333]", "missing [*]"),
        ("no such customer: cus_NffrFeUfNV, hash deadbeef", "no such customer: *, hash *"),
        ("Unrecognized token 'oops': bad\n at [Source: x]", "Unrecognized token *: bad"),
        ("rejected orderId=abc for key \"é", "rejected orderId=* for key *"),
        ("missing field 'amount' in order_lines", "missing field 'amount' in order_lines"),
        ("注文123が見つかりません...", "注文*が見つかりません..."),
    ];
    for (message, expected) in cases {
        assert_eq!(cause::pattern(message), expected);
    }
}

fn failure(error: &str, message: String) -> DeadLetter {
    DeadLetter { error: Some(error.into()), message: Some(message), ..Default::default() }
}

/// Runbooks hold these ids. Expected: `printf 'E\nOrder * not found' | sha256sum`.
#[test]
fn an_id_never_changes() {
    assert_eq!(failure("E", "Order 7 not found".into()).cause().to_string(), "dea0aeb6");
}

#[test]
fn a_tally_counts_by_cause_and_over_time() {
    let mut tally = Tally::default();
    for second in 0..2400 {
        let record = Record { time: Timestamp::from_second(second).ok(), ..record("") };
        let error = if second < 1800 { "Early" } else { "Late" };
        tally.add(&record, Some(&failure(error, format!("order {second}"))));
    }
    let causes = tally.causes().causes;
    let summary = causes.iter().map(|cause| {
        let seen = [cause.first_seen, cause.last_seen].map(|time| time.unwrap().as_second());
        (cause.count, seen, cause.histogram.iter().sum())
    });
    assert_eq!(summary.collect::<Vec<_>>(), [(1800, [0, 1799], 1800), (600, [1800, 2399], 600)]);
    assert!(causes[0].histogram[..18].iter().all(|count| (95..=105).contains(count)));
    assert_eq!(causes[1].histogram[..17], [0; 17]);
}

#[test]
fn a_tally_keeps_a_bounded_number_of_causes() {
    let mut tally = Tally::default();
    for class in 0..1010 {
        tally.add(&record(""), Some(&failure(&format!("E{class}"), String::new())));
    }
    let causes = tally.causes();
    assert_eq!((causes.causes.len(), causes.ungrouped, causes.total), (1000, 10, 1010));
}
