//! A group's past from the cluster itself: ends by time, and commits from the offsets topic.

mod commits;
mod ends;
mod entries;
mod offsets_log;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use self::entries::Entry;
use self::offsets_log::{Depth, LogReader};
use super::adapter::Kafka;
use super::admin::Admin;
use super::context::PollContext;
use super::coordinators::OFFSETS_TOPIC;
use super::traffic::Traffic;
use crate::model::{Failure, Histories, History, HistoryRequest, Name, Parts, Source};
use crate::net::TtlCache;

#[cfg(any(test, feature = "fuzzing"))]
pub use self::entries::parse as parse_offsets_record;

/// Long enough for three checkpoints at any usual interval.
const CHECKPOINTS_LOOK_BACK: SignedDuration = SignedDuration::from_mins(45);
/// As in a poll, this many partitions in a request count as one more request.
const LOOKUPS_PER_REQUEST: usize = 15;

pub struct HistoryClient {
    /// It has connections of its own, since a search by time may have to go to disk.
    admin: Admin,
    traffic: Arc<Traffic>,
    /// Each refusal is a line in the broker's log, so it is not asked again soon.
    refusal: TtlCache<(), Name>,
}

impl HistoryClient {
    pub fn new(admin: &Admin) -> Self {
        let traffic = Arc::<Traffic>::default();
        let admin = admin.with_own_connections().counted_in(traffic.clone());
        Self { admin, traffic, refusal: TtlCache::for_seconds(600) }
    }
}

impl Kafka {
    pub async fn histories(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        // Event Hubs has no offsets topic, and counts each request against its throughput.
        if self.is_event_hubs() {
            return Histories::default();
        }
        let (cached, client) = (self.cached_metadata.lock().clone(), &self.history);
        let context = cached.context(&client.admin, deadline);
        let is_shared =
            |it: &HistoryRequest| it.row.consumer.words.parts == Parts::SharedPartitions;
        let is_mirror = |it: &HistoryRequest| it.row.consumer.role.mirror().is_some();
        let mut groups = HashMap::<Name, (Timestamp, Depth)>::new();
        for request in requests.iter().filter(|it| !is_shared(it) && !is_mirror(it)) {
            let depth = if request.is_urgent() { Depth::Full } else { Depth::Newest };
            let wanted =
                groups.entry(request.row.consumer.name.clone()).or_insert((request.from, depth));
            *wanted = (wanted.0.min(request.from), wanted.1.max(depth));
        }
        let reader = LogReader::new(self, &context, Some(self.prober.budget()), deadline);
        let (mut ends, logs) =
            tokio::join!(ends::search(&context, requests, deadline), reader.read(&groups));
        ends.drop_backdated(&context, deadline).await;

        let mut each = vec![];
        for request in requests {
            let history = each.push_mut(History::default());
            history.is_provisional = Instant::now() >= deadline;
            let problem = ends.fill(history, &request.row);
            history.sources.push(Source::new("ListOffsets by time", "writes", problem));
            let problem = match logs.get(&request.row.consumer.name) {
                _ if is_mirror(request) => {
                    self.add_mirror_history(history, request).await;
                    continue;
                }
                _ if is_shared(request) => {
                    Some("a share group does not commit to that topic".into())
                }
                Some(Ok(log)) => commits::fill(history, log, request),
                Some(Err(problem)) => Some(problem.clone()),
                None => None,
            };
            history.sources.push(Source::new(OFFSETS_TOPIC, "commits and rebalances", problem));
        }
        let (sent, bytes) = (client.traffic.take_requests() as usize, reader.bytes());
        tracing::debug!(
            rows = requests.len(),
            requests = sent,
            lookups = ends.lookups,
            bytes,
            "read Kafka's history"
        );
        Histories { each, requests: sent.max(ends.lookups / LOOKUPS_PER_REQUEST) }
    }

    /// The times of the group's recent commits, oldest first. Each partition counts once.
    pub async fn read_commit_times(
        &self,
        group: &Name,
        timeout: Duration,
    ) -> Result<Vec<Timestamp>, Failure> {
        let deadline = Instant::now() + timeout;
        let metadata = self.metadata(deadline).await?;
        let context = PollContext::new(&self.history.admin, &metadata, deadline);
        let wanted = HashMap::from([(
            group.clone(),
            (Timestamp::now() - CHECKPOINTS_LOOK_BACK, Depth::Unbroken),
        )]);
        let mut logs = LogReader::new(self, &context, None, deadline).read(&wanted).await;
        let log = logs
            .remove(group)
            .unwrap_or(Err("it was left out".into()))
            .map_err(|it| Failure::other(&*it))?;
        if log.was_cut_short {
            return Err(Failure::other("the time ran out"));
        }
        let entries = log.runs.last().into_iter().flat_map(|run| &run.entries);
        let commits =
            entries.filter(|(_, entry)| matches!(entry, Entry::Commit { offset: Some(_), .. }));
        Ok(commits.map(|(at, _)| *at).collect())
    }
}
