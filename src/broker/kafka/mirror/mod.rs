//! MirrorMaker 2, which has no group. Its positions come from its offset-syncs topic, which it keeps
//! on the source cluster by default.

mod rows;
mod syncs;
mod topics;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use futures::future::join;

use self::syncs::SyncLog;
use super::adapter::Kafka;
use super::admin::{OffsetSpec, TopicMetadata};
use super::context::PollContext;
use super::offsets;
use super::timeouts::OPTIONAL_WAIT;
use crate::model::{Failure, History, HistoryRequest, Name, Position, Scope, Source, unix};

pub use self::rows::Mirror;
pub use self::topics::{Sources, named};

/// What has been read of each offset-syncs topic, by the alias of the target cluster.
#[derive(Default)]
pub struct SyncLogs(tokio::sync::Mutex<HashMap<Name, SyncLog>>);

impl Kafka {
    /// The mirrors in scope, as far as their syncs can be read. A cluster without any costs nothing.
    pub async fn mirrors(&self, context: &PollContext<'_>, scope: &Scope) -> Vec<Mirror> {
        let mut found = Vec::from_iter(topics::of_syncs(context.metadata));
        found.retain(|(target, _)| scope.has_consumer(&topics::row_name(target)));
        if found.is_empty() {
            return vec![];
        }
        let deadline = context.step_deadline().min(Instant::now() + OPTIONAL_WAIT);
        // These topics are no consumer's, so a failure here is no gap in the poll.
        let own = PollContext::new(context.admin, context.metadata, deadline);
        own.unresponsive.lock().extend(context.unresponsive.lock().iter());
        let topics: Vec<&TopicMetadata> = found.iter().map(|(_, topic)| *topic).collect();
        let list = |spec| offsets::list(&own, &topics, spec, deadline);
        let (starts, ends) = join(list(OffsetSpec::Start), list(OffsetSpec::End)).await;

        let mut logs = self.sync_logs.0.lock().await;
        let mut mirrors = vec![];
        for (target, topic) in found {
            let log = logs.entry(target.clone()).or_default();
            let offset =
                |listed: &offsets::ListedOffsets| match listed.get(&(topic.name.clone(), 0)) {
                    Some(Ok(offset)) => Ok(*offset),
                    Some(Err(reason)) => Err(Failure::other(&**reason)),
                    None => Err(Failure::other("it has no partition")),
                };
            let outcome = match offset(&starts).and_then(|start| Ok(start..offset(&ends)?)) {
                Ok(range) => log.catch_up(self, topic, range, deadline).await,
                Err(failure) => Err(failure),
            };
            mirrors.push(Mirror {
                target,
                topic: topic.name.clone(),
                syncs: Arc::clone(&log.syncs),
                is_whole: log.is_whole,
                problem: outcome.err().map(|failure| failure.cause.into()),
            });
        }
        mirrors
    }

    /// Fills in a mirror's past positions, from the syncs that the polls have read.
    pub async fn add_mirror_history(&self, history: &mut History, request: &HistoryRequest) {
        let (row, logs) = (&request.row.consumer, self.sync_logs.0.lock().await);
        let log = row.role.mirror().and_then(|mirror| logs.get(&mirror.target));
        let synced = log.zip(row.stream.as_ref()).and_then(|(log, topic)| log.syncs.get(topic));
        for backlog in &row.partitions {
            let own = synced.zip(backlog.partition.as_str().parse().ok());
            let own = own.and_then(|(partitions, id)| partitions.get(&id));
            if let Some((own, now)) = own.zip(backlog.position().value().and_then(Position::count))
            {
                let position = &mut history.partition_mut(&backlog.partition).position;
                *position = own.past.clone();
                position.record(unix(request.row.at), now);
            }
        }
        history.sources.push(Source::new("MirrorMaker's offset syncs", "positions", None));
    }
}
