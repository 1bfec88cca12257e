//! Lists a cluster's jobs, and measures each.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::api::{ClusterConfig, ListedJob, Overview, SERVICE, time};
use super::job::{JobMemory, JobPoll};
use super::savepoint::SavepointAction;
use crate::broker::{Action, Broker, Doctor, Lag, ServerInfo, not_found};
use crate::model::{Capability, Consumer, Failure, FailureKind, JobState, Name, Poll, Scope};
use crate::net::{RestClient, TtlCache, partway_to};
use crate::text::human;

const JOBS_AT_ONCE: usize = 8;
/// By default the JobManager fetches metrics again once they are ten seconds old.
const FRESH: Duration = Duration::from_secs(12);
const LONGEST_WAIT: Duration = Duration::from_millis(2500);
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

pub struct Flink {
    pub client: RestClient,
    version: TtlCache<(), ()>,
    /// Polls that follow each other keep the metrics as fresh as they can be.
    polled_lately: TtlCache<(), ()>,
    /// By job id.
    memory: Mutex<HashMap<Name, JobMemory>>,
}

/// The jobs that have a row, each with its name, and the JobManager's time.
struct Jobs {
    named: Vec<(Name, ListedJob)>,
    now: Timestamp,
}

impl Flink {
    pub fn new(client: RestClient) -> Self {
        Self {
            client,
            version: TtlCache::for_seconds(600),
            polled_lately: TtlCache::for_seconds(FRESH.as_secs()),
            memory: Mutex::default(),
        }
    }

    async fn jobs(&self, deadline: Instant) -> Result<Jobs, Failure> {
        let version = self.version.get((), async {
            self.client.get::<ClusterConfig>(&["config"], &[], deadline).await?.check_version()
        });
        let (version, overview) = tokio::join!(
            version,
            self.client.get::<Overview>(&["jobs", "overview"], &[], deadline)
        );
        let jobs = version
            .and(overview)
            .map_err(|failure| match failure.kind {
                FailureKind::NotFound => {
                    Failure { kind: FailureKind::Other, ..failure }.then(SERVICE.check_version)
                }
                _ => failure,
            })?
            .jobs;
        let now = jobs.iter().filter_map(ListedJob::now).max().map_or_else(Timestamp::now, time);
        Ok(Jobs { named: name_each(jobs), now })
    }

    /// One job, as it is now.
    pub async fn find(&self, name: &Name, deadline: Instant) -> Result<Consumer, Failure> {
        let Jobs { named, now } = self.jobs(deadline).await?;
        let listed = named.iter().find(|(own, _)| own == name);
        let (_, listed) = listed
            .ok_or_else(|| not_found("job", name, named.iter().map(|it| &it.0), "weir jobs"))?;
        let poll = JobPoll { client: &self.client, listed, now, deadline };
        self.wait_for_fresh_metrics(&poll).await;
        Ok(poll.row(name.clone(), &mut JobMemory::default()).await.0)
    }

    /// The first request only makes the JobManager fetch. Its own metrics come before those of the tasks.
    async fn wait_for_fresh_metrics(&self, job: &JobPoll<'_>) {
        let was_polled = self.polled_lately.recall(&()).is_some();
        self.polled_lately.keep((), Ok(()));
        if was_polled || job.listed.state() != JobState::Running {
            return;
        }
        let is_fresh = async || {
            Ok::<_, Failure>(job.job_metrics().await?.metrics_age.is_some_and(|age| age <= FRESH))
        };
        let wait = async {
            if is_fresh().await? {
                return Ok(());
            }
            let graph = job.graph().await?;
            let Some(source) = graph.sources().next() else { return Ok(()) };
            let times =
                ["accumulateBusyTimeMs", "accumulateIdleTimeMs", "accumulateBackPressuredTimeMs"];
            // These add up to the time for which the task has run.
            let measured_for = async || {
                Ok::<_, Failure>(
                    job.metrics()
                        .of_vertex(&source.id, &times)
                        .await?
                        .values()
                        .map(|it| it.mean)
                        .sum::<f64>(),
                )
            };
            let running_for = (job.now.as_millisecond() - source.start_time) as f64;
            while !is_fresh().await?
                || Duration::try_from_secs_f64((running_for - measured_for().await?) / 1000.0)
                    .is_ok_and(|age| age > FRESH)
            {
                tokio::time::sleep(BETWEEN_TRIES).await;
            }
            Ok::<_, Failure>(())
        };
        // Each row says how old its own metrics are, so nothing is lost if this fails.
        let until = partway_to(job.deadline, 3).min(Instant::now() + LONGEST_WAIT);
        let _ = tokio::time::timeout_at(until.into(), wait).await;
    }
}

/// A job that has ended is left out once another of its name has started. Those that run beside each
/// other under one name have the start of their ids after it.
fn name_each(jobs: Vec<ListedJob>) -> Vec<(Name, ListedJob)> {
    let mut by_name = HashMap::<Name, Vec<ListedJob>>::new();
    jobs.into_iter().for_each(|job| by_name.entry(job.name.clone()).or_default().push(job));
    let mut named = vec![];
    for (name, mut jobs) in by_name {
        let newest = jobs.iter().map(|job| job.start_time).max();
        jobs.retain(|job| !job.state().has_ended() || Some(job.start_time) == newest);
        let is_alone = jobs.len() == 1;
        let name_of = |job: &ListedJob| {
            if is_alone { name.clone() } else { format!("{name}@{:.8}", &*job.jid).into() }
        };
        named.extend(jobs.into_iter().map(|job| (name_of(&job), job)));
    }
    named.sort_by(|a, b| a.0.cmp(&b.0));
    named
}

#[async_trait]
impl Lag for Flink {
    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let Jobs { named, now } = self.jobs(deadline).await?;
        let mut poll = Poll::new(Timestamp::now());
        let job_poll = |listed| JobPoll { client: &self.client, listed, now, deadline };
        let running =
            named.iter().map(|(_, job)| job).filter(|job| job.state() == JobState::Running);
        if let Some(oldest) = running.min_by_key(|job| job.last_modification) {
            self.wait_for_fresh_metrics(&job_poll(oldest)).await;
        }
        let mut earlier = std::mem::take(&mut *self.memory.lock());
        let only =
            scope.consumer.as_ref().filter(|only| named.iter().any(|(name, _)| name == *only));
        let rows = named.iter().map(|(name, listed)| {
            let (mut memory, job) =
                (earlier.remove(&listed.jid).unwrap_or_default(), job_poll(listed));
            async move {
                let (row, gap) = job.row(name.clone(), &mut memory).await;
                self.memory.lock().insert(listed.jid.clone(), memory);
                // Flink answers nothing about a job that it is still setting up, whatever state it lists.
                let gap = gap.filter(|it| !it.cause.contains("for initializing job"));
                (row, gap.filter(|_| only.is_none_or(|only| only == name)))
            }
        });
        let (rows, gaps): (Vec<_>, Vec<_>) =
            stream::iter(Vec::from_iter(rows)).buffer_unordered(JOBS_AT_ONCE).unzip().await;
        let gaps = Vec::from_iter(gaps.into_iter().flatten());
        poll.gaps.extend(gaps.first().map(|first| {
            let about = format!("figures are missing for {}", human::counted(gaps.len(), "job"));
            Failure { kind: FailureKind::Other, ..first.clone() }.about(&about)
        }));
        Ok(Poll { consumers: rows, requests: self.client.take_requests(), ..poll })
    }
}

#[async_trait]
impl Broker for Flink {
    async fn catalog(&self, scope: &Scope, _: Instant) -> Result<Poll, Failure> {
        match &scope.stream {
            Some(name) => Err(not_found("stream", name, [].iter(), "weir streams")),
            None => Ok(Poll::new(Timestamp::now())),
        }
    }

    /// A cluster has no id.
    async fn identity(&self, _: Instant) -> Result<Option<Name>, Failure> {
        Ok(None)
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(&self.client)
    }

    /// Two addresses that list one job lead to one cluster.
    async fn server_info(&self, deadline: Instant) -> ServerInfo {
        let jobs = self.jobs(deadline).await.map(|jobs| jobs.named).unwrap_or_default();
        ServerInfo {
            ids: jobs
                .iter()
                .map(|(_, job)| format!("flink:{}:{}", job.jid, job.start_time).into())
                .collect(),
            ..ServerInfo::default()
        }
    }

    fn action(&self, capability: Capability) -> Option<Box<dyn Action + '_>> {
        (capability == Capability::Savepoint).then(|| Box::new(SavepointAction(self)) as _)
    }
}
