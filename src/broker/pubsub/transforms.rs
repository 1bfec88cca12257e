//! Message transforms, which can change or drop a message as it is published or pulled.

use std::time::Instant;

use google_cloud_pubsub::model::MessageTransform;

use super::adapter::PubSub;
use crate::model::{Failure, FailureKind, PlanFinding, QueueScan, Risk};

fn any_runs(transforms: &[MessageTransform]) -> bool {
    transforms.iter().any(|transform| !transform.disabled)
}

impl PubSub {
    /// A warning, if the topic has transforms.
    pub(super) async fn topic_transforms(
        &self,
        topic: &str,
        deadline: Instant,
    ) -> Result<Option<String>, Failure> {
        let found = self.catalog.topic(topic, deadline).await?;
        Ok(any_runs(&found.message_transforms).then(|| {
            format!(
                "{topic} runs its message transforms on each copy, which may change or drop it."
            )
        }))
    }

    /// What transforms would do to a scan that pulls from the subscription itself.
    pub(super) async fn preflight_transforms(
        &self,
        operation: &QueueScan,
        deadline: Instant,
    ) -> Result<Vec<PlanFinding>, Failure> {
        let mut texts = vec![];
        if let Some(name) = operation.subscription.as_ref().and_then(|source| source.name.as_ref())
            && any_runs(&self.catalog.subscription(name, deadline).await?.message_transforms)
        {
            texts.push(format!(
                "{name} runs its message transforms on what is pulled. They may change a message, \
                 and one that they filter out is acknowledged."
            ));
        }
        for topic in operation.redrive().into_iter().flat_map(|redrive| &redrive.targets) {
            match self.topic_transforms(topic, deadline).await {
                Ok(text) => {
                    texts.extend(text.map(|it| it + " The original is acknowledged anyway."))
                }
                // The plan says so in its own words.
                Err(failure) if failure.kind == FailureKind::NotFound => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(texts.into_iter().map(|it| PlanFinding::of_risk(Risk::MessageTransforms, it)).collect())
    }
}
