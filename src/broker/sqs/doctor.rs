//! `weir doctor` on SQS. Reads are tried on the first queue, and no message is received.

use std::time::Instant;

use async_trait::async_trait;
use aws_sdk_sqs::types::QueueAttributeName;

use super::adapter::Sqs;
use crate::broker::Doctor;
use crate::cloud::aws::{call, statement};
use crate::model::{Failure, Permission, Step};
use crate::net::Endpoint;

const LIST: &str = "sqs:ListQueues";
const ATTRIBUTES: &str = "sqs:GetQueueAttributes";
const SUBSCRIPTIONS: &str = "sns:ListSubscriptions";

#[async_trait]
impl Doctor for Sqs {
    fn endpoints(&self) -> Vec<Endpoint> {
        self.account.endpoints("SQS")
    }

    async fn sign_in(&self, _: &str, deadline: Instant) -> Vec<Step> {
        self.account.sign_in(deadline).await
    }

    async fn permissions(&self, deadline: Instant) -> Vec<Permission> {
        let client = &self.queues.client;
        let listed = call(LIST, deadline, client.list_queues().max_results(1).send())
            .await
            .map_err(Failure::from);
        let attributes = async {
            let url = listed.as_ref().ok().and_then(|page| page.queue_urls().first());
            let url = url.ok_or(Failure::other("no queue could be listed to try it on"))?;
            let request = client.get_queue_attributes().queue_url(url);
            let request = request.attribute_names(QueueAttributeName::ApproximateNumberOfMessages);
            Ok(call(ATTRIBUTES, deadline, request.send()).await.map(drop)?)
        };
        let subscriptions = async {
            let client = aws_sdk_sns::Client::new(&self.account.config("sns")?);
            Ok(call(SUBSCRIPTIONS, deadline, client.list_subscriptions().send()).await.map(drop)?)
        };
        let shared = self.account.shared_permissions("see rates, and lag in time", deadline);
        let (attributes, subscriptions, shared) = tokio::join!(attributes, subscriptions, shared);
        let reads = [
            Permission::tried(
                "see queues",
                statement(&[LIST, "sqs:GetQueueUrl"]),
                listed.map(drop),
            ),
            Permission::tried("see backlogs", statement(&[ATTRIBUTES]), attributes),
            Permission::tried(
                "find the dead letters of SNS",
                statement(&[SUBSCRIPTIONS, "sns:GetSubscriptionAttributes"]),
                subscriptions,
            ),
        ];
        let writes = [
            ("browse", &["sqs:ReceiveMessage", "sqs:ChangeMessageVisibility"][..]),
            ("drop and redrive", &["sqs:DeleteMessage", "sqs:SendMessage"]),
        ];
        let writes =
            writes.map(|(feature, actions)| Permission::untried(feature, statement(actions)));
        reads.into_iter().chain(shared).chain(writes).collect()
    }
}
