//! What RabbitMQ says about a message that it has dead-lettered. It records no error.

use crate::model::Record;
use crate::payload::dead_letter::{
    BrokerConvention, DeadLetter, DeadLetterReason, QueueConvention,
};

/// What `x-death` says of the latest failure: the queue, the reason, and how often.
pub const SOURCE_HEADER: &str = "amqp:source";
pub const REASON_HEADER: &str = "amqp:reason";
pub const DEATHS_HEADER: &str = "amqp:deaths";

pub fn convention() -> BrokerConvention {
    BrokerConvention::Queue(QueueConvention {
        explain,
        loses_header_order: |record| record.headers.iter().any(|it| it.name.starts_with(b"amqp:")),
        // `x-death` stays on a message that is published again.
        may_be_earlier: |record| {
            let has_only_waited =
                record.last_header(REASON_HEADER).is_some_and(|it| it == "expired");
            record.last_header(SOURCE_HEADER).map(|_| {
                if has_only_waited { DeadLetterReason::Delay } else { DeadLetterReason::Failure }
            })
        },
    })
}

fn explain(record: &Record) -> Option<DeadLetter> {
    let queue = record.last_header(SOURCE_HEADER)?;
    // A message that a framework has published again did not die, and has no reason.
    let circumstance = record.last_header(REASON_HEADER).map(|reason| match &*reason {
        "rejected" => format!("rejected by a consumer of {queue}"),
        "expired" => format!("expired in {queue}"),
        "maxlen" => format!("pushed out of {queue}, which was full"),
        "delivery_limit" => format!("past the delivery limit of {queue}"),
        other => format!("{other} in {queue}"),
    });
    Some(DeadLetter {
        convention: "rabbitmq".into(),
        circumstance,
        stream: Some(queue),
        attempts: record.last_header(DEATHS_HEADER).and_then(|count| count.parse().ok()),
        ..DeadLetter::default()
    })
}
