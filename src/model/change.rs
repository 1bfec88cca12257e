//! The writes that change a consumer or a layout, as a user asks for them. None of them sends records.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Destination, Name, PartitionId, PendingChange, PendingIntent, TaskChange, TasksIntent,
};

#[derive(Clone, Debug)]
pub enum Change {
    Seek(SeekIntent),
    Reshard(ReshardIntent),
    /// Without an LSN, it goes to the end of the log.
    AdvanceSlot {
        slot: Name,
        to_lsn: Option<u64>,
    },
    DropSlot {
        slot: Name,
    },
    /// One that weir has taken for an undo.
    DropSnapshot {
        snapshot: Name,
    },
    RestartConnector {
        connector: Name,
    },
    PauseConnector {
        connector: Name,
    },
    ResumeConnector {
        connector: Name,
    },
    Pending(PendingIntent),
    /// Without a directory, it goes to the job's default.
    Savepoint {
        job: Name,
        directory: Option<String>,
    },
    Tasks(TasksIntent),
}

impl Change {
    pub fn capability(&self) -> Capability {
        match self {
            Self::Seek(_) => Capability::Seek,
            Self::Reshard(_) => Capability::Reshard,
            Self::AdvanceSlot { .. } => Capability::AdvanceSlot,
            Self::DropSlot { .. } => Capability::DropSlot,
            Self::DropSnapshot { .. } => Capability::DropSnapshot,
            Self::RestartConnector { .. } => Capability::RestartConnector,
            Self::PauseConnector { .. } => Capability::PauseConnector,
            Self::ResumeConnector { .. } => Capability::ResumeConnector,
            Self::Pending(PendingIntent { change: PendingChange::Acknowledge, .. }) => {
                Capability::Acknowledge
            }
            Self::Pending(_) => Capability::Claim,
            Self::Savepoint { .. } => Capability::Savepoint,
            Self::Tasks(intent) => match intent.change {
                TaskChange::Pause => Capability::PauseQueue,
                TaskChange::Resume => Capability::ResumeQueue,
                TaskChange::Run(_) => Capability::RunTasks,
                TaskChange::Delete(_) => Capability::DeleteTasks,
                TaskChange::Restore(_) => Capability::RestoreTasks,
            },
        }
    }
}

#[derive(Clone, Debug)]
pub struct SeekIntent {
    pub consumer: Name,
    /// The stream to seek in, or `None` for all of the consumer's.
    pub stream: Option<Name>,
    pub partitions: Vec<PartitionId>,
    pub destination: Destination,
    /// The end of the window that a rewind is for.
    pub count_until: Option<Timestamp>,
    /// Put the consumer back where it was once it has read up to `count_until`.
    pub returns: bool,
    pub wait: bool,
    /// Take no snapshot first, where an undo would need one.
    pub no_snapshot: bool,
    /// The console has watched it commit without members.
    pub seen_checkpointing: bool,
}

impl SeekIntent {
    pub fn new(consumer: Name, destination: Destination) -> Self {
        Self {
            consumer,
            stream: None,
            partitions: vec![],
            destination,
            count_until: None,
            returns: false,
            wait: false,
            no_snapshot: false,
            seen_checkpointing: false,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ReshardIntent {
    pub stream: Name,
    pub change: Reshaping,
    /// For how long rates are measured.
    pub observe: Option<Duration>,
}

impl ReshardIntent {
    /// For how long rates are measured, unless the user chooses.
    pub const OBSERVE: Duration = Duration::from_secs(3);
}

#[derive(Clone, Debug)]
pub enum Reshaping {
    To(usize),
    Split(PartitionId, SplitPoint),
    Merge(PartitionId, PartitionId),
}

#[derive(Clone, Copy, Debug)]
pub enum SplitPoint {
    Midpoint,
    /// The median of the keys of the shard's newest records, by their bytes.
    Median,
    Hash(u128),
}

impl FromStr for SplitPoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "midpoint" => Ok(Self::Midpoint),
            "median" => Ok(Self::Median),
            _ => text.parse().map(Self::Hash).or(Err("write midpoint, median or a hash key")),
        }
    }
}

/// What can be done with a stream or a consumer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capability {
    Read,
    Replay,
    Seek,
    Reshard,
    AdvanceSlot,
    DropSlot,
    DropSnapshot,
    RestartConnector,
    PauseConnector,
    ResumeConnector,
    Claim,
    Acknowledge,
    Savepoint,
    PauseQueue,
    ResumeQueue,
    RunTasks,
    DeleteTasks,
    RestoreTasks,
}

impl Capability {
    /// The capabilities of a partitioned log and of its consumers.
    pub const OF_LOG: &[Self] = &[Self::Read, Self::Replay, Self::Seek, Self::Reshard];

    /// What a connection must have for it, in the plural.
    pub fn resources(self) -> &'static str {
        match self {
            Self::Read | Self::Replay | Self::Reshard => "streams",
            Self::Seek => "consumers",
            Self::AdvanceSlot | Self::DropSlot => "slots",
            Self::DropSnapshot => "snapshots",
            Self::RestartConnector | Self::PauseConnector | Self::ResumeConnector => "connectors",
            Self::Claim | Self::Acknowledge => "pending entries",
            Self::Savepoint => "jobs",
            Self::PauseQueue
            | Self::ResumeQueue
            | Self::RunTasks
            | Self::DeleteTasks
            | Self::RestoreTasks => "task queues",
        }
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Replay => "replay",
            Self::Seek => "seek",
            Self::Reshard => "reshard",
            Self::AdvanceSlot => "advance",
            Self::DropSlot | Self::DropSnapshot => "drop",
            Self::RestartConnector => "restart",
            Self::PauseConnector | Self::PauseQueue => "pause",
            Self::ResumeConnector | Self::ResumeQueue => "resume",
            Self::Claim => "claim",
            Self::Acknowledge => "ack",
            Self::Savepoint => "savepoint",
            Self::RunTasks => "run",
            Self::DeleteTasks => "delete",
            Self::RestoreTasks => "restore",
        }
    }
}
