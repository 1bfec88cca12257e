//! A stream processing job, which keeps its positions in checkpoints of its own.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Name, PartitionId, Reading, root_exception};

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub id: Name,
    pub state: JobState,
    pub state_since: Timestamp,
    /// The time by its cluster's clock, which all its other times are by.
    pub now: Timestamp,
    pub running_tasks: u64,
    pub tasks: u64,
    pub restarts: Reading<u64>,
    /// Its latest failures, newest first.
    pub failures: Reading<Arc<[JobFailure]>>,
    pub checkpoints: Reading<Checkpoints>,
    /// Of a job that does not run, these are as they were last seen, if they ever were.
    pub sources: Vec<JobSource>,
    /// `Absent` while no operator holds its sources back.
    pub bottleneck: Reading<Bottleneck>,
    pub read_per_second: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum JobState {
    #[default]
    Running,
    Starting,
    Restarting,
    Failed,
    Cancelled,
    Suspended,
    Finished,
}

impl JobState {
    pub fn word(self) -> &'static str {
        self.into()
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Running | Self::Starting | Self::Restarting)
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobFailure {
    pub at: Timestamp,
    /// The operator that failed, if one did.
    pub operator: Option<Name>,
    /// The stack trace, with secrets taken out. It may quote a record.
    pub trace: Name,
}

impl JobFailure {
    pub fn root_cause(&self) -> &str {
        root_exception(&self.trace).unwrap_or("no trace was kept")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Checkpoints {
    /// `None` if it takes no checkpoints.
    pub interval: Option<Duration>,
    pub timeout: Duration,
    /// Its last checkpoint is kept when it is cancelled.
    pub outlive_the_job: bool,
    pub last: Option<Checkpoint>,
    pub failed: u64,
    /// How many have failed since the last one that was completed.
    pub failed_in_a_row: u64,
    /// Why the latest of those failed.
    pub failure: Option<Name>,
    /// The checkpoints and savepoints that it could be started from, newest first.
    pub restorable: Vec<Checkpoint>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub is_savepoint: bool,
    /// When it began. The job's positions in it are no later than the ends at that time.
    pub at: Timestamp,
    pub took: Duration,
    pub bytes: u64,
    pub path: Option<Name>,
}

impl Checkpoint {
    pub fn kind(&self) -> &'static str {
        if self.is_savepoint { "savepoint" } else { "checkpoint" }
    }
}

#[derive(Clone, Debug, Default)]
pub struct JobSource {
    pub name: Name,
    pub streams: Vec<SourceStream>,
    /// The event time that the operators after it have reached. `Absent` if it makes no watermarks.
    pub watermark: Reading<Timestamp>,
    /// Set if a part of it is behind the rest in event time, and holds the watermark back.
    pub held: Option<HeldWatermark>,
}

#[derive(Clone, Debug, Default)]
pub struct SourceStream {
    /// As the job's metrics spell it, with `_` for each dot.
    pub name: Name,
    /// On a few of the partitions: the offsets among which its last commit is, up to its next record.
    pub commits: Vec<(PartitionId, RangeInclusive<u64>)>,
}

/// How well a group's offsets agree with a job's metrics, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OffsetMatch {
    Same,
    /// A source under backpressure learns late that a commit has succeeded.
    AlreadyRead,
    /// The metrics may be ten seconds older than the group's offsets.
    Later,
}

impl SourceStream {
    /// `None` if a group with these positions is not the job's, or nothing tells.
    pub fn offset_match(
        &self,
        position: impl Fn(&PartitionId) -> Option<u64>,
    ) -> Option<OffsetMatch> {
        // The job may have begun a partition since its last commit.
        let known = self.commits.iter().filter_map(|(id, range)| Some((position(id)?, range)));
        let each = known.map(|(at, range)| match at {
            _ if at == *range.start() => Some(OffsetMatch::Same),
            _ if range.contains(&at) => Some(OffsetMatch::AlreadyRead),
            _ => (at > *range.start()).then_some(OffsetMatch::Later),
        });
        each.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// Whether it may be the stream of this name.
    pub fn is(&self, stream: &str) -> bool {
        stream.len() == self.name.len()
            && stream
                .bytes()
                .zip(self.name.bytes())
                .all(|(real, own)| real == own || (real, own) == (b'.', b'_'))
    }
}

#[derive(Clone, Debug, Default)]
pub struct HeldWatermark {
    /// The partitions that hold it, as `orders-2`. None if it is a subtask without any partition.
    pub partitions: Vec<Name>,
    /// The event time that the rest of the source has reached.
    pub newest: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Bottleneck {
    /// An operator, or a chain of them that runs as one task.
    pub operator: Name,
    pub subtasks: u64,
    /// The share of the time for which its busiest subtask works, and the mean of all.
    pub busiest: Option<f64>,
    pub mean_busy: Option<f64>,
    /// The share of the time for which the source waits for it. `None` if it runs in the source's task.
    pub source_waits: Option<f64>,
    /// The longest that this can have gone on for.
    pub longest: Option<Duration>,
}

impl Job {
    pub fn time_since(&self, time: Timestamp) -> Duration {
        self.now.duration_since(time).try_into().unwrap_or_default()
    }

    pub fn last_failure(&self) -> Option<&JobFailure> {
        self.failures.value()?.first()
    }

    pub fn streams(&self) -> impl Iterator<Item = &SourceStream> {
        self.sources.iter().flat_map(|source| &source.streams)
    }

    /// How far the watermark of its slowest source is behind the clock.
    pub fn watermark_lag(&self) -> Reading<Duration> {
        Reading::greatest(self.sources.iter().map(|it| it.watermark.map(|at| self.time_since(*at))))
    }
}
