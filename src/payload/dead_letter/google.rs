//! What Pub/Sub says about a message that it has dead-lettered.

use super::DeadLetter;
use crate::model::{PUBSUB_FAILURE_PREFIX, PUBSUB_SOURCE, Record};

pub fn explain(record: &Record) -> Option<DeadLetter> {
    let attribute = |name| record.last_header(&format!("{PUBSUB_FAILURE_PREFIX}{name}"));
    let subscription = attribute("Subscription")?;
    let attempts = attribute("DeliveryCount").and_then(|count| count.parse::<u64>().ok());
    let count = attempts.map_or(String::new(), |count| format!(" after {count} deliveries"));
    Some(DeadLetter {
        convention: "pubsub".into(),
        stream: record.last_header(PUBSUB_SOURCE),
        circumstance: Some(format!("{subscription} gave up{count}")),
        consumer: Some(subscription),
        // Only export subscriptions give one.
        message: attribute("DeliveryErrorMessage"),
        attempts,
        ..DeadLetter::default()
    })
}
