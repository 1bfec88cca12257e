//! Spring Cloud Stream's Kafka binder, with `enableDlq`.

use serde_json::json;

use crate::applications::EXCEPTIONS;
use crate::shop::Shop;

const QUEUE: &str = "error.TOPIC.GROUP";

#[test]
fn a_record_goes_back_until_it_is_processed() {
    let shop = Shop::new(QUEUE);
    let application = shop.start("spring-cloud-stream", "");
    shop.assert_round_trip(&application, 3, json!({"convention": "spring-cloud-stream"}));
}

#[test]
fn causes_are_the_functions_own_exceptions() {
    let shop = Shop::new(QUEUE);
    let _application = shop.start("spring-cloud-stream", "");
    assert_eq!(shop.causes_of_failing_orders(), EXCEPTIONS);
    shop.assert_time_can_be_kept();
}
