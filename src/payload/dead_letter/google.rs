//! What Pub/Sub says about a message that it has dead-lettered.

use super::DeadLetter;
use crate::model::{PUBSUB_FAILURE_PREFIX, PUBSUB_SOURCE, Record};

pub fn explain(record: &Record) -> Option<DeadLetter> {
    let text = |prefix: &str, rest: &str| {
        let is_named = |name: &[u8]| name.strip_prefix(prefix.as_bytes()) == Some(rest.as_bytes());
        let header = record.headers.iter().rfind(|header| is_named(&header.name))?;
        Some(String::from_utf8_lossy(header.value.as_ref()?).into_owned())
    };
    let attribute = |name| text(PUBSUB_FAILURE_PREFIX, name);
    let subscription = attribute("Subscription")?;
    let attempts = attribute("DeliveryCount").and_then(|count| count.parse::<u64>().ok());
    let count = attempts.map_or(String::new(), |count| format!(" after {count} deliveries"));
    Some(DeadLetter {
        convention: "pubsub".into(),
        stream: text(PUBSUB_SOURCE, ""),
        circumstance: Some(format!("{subscription} gave up{count}")),
        consumer: Some(subscription),
        // Only export subscriptions give one.
        message: attribute("DeliveryErrorMessage"),
        attempts,
        ..DeadLetter::default()
    })
}
