//! Kafka Streams: its dead letters, and the topics that it makes for itself.

use serde_json::{Value, json};

use crate::applications::{Application, EXCEPTIONS, Release};
use crate::shop::{PARTITIONS, Shop};
use crate::support::kafka::drafts::{read, write};
use crate::support::records::text;
use crate::support::wait_until;
use crate::support::weir::{assert_has, items, named};

fn start(shop: &Shop, variant: &str) -> Application {
    shop.start("kafka-streams", variant)
}

fn shop() -> Shop {
    Shop::new("TOPIC-dlq")
}

/// The first of the application's own topics with this ending.
fn own_topic(shop: &Shop, ending: &str) -> String {
    let [topics, _] = shop.kafka.names_with(&[&shop.group]);
    topics.into_iter().find(|topic| topic.ends_with(ending)).unwrap()
}

/// Once this returns, the application has made its topics and has a position.
fn pass_an_order(shop: &Shop) {
    shop.order(&["ok 0"]);
    wait_until("the commit", || {
        shop.kafka.committed(&shop.group, &shop.topic, PARTITIONS)[1] == Some(1)
    });
}

#[track_caller]
fn assert_reshard_is_blocked(shop: &Shop, topic: &str) {
    let line = format!("reshard {topic} --to 3 --for 100ms --json");
    let document = shop.weir.run(&line).exits(0).json();
    let findings = items(&document["plan"]["findings"]).iter();
    let blockers = findings.filter(|it| it["severity"] == "blocker").map(|it| text(&it["code"]));
    assert_eq!(Vec::from_iter(blockers), ["stops-streams-application"], "{document:#}");
}

#[test]
fn a_record_goes_back_until_it_is_processed() {
    let shop = shop();
    let application = start(&shop, "plain");
    shop.assert_round_trip(&application, 1, json!({"convention": "kafka-streams"}));
}

#[test]
fn causes_are_the_processors_own_exceptions_or_the_deserializers() {
    let shop = shop();
    let application = start(&shop, "plain");
    assert_eq!(shop.causes_of_failing_orders(), EXCEPTIONS);

    shop.order(&["garbled 6"]);
    shop.wait_for_letters(6);
    let facts =
        json!({"stream": shop.topic, "offset": "5", "message": "unknown format of garbled 6"});
    assert_has(&shop.letter("garbled 6"), facts);
    application.deploy(Release::Fixed);
    shop.assert_time_can_be_kept();
    shop.redrive("");
    shop.assert_processed(&application, "garbled 6");
}

#[test]
fn a_failure_after_a_repartition_goes_back_to_the_repartition_topic() {
    let shop = shop();
    let application = start(&shop, "repartition");
    shop.order(&["rate 1"]);
    shop.wait_for_letters(1);
    let repartition = own_topic(&shop, "-repartition");
    assert_has(&shop.letter("rate 1"), json!({"stream": repartition, "offset": "0"}));

    application.deploy(Release::Fixed);
    shop.redrive("");
    let attempt = application.processed("rate 1");
    // Through the input, its key would have been changed twice.
    assert_eq!(attempt.key.as_deref(), Some("customer-of-key-1"));
    assert_eq!(attempt.source, repartition);
    attempt.assert_has_original_headers();
}

#[test]
fn a_record_whose_result_could_not_be_produced_is_sent_from_the_original() {
    let shop = shop();
    let application = start(&shop, "oversize");
    shop.order(&["ok 1"]);
    shop.wait_for_letters(1);
    assert_eq!(read(&shop.kafka, &shop.queue, PARTITIONS)[0].value, None);
    assert!(shop.causes()[0].contains("RecordTooLargeException"));

    application.deploy(Release::Fixed);
    shop.redrive("");
    let attempt = application.processed("ok 1");
    assert_eq!(attempt.key.as_deref(), Some("key-1"));
    attempt.assert_has_original_headers();
}

#[test]
fn a_redrive_warns_that_an_aggregate_may_count_the_record_twice() {
    let shop = shop();
    let application = start(&shop, "aggregate");
    shop.order(&["rate 1"]);
    shop.wait_for_letters(1);
    let plan = shop.weir.run(&format!("dlq redrive {}", shop.queue)).exits(0);
    plan.prints(&format!("^warning .*{}.*Kafka Streams.*twice", shop.group));

    application.deploy(Release::Fixed);
    shop.redrive("");
    application.processed("rate 1, rate 1");
}

#[test]
fn a_redrive_warns_that_a_join_needs_the_records_time() {
    let shop = shop();
    let payments = shop.kafka.topic("payments", PARTITIONS, &[]);
    shop.order(&["rate 1"]);
    write(&shop.kafka, &payments, [shop.draft("paid 1").at(shop.ordered_at + 1000)]);
    let application = shop.start_on("kafka-streams", "join", &[&shop.topic, &payments]);
    shop.wait_for_letters(1);
    // With the present time the record would be outside the join's window, and give no result.
    let plan = shop.weir.run(&format!("dlq redrive {}", shop.queue)).exits(0);
    plan.prints("^warning .*--keep-times");

    application.deploy(Release::Fixed);
    shop.redrive("--keep-times");
    application.processed("rate 1, paid 1");
}

#[test]
fn the_checks_know_its_topics_and_find_a_join_of_unequal_inputs() {
    let shop = shop();
    let payments = shop.kafka.topic("payments", 4, &[]);
    let _application = shop.start_on("kafka-streams", "join", &[&shop.topic, &payments]);
    pass_an_order(&shop);
    let changelog = own_topic(&shop, "-changelog");

    let weir = shop.kafka.weir_with("[checks]\nreplay_horizon = '30d'");
    let all = weir.run("check --for 100ms --json").exits(5).json();
    let about = |list: &str, subject: &str| {
        let own = items(&all[list]).iter().filter(|it| it["subject"] == subject);
        let line = |it: &Value| format!("{}: {}\n", text(&it["rule"]), text(&it["message"]));
        own.map(line).collect::<String>()
    };
    let counts = format!("{} (2) and {payments} (4)", shop.topic);
    assert!(about("findings", &shop.group).contains(&counts), "{all:#}");
    assert!(about("findings", &shop.topic).contains("retention:"), "{all:#}");
    assert!(!about("findings", &changelog).contains("retention"), "{all:#}");
    assert!(about("notes", &shop.group).contains(&changelog), "{all:#}");
    let streams = weir.run("streams --json").json();
    assert_has(named(&streams["streams"], &changelog), json!({"application": shop.group}));
}

#[test]
fn a_reshard_under_a_changelog_is_blocked() {
    let shop = shop();
    let _application = start(&shop, "aggregate");
    pass_an_order(&shop);
    assert_reshard_is_blocked(&shop, &own_topic(&shop, "-changelog"));
    assert_reshard_is_blocked(&shop, &shop.topic);

    let flags = "--to 3 --for 100ms --accept stops-streams-application --execute";
    shop.weir.run(&format!("reshard {} {flags}", shop.topic)).exits(0);
    assert_eq!(shop.kafka.partition_count(&shop.topic), 3);
}

/// Streams wants its repartition topic to have as many partitions as the input, even without state.
#[test]
fn a_reshard_under_a_repartition_topic_is_blocked() {
    let shop = shop();
    let _application = start(&shop, "repartition");
    pass_an_order(&shop);
    assert_reshard_is_blocked(&shop, &own_topic(&shop, "-repartition"));
    assert_reshard_is_blocked(&shop, &shop.topic);
}
