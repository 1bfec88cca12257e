//! What sends its failures to which queue: other queues, SNS subscriptions and Lambda mappings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_sns::Client;
use futures::future::join_all;

use super::queues::{Queue, dead_letter_target};
use crate::broker::DlqSource;
use crate::cloud::aws::{Account, Mappings, call, resource_of};
use crate::model::{Failure, FailureKind, Name};
use crate::net::{Background, Pacer};

/// The kind of a source whose failure records point to their payloads and do not hold them.
pub const LAMBDA: &str = "Lambda function";

/// The sources of each dead-letter queue, by its name.
pub type DlqSources = BTreeMap<Name, BTreeSet<DlqSource>>;

const LIST: &str = "sns:ListSubscriptions";
const DESCRIBE: &str = "sns:GetSubscriptionAttributes";

pub struct SourceFinder {
    client: Option<Client>,
    arns: Background<(), Arc<[String]>>,
    /// The dead-letter queue of each SNS subscription. Each costs a call, so it is kept long.
    targets: Background<String, Option<Name>>,
    pacer: Arc<Pacer>,
    mappings: Mappings,
}

impl SourceFinder {
    pub fn new(account: &Account) -> Self {
        Self {
            client: account.config("sns").ok().map(|config| Client::new(&config)),
            arns: Background::new(LIST, Duration::from_mins(2)),
            targets: Background::new(DESCRIBE, Duration::from_mins(15)),
            pacer: Arc::new(Pacer::new(20, 1)),
            mappings: Mappings::new(account),
        }
    }

    /// The SNS topics that were found, each after its dead-letter queue, and why there may be
    /// others.
    async fn topics(&self, deadline: Instant) -> (Vec<(Name, DlqSource)>, Option<Failure>) {
        let Some(client) = &self.client else { return (vec![], None) };
        let request = client.list_subscriptions();
        let list = |timeout| async move {
            let listing = request.into_paginator().items().send().try_collect();
            let all = call(LIST, Instant::now() + timeout, listing).await?;
            // One that is not confirmed has a word in place of its ARN.
            let arns = all.into_iter().filter_map(|subscription| subscription.subscription_arn);
            Ok(arns.filter(|arn| arn.starts_with("arn:")).collect())
        };
        let arns = match self.arns.get((), deadline, list).await {
            Ok(arns) => arns,
            Err(failure) => return (vec![], Some(failure)),
        };
        let targets: Vec<_> = arns.iter().map(|arn| self.target(client, arn, deadline)).collect();
        let (mut found, mut gap) = (vec![], None);
        for (arn, target) in arns.iter().zip(join_all(targets).await) {
            let topic = resource_of(arn, "sns").and_then(|resource| resource.split(':').next());
            let kind = Some("SNS topic");
            let source = topic.map(|it| DlqSource { name: it.into(), kind, target: None });
            match target {
                Ok(queue) => found.extend(queue.zip(source)),
                Err(failure) => gap = gap.or(Some(failure)),
            }
        }
        (found, gap)
    }

    async fn target(
        &self,
        client: &Client,
        arn: &str,
        deadline: Instant,
    ) -> Result<Option<Name>, Failure> {
        let request = client.get_subscription_attributes().subscription_arn(arn);
        let pacer = self.pacer.clone();
        let ask = |timeout| async move {
            pacer.wait_for(1).await;
            let attributes = match call(DESCRIBE, Instant::now() + timeout, request.send()).await {
                Err(error) if error.failure.kind == FailureKind::NotFound => return Ok(None),
                answer => answer?.attributes.unwrap_or_default(),
            };
            Ok(attributes.get("RedrivePolicy").and_then(|it| Some(dead_letter_target(it)?.0)))
        };
        self.targets.get(arn.to_owned(), deadline, ask).await
    }

    pub async fn find(
        &self,
        queues: &[Arc<Queue>],
        gaps: &mut Vec<Failure>,
        deadline: Instant,
    ) -> DlqSources {
        let ((subscriptions, gap), mappings) =
            tokio::join!(self.topics(deadline), self.mappings.all(deadline));
        let failures = [("SNS subscriptions", gap), ("Lambda mappings", mappings.clone().err())];
        gaps.extend(failures.into_iter().filter_map(|(kind, failure)| {
            Some(failure?.about(&format!("the dead-letter queues of {kind} are not known")))
        }));
        let mappings = mappings.unwrap_or_default();
        let functions = mappings.iter().filter_map(|mapping| {
            let arn =
                mapping.on_failure_arn.as_ref().filter(|it| mapping.shares_account_with(it))?;
            let name = mapping.function.clone();
            let source = DlqSource { name, kind: Some(LAMBDA), target: None };
            Some((resource_of(arn, "sqs")?.into(), source))
        });
        let other_queues = queues.iter().filter_map(|queue| {
            let name = queue.name.clone();
            Some((queue.overflow()?.0, DlqSource { target: Some(name.clone()), name, kind: None }))
        });
        let mut sources = DlqSources::new();
        for (queue, source) in other_queues.chain(subscriptions).chain(functions) {
            sources.entry(queue).or_default().insert(source);
        }
        sources
    }
}
