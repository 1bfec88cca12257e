//! Queues and their attributes. Nothing here receives a message.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::QueueAttributeName as Attribute;
use futures::{StreamExt, stream};

use crate::broker::not_found;
use crate::cloud::aws::{AwsError, CALLS_AT_ONCE, call, resource_of};
use crate::model::{Failure, FailureKind, Name, PartitionId, Precision, Reading};
use crate::net::TtlCache;

const PAGE: i32 = 1000;
/// The attributes that are asked for. Others are left out, since a policy alone may be kilobytes.
const ATTRIBUTES: [Attribute; 7] = [
    Attribute::ApproximateNumberOfMessages,
    Attribute::ApproximateNumberOfMessagesNotVisible,
    Attribute::ApproximateNumberOfMessagesDelayed,
    Attribute::MessageRetentionPeriod,
    Attribute::VisibilityTimeout,
    Attribute::CreatedTimestamp,
    Attribute::RedrivePolicy,
];

pub struct Queue {
    pub name: Name,
    pub url: String,
    attributes: HashMap<Attribute, String>,
}

/// The id of a queue's only partition.
pub fn whole_queue() -> PartitionId {
    PartitionId::new(0)
}

fn name_in(url: &str) -> Name {
    url.rsplit('/').next().unwrap_or(url).into()
}

/// The queue that a redrive policy sends failures to, and after how many deliveries if it says.
pub fn dead_letter_target(policy: &str) -> Option<(Name, Option<u64>)> {
    let policy: serde_json::Value = serde_json::from_str(policy).ok()?;
    let count = &policy["maxReceiveCount"];
    let count = count.as_u64().or_else(|| count.as_str()?.parse().ok());
    Some((resource_of(policy["deadLetterTargetArn"].as_str()?, "sqs")?.into(), count))
}

impl Queue {
    fn number(&self, attribute: Attribute) -> Option<u64> {
        self.attributes.get(&attribute)?.parse().ok()
    }

    fn count(&self, attribute: Attribute) -> Reading<u64> {
        let count =
            self.number(attribute).map(|count| Reading::Known(count, Precision::Approximate));
        count.unwrap_or(Reading::unknown("SQS gave no count"))
    }

    pub fn visible(&self) -> Reading<u64> {
        self.count(Attribute::ApproximateNumberOfMessages)
    }

    pub fn in_flight(&self) -> Reading<u64> {
        self.count(Attribute::ApproximateNumberOfMessagesNotVisible)
    }

    pub fn delayed(&self) -> Reading<u64> {
        self.count(Attribute::ApproximateNumberOfMessagesDelayed)
    }

    pub fn retention(&self) -> Option<Duration> {
        self.number(Attribute::MessageRetentionPeriod).map(Duration::from_secs)
    }

    pub fn visibility_timeout(&self) -> Option<Duration> {
        self.number(Attribute::VisibilityTimeout).map(Duration::from_secs)
    }

    pub fn unique_id(&self) -> Option<Name> {
        self.attributes.get(&Attribute::CreatedTimestamp).map(|time| time.as_str().into())
    }

    pub fn is_fifo(&self) -> bool {
        self.name.ends_with(".fifo")
    }

    pub fn overflow(&self) -> Option<(Name, u64)> {
        let (queue, count) = dead_letter_target(self.attributes.get(&Attribute::RedrivePolicy)?)?;
        // SQS's default.
        Some((queue, count.unwrap_or(10)))
    }

    pub fn is_empty(&self) -> bool {
        self.visible().get() == Some(0) && self.in_flight().get() == Some(0)
    }
}

async fn describe(client: &Client, url: String, deadline: Instant) -> Result<Arc<Queue>, AwsError> {
    let request = client.get_queue_attributes().queue_url(&url);
    let request = request.set_attribute_names(Some(ATTRIBUTES.into()));
    let attributes = call("sqs:GetQueueAttributes", deadline, request.send()).await?.attributes;
    Ok(Arc::new(Queue { name: name_in(&url), url, attributes: attributes.unwrap_or_default() }))
}

pub async fn find(client: &Client, name: &str, deadline: Instant) -> Result<Arc<Queue>, AwsError> {
    let found = call("sqs:GetQueueUrl", deadline, client.get_queue_url().queue_name(name).send());
    describe(client, found.await?.queue_url.unwrap_or_default(), deadline).await
}

pub struct Queues {
    pub client: Client,
    urls: TtlCache<(), Arc<[String]>>,
    by_url: TtlCache<String, Arc<Queue>>,
}

impl Queues {
    pub fn new(client: Client) -> Self {
        Self { client, urls: TtlCache::for_seconds(30), by_url: TtlCache::for_seconds(4) }
    }

    async fn urls(&self, deadline: Instant) -> Result<Arc<[String]>, Failure> {
        let ask = async {
            // Without a page size the list is cut at a thousand, with no token.
            let listing = self.client.list_queues().into_paginator().page_size(PAGE).items().send();
            Ok(call("sqs:ListQueues", deadline, listing.try_collect()).await?.into())
        };
        self.urls.get((), ask).await
    }

    /// Describes one queue, without using the cache.
    pub async fn get(&self, name: &Name, deadline: Instant) -> Result<Arc<Queue>, Failure> {
        match find(&self.client, name, deadline).await {
            Ok(queue) => Ok(queue),
            Err(error) if error.failure.kind == FailureKind::NotFound => {
                let urls = self.urls(deadline).await.unwrap_or_default();
                let names: Vec<_> = urls.iter().map(|url| name_in(url)).collect();
                Err(not_found("queue", name, names.iter(), "weir streams"))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Every queue, in name order. One that cannot be described is added to `gaps`.
    pub async fn all(
        &self,
        gaps: &mut Vec<Failure>,
        deadline: Instant,
    ) -> Result<Vec<Arc<Queue>>, Failure> {
        let answers = stream::iter(self.urls(deadline).await?.to_vec()).map(|url| async move {
            let ask = async { Ok(describe(&self.client, url.clone(), deadline).await?) };
            (name_in(&url), self.by_url.get(url.clone(), ask).await)
        });
        let mut queues = vec![];
        for (name, queue) in answers.buffered(2 * CALLS_AT_ONCE).collect::<Vec<_>>().await {
            match queue {
                Ok(queue) => queues.push(queue),
                Err(failure) if failure.kind == FailureKind::NotFound => {}
                Err(failure) => gaps.push(failure.about(&format!("{name} is not shown"))),
            }
        }
        queues.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(queues)
    }
}
