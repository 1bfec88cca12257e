//! Slow work that a screen asks for. Each screen has at most one job, which ends with the screen.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use crate::model::{
    Failure, Name, OpenTransactions, PartitionId, PendingQuery, Position, StreamReport, TaskList,
};
use crate::ops::trace::{Trace, TraceRequest};
use crate::ops::write::{Draft, Intent};
use crate::ops::{KeyCounts, Pending, ReadRequest, ScanEvent};
use crate::payload;
use crate::payload::dead_letter::Causes;

/// Tells a job's events from those of the job that it replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

#[derive(Debug)]
pub struct Job {
    pub connection: Name,
    pub task: Task,
}

#[derive(Debug)]
pub enum Task {
    Read(ReadRequest),
    Causes(ReadRequest),
    Fetch {
        stream: Name,
        partition: PartitionId,
        position: Position,
    },
    Export {
        request: ReadRequest,
        path: PathBuf,
    },
    Save {
        content: Bytes,
        path: PathBuf,
    },
    Draft(Intent),
    Sample(Name),
    Keys(Name),
    /// Lists them again and again.
    Pending(PendingQuery),
    /// Lists those of a queue again and again.
    Tasks(Name),
    /// Searches every connection.
    Trace(TraceRequest),
    /// Lists those of every connection, again and again.
    Transactions,
}

/// What a screen wants done about its job.
#[derive(Default)]
pub enum JobRequest {
    #[default]
    Keep,
    Start(Box<Job>),
    Stop,
}

impl JobRequest {
    pub fn start(connection: &Name, task: Task) -> Self {
        Self::Start(Box::new(Job { connection: connection.clone(), task }))
    }
}

pub enum JobEvent {
    Messages(ScanEvent<Vec<payload::Message>>),
    Causes(ScanEvent<Causes>),
    Fetched(Result<Box<payload::Message>, Failure>),
    Exporting(ScanEvent<()>),
    Saved(Result<(), Failure>),
    Sampled(Result<Arc<StreamReport>, Failure>),
    Keys(Result<Box<KeyCounts>, Failure>),
    Transactions(Vec<(Name, Result<OpenTransactions, Failure>)>),
    Pending(Result<Pending, Failure>),
    Tasks(Result<TaskList, Failure>),
    Traced(Result<Trace, Failure>),
    /// What planning is doing.
    Drafting(String),
    Drafted(Result<Box<Draft>, Failure>),
}
