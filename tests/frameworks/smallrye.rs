//! SmallRye Reactive Messaging, which Quarkus uses.

use serde_json::json;

use crate::applications::{EXCEPTIONS, Release};
use crate::shop::Shop;
use crate::support::weir::assert_has;

const QUEUE: &str = "dead-letter-topic-TOPIC";

fn with_retry_topics() -> Shop {
    let shop = Shop::new(QUEUE);
    shop.create_retry_topics(["_retry_100", "_retry_200"]);
    shop
}

#[test]
fn a_record_goes_back_until_it_is_processed() {
    let shop = Shop::new(QUEUE);
    let application = shop.start("smallrye", "dead-letter-queue");
    shop.assert_round_trip(&application, 1, json!({"convention": "smallrye", "attempts": null}));
}

#[test]
fn causes_are_the_listeners_own_exceptions_or_the_deserializers() {
    let shop = Shop::new(QUEUE);
    let application = shop.start("smallrye", "dead-letter-queue");
    assert_eq!(shop.causes_of_failing_orders(), EXCEPTIONS);

    shop.order(&["garbled 6"]);
    shop.wait_for_letters(6);
    let facts =
        json!({"stream": shop.topic, "offset": "5", "message": "unknown format of garbled 6"});
    assert_has(&shop.letter("garbled 6"), facts);
    application.deploy(Release::Fixed);
    shop.redrive("");
    shop.assert_processed(&application, "garbled 6");
}

#[test]
fn a_record_from_retry_topics_goes_to_the_main_topic_and_gets_its_retries_again() {
    let shop = with_retry_topics();
    let application = shop.start("smallrye", "delayed-retry-topic");
    shop.assert_round_trip(&application, 3, json!({"convention": "smallrye", "attempts": 3}));
}

#[test]
fn retry_topics_keep_the_time() {
    let shop = with_retry_topics();
    let _application = shop.start("smallrye", "delayed-retry-topic");
    shop.order(&["rate 1"]);
    shop.wait_for_letters(1);
    shop.assert_time_can_be_kept();
}
