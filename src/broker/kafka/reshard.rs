//! Adds partitions to a topic.

use std::time::Instant;

use async_trait::async_trait;

use super::Kafka;
use super::ffi::Error;
use crate::broker::Reshard;
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, Stream};

#[async_trait]
impl Reshard for Kafka {
    async fn rehearse(&self, stream: &Stream, to: usize, deadline: Instant) -> Result<(), Failure> {
        let (name, now) = (&stream.name, stream.partitions.len());
        if stream.internal {
            return Err(Failure::refused(format!(
                "Kafka finds its own data in {name} by partition number"
            )));
        }
        if to < now {
            return Err(Failure::refused(format!(
                "{name} has {now} partitions, and Kafka cannot remove any"
            ))
            .then("Create a smaller topic and `weir replay` into it."));
        }
        self.admin.add_partitions(name, to, true, deadline).await.map_err(|error| failure(&error))
    }

    async fn apply(&self, approved: &Approved, deadline: Instant) -> Result<(), Failure> {
        let work = approved.reshard()?;
        let added = self.admin.add_partitions(&work.stream, work.after, false, deadline).await;
        added.map_err(|error| failure(&error))
    }
}

fn failure(error: &Error) -> Failure {
    if error.is_denial() {
        Failure::new(FailureKind::Denied, error.to_string())
            .then("Adding partitions needs Alter on the topic.")
    } else if error.is_silence() || error.code == super::ffi::Code::REQUEST_TIMED_OUT {
        Failure::new(FailureKind::Unreachable, "the controller did not answer")
    } else {
        Failure::refused(format!("the broker said no: {error}"))
    }
}
