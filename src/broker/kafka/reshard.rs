//! Adds partitions to a topic.

use std::time::Instant;

use async_trait::async_trait;

use super::adapter::Kafka;
use super::admin::{Code, Error};
use crate::broker::Reshard;
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, Stream};

#[async_trait]
impl Reshard for Kafka {
    async fn dry_run(&self, stream: &Stream, to: usize, deadline: Instant) -> Result<(), Failure> {
        let (name, now) = (&stream.name, stream.partitions.len());
        if stream.internal {
            let cause = format!("Kafka finds its own data in {name} by partition number");
            return Err(Failure::refused(cause));
        }
        if to < now {
            let cause = format!("{name} has {now} partitions, and Kafka cannot remove any");
            return Err(
                Failure::refused(cause).then("Create a smaller topic and `weir replay` into it.")
            );
        }
        self.add_partitions(name, to, true, deadline).await
    }

    async fn apply(&self, approved: &Approved, deadline: Instant) -> Result<(), Failure> {
        let operation = approved.reshard()?;
        self.add_partitions(&operation.stream, operation.after, false, deadline).await
    }
}

impl Kafka {
    async fn add_partitions(
        &self,
        topic: &str,
        total: usize,
        dry_run: bool,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let total =
            total.try_into().map_err(|_| Failure::refused("that is too many partitions"))?;
        let controller = self.metadata_of(Some(&[]), deadline).await?.controller;
        let controller =
            controller.ok_or_else(|| Failure::refused("the cluster has no controller"))?;
        self.admin
            .add_partitions(controller, topic, total, dry_run, deadline)
            .await
            .map_err(failure)
    }
}

fn failure(error: Error) -> Failure {
    let failure = if error.is_denial() {
        Failure::new(FailureKind::Denied, error.to_string())
            .then("Adding partitions needs Alter on the topic.")
    } else if error.is_unanswered() || error.code() == Some(Code::RequestTimedOut) {
        return Failure::new(FailureKind::Unreachable, "the controller did not answer");
    } else {
        Failure::refused(format!("the broker refused: {error}"))
    };
    failure.caused_by(&error)
}
