//! What a write is about, and whether a connection has that.

use wildmatch::WildMatch;

use super::intent::{Intent, is_pattern};
use crate::model::{Change, Failure, FailureKind, Name, Scope};
use crate::ops::{Client, Resource};

pub enum Subject<'a> {
    /// Consumers, slots, connectors, jobs or task queues, by their names or patterns.
    Rows(&'a [Name]),
    Stream(&'a Name),
}

impl Intent {
    /// `None` if nothing that it names tells which connection it is for.
    pub fn subject(&self) -> Option<Subject<'_>> {
        let row = match self {
            Self::Change(Change::Seek(seek)) => &seek.consumer,
            Self::Change(Change::Pending(pending)) => &pending.query.group,
            Self::Change(Change::Tasks(tasks)) => &tasks.queue,
            Self::Change(
                Change::AdvanceSlot { slot: name, .. }
                | Change::DropSlot { slot: name }
                | Change::RestartConnector { connector: name }
                | Change::PauseConnector { connector: name }
                | Change::ResumeConnector { connector: name }
                | Change::Savepoint { job: name, .. },
            ) => name,
            Self::Seeks(seeks) => return Some(Subject::Rows(&seeks.consumers)),
            Self::Change(Change::Reshard(reshard)) => {
                return Some(Subject::Stream(&reshard.stream));
            }
            Self::Replay(replay) if replay.file.is_some() => {
                return replay.into_connection.is_none().then_some(Subject::Stream(&replay.into));
            }
            Self::Replay(replay) => return Some(Subject::Stream(&replay.copy.request.stream)),
            Self::Redrive(redrive) => return Some(Subject::Stream(&redrive.copy.request.stream)),
            Self::Drop(drop) => return Some(Subject::Stream(&drop.request.stream)),
            Self::Browse(browse) => return Some(Subject::Stream(&browse.request.stream)),
            Self::Change(Change::DropSnapshot { .. }) | Self::Undo { .. } | Self::Resume(_) => {
                return None;
            }
        };
        Some(Subject::Rows(std::slice::from_ref(row)))
    }

    /// False for a connection that need not be asked, and so cannot hold the write up by being down.
    pub fn may_be_for(&self, client: &Client) -> bool {
        let is_seek = matches!(self, Self::Change(Change::Seek(_)) | Self::Seeks(_));
        !is_seek || client.lists(Resource::Streams) || client.lists(Resource::Jobs)
    }
}

impl Subject<'_> {
    pub fn names(&self) -> &[Name] {
        match self {
            Self::Rows(names) => names,
            Self::Stream(name) => std::slice::from_ref(name),
        }
    }

    /// Whether the connection has any of it. It fails if that cannot be told.
    pub async fn is_on(&self, client: &Client) -> Result<bool, Failure> {
        let names = match self {
            Self::Stream(name) => return client.has_stream(name).await,
            Self::Rows(names) => names,
        };
        let only = names.first().filter(|name| names.len() == 1 && !is_pattern(name));
        let scope = Scope { consumer: only.cloned(), ..Scope::default() };
        let poll = match client.broker().await?.poll(&scope, client.deadline()).await {
            Err(failure) if failure.kind == FailureKind::NotFound && only.is_some() => {
                return Ok(false);
            }
            poll => poll?,
        };
        let is_there = |name: &Name| {
            let pattern = WildMatch::new(name);
            poll.consumers.iter().any(|row| pattern.matches(&row.name))
        };
        match poll.gaps_in_names().first() {
            _ if names.iter().any(is_there) => Ok(true),
            Some(gap) => Err(gap.clone()),
            None => Ok(false),
        }
    }
}
