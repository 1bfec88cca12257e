//! Measures one job. A call that fails costs only its own figure.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use jiff::Timestamp;

use super::api::{Exceptions, Graph, ListedJob, Vertex, time};
use super::checkpoints::{CheckpointConfig, CheckpointStatistics};
use super::metrics::{Aggregate, BACKPRESSURED, BUSY, Metrics};
use super::source::{self, HIGH, Measured, SourceIds};
use crate::model::{
    Backlog, Bottleneck, Capability, Checkpoints, Consumer, Failure, FailureKind, Job, JobFailure,
    JobSource, JobState, Name, PartitionId, Parts, Reading, RowKind, Shape, Unit, Vocabulary,
};
use crate::net::RestClient;
use crate::text::human;

static WORDS: Vocabulary = Vocabulary {
    stream: "stream",
    parts: Parts::Whole,
    position: "",
    consumer: "job",
    member: "task",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: &[Capability::Seek, Capability::Savepoint],
    partition_details: &[],
};

/// For this long after a start, Flink calls every task busy.
const WARM_UP: Duration = Duration::from_secs(7);
/// Flink's rates are means over this long, also while the job is younger.
const RATE_WINDOW: Duration = Duration::from_secs(60);
/// Metrics that are older than the first get a remark, and than the second are not used.
const METRICS_OLD: Duration = Duration::from_secs(30);
const METRICS_USELESS: Duration = Duration::from_secs(300);
const IDS_KEPT: Duration = Duration::from_secs(60);
const INCOMPLETE_IDS_KEPT: Duration = Duration::from_secs(5);
const MOST_VERTICES: usize = 200;

/// What need not be asked for at each poll.
#[derive(Default)]
pub struct JobMemory {
    /// When the job entered its state, and its restarts. The rest is asked for again when this changes.
    attempt: (i64, Option<u64>),
    graph: Option<Arc<Graph>>,
    config: Option<CheckpointConfig>,
    failures: Option<Arc<[JobFailure]>>,
    /// By vertex, with when they were listed.
    ids: HashMap<Name, (Instant, SourceIds)>,
    /// A job that keeps failing has no metrics most of the time.
    sources: Vec<JobSource>,
    /// A job that has ended takes no more.
    final_checkpoints: Option<Checkpoints>,
}

pub struct JobPoll<'a> {
    pub client: &'a RestClient,
    pub listed: &'a ListedJob,
    pub now: Timestamp,
    pub deadline: Instant,
}

/// What a job's own metrics say.
#[derive(Default)]
pub struct JobMetrics {
    pub restarts: Option<u64>,
    /// For how long it had been running when the metrics were taken.
    uptime: Option<Duration>,
    pub metrics_age: Option<Duration>,
}

impl JobPoll<'_> {
    pub fn metrics(&self) -> Metrics<'_> {
        Metrics { client: self.client, job: &self.listed.jid, deadline: self.deadline }
    }

    async fn get<T: serde::de::DeserializeOwned>(&self, path: &[&str]) -> Result<T, Failure> {
        self.client.get(&[&["jobs", &self.listed.jid], path].concat(), &[], self.deadline).await
    }

    pub async fn graph(&self) -> Result<Graph, Failure> {
        self.get(&[]).await
    }

    pub async fn job_metrics(&self) -> Result<JobMetrics, Failure> {
        let values = self.metrics().of_job(&["numRestarts", "uptime"]).await?;
        let uptime =
            values.get("uptime").and_then(|it| Duration::try_from_secs_f64(it.max / 1000.0).ok());
        let running_for: Option<Duration> =
            self.now.duration_since(time(self.listed.last_modification)).try_into().ok();
        Ok(JobMetrics {
            restarts: values.get("numRestarts").map(|it| it.max as u64),
            uptime,
            metrics_age: uptime
                .map(|uptime| running_for.unwrap_or_default().saturating_sub(uptime)),
        })
    }

    /// Also gives the first call that failed.
    pub async fn row(&self, name: Name, memory: &mut JobMemory) -> (Consumer, Option<Failure>) {
        let (listed, state) = (self.listed, self.listed.state());
        let job_metrics =
            if state.has_ended() { Ok(JobMetrics::default()) } else { self.job_metrics().await };
        let restarts = job_metrics.as_ref().ok().and_then(|it| it.restarts);
        if memory.attempt != (listed.last_modification, restarts) {
            *memory = JobMemory {
                attempt: (listed.last_modification, restarts),
                sources: std::mem::take(&mut memory.sources),
                config: memory.config,
                ..JobMemory::default()
            };
        }
        let failures = self.failures(memory, restarts).await;
        let checkpoints = self.checkpoints(memory).await;
        let last_failure = failures.as_ref().ok().and_then(|it| it.first()).map(|it| it.at);
        let measured = match &job_metrics {
            Ok(job_metrics) if !state.has_ended() => {
                self.sources(memory, job_metrics, last_failure).await
            }
            Ok(_) => Ok(None),
            Err(failure) => Err(failure.clone()),
        };
        let mut job = Job {
            id: listed.jid.clone(),
            state,
            state_since: time(listed.last_modification),
            now: self.now,
            running_tasks: listed.tasks.running + listed.tasks.finished,
            tasks: listed.tasks.total,
            restarts: restarts.map_or(Reading::Absent, Reading::exact),
            failures: reading(&failures),
            checkpoints: reading(&checkpoints),
            sources: memory.sources.clone(),
            bottleneck: Reading::Absent,
            read_per_second: None,
        };
        let mut gap = failures.err().or(checkpoints.err()).or(measured.as_ref().err().cloned());
        let JobMetrics { uptime, metrics_age, .. } = job_metrics.unwrap_or_default();
        let mut backlog = Backlog::new(PartitionId::new(0));
        let unknown = match measured {
            _ if state != JobState::Running => None,
            Err(failure) => Some(failure.cause),
            Ok(_) if let Some(age) = metrics_age.filter(|age| *age > METRICS_USELESS) => {
                Some(format!("its metrics are {} old", human::roughly(age)))
            }
            Ok(None) => Some("the JobManager has no metrics of it yet".to_owned()),
            Ok(Some((graph, measured))) => {
                backlog = total(&measured);
                let rate = measured.iter().map(|it| it.per_second).sum::<Option<f64>>();
                job.read_per_second = rate.filter(|_| uptime >= Some(RATE_WINDOW));
                job.sources = measured.iter().map(|it| it.source.clone()).collect();
                match self.bottleneck(&graph, &measured).await {
                    Ok(found) => job.bottleneck = found.map_or(Reading::Absent, Reading::exact),
                    Err(failure) => {
                        job.bottleneck = Reading::unknown(&*gap.get_or_insert(failure).cause)
                    }
                }
                None
            }
        };
        if let Some(reason) = unknown {
            (backlog.messages, backlog.age) =
                (Reading::unknown(&*reason), Reading::unknown(reason));
        }
        let is_old = |age: &Duration| *age > METRICS_OLD && state == JobState::Running;
        let row = Consumer {
            partitions: vec![backlog],
            caveat: metrics_age
                .filter(is_old)
                .map(|age| format!("its metrics are {} old", human::roughly(age)).into()),
            role: RowKind::Job(Arc::new(job)),
            ..Consumer::new(name, None, &WORDS)
        };
        (row, gap)
    }

    async fn failures(
        &self,
        memory: &mut JobMemory,
        restarts: Option<u64>,
    ) -> Result<Arc<[JobFailure]>, Failure> {
        if restarts == Some(0) && self.listed.state() == JobState::Running {
            return Ok(Arc::default());
        } else if let Some(known) = &memory.failures {
            return Ok(known.clone());
        }
        let failures: Arc<[_]> = self.get::<Exceptions>(&["exceptions"]).await?.failures().into();
        // The answer may be three seconds old, and so lack the failure that has changed the state.
        let is_settled = time(self.listed.last_modification) + WARM_UP < self.now;
        memory.failures = Some(failures.clone())
            .filter(|_| is_settled && (restarts.is_some() || self.listed.state().has_ended()));
        Ok(failures)
    }

    async fn checkpoints(&self, memory: &mut JobMemory) -> Result<Checkpoints, Failure> {
        if let Some(known) = &memory.final_checkpoints {
            return Ok(known.clone());
        }
        let config = match memory.config {
            Some(config) => config,
            None => or_default(self.get(&["checkpoints", "config"]).await)?,
        };
        let state = self.listed.state();
        memory.config = Some(config).filter(|_| state != JobState::Starting);
        let checkpoints =
            or_default::<CheckpointStatistics>(self.get(&["checkpoints"]).await)?.summary(config);
        let is_final =
            state.has_ended() && time(self.listed.last_modification) + WARM_UP < self.now;
        memory.final_checkpoints = is_final.then(|| checkpoints.clone());
        Ok(checkpoints)
    }

    /// `None` if a source has no metrics.
    async fn sources(
        &self,
        memory: &mut JobMemory,
        job_metrics: &JobMetrics,
        last_failure: Option<Timestamp>,
    ) -> Result<Option<(Arc<Graph>, Vec<Measured>)>, Failure> {
        let graph = match &memory.graph {
            Some(graph) => graph.clone(),
            None => Arc::new(self.graph().await?),
        };
        memory.graph = Some(graph.clone()).filter(|graph| !graph.vertices.is_empty());
        let taken_at = self.now - job_metrics.metrics_age.unwrap_or_default();
        let is_warm = job_metrics.uptime >= Some(WARM_UP)
            && last_failure.is_none_or(|at| at + WARM_UP < taken_at);
        let mut all = vec![];
        for vertex in graph.sources().take(MOST_VERTICES) {
            let is_current = |(at, ids): &(Instant, SourceIds)| {
                at.elapsed() < if ids.is_complete() { IDS_KEPT } else { INCOMPLETE_IDS_KEPT }
            };
            let (at, ids) = match memory.ids.remove(&vertex.id).filter(is_current) {
                Some(known) => known,
                None => (Instant::now(), SourceIds::new(self.metrics().ids(&vertex.id).await?)),
            };
            let Some(measured) = source::measure(
                self.metrics(),
                vertex,
                graph.after(vertex),
                &ids,
                self.now,
                is_warm,
            )
            .await?
            else {
                return Ok(None);
            };
            memory.ids.insert(vertex.id.clone(), (at, ids));
            all.push(measured);
        }
        if all.iter().any(|it| !it.source.streams.is_empty()) {
            let remembered = |it: &Measured| JobSource {
                watermark: Reading::Absent,
                held: None,
                ..it.source.clone()
            };
            memory.sources = all.iter().map(remembered).collect();
        }
        Ok((!all.is_empty()).then_some((graph, all)))
    }

    /// Backpressure goes from a slow operator up to the source. So the cause is the first vertex that
    /// is free of it, after one that is not.
    async fn bottleneck(
        &self,
        graph: &Graph,
        sources: &[Measured],
    ) -> Result<Option<Bottleneck>, Failure> {
        let of =
            |vertex: &Vertex, busy: Option<&Aggregate>, source: &Measured, share: f64| Bottleneck {
                operator: vertex.name.clone(),
                subtasks: vertex.parallelism,
                busiest: busy.map(|it| it.max / 1000.0),
                mean_busy: busy.map(|it| it.mean / 1000.0),
                source_waits: source.backpressured,
                longest: source.pressed_for.map(|total| total.div_f64(share)),
            };
        let Some((source, share)) = sources.iter().find_map(|it| Some((it, it.backpressured?)))
        else {
            let mut saturated = graph
                .sources()
                .zip(sources)
                .filter_map(|(vertex, it)| Some((vertex, it, it.saturated?)));
            return Ok(saturated
                .next()
                .map(|(vertex, source, busy)| of(vertex, Some(&busy), source, busy.max / 1000.0)));
        };
        let (vertices, metrics) =
            (Vec::from_iter(graph.vertices.iter().take(MOST_VERTICES)), self.metrics());
        let loads = try_join_all(Vec::from_iter(
            vertices.iter().map(|it| metrics.of_vertex(&it.id, &[BUSY, BACKPRESSURED])),
        ))
        .await?;
        let loads = HashMap::<_, _>::from_iter(vertices.iter().map(|it| &it.id).zip(&loads));
        let waits = |id: &Name| {
            loads
                .get(id)
                .and_then(|load| load.get(BACKPRESSURED))
                .is_some_and(|it| it.max / 1000.0 >= HIGH)
        };
        let busy = |vertex: &Vertex| loads.get(&vertex.id).and_then(|load| load.get(BUSY));
        let suspects =
            vertices.iter().filter(|vertex| !waits(&vertex.id) && graph.inputs(vertex).any(waits));
        let slowest = suspects.max_by_key(|vertex| busy(vertex).map(|it| it.max as u64));
        let slowest = slowest.ok_or_else(|| {
            Failure::other("its source is under backpressure, and no operator after it shows why")
        })?;
        Ok(Some(of(slowest, busy(slowest), source, share)))
    }
}

/// Some versions answer "not found" for a job that takes no checkpoints.
fn or_default<T: Default>(answer: Result<T, Failure>) -> Result<T, Failure> {
    answer.or_else(|failure| {
        let is_off =
            failure.kind == FailureKind::NotFound && failure.cause.contains("Checkpointing");
        if is_off { Ok(T::default()) } else { Err(failure) }
    })
}

fn reading<T: Clone>(answer: &Result<T, Failure>) -> Reading<T> {
    answer.clone().map_or_else(|failure| Reading::unknown(failure.cause), Reading::exact)
}

fn total(sources: &[Measured]) -> Backlog {
    Backlog {
        messages: Reading::total(sources.iter().map(|it| it.pending.clone())),
        age: Reading::greatest(sources.iter().map(|it| it.age.clone())),
        ..Backlog::new(PartitionId::new(0))
    }
}
