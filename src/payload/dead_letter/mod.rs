//! What the frameworks that give up on records say about them, and which streams collect them.

mod body;
mod body_convention;
#[cfg(test)]
mod body_tests;
mod cause;
mod convention;
mod envelope;
mod exception;
mod frameworks;
mod latest_failure;

mod status;
mod tally;
#[cfg(test)]
mod tests;
mod time;

pub use self::body::Payload;
pub(super) use self::body::has_field;
pub use self::cause::CauseId;
pub use self::latest_failure::{BrokerConvention, Conventions, DeadLetterReason, QueueConvention};
pub use self::tally::{Cause, Causes, Tally};
pub use self::time::original_time;
use crate::model::{Name, PartitionId, Position};

/// Where a record came from and why it failed. A convention may leave out any of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeadLetter {
    pub convention: Name,
    /// A framework names a RabbitMQ queue without its virtual host, which is the error queue's.
    pub stream: Option<String>,
    pub partition: Option<PartitionId>,
    pub position: Option<Position>,
    /// Set where it stands for the records `[position, end)` of a shard, and does not hold them.
    pub end: Option<Position>,
    pub consumer: Option<String>,
    /// The class of the exception behind any framework's wrapper.
    pub error: Option<String>,
    pub message: Option<String>,
    /// What a broker that records no error says in its place. Its numbers tell causes apart.
    pub circumstance: Option<String>,
    pub stack_trace: Option<String>,
    pub attempts: Option<u64>,
    /// Set for an envelope: what it holds, or a clause on why that cannot be told.
    pub payload: Option<Result<Payload, String>>,
}

/// Whether a stream is named as dead-letter queues usually are.
pub fn has_queue_name(stream: &str) -> bool {
    let lower = stream.to_ascii_lowercase();
    let words: Vec<_> = lower.split(['-', '_', '.', '/', ':']).collect();
    words.iter().any(|word| matches!(*word, "dlq" | "dlt"))
        || ["deadletter", "deadmessage", "parkinglot"].iter().any(|name| words.concat().contains(name))
        || matches!(words[..], [_, .., "error" | "errors" | "failed" | "failures" | "dead"])
        // NServiceBus's shared queue, and MassTransit's for messages that no consumer takes.
        || lower.rsplit('/').next() == Some("error")
        || lower.ends_with("_skipped")
        || ["Dlq", "DLQ", "Dlt", "DLT"].iter().any(|suffix| stream.ends_with(suffix))
        // Spring Cloud Stream's `error.<topic>.<group>`.
        || lower.strip_prefix("error.").is_some_and(|rest| rest.contains('.'))
}

/// Whether a queue has the name under which Spring AMQP republishes failures, `error.<key>`. A topic
/// of that name more likely holds logs.
pub fn has_republished_name(queue: &str) -> bool {
    queue.rsplit('/').next().is_some_and(|name| name.starts_with("error."))
}

/// Whether a header is of a framework that gives a dead letter the time of the record that failed,
/// as Kafka Connect and Kafka Streams do.
pub fn keeps_original_time(header: &str) -> bool {
    ["__connect.errors.", "__streams.errors."].iter().any(|prefix| header.starts_with(prefix))
}

impl DeadLetter {
    /// A share group's broker copies a record's key and value at most.
    pub fn lacks_headers(&self) -> bool {
        self.convention == "kafka-share-group"
    }

    /// Whether it failed in the consumer that weir lists under this name, or that its headers name so.
    pub fn failed_in(&self, consumer: &str) -> bool {
        let connector =
            consumer.strip_prefix("connect-").filter(|_| self.convention == "kafka-connect");
        self.consumer.as_deref().is_some_and(|own| own == consumer || Some(own) == connector)
    }

    fn has_original_time(&self) -> bool {
        matches!(&*self.convention, "kafka-connect" | "kafka-streams")
    }
}
