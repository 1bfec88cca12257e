//! What a front end asks to have planned.

use std::path::PathBuf;

use crate::model::{Change, Name, PartitionId};
use crate::ops::ReadRequest;

#[derive(Clone, Debug)]
pub enum Intent {
    Change(Change),
    Replay(Box<ReplayIntent>),
    Redrive(Box<RedriveIntent>),
    Browse(Box<BrowseIntent>),
    Undo { id: String, wait: bool },
    Resume(ResumeIntent),
}

impl Intent {
    /// Whether it follows an earlier run, and so has that run's connection.
    pub fn follows_a_run(&self) -> bool {
        matches!(self, Self::Undo { .. } | Self::Resume(_))
    }
}

/// What replays and redrives have in common.
#[derive(Clone, Debug)]
pub struct CopyIntent {
    pub request: ReadRequest,
    /// The rate limit, where zero is none.
    pub per_second: Option<u32>,
    pub partitioner: Option<String>,
    pub skip_rejected: bool,
    pub keep_times: bool,
}

#[derive(Clone, Debug)]
pub struct ReplayIntent {
    pub copy: CopyIntent,
    /// An export, read in place of the request's stream.
    pub file: Option<PathBuf>,
    pub into: Name,
    /// The name or URL of the connection that is written to.
    pub into_connection: Option<String>,
    pub provenance: bool,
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
    /// How many of a queue's messages may be held at once.
    pub hold: Option<usize>,
}

/// A look into a queue, which has to receive what it sees.
#[derive(Clone, Debug)]
pub struct BrowseIntent {
    pub request: ReadRequest,
    pub hold: Option<usize>,
    /// Pull from a subscription itself, and not from a temporary one.
    pub direct: bool,
    /// It is asked for as a dead-letter queue.
    pub holds_failures: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ResumeIntent {
    pub id: String,
    /// A rate limit in place of the run's own, where zero is none.
    pub per_second: Option<u32>,
    pub skip_rejected: bool,
}
