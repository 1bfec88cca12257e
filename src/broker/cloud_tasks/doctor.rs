//! `weir doctor` on Cloud Tasks. Tasks are listed on the first queue.

use std::time::Instant;

use async_trait::async_trait;

use super::adapter::CloudTasks;
use crate::broker::Doctor;
use crate::cloud::google::role_grant;
use crate::config::Tls;
use crate::model::{Failure, Permission, Step};
use crate::net::Endpoint;

#[async_trait]
impl Doctor for CloudTasks {
    fn endpoints(&self) -> Vec<Endpoint> {
        Vec::from_iter(Endpoint::of_url(self.client.queues.as_str(), &Tls::default()))
    }

    async fn sign_in(&self, _: &str, deadline: Instant) -> Vec<Step> {
        self.client.rest.sign_in(self.client.is_emulated, deadline).await
    }

    async fn permissions(&self, deadline: Instant) -> Vec<Permission> {
        let queues = self.client.queues(deadline).await;
        let tasks = match queues.iter().flatten().next() {
            Some(queue) => self.client.tasks(&queue.id(), 1, deadline).await.map(drop),
            None => Err(Failure::other("no queue could be listed to try it on")),
        };
        let project = self.client.location.split('/').nth(1).unwrap_or_default();
        let grant = |role| role_grant(project, &format!("cloudtasks.{role}"));
        vec![
            Permission::tried("see queues", grant("viewer"), queues.map(drop)),
            Permission::tried("see tasks", grant("viewer"), tasks),
            Permission::untried("pause and resume", grant("queueAdmin")),
            Permission::untried("run a task", grant("taskRunner")),
            Permission::untried("delete a task", grant("taskDeleter")),
        ]
    }
}
