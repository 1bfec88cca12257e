//! What AWS says about a message in an SQS dead-letter queue.

use serde::Deserialize;

use super::DeadLetter;
use crate::model::{PartitionId, Position, QUEUE_RECEIVES, QUEUE_SOURCE, Record};

/// Lambda's report of a batch that it gave up on. It holds a range of a shard, and no payload.
#[derive(Deserialize)]
struct FailedBatch {
    #[serde(rename = "KinesisBatchInfo")]
    batch: Batch,
    #[serde(default, rename = "requestContext")]
    request: Invocation,
    #[serde(default, rename = "responseContext")]
    response: Option<Response>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Batch {
    stream_arn: String,
    shard_id: String,
    start_sequence_number: String,
    end_sequence_number: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Invocation {
    function_arn: Option<String>,
    condition: Option<String>,
    approximate_invoke_count: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    function_error: Option<String>,
}

/// How SNS wraps what it delivers.
#[derive(Deserialize)]
struct Notification {
    #[serde(rename = "Message")]
    message: String,
}

pub fn explain(record: &Record) -> Option<DeadLetter> {
    let text = |name| record.last_header(name);
    let receives = text(QUEUE_RECEIVES)?;
    let of_queue = DeadLetter {
        convention: "sqs".into(),
        stream: text(QUEUE_SOURCE),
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

fn failed_batch(body: &[u8]) -> Option<DeadLetter> {
    memchr::memmem::find(body, b"KinesisBatchInfo")?;
    let wrapped =
        || serde_json::from_str(&serde_json::from_slice::<Notification>(body).ok()?.message).ok();
    let FailedBatch { batch, request, response } =
        serde_json::from_slice(body).ok().or_else(wrapped)?;
    let function =
        request.function_arn.and_then(|arn| Some(arn.split_once(":function:")?.1.to_owned()));
    Some(DeadLetter {
        convention: "lambda".into(),
        stream: Some(batch.stream_arn.split('/').nth(1)?.to_owned()),
        partition: Some(PartitionId::new(batch.shard_id)),
        position: Some(Position::spelled(batch.start_sequence_number, None)),
        end: Some(Position::spelled(batch.end_sequence_number + "+", None)),
        consumer: function,
        error: request.condition,
        message: response.and_then(|response| response.function_error),
        circumstance: None,
        stack_trace: None,
        attempts: request.approximate_invoke_count,
    })
}
