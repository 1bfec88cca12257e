//! The parts of Flink's answers that weir reads. Times are milliseconds since 1970.

use jiff::Timestamp;
use reqwest::StatusCode;
use serde::Deserialize;

use crate::model::{Failure, FailureKind, JobFailure, JobState, Name, root_exception};
use crate::net::RestService;
use crate::secrets::redact;
use crate::text::cut::cut_end;

pub const SERVICE: RestService = RestService {
    cheapest_call: "config",
    check_version: "Check that it is the REST API of a Flink JobManager, 1.15 or later.",
    explain,
};
const OLDEST_VERSION: (u32, u32) = (1, 15);
const LONGEST_ERROR: usize = 200;

/// An error is a list of texts, the last of which may be a whole stack trace.
fn explain(status: StatusCode, body: &[u8]) -> Option<Failure> {
    #[derive(Deserialize)]
    struct Errors {
        errors: Vec<String>,
    }
    let text =
        redact(&serde_json::from_slice::<Errors>(body).ok()?.errors.pop()?, std::iter::empty());
    let text = text.trim_start_matches("<Exception on server side:").trim_start();
    let kind = match status.as_u16() {
        404 => FailureKind::NotFound,
        500.. => FailureKind::Unreachable,
        _ => FailureKind::Other,
    };
    Some(Failure::new(
        kind,
        format!("answered {status}: {}", cut_end(root_exception(text)?, LONGEST_ERROR)),
    ))
}

pub fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

#[derive(Deserialize)]
pub struct ClusterConfig {
    #[serde(rename = "flink-version")]
    version: String,
}

impl ClusterConfig {
    /// A vendor's version that is spelt in another way is given the benefit of the doubt.
    pub fn check_version(&self) -> Result<(), Failure> {
        let mut numbers = self.version.split(['.', '-']).map(|it| it.parse::<u32>().ok());
        match numbers.next().flatten().zip(numbers.next().flatten()) {
            Some(version @ (major, minor)) if version < OLDEST_VERSION => Err(Failure::other(
                format!("this is Flink {major}.{minor}, and weir needs 1.15 or later"),
            )),
            _ => Ok(()),
        }
    }
}

#[derive(Deserialize)]
pub struct Overview {
    pub jobs: Vec<ListedJob>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ListedJob {
    pub jid: Name,
    pub name: Name,
    state: String,
    pub start_time: i64,
    /// Until now, or until it ended.
    pub duration: i64,
    /// When it entered its state.
    pub last_modification: i64,
    pub tasks: TaskCounts,
}

#[derive(Clone, Deserialize)]
pub struct TaskCounts {
    pub total: u64,
    pub running: u64,
    pub finished: u64,
}

impl ListedJob {
    pub fn state(&self) -> JobState {
        match &*self.state {
            "RUNNING" => JobState::Running,
            "RESTARTING" => JobState::Restarting,
            "FAILING" | "FAILED" => JobState::Failed,
            "CANCELLING" | "CANCELED" => JobState::Cancelled,
            "SUSPENDED" => JobState::Suspended,
            "FINISHED" => JobState::Finished,
            _ => JobState::Starting,
        }
    }

    /// The JobManager's time, which only a job that has not ended tells.
    pub fn now(&self) -> Option<i64> {
        (!self.state().has_ended()).then(|| self.start_time.saturating_add(self.duration))
    }
}

#[derive(Deserialize)]
pub struct Graph {
    pub vertices: Vec<Vertex>,
    plan: GraphPlan,
}

/// A chain of operators, which runs as one task.
#[derive(Deserialize)]
pub struct Vertex {
    pub id: Name,
    pub name: Name,
    pub parallelism: u64,
    #[serde(rename = "start-time")]
    pub start_time: i64,
}

#[derive(Deserialize)]
struct GraphPlan {
    #[serde(default)]
    nodes: Vec<PlanNode>,
}

#[derive(Deserialize)]
struct PlanNode {
    id: Name,
    #[serde(default)]
    inputs: Vec<PlanNode>,
}

impl Graph {
    pub fn inputs(&self, vertex: &Vertex) -> impl Iterator<Item = &Name> {
        let node = self.plan.nodes.iter().find(|node| node.id == vertex.id);
        node.into_iter().flat_map(|node| &node.inputs).map(|input| &input.id)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Vertex> {
        self.vertices.iter().filter(|vertex| self.inputs(vertex).next().is_none())
    }

    pub fn after(&self, source: &Vertex) -> Option<&Vertex> {
        self.vertices.iter().find(|vertex| self.inputs(vertex).any(|id| *id == source.id))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exceptions {
    exception_history: ExceptionHistory,
}

#[derive(Deserialize)]
struct ExceptionHistory {
    entries: Vec<Exception>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Exception {
    timestamp: i64,
    stacktrace: String,
    /// Such as `enrich (1/4) - execution #16`.
    task_name: Option<String>,
    /// When a job fails for good, the task's own failure is here.
    #[serde(default)]
    concurrent_exceptions: Vec<Exception>,
}

impl Exceptions {
    /// Newest first. Only that one keeps its trace.
    pub fn failures(&self) -> Vec<JobFailure> {
        let failure = |(index, entry): (usize, &Exception)| {
            let task = [entry]
                .into_iter()
                .chain(&entry.concurrent_exceptions)
                .find_map(|it| it.task_name.as_deref());
            JobFailure {
                at: time(entry.timestamp),
                operator: task
                    .map(|task| task.rsplit_once(" (").map_or(task, |(name, _)| name).into()),
                trace: if index == 0 {
                    redact(&entry.stacktrace, std::iter::empty()).into()
                } else {
                    Name::new()
                },
            }
        };
        self.exception_history.entries.iter().enumerate().map(failure).collect()
    }
}
