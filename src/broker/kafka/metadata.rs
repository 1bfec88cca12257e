//! The first call of every poll: getting metadata from any broker at all.

use std::time::Instant;

use super::adapter::Kafka;
use super::admin::Metadata;
use super::diagnose;
use crate::model::{Failure, Name};

impl Kafka {
    pub async fn metadata(&self, deadline: Instant) -> Result<Metadata, Failure> {
        self.metadata_of(None, deadline).await
    }

    /// Leaves out those of `topics` that do not exist.
    pub async fn metadata_of(
        &self,
        topics: Option<&[Name]>,
        deadline: Instant,
    ) -> Result<Metadata, Failure> {
        let started = Instant::now();
        let answer = self.admin.metadata(topics, deadline).await;
        let metadata =
            answer.map_err(|it| diagnose::failure(&it, &self.settings, started.elapsed()))?;
        *self.cluster_id.lock() = Some(metadata.cluster_id.clone());
        Ok(metadata)
    }
}
