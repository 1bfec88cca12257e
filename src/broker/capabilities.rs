//! An open connection, and the capabilities that it can have.

use std::collections::HashMap;
use std::time::Instant;

use async_trait::async_trait;

use super::action::Action;
use super::doctor::Doctor;
use super::read::Read;
use super::receive::Receive;
use super::write::{Publish, Reshard, Seek};
use crate::model::{
    BacklogIndex, Capability, Failure, FailureKind, Histories, HistoryRequest, Name,
    OpenTransactions, PendingList, PendingQuery, Poll, RefreshSet, Scope, TaskList,
};
use crate::text::nearest;

/// An open connection: a catalog of streams, and whichever capabilities the system has.
#[async_trait]
pub trait Broker: Lag {
    /// The streams in scope and their layout, without consumers.
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure>;

    /// The id that the cluster gives itself, if it has one.
    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure>;

    /// What the server says of itself, as far as it does.
    async fn server_info(&self, _deadline: Instant) -> ServerInfo {
        ServerInfo::default()
    }

    /// The ids of those of these streams that exist, where one cheap call tells. `None` if it failed.
    async fn unique_ids(
        &self,
        _streams: &[Name],
        _deadline: Instant,
    ) -> Option<HashMap<Name, Name>> {
        None
    }

    async fn transactions(&self, _deadline: Instant) -> Result<OpenTransactions, Failure> {
        Err(Failure::refused("this connection has no transactions that weir can list"))
    }

    /// At most `limit` entries of each stream. It delivers nothing.
    async fn pending(
        &self,
        _query: &PendingQuery,
        _limit: u64,
        _with_records: bool,
        _deadline: Instant,
    ) -> Result<Vec<PendingList>, Failure> {
        Err(Failure::refused("this connection has no pending entries")
            .then("Only a Redis group has them."))
    }

    /// The first `limit` tasks that the service gives, in no order. It dispatches none.
    async fn tasks(
        &self,
        _queue: &str,
        _limit: usize,
        _deadline: Instant,
    ) -> Result<TaskList, Failure> {
        Err(Failure::refused("this connection has no task queues"))
    }

    /// `None` for a connection without servers.
    fn doctor(&self) -> Option<&dyn Doctor>;

    fn read(&self) -> Result<&dyn Read, Failure> {
        Err(no_records())
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Err(Failure::refused("its consumers have no positions"))
    }

    fn publish(&self) -> Result<&dyn Publish, Failure> {
        Err(no_records())
    }

    fn reshard(&self) -> Result<&dyn Reshard, Failure> {
        Err(no_records())
    }

    /// The capability for streams whose messages must be received to be seen.
    fn receive(&self) -> Option<&dyn Receive> {
        None
    }

    /// Its own way of making a change. Without one, a seek uses [`Self::seek`], and a reshard
    /// [`Self::reshard`].
    fn action(&self, _capability: Capability) -> Option<Box<dyn Action + '_>> {
        None
    }
}

/// What a server says of itself, by which another address of it, or a tunnel to it, is recognised.
#[derive(Default)]
pub struct ServerInfo {
    /// Ids for a system without a lasting one. Two addresses of one cluster share one of these.
    pub ids: Vec<Name>,
    /// Where its cluster tells clients to connect, each as `host:port`.
    pub addresses: Vec<String>,
    /// The ports on which it takes clients.
    pub ports: Vec<u16>,
}

fn no_records() -> Failure {
    Failure::refused("this connection has no streams of records")
        .then("`weir path` shows the topics that it feeds.")
}

#[async_trait]
pub trait Lag: Send + Sync {
    /// Consumers together with their streams, since a position must be read before the end that it
    /// is compared with. Fails only when nothing at all could be measured.
    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure>;

    /// Fills in the ages that cost the broker a read, in the order of `wanted` and as far as the
    /// deadline and the adapter's budget allow. The others stay as they were.
    async fn measure_ages(&self, _poll: &mut Poll, _wanted: &[BacklogIndex], _deadline: Instant) {}

    /// A clause on why a poll may leave out consumers and report no gap, if it may.
    async fn hidden_consumers(&self, _deadline: Instant) -> Option<String> {
        None
    }

    /// Whether a consumer may read streams that these credentials cannot see.
    async fn may_hide_streams(&self, _deadline: Instant) -> bool {
        false
    }

    /// A way to measure only some rows, where that costs much less than all.
    fn partial_refresh(&self) -> Option<&dyn PartialRefresh> {
        None
    }

    /// What the system itself knows of these rows' past, as far as the deadline and the adapter's
    /// budget allow. A source that fails is named in the answer, and costs only its own figures.
    async fn history(&self, _requests: &[HistoryRequest], _deadline: Instant) -> Histories {
        Histories::default()
    }
}

/// The error for a name that the broker lacks. `listing` is the command that shows those it has.
pub fn not_found<'a>(
    noun: &str,
    name: &str,
    known: impl Iterator<Item = &'a Name>,
    listing: &str,
) -> Failure {
    let next_step = match nearest(name, known.map(|name| &**name)) {
        Some(nearest) => format!("Did you mean \"{nearest}\"?"),
        None => format!("`{listing}` lists those that these credentials can see."),
    };
    Failure::new(FailureKind::NotFound, format!("there is no {noun} \"{name}\"")).then(next_step)
}

#[async_trait]
pub trait PartialRefresh: Send + Sync {
    /// Measures these rows again, by what the last poll learnt of the cluster. Whatever has
    /// moved since then is a gap.
    async fn refresh(&self, refresh_set: &RefreshSet, deadline: Instant) -> Poll;
}
