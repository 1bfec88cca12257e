//! The dead letters that the broker writes for a share group.

use std::mem::ManuallyDrop;

use serde_json::json;

use crate::applications::{FAILING_ORDERS, Release};
use crate::shop::{PARTITIONS, Shop};
use crate::support::kafka::drafts::read;
use crate::support::weir::assert_has;

/// The broker takes no topic whose name starts otherwise, or that lacks the setting.
/// Nothing is deleted afterwards: as a share group's topic goes, the broker briefly refuses to describe
/// the group, which would block the plans of other tests.
fn shop() -> ManuallyDrop<Shop> {
    let settings = [("errors.deadletterqueue.group.enable", "true")];
    ManuallyDrop::new(Shop::with_queue_settings("dlq.TOPIC", &settings))
}

fn assert_failing_orders_go_back(shop: &Shop, variant: &str) {
    let application = shop.start("share-group", variant);
    assert_eq!(
        shop.causes_of_failing_orders(),
        ["2 Offset delivery count exceeded the threshold.", "3 Offset rejected by client."]
    );
    application.deploy(Release::Fixed);
    shop.redrive(&format!("--consumer {}", shop.group));
    for order in FAILING_ORDERS {
        shop.assert_processed(&application, order);
    }
}

#[test]
fn a_letter_that_only_names_its_record_is_sent_from_the_original() {
    let shop = shop();
    assert_failing_orders_go_back(&shop, "references");
    assert!(read(&shop.kafka, &shop.queue, PARTITIONS).iter().all(|it| it.value.is_none()));
}

#[test]
fn a_copy_goes_back_with_the_headers_that_the_broker_left_out() {
    let shop = shop();
    assert_failing_orders_go_back(&shop, "copies");
    let facts = json!({
        "convention": "kafka-share-group", "stream": shop.topic, "partition": "1", "offset": "2",
        "consumer": shop.group, "attempts": 5,
    });
    assert_has(&shop.letter("tax 3"), facts);
    assert_has(&shop.letter("rate 1"), json!({"attempts": 1}));
}
