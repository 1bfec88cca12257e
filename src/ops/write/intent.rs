//! What a front end asks to have planned.

use std::path::PathBuf;

use crate::model::{Change, Name, PartitionId, Rewrite, SeekIntent};
use crate::ops::ReadRequest;

#[derive(Clone, Debug)]
pub enum Intent {
    Change(Change),
    Seeks(Box<SeeksIntent>),
    Replay(Box<ReplayIntent>),
    Redrive(Box<RedriveIntent>),
    Drop(Box<DropIntent>),
    Browse(Box<BrowseIntent>),
    Undo { id: String, wait: bool },
    Resume(ResumeIntent),
}

impl Intent {
    pub fn seek(consumers: Vec<Name>, seek: SeekIntent, seen_checkpointing: Vec<Name>) -> Self {
        match &consumers[..] {
            [only] if !is_pattern(only) => {
                let seen_checkpointing = seen_checkpointing.contains(only);
                Self::Change(Change::Seek(SeekIntent {
                    consumer: only.clone(),
                    seen_checkpointing,
                    ..seek
                }))
            }
            _ => Self::Seeks(Box::new(SeeksIntent { consumers, seek, seen_checkpointing })),
        }
    }

    pub fn copy_mut(&mut self) -> Option<&mut CopyIntent> {
        match self {
            Self::Replay(replay) => Some(&mut replay.copy),
            Self::Redrive(redrive) => Some(&mut redrive.copy),
            _ => None,
        }
    }

    /// Whether it follows an earlier run, and so has that run's connection.
    pub fn follows_a_run(&self) -> bool {
        matches!(self, Self::Undo { .. } | Self::Resume(_))
    }
}

/// The same seek for several consumers.
#[derive(Clone, Debug)]
pub struct SeeksIntent {
    /// Names, and patterns with `*` or `?`.
    pub consumers: Vec<Name>,
    /// Its own consumer is not used.
    pub seek: SeekIntent,
    /// Those that the console has watched commit without members.
    pub seen_checkpointing: Vec<Name>,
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
    pub rewrite: Rewrite,
}

impl CopyIntent {
    pub fn new(request: ReadRequest) -> Self {
        let rewrite = Rewrite::default();
        Self {
            request,
            per_second: None,
            partitioner: None,
            skip_rejected: false,
            keep_times: false,
            rewrite,
        }
    }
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
    /// What a drop has saved, read in place of the queue.
    pub file: Option<PathBuf>,
    pub into: Option<Name>,
    pub failed_in: Option<String>,
    /// Partitions and positions. Every record, if this is empty.
    pub only: Vec<(PartitionId, String)>,
    pub again: bool,
    /// How many of a queue's messages may be held at once.
    pub hold: Option<usize>,
}

impl RedriveIntent {
    /// Every dead letter of `queue`, to its origin.
    pub fn new(queue: Name) -> Self {
        let copy = CopyIntent::new(ReadRequest::new(queue));
        Self {
            copy,
            file: None,
            into: None,
            failed_in: None,
            only: vec![],
            again: false,
            hold: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct DropIntent {
    pub request: ReadRequest,
    pub failed_in: Option<String>,
    /// Partitions and positions. Every record that matches, if this is empty.
    pub only: Vec<(PartitionId, String)>,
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
    /// What it sees is to be grouped by cause.
    pub for_causes: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ResumeIntent {
    pub id: String,
    /// A rate limit in place of the run's own, where zero is none.
    pub per_second: Option<u32>,
    pub skip_rejected: bool,
}

pub(super) fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}
