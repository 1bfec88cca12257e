//! What AWS says about a message in an SQS dead-letter queue.

use serde_json::Value;

use crate::model::{PartitionId, Position, Record};
use crate::payload::dead_letter::{BrokerConvention, DeadLetter, QueueConvention};

/// Headers that carry what SQS knows about a message: where it failed, and how often it has been
/// received. No attribute can have such a name.
pub const SOURCE_HEADER: &str = "sqs:source";
pub const RECEIVES_HEADER: &str = "sqs:receives";

pub fn convention() -> BrokerConvention {
    BrokerConvention::Queue(QueueConvention {
        explain,
        loses_header_order: |record| record.headers.iter().any(|it| it.name == RECEIVES_HEADER),
        may_be_earlier: |_| None,
    })
}

fn explain(record: &Record) -> Option<DeadLetter> {
    let text = |name| record.last_header(name);
    let receives = text(RECEIVES_HEADER)?;
    let of_queue = DeadLetter {
        convention: "sqs".into(),
        stream: text(SOURCE_HEADER),
        // SNS and Lambda's asynchronous calls add these two.
        error: text("ErrorCode"),
        message: text("ErrorMessage"),
        attempts: receives.parse().ok(),
        ..DeadLetter::default()
    };
    let is_telling =
        of_queue.stream.is_some() || of_queue.error.is_some() || of_queue.message.is_some();
    record.value.as_deref().and_then(failed_batch).or(is_telling.then_some(of_queue))
}

/// Reads Lambda's report of a batch that it gave up on. It holds a range of a shard, and no
/// payload.
fn failed_batch(body: &[u8]) -> Option<DeadLetter> {
    memchr::memmem::find(body, b"KinesisBatchInfo")?;
    let mut report: Value = serde_json::from_slice(body).ok()?;
    // SNS wraps what it delivers.
    if report["KinesisBatchInfo"].is_null() {
        report = serde_json::from_str(report["Message"].as_str()?).ok()?;
    }
    let (batch, request) = (&report["KinesisBatchInfo"], &report["requestContext"]);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let function = request["functionArn"].as_str().and_then(|arn| arn.split_once(":function:"));
    Some(DeadLetter {
        convention: "lambda".into(),
        stream: Some(batch["streamArn"].as_str()?.split('/').nth(1)?.to_owned()),
        partition: Some(PartitionId::new(text(&batch["shardId"])?)),
        position: Some(Position::with_text(text(&batch["startSequenceNumber"])?, None)),
        end: Some(Position::with_text(text(&batch["endSequenceNumber"])? + "+", None)),
        consumer: function.map(|(_, name)| name.to_owned()),
        error: text(&request["condition"]),
        message: text(&report["responseContext"]["functionError"]),
        attempts: request["approximateInvokeCount"].as_u64(),
        ..DeadLetter::default()
    })
}
