//! Tells a Kafka group from a native one, and hands a seek to the code for its kind.

use std::time::Instant;

use async_trait::async_trait;

use super::EventHubs;
use super::native_seek::Found;
use crate::broker::{ConsumerPositions, Resolution, Seek};
use crate::guard::Approved;
use crate::model::{CommitMetadata, Failure, FailureKind, Name, SeekOperation, SeekTarget};

enum Group<'a> {
    Kafka(ConsumerPositions),
    Native(Box<Found<'a>>),
}

impl EventHubs {
    /// Where both kinds have the name on one hub, it means the Kafka group, as it does in a list.
    async fn group(
        &self,
        name: &Name,
        hub: Option<&Name>,
        deadline: Instant,
    ) -> Result<Group<'_>, Failure> {
        let kafka = self.kafka.consumer_positions(name, hub, deadline).await;
        let may_be_native = match &kafka {
            Ok(group) => hub.is_some_and(|hub| !group.streams.contains(hub)),
            Err(failure) => failure.kind == FailureKind::NotFound,
        };
        if may_be_native && let Some(found) = self.find_native(name, hub, deadline).await? {
            return Ok(Group::Native(Box::new(found)));
        }
        kafka.map(Group::Kafka)
    }
}

#[async_trait]
impl Seek for EventHubs {
    async fn consumer_positions(
        &self,
        consumer: &Name,
        stream: Option<&Name>,
        deadline: Instant,
    ) -> Result<ConsumerPositions, Failure> {
        Ok(match self.group(consumer, stream, deadline).await? {
            Group::Kafka(positions) => positions,
            Group::Native(found) => found.positions(consumer),
        })
    }

    async fn commit_metadata(
        &self,
        operation: &SeekOperation,
        deadline: Instant,
    ) -> Result<CommitMetadata, Failure> {
        match self.group(&operation.consumer, operation.first_stream(), deadline).await? {
            Group::Kafka(_) => self.kafka.commit_metadata(operation, deadline).await,
            Group::Native(found) => Ok(found.metadata()),
        }
    }

    async fn resolve(
        &self,
        target: &SeekTarget,
        positions: &ConsumerPositions,
        deadline: Instant,
    ) -> Result<Resolution, Failure> {
        match self.group(&positions.consumer, target.streams.first(), deadline).await? {
            Group::Kafka(_) => self.kafka.resolve(target, positions, deadline).await,
            Group::Native(found) => self.resolve_native(&found, target, positions, deadline).await,
        }
    }

    async fn commit(
        &self,
        approved: &Approved,
        deadline: Instant,
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let operation = approved.seek()?;
        match self.group(&operation.consumer, operation.first_stream(), deadline).await? {
            Group::Kafka(_) => self.kafka.commit(approved, deadline).await,
            Group::Native(found) => self.commit_native(&found, approved, deadline).await,
        }
    }

    fn keeps_own_checkpoints(&self, consumer: &str) -> bool {
        self.kafka.keeps_own_checkpoints(consumer)
    }
}
