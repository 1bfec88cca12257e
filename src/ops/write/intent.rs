//! What a front end asks to have planned. Connections are given by name.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

pub use crate::broker::Destination;
use crate::model::{Name, PartitionId};
use crate::ops::Request;

#[derive(Clone, Debug)]
pub enum Intent {
    Seek(SeekIntent),
    Replay(Box<ReplayIntent>),
    Redrive(Box<RedriveIntent>),
    Reshard(ReshardIntent),
    Undo { id: String, wait: bool },
    Resume(ResumeIntent),
}

#[derive(Clone, Debug)]
pub struct SeekIntent {
    pub connection: Name,
    pub consumer: Name,
    /// All of the consumer's, if there is none.
    pub stream: Option<Name>,
    pub partitions: Vec<PartitionId>,
    pub destination: Destination,
    /// The end of the window that a rewind is for.
    pub count_until: Option<Timestamp>,
    pub wait: bool,
    pub offsets_only: bool,
    /// The console has watched it commit without members.
    pub seen_checkpointing: bool,
}

impl SeekIntent {
    pub fn new(connection: Name, consumer: Name, destination: Destination) -> Self {
        Self {
            connection,
            consumer,
            stream: None,
            partitions: vec![],
            destination,
            count_until: None,
            wait: false,
            offsets_only: false,
            seen_checkpointing: false,
        }
    }
}

/// What replays and redrives have in common.
#[derive(Clone, Debug)]
pub struct CopyIntent {
    pub connection: Name,
    pub request: Request,
    /// Zero is no limit.
    pub per_second: Option<u32>,
    pub partitioner: Option<String>,
    pub all_consumers: bool,
    pub skip_rejected: bool,
}

#[derive(Clone, Debug)]
pub struct ReplayIntent {
    pub copy: CopyIntent,
    /// An export, read in place of the request's stream.
    pub file: Option<PathBuf>,
    pub into: Name,
    /// A name or a URL.
    pub into_connection: Option<String>,
    pub provenance: bool,
    pub keep_times: bool,
    /// Scan the whole range for an exact count, however long that takes.
    pub count: bool,
}

#[derive(Clone, Debug)]
pub struct RedriveIntent {
    pub copy: CopyIntent,
    pub into: Option<Name>,
    pub failed_in: Option<String>,
    /// Partitions and positions. Every record, if this is empty.
    pub only: Vec<(PartitionId, String)>,
    pub again: bool,
}

#[derive(Clone, Debug)]
pub struct ReshardIntent {
    pub connection: Name,
    pub stream: Name,
    pub to: usize,
    /// For how long rates are measured.
    pub observe: Duration,
}

impl ReshardIntent {
    pub const OBSERVE: Duration = Duration::from_secs(3);
}

#[derive(Clone, Debug, Default)]
pub struct ResumeIntent {
    pub id: String,
    /// In place of the run's own. Zero is no limit.
    pub per_second: Option<u32>,
    pub skip_rejected: bool,
}
