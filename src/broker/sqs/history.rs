//! A queue's last hour, from CloudWatch.

use std::time::Instant;

use crate::cloud::aws::{Metric, Metrics, PastMetrics};
use crate::model::{Histories, HistoryRequest};

pub async fn of(cloudwatch: &Metrics, requests: &[HistoryRequest], deadline: Instant) -> Histories {
    let metrics = |request: &HistoryRequest| {
        let metric = |name, is_sum| {
            let dimensions = vec![("QueueName", request.row.consumer.name.clone())];
            Some(Metric { namespace: "AWS/SQS", name, dimensions, is_sum })
        };
        PastMetrics {
            written: metric("NumberOfMessagesSent", true),
            read: metric("NumberOfMessagesDeleted", true),
            backlog: metric("ApproximateNumberOfMessagesVisible", false),
            age: metric("ApproximateAgeOfOldestMessage", false).map(|metric| (metric, 1.0)),
        }
    };
    cloudwatch.histories(requests, metrics, deadline).await
}
