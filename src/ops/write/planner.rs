//! What the code that plans a write is given, and what it gives back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::tz::TimeZone;
use tokio::sync::watch;

use super::intent::Intent;
use crate::broker::Inspector;
use crate::guard::Journal;
use crate::model::{ClusterRef, Failure, Name, PartitionId, Plan, Record, Stream};
use crate::ops::{Client, Clients, PartitionRange, ReadRequest, Start};

pub struct Planner<'a> {
    pub clients: &'a Clients,
    /// The connection that the intent is about.
    pub client: Arc<Client>,
    pub activity: &'a watch::Sender<String>,
}

pub struct Planned {
    pub plan: Plan,
    /// The cluster that is written to.
    pub cluster: ClusterRef,
    /// What was asked for, in a form that would mean the same later.
    pub intent: Intent,
    pub source: Arc<Client>,
    pub target: Arc<Client>,
}

impl Planner<'_> {
    pub fn say(&self, activity: impl Into<String>) {
        self.activity.send_replace(activity.into());
    }

    /// For a plan that reads and writes the planner's own connection.
    pub fn finish(&self, plan: Plan, cluster: ClusterRef, intent: Intent) -> Planned {
        Planned { plan, cluster, intent, source: self.client.clone(), target: self.client.clone() }
    }
}

#[async_trait]
impl Inspector for Planner<'_> {
    fn deadline(&self) -> Instant {
        self.client.deadline()
    }

    fn timezone(&self) -> &TimeZone {
        &self.client.session.timezone
    }

    fn say(&self, activity: String) {
        Planner::say(self, activity);
    }

    fn journal(&self) -> &Journal {
        &self.client.session.state.journal
    }

    async fn stream(&self, name: &Name) -> Result<Arc<Stream>, Failure> {
        self.client.stream(name).await
    }

    async fn sampled(&self, name: &Name, period: Duration) -> Result<Arc<Stream>, Failure> {
        Ok(self.client.sample(name, period).await?.stream.clone())
    }

    async fn newest(
        &self,
        name: &Name,
        partition: &PartitionId,
        limit: u64,
        each: &mut (dyn FnMut(Record) + Send),
    ) -> Result<(), Failure> {
        let mut scan = self.client.records(ReadRequest {
            start: Start::Newest,
            partitions: vec![PartitionRange::whole(partition.clone())],
            limit: Some(limit),
            ..ReadRequest::new(name.clone())
        });
        while let Some((records, _)) = scan.next_without_gaps().await? {
            records.into_iter().for_each(&mut *each);
        }
        Ok(())
    }
}
