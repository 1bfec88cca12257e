//! Queues that push each task to a target, and retry it until they give it up.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Name, Reading};

#[derive(Clone, Debug, Default)]
pub struct TaskQueue {
    pub state: QueueState,
    /// All its tasks, also those that are scheduled for later.
    pub tasks: Reading<u64>,
    /// The earliest time for which a task is scheduled.
    pub next_due: Option<Timestamp>,
    /// Attempts that were answered in the last minute, failed ones too.
    pub per_second: Reading<f64>,
    pub max_per_second: Option<f64>,
    /// The rate that the service allows now, which it lowers when the target fails.
    pub allowed_per_second: Option<f64>,
    pub running: Reading<u64>,
    pub max_running: Option<u64>,
    /// Its latest listing, or why there is none.
    pub listing: Reading<Arc<TaskListing>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum QueueState {
    #[default]
    Running,
    Paused,
    Disabled,
}

impl QueueState {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

/// What some or all of a queue's tasks have in common.
#[derive(Clone, Debug, Default)]
pub struct TaskListing {
    pub at: Timestamp,
    pub listed: u64,
    pub is_whole: bool,
    /// Those that have failed come first, the most of one cause first.
    pub causes: Vec<TaskCause>,
    /// When the first of the tasks that are near their end is given up, and how many those are.
    pub given_up: Option<(Timestamp, u64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskCause {
    pub state: TaskState,
    pub tasks: u64,
    pub most_attempts: u32,
    /// When the oldest of them was first due.
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskState {
    /// An attempt has failed, the last with this response.
    Failing(Name),
    Waiting,
    /// Its first attempt has not been answered yet.
    Running,
    /// It is not due yet, and was never attempted.
    Scheduled,
}

impl TaskState {
    /// The words by which tasks are grouped and selected.
    pub fn cause(&self) -> &str {
        match self {
            Self::Failing(response) => response,
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Scheduled => "scheduled for later",
        }
    }

    pub fn is_failing(&self) -> bool {
        matches!(self, Self::Failing(_))
    }

    /// Whether such a task counts as backlog.
    pub fn is_late(&self) -> bool {
        matches!(self, Self::Failing(_) | Self::Waiting)
    }
}

#[derive(Clone, Debug)]
pub struct QueuedTask {
    pub id: Name,
    pub state: TaskState,
    /// An attempt has been dispatched and not answered.
    pub is_running: bool,
    /// The method and URL, without a login or a query.
    pub target: String,
    pub attempts: u32,
    pub max_attempts: Option<u32>,
    /// When it was first due, or will be.
    pub since: Timestamp,
    pub next_attempt: Timestamp,
    /// About when the service deletes it, if it goes on as it is.
    pub given_up_at: Option<Timestamp>,
    /// It has used half of its attempts, or of its time.
    pub is_past_halfway: bool,
    /// If the next attempt fails, it is deleted.
    pub is_on_last_attempt: bool,
}

impl QueuedTask {
    pub fn age(&self, now: Timestamp) -> Option<Duration> {
        now.duration_since(self.since).try_into().ok()
    }
}

/// A queue's tasks, those that are nearest to being given up first.
#[derive(Clone, Debug)]
pub struct TaskList {
    pub listing: TaskListing,
    pub tasks: Vec<QueuedTask>,
}

impl TaskList {
    pub fn new(mut tasks: Vec<QueuedTask>, is_whole: bool, at: Timestamp) -> Self {
        tasks.sort_by_cached_key(|it| {
            (
                !it.state.is_failing(),
                !it.state.is_late(),
                it.given_up_at.unwrap_or(Timestamp::MAX),
                it.since,
                it.id.clone(),
            )
        });
        let mut causes: Vec<TaskCause> = vec![];
        for task in &tasks {
            let index = causes.iter().position(|it| it.state == task.state).unwrap_or_else(|| {
                causes.push(TaskCause {
                    state: task.state.clone(),
                    tasks: 0,
                    most_attempts: 0,
                    since: task.since,
                });
                causes.len() - 1
            });
            let cause = &mut causes[index];
            cause.tasks += 1;
            cause.most_attempts = cause.most_attempts.max(task.attempts);
            cause.since = cause.since.min(task.since);
        }
        causes.sort_by_cached_key(|it| {
            (!it.state.is_failing(), std::cmp::Reverse(it.tasks), it.state.clone())
        });
        let ends = tasks
            .iter()
            .filter(|it| it.is_past_halfway && it.state.is_late())
            .filter_map(|it| it.given_up_at);
        let given_up = ends.clone().min().map(|first| (first, ends.count() as u64));
        Self {
            listing: TaskListing { at, listed: tasks.len() as u64, is_whole, causes, given_up },
            tasks,
        }
    }
}

impl TaskListing {
    pub fn count(&self, is_counted: fn(&TaskState) -> bool) -> u64 {
        self.causes.iter().filter(|it| is_counted(&it.state)).map(|it| it.tasks).sum()
    }
}

#[derive(Clone, Debug)]
pub struct TasksIntent {
    pub queue: Name,
    pub change: TaskChange,
}

#[derive(Clone, Debug)]
pub enum TaskChange {
    Pause,
    Resume,
    Run(TaskSelection),
    Delete(TaskSelection),
    /// Creates again the tasks that this run has deleted.
    Restore(String),
}

#[derive(Clone, Debug)]
pub enum TaskSelection {
    Only(Vec<Name>),
    /// Those whose cause contains this text, in any letter case.
    Cause(String),
}

impl TaskSelection {
    pub fn has(&self, task: &QueuedTask) -> bool {
        match self {
            Self::Only(ids) => ids.contains(&task.id),
            Self::Cause(text) => task.state.cause().to_lowercase().contains(&text.to_lowercase()),
        }
    }
}
