//! Spring Kafka's `DeadLetterPublishingRecoverer`, and its retry topics.

use serde_json::json;

use crate::applications::{EXCEPTIONS, Release};
use crate::shop::Shop;
use crate::support::kafka::drafts::write;
use crate::support::weir::assert_has;

fn with_retry_topics() -> Shop {
    let shop = Shop::new("TOPIC-dlt");
    shop.create_retry_topics(["-retry-100", "-retry-200"]);
    shop
}

#[test]
fn a_record_goes_back_until_it_is_processed() {
    let shop = Shop::new("TOPIC-dlt");
    let application = shop.start("spring-kafka", "");
    let facts = json!({"convention": "spring-kafka", "consumer": shop.group, "attempts": null});
    shop.assert_round_trip(&application, 2, facts);
}

#[test]
fn causes_are_the_listeners_own_exceptions() {
    let shop = Shop::new("TOPIC-dlt");
    let _application = shop.start("spring-kafka", "");
    assert_eq!(shop.causes_of_failing_orders(), EXCEPTIONS);
    shop.weir.run(&format!("path {}", shop.topic)).prints(&format!("{}.* 5 waiting", shop.queue));
    shop.assert_time_can_be_kept();
}

#[test]
fn a_key_or_value_that_cannot_be_deserialized_has_the_deserializers_error_and_goes_back() {
    let shop = Shop::new("TOPIC-dlt");
    let application = shop.start("spring-kafka", "");
    let records = [shop.draft("garbled 1"), shop.draft("ok 2").key("garbled 2")];
    write(&shop.kafka, &shop.topic, records);
    shop.wait_for_letters(2);
    let error = "org.apache.kafka.common.errors.SerializationException";
    assert_eq!(shop.causes(), [format!("2 {error}: unknown format of garbled *")]);

    application.deploy(Release::Fixed);
    shop.redrive("");
    shop.assert_processed(&application, "garbled 1");
    let attempt = application.processed("ok 2");
    assert_eq!(attempt.key.as_deref(), Some("garbled 2"));
    attempt.assert_has_original_headers();
}

#[test]
fn a_record_from_retry_topics_goes_to_the_main_topic_and_gets_its_retries_again() {
    let shop = with_retry_topics();
    let application = shop.start("spring-retry-topics", "");
    let facts = json!({"convention": "spring-kafka", "consumer": shop.group, "attempts": 3});
    shop.assert_round_trip(&application, 3, facts);
}

#[test]
fn retry_topics_keep_the_cause_the_origin_and_the_time() {
    let shop = with_retry_topics();
    let _application = shop.start("spring-retry-topics", "");
    assert_eq!(shop.causes_of_failing_orders(), EXCEPTIONS);
    let waiting = shop.letter_in(&format!("{}-retry-200", shop.topic), "rate 2");
    assert_has(&waiting, json!({"stream": shop.topic, "offset": "1", "attempts": 2}));

    // Spring does not retry what it cannot deserialize.
    shop.order(&["garbled 6"]);
    shop.wait_for_letters(6);
    assert_has(&shop.letter("garbled 6"), json!({"stream": shop.topic, "attempts": 1}));
    shop.assert_time_can_be_kept();
}
