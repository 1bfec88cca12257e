//! What Pub/Sub says about a message that it has dead-lettered.

use crate::model::Record;
use crate::payload::dead_letter::{BrokerConvention, DeadLetter, QueueConvention};

/// The attributes that Pub/Sub gives a dead letter start with this.
pub const FAILURE_PREFIX: &str = "CloudPubSubDeadLetterSource";
/// The topic that such a message was first published to, which weir looks up.
pub const SOURCE_HEADER: &str = "pubsub:source";

pub fn convention() -> BrokerConvention {
    BrokerConvention::Queue(QueueConvention {
        explain,
        loses_header_order: |_| false,
        may_be_earlier: |_| None,
    })
}

fn explain(record: &Record) -> Option<DeadLetter> {
    let attribute = |name| record.last_header(&format!("{FAILURE_PREFIX}{name}"));
    let subscription = attribute("Subscription")?;
    let attempts = attribute("DeliveryCount").and_then(|count| count.parse::<u64>().ok());
    let count = attempts.map_or(String::new(), |count| format!(" after {count} deliveries"));
    Some(DeadLetter {
        convention: "pubsub".into(),
        stream: record.last_header(SOURCE_HEADER),
        circumstance: Some(format!("{subscription} gave up{count}")),
        consumer: Some(subscription),
        // Only export subscriptions give one.
        message: attribute("DeliveryErrorMessage"),
        attempts,
        ..DeadLetter::default()
    })
}
