//! Polls a location's queues, and says which capabilities it has.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;

use super::api::Queue;
use super::client::Client;
use super::listings::{self, Listings};
use super::pause::PauseAction;
use super::rows;
use super::task_action::TaskAction;
use crate::broker::{Action, Broker, Doctor, Lag, Read, Seek};
use crate::model::{Capability, Failure, Name, Poll, Reading, Scope, TaskList};

pub struct CloudTasks {
    pub client: Client,
    listings: Listings,
}

impl CloudTasks {
    pub fn new(client: Client) -> Self {
        Self { client, listings: Listings::new() }
    }

    /// Each queue has statistics worked out for it, and so counts as a request.
    fn with_streams(&self, queues: &[Queue]) -> Poll {
        Poll {
            streams: queues.iter().map(|queue| Arc::new(rows::stream(queue))).collect(),
            requests: self.client.take_requests() + queues.len(),
            ..Poll::new(Timestamp::now())
        }
    }
}

#[async_trait]
impl Lag for CloudTasks {
    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let (queues, named) = (self.client.queues(deadline).await?, scope.only_queue()?);
        let is_listed = |queue: &Queue| match named {
            Some(name) => queue.id() == *name,
            None => queue.stats.as_ref().is_none_or(|stats| stats.tasks_count > 0),
        };
        self.listings
            .refresh(&self.client, queues.iter().filter(|it| is_listed(it)).collect(), deadline)
            .await;
        let mut poll = self.with_streams(&queues);
        poll.gaps.extend(self.listings.gap());
        let listing =
            |queue| if is_listed(queue) { self.listings.of(&queue.id()) } else { Reading::Absent };
        poll.consumers =
            queues.iter().map(|queue| rows::row(queue, listing(queue), poll.at)).collect();
        Ok(poll)
    }
}

#[async_trait]
impl Broker for CloudTasks {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        Ok(self.with_streams(&match &scope.stream {
            Some(name) => vec![self.client.queue(name, deadline).await?],
            None => self.client.queues(deadline).await?,
        }))
    }

    async fn identity(&self, _: Instant) -> Result<Option<Name>, Failure> {
        let place = if self.client.is_emulated { "emulator" } else { "cloudtasks" };
        Ok(Some(format!("{place}:{}", self.client.location).into()))
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(self)
    }

    async fn tasks(
        &self,
        queue: &str,
        limit: usize,
        deadline: Instant,
    ) -> Result<TaskList, Failure> {
        listings::list(&self.client, &self.client.queue(queue, deadline).await?, limit, deadline)
            .await
    }

    fn read(&self) -> Result<&dyn Read, Failure> {
        Err(Failure::refused("a task queue has no records to read")
            .then("`weir tasks show` lists its tasks."))
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Err(Failure::refused("a task queue keeps no task that has run, so it has no seek")
            .then("`weir tasks run` and `weir tasks delete` act on the waiting tasks."))
    }

    fn action(&self, capability: Capability) -> Option<Box<dyn Action + '_>> {
        match capability {
            Capability::PauseQueue | Capability::ResumeQueue => {
                Some(Box::new(PauseAction(&self.client)))
            }
            Capability::RunTasks | Capability::DeleteTasks | Capability::RestoreTasks => {
                Some(Box::new(TaskAction(&self.client)))
            }
            _ => None,
        }
    }
}
