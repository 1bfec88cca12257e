//! The time by the clock of SQS, which dates the messages. This machine's may be off.

use std::sync::Arc;
use std::time::Instant;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::config::interceptors::BeforeDeserializationInterceptorContextRef as Context;
use aws_sdk_sqs::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sqs::error::BoxError;
use aws_sdk_sqs::types::QueueAttributeName;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::broker::broker_time;
use crate::cloud::aws::call;
use crate::model::Failure;

/// Keeps the `Date` header of the last answer.
#[derive(Clone, Debug, Default)]
struct DateHeader(Arc<Mutex<Option<String>>>);

impl Intercept for DateHeader {
    fn name(&self) -> &'static str {
        "DateHeader"
    }

    fn read_after_transmit(
        &self,
        context: &Context<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *self.0.lock() = context.response().headers().get("date").map(str::to_owned);
        Ok(())
    }
}

pub async fn now(
    client: &Client,
    queue_url: &str,
    deadline: Instant,
) -> Result<Timestamp, Failure> {
    let header = DateHeader::default();
    let asked = Timestamp::now();
    let request = client.get_queue_attributes().queue_url(queue_url);
    let request = request.attribute_names(QueueAttributeName::CreatedTimestamp).customize();
    call("sqs:GetQueueAttributes", deadline, request.interceptor(header.clone()).send()).await?;
    let date = header.0.lock().take();
    Ok(broker_time(date.as_deref(), asked).await)
}
