use jiff::Timestamp;

use super::*;
use crate::broker::dead_letter_conventions;
use crate::model::{FailureFields, Header, Precision, Record};
use crate::payload::testing::{header, record};

fn explain(conventions: &Conventions, headers: Vec<Header>) -> String {
    let letter = conventions.explain_headers(&Record { headers, ..record("") }).unwrap();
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
        (retried.concat(), "spring-kafka orders 7 5 E m 2"),
        (
            spring("x-", "orders", 5, wrapped),
            "spring-cloud-stream orders 7 5 java.io.IOException gone -",
        ),
    ];
    for (headers, expected) in cases {
        assert_eq!(explain(&dead_letter_conventions(&[]), headers), expected);
    }
    let ordinary = Record { headers: vec![header("trace", "1")], ..record("") };
    assert_eq!(dead_letter_conventions(&[]).explain_headers(&ordinary), None);
}

/// As Spring Kafka's recoverer orders them.
fn spring_failure(topic: &str, offset: u64, error: &str) -> Vec<Header> {
    let error = texts("kafka_dlt-exception-", &format!("fqcn={error}"));
    [error, spring("kafka_dlt-", topic, offset, vec![])].concat()
}

fn failed_in(prefix: &str, topic: &str, offset: u64, error: &str) -> Vec<Header> {
    let origin = texts(prefix, &format!("topic={topic} partition=1 offset={offset}"));
    match prefix {
        "__connect.errors." => [origin, texts(prefix, &format!("exception.class.name={error}"))],
        _ => [texts(prefix, &format!("exception-class-name={error}")), origin],
    }
    .concat()
}

fn in_queue(queue: &str, headers: &[Vec<Header>]) -> DeadLetter {
    let record = Record { stream: queue.into(), headers: headers.concat(), ..record("") };
    dead_letter_conventions(&[]).explain_headers(&record).unwrap()
}

#[test]
fn the_latest_failure_counts_within_and_across_frameworks() {
    let connect = |topic, offset, error| failed_in("__connect.errors.", topic, offset, error);
    let smallrye = |topic, offset, error| failed_in("dead-letter-", topic, offset, error);
    let retried = |topic, offset, error| failed_in("delayed-retry-", topic, offset, error);
    let cases = [
        (
            vec![spring_failure("orders", 5, "Old"), spring_failure("invoices", 9, "New")],
            "spring-kafka invoices 7 9 New - -",
        ),
        (
            vec![connect("orders", 5, "Old"), connect("invoices", 9, "New")],
            "kafka-connect invoices 1 9 New - -",
        ),
        (
            vec![connect("orders", 5, "Old"), spring_failure("invoices", 9, "New")],
            "spring-kafka invoices 7 9 New - -",
        ),
        (
            vec![spring_failure("orders", 5, "Old"), connect("invoices", 9, "New")],
            "kafka-connect invoices 1 9 New - -",
        ),
        (
            vec![
                spring("kafka_", "orders", 5, texts("kafka_exception-", "fqcn=Old")),
                spring_failure("invoices", 9, "New"),
            ],
            "spring-kafka invoices 7 9 New - -",
        ),
        (
            vec![smallrye("invoices", 9, "New"), smallrye("orders", 5, "Old")],
            "smallrye invoices 1 9 New - -",
        ),
        (
            vec![
                retried("in_retry_20000", 0, "New"),
                retried("in_retry_10000", 0, "Old"),
                retried("orders_2026", 5, "Old"),
                smallrye("carts", 3, "Older"),
                texts("delayed-retry-", "count=2"),
            ],
            "smallrye orders_2026 1 5 New - 3",
        ),
    ];
    for (failures, expected) in cases {
        assert_eq!(explain(&dead_letter_conventions(&[]), failures.concat()), expected);
    }
}

#[test]
fn a_failure_takes_nothing_from_an_earlier_one() {
    let letter = in_queue(
        "failures",
        &[
            texts("kafka_dlt-exception-", "message=old"),
            spring("kafka_dlt-", "orders", 5, texts("kafka_dlt-", "original-consumer-group=shop")),
            texts("kafka_dlt-", "key-exception-message=new original-topic=invoices"),
        ],
    );
    assert_eq!(
        (letter.stream.unwrap(), letter.message.unwrap()),
        ("invoices".into(), "new".into())
    );
    assert_eq!((letter.partition, letter.position, letter.consumer), (None, None, None));
}

/// SmallRye puts its headers first and Spring its own last, whichever failed later.
#[test]
fn where_order_cannot_tell_the_origin_is_the_queues_own_or_unknown() {
    let both = [failed_in("dead-letter-", "orders", 5, "A"), spring_failure("invoices", 9, "B")];
    let origin = |queue| in_queue(queue, &both).stream;
    assert_eq!(origin("invoices-dlt").unwrap(), "invoices");
    assert_eq!(origin("dead-letter-topic-in").unwrap(), "orders");
    assert_eq!(origin("failures"), None);
}

#[test]
fn a_number_is_read_in_the_encoding_that_it_has() {
    let spellings: [(&[u8], _); 9] = [
        (b"3", "3"),
        (b"1234", "1234"),
        (b"12345678", "12345678"),
        (b"\"51\"", "51"),
        (b"\0\0\0\x33", "51"),
        (b"\0\0\0\0\0\0\x04\xd2", "1234"),
        (b"-123", "-"),
        (b"null", "-"),
        (b"\x03\0\0\0", "-"),
    ];
    for (prefix, name) in [("x-original-", "spring-cloud-stream"), ("dead-letter-", "smallrye")] {
        for (bytes, number) in spellings {
            let headers = [("topic", &b"\"orders\""[..]), ("partition", bytes), ("offset", bytes)];
            let headers = headers.map(|(name, value)| header(format!("{prefix}{name}"), value));
            let expected = format!("{name} orders {number} {number} - - -");
            assert_eq!(explain(&dead_letter_conventions(&[]), headers.into()), expected);
        }
    }
}

#[test]
fn a_listeners_signature_is_not_part_of_the_message() {
    let listener = format!("Listener method 'void a.B.on({})' threw exception", "a.C, ".repeat(60));
    let nested = "nested exception is a.E: no rate";
    let cases = [
        (format!("{listener}; no rate; none at all"), Some("no rate; none at all")),
        (format!("{listener}; {nested}; {nested}"), Some("no rate")),
        (format!("{listener}; nested exception is a.E"), None),
        (format!("{listener}; "), None),
        ("Listener failed; no rate".to_owned(), Some("no rate")),
        (listener, Some("from the trace")),
    ];
    for (message, expected) in cases {
        let letter = in_queue(
            "orders-dlt",
            &[vec![
                header("kafka_dlt-exception-cause-fqcn", "a.E"),
                header("kafka_dlt-exception-message", message),
                header("kafka_dlt-exception-stacktrace", "a.W: x\nCaused by: a.E: from the trace"),
            ]],
        );
        assert_eq!(letter.message.as_deref(), expected);
    }
}

#[test]
fn a_redrive_leaves_only_the_records_own_headers() {
    let origin = "topic=orders partition=2 offset=5";
    let trace = "org.springframework.amqp.rabbit.support.ListenerExecutionFailedException: x\n\
        \tat a.B\nCaused by: a.E: m";
    let spring_amqp =
        texts("x-", "original-exchange= original-routingKey=orders exception-message=m");
    let cases = [
        (
            texts("__dlq.errors.", &format!("{origin} group=g delivery.count=5 message=m")),
            "kafka-share-group orders 2 5 - m 5",
        ),
        (
            texts("source_", &format!("{origin} consumer_group=g attempts=3 trace_id=t")),
            "karafka orders 2 5 - - 3",
        ),
        (texts("original_", &format!("{origin} attempts=3")), "karafka orders 2 5 - - 3"),
        (
            texts("delayed-retry-", &format!("reason=m {origin} original-timestamp=1 count=0")),
            "smallrye orders 2 5 - m 1",
        ),
        (
            texts(
                "MT-",
                "Reason=fault Fault-ExceptionType=E Fault-Message=m Fault-RetryCount=2 \
                 Fault-InputAddress=rabbitmq://mq/shop/or%64ers?bind=true Host-MachineName=a \
                 Redelivery-Count=3",
            ),
            "masstransit orders - - E m 3",
        ),
        (
            texts(
                "NServiceBus.",
                "FailedQ=orders ExceptionInfo.ExceptionType=E ExceptionInfo.Message=m Retries=3 \
                 ExceptionInfo.Data.Id=1 TimeOfFailure=t",
            ),
            "nservicebus orders - - E m -",
        ),
        (
            [spring_amqp, vec![header("x-exception-stacktrace", trace)]].concat(),
            "spring-amqp orders - - a.E m -",
        ),
    ];
    let conventions = dead_letter_conventions(&[]);
    let own = texts("", "trace=1 MT-Activity-Id=2 NServiceBus.MessageId=3");
    for (failure, expected) in cases {
        let headers = [own.clone(), failure].concat();
        assert_eq!(explain(&conventions, headers.clone()), expected);
        assert_eq!(conventions.original_headers(&Record { headers, ..record("") }), own);
    }
    let piped = texts("source_", &format!("{origin} consumer_group=g"));
    assert_eq!(conventions.explain_headers(&Record { headers: piped, ..record("") }), None);
}

#[test]
fn a_republished_failure_has_an_origin_only_with_evidence() {
    let spring = "x-original-exchange=shop x-original-routingKey=placed x-exception-message=m";
    let fault = "MT-Reason=fault MT-Fault-InputAddress=rabbitmq://mq/shop/orders";
    let cases = [
        ("a.b.dlq", format!("{spring} amqp:routing-key=a.b"), Some("a.b")),
        ("shop/a.b.dlq", format!("{spring} amqp:routing-key=a.b-2"), Some("shop/a.b-2")),
        ("errors.dlq", format!("{spring} amqp:routing-key=error.placed"), None),
        ("shop/orders_error", fault.to_owned(), Some("shop/orders")),
        ("orders_error", "MT-Reason=fault".to_owned(), Some("orders")),
        ("carts_skipped", fault.replace("=fault", "=dead-letter"), Some("carts")),
        ("look", format!("{fault} amqp:source=delay amqp:reason=expired"), Some("orders")),
        ("orders_error", format!("{fault} amqp:source=carts amqp:reason=rejected"), Some("orders")),
        ("look", format!("{fault} amqp:source=carts amqp:reason=rejected"), None),
        ("look", format!("{fault} NServiceBus.FailedQ=carts amqp:exchange="), None),
        ("look", format!("{fault} sqs:receives=1 sqs:source=carts"), Some("carts")),
    ];
    for (queue, headers, origin) in cases {
        assert_eq!(in_queue(queue, &[texts("", &headers)]).stream.as_deref(), origin, "{headers}");
    }
}

#[test]
fn a_custom_convention_comes_first() {
    let ours = FailureFields {
        name: "ours".into(),
        stream: Some("x-original-topic".into()),
        offset: Some("x-original-offset".into()),
        attempts: Some("x-tries".into()),
        ..Default::default()
    };
    let headers = texts("x-", "original-topic=orders original-offset=1234 tries=4");
    assert_eq!(explain(&dead_letter_conventions(&[ours]), headers), "ours orders - 1234 - - 4");
}

#[test]
fn queues_are_known_by_name() {
    let queues = "orders.DLT orders-dlt dlq-orders a_dlq_v2 ordersDlq dead-letter-topic-in \
        orders.DeadLetters error.orders.billing orders_error orders.failed orders-parking-lot \
        error shop/error submit-order_skipped dead_messages";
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

#[test]
fn status_and_error_codes_stay_in_a_message() {
    let cases = [
        ("HTTP 400 for order 8812 after 503 ms", "HTTP 400 for order * after * ms"),
        ("HTTP/1.1 503 from 10.0.0.7", "HTTP/* 503 from *"),
        ("503 Service Unavailable: \"try 3\"", "503 Service Unavailable: \"try *\""),
        ("[400] during [GET] to [http://tax/7]", "[400] during [GET] to [http://tax/*]"),
        (
            "does not indicate success: 502 (Bad Gateway).",
            "does not indicate success: 502 (Bad Gateway).",
        ),
        ("tax: 429 Client Error: slow down", "tax: 429 Client Error: slow down"),
        ("order 7: 409 CONFLICT", "order *: 409 CONFLICT"),
        ("failed with status code 503.", "failed with status code 503."),
        (r#"{"statusCode":400,"order":404}"#, r#"{"statusCode":400,"order":*}"#),
        ("tax returned 503 for 77", "tax returned 503 for *"),
        ("call failed with 401", "call failed with 401"),
        ("rpc error: code = 14", "rpc error: code = 14"),
        ("ORA-00001 for ORD-00001", "ORA-00001 for *"),
        (
            "SQLSTATE[23P01], errno=-104, exit code 137",
            "SQLSTATE[23P01], errno=-104, exit code 137",
        ),
        ("Error 1062 (23000): duplicate 4711", "Error 1062 (*): duplicate *"),
        ("Order 404 not found", "Order * not found"),
        ("query returned 500 rows", "query returned * rows"),
        ("500 items are missing", "* items are missing"),
        ("bad postal code 10115, zipCode=10115", "bad postal code *, zipCode=*"),
        ("status 2026-03-01, error: 1200, with 404", "status *, error: *, with *"),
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
fn the_largest_causes_are_named_whatever_came_first() {
    let mut tally = Tally::default();
    let mut add = |class: &str| tally.add(&record(""), Some(&failure(class, String::new())));
    for number in 0..9000 {
        add(&format!("Once{number}"));
        if number % 300 == 0 {
            add("Steady");
        }
    }
    (0..500).for_each(|_| add("Late"));
    let Causes { causes, total, ungrouped, .. } = tally.causes();
    let largest =
        causes[..2].iter().map(|it| (it.error.as_deref().unwrap(), it.count, it.precision));
    let expected = [("Late", 500, Precision::Exact), ("Steady", 30, Precision::Exact)];
    assert_eq!(Vec::from_iter(largest), expected);
    assert_eq!((causes.len(), total, ungrouped), (1000, 9530, 9000 - 998));
}

#[test]
fn a_cause_that_was_dropped_while_rare_is_counted_as_at_least() {
    let mut tally = Tally::default();
    let mut add = |class: &str| tally.add(&record(""), Some(&failure(class, String::new())));
    add("Returns");
    (0..5000).for_each(|number| add(&format!("Twice{}", number / 2)));
    (0..50).for_each(|_| add("Returns"));
    let largest = &tally.causes().causes[0];
    assert_eq!((largest.count, largest.precision), (50, Precision::AtLeast));
}
