//! What sends its failures to which queue: other queues, SNS subscriptions and Lambda mappings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use aws_sdk_sns::Client;
use futures::{StreamExt, TryStreamExt, stream};

use super::Sqs;
use super::queues::{Queue, dead_letter_target};
use crate::aws::{Account, CALLS_AT_ONCE, call, resource_of};
use crate::broker::Feeder;
use crate::model::{Failure, FailureKind, Name};
use crate::recent::Recent;

/// By dead-letter queue.
pub type Feeders = BTreeMap<Name, BTreeSet<Feeder>>;

pub struct Subscriptions {
    client: Option<Client>,
    arns: Recent<(), Arc<[String]>>,
    /// Each costs a call, so they are kept long, and a round that runs out of time keeps its finds.
    targets: Recent<String, Option<Name>>,
}

impl Subscriptions {
    pub fn new(account: &Account) -> Self {
        let client = account.config("sns").ok().map(|config| Client::new(&config));
        Self { client, arns: Recent::for_seconds(120), targets: Recent::for_seconds(900) }
    }

    async fn feeders(&self, deadline: Instant) -> Result<Vec<(Name, Feeder)>, Failure> {
        let Some(client) = &self.client else { return Ok(vec![]) };
        let list = async {
            let listing = client.list_subscriptions().into_paginator().items().send().try_collect();
            let all = call("sns:ListSubscriptions", deadline, listing).await?;
            // One that is not confirmed has a word in place of its ARN.
            let arns = all.into_iter().filter_map(|subscription| subscription.subscription_arn);
            Ok(arns.filter(|arn| arn.starts_with("arn:")).collect())
        };
        let looks = stream::iter(self.arns.get((), list).await?.to_vec()).map(|arn| async move {
            let ask = async {
                let request = client.get_subscription_attributes().subscription_arn(&arn);
                let attributes =
                    match call("sns:GetSubscriptionAttributes", deadline, request.send()).await {
                        Err(fault) if fault.failure.kind == FailureKind::NotFound => {
                            return Ok(None);
                        }
                        answer => answer?.attributes.unwrap_or_default(),
                    };
                Ok(attributes
                    .get("RedrivePolicy")
                    .and_then(|policy| Some(dead_letter_target(policy)?.0)))
            };
            let queue = self.targets.get(arn.clone(), ask).await?;
            let topic = resource_of(&arn, "sns").and_then(|resource| resource.split(':').next());
            let feeder = topic.map(|topic| Feeder {
                name: topic.into(),
                kind: Some("SNS topic"),
                target: None,
            });
            Ok::<_, Failure>(queue.zip(feeder))
        });
        Ok(looks
            .buffered(CALLS_AT_ONCE)
            .try_collect::<Vec<_>>()
            .await?
            .into_iter()
            .flatten()
            .collect())
    }
}

pub fn among(queues: &[Arc<Queue>]) -> Feeders {
    let mut feeders = Feeders::new();
    for queue in queues {
        if let Some((target, _)) = queue.overflow() {
            feeders.entry(target).or_default().insert(Feeder {
                name: queue.name.clone(),
                kind: None,
                target: Some(queue.name.clone()),
            });
        }
    }
    feeders
}

impl Sqs {
    pub(super) async fn feeders(
        &self,
        queues: &[Arc<Queue>],
        gaps: &mut Vec<Failure>,
        deadline: Instant,
    ) -> Feeders {
        let (subscriptions, mappings) =
            tokio::join!(self.subscriptions.feeders(deadline), self.mappings.all(deadline));
        let functions = mappings.map(|mappings| {
            let failing = mappings.iter().filter_map(|mapping| {
                let queue = resource_of(mapping.on_failure_arn.as_ref()?, "sqs")?.into();
                Some((
                    queue,
                    Feeder {
                        name: mapping.function.clone(),
                        kind: Some("Lambda function"),
                        target: None,
                    },
                ))
            });
            failing.collect()
        });
        let mut feeders = among(queues);
        for (found, kind) in [(subscriptions, "SNS subscriptions"), (functions, "Lambda mappings")]
        {
            match found {
                Ok(found) => found.into_iter().for_each(|(queue, feeder)| {
                    _ = feeders.entry(queue).or_default().insert(feeder)
                }),
                Err(failure) => gaps.push(
                    failure.about(&format!("the dead-letter queues of {kind} are not known")),
                ),
            }
        }
        feeders
    }
}
