//! The probes that wait, and what earlier ones found.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use crate::broker::ByteBudget;
use crate::broker::kafka::settings::Settings;
use crate::broker::kafka::traffic::Traffic;
use crate::model::{Clock, Name};

/// A result that no poll has needed for this long is dropped.
const UNUSED_TTL: Duration = Duration::from_secs(120);

/// What the prober shares with its thread.
pub struct Shared {
    pub state: Mutex<ProbeState>,
    pub wake_worker: Condvar,
    /// Changed only while `state` is locked.
    pub idle: watch::Sender<bool>,
    pub settings: Arc<Settings>,
    pub traffic: Arc<Traffic>,
    /// History is read from what ages leave of it.
    pub budget: Mutex<ByteBudget>,
}

/// An offset to probe. A topic that is deleted and made again has another `unique_id`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProbeTarget {
    pub topic: Name,
    pub unique_id: Option<Name>,
    pub partition: i32,
    pub offset: u64,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub target: ProbeTarget,
    /// The partition's end when the request was made.
    pub end: u64,
    /// Compaction may remove the record that is found, so the result does not last.
    pub compacted: bool,
    /// The record may be in tiered storage.
    pub may_be_remote: bool,
    pub wants_headers: bool,
}

/// The first readable record at or after an offset.
#[derive(Clone, Debug)]
pub struct FirstRecord {
    pub time: Option<(Timestamp, Clock)>,
    pub in_open_transaction: bool,
    /// The mean size of the records in its fetch, before compression.
    pub typical_size: u32,
    /// The names of its headers, if they were asked for.
    pub headers: Box<[Name]>,
}

#[derive(Clone, Debug)]
pub enum Probed {
    Record(FirstRecord),
    /// There is no readable record before this offset.
    NothingBefore(u64),
    Failed(Name),
}

struct Cached {
    result: Probed,
    /// After this time the result is still shown, but the offset is probed again.
    fresh_until: Option<Instant>,
    used: Instant,
}

#[derive(Default)]
pub struct ProbeState {
    /// The requests that wait, most urgent first.
    pub(super) queue: VecDeque<Request>,
    results: HashMap<ProbeTarget, Cached>,
    /// Topics seen to have offsets without records, as transactions leave.
    pub(super) sparse_topics: HashSet<Name>,
    /// Topics whose last offset has been seen to hold a record, and so no transaction's marker.
    pub(super) plain_topics: HashSet<Name>,
    pub(super) worker_started: bool,
    pub(super) closing: bool,
}

impl ProbeState {
    pub fn result(&mut self, request: &Request, now: Instant) -> Option<&Probed> {
        let entry = self.results.get_mut(&request.target)?;
        entry.used = now;
        entry.answers(request).then_some(&entry.result)
    }

    pub(super) fn forget_unused(&mut self) {
        self.results.retain(|_, entry| entry.used.elapsed() < UNUSED_TTL);
    }

    pub fn is_sparse(&self, topic: &str) -> bool {
        self.sparse_topics.contains(topic)
    }

    pub fn is_plain(&self, topic: &str) -> bool {
        self.plain_topics.contains(topic) && !self.is_sparse(topic)
    }

    pub(super) fn needs_probe(&self, request: &Request) -> bool {
        self.results.get(&request.target).is_none_or(|entry| {
            !entry.answers(request)
                || entry.fresh_until.is_some_and(|until| until <= Instant::now())
        })
    }

    pub(super) fn remember(&mut self, request: &Request, result: Probed) {
        let lasts = match &result {
            Probed::Failed(_) | Probed::Record(FirstRecord { in_open_transaction: true, .. }) => {
                Some(10)
            }
            Probed::Record(_) if request.compacted => Some(300),
            _ => None,
        };
        let used = Instant::now();
        let fresh_until = lasts.map(|seconds| used + Duration::from_secs(seconds));
        self.results.insert(request.target.clone(), Cached { result, fresh_until, used });
    }
}

impl Cached {
    fn answers(&self, request: &Request) -> bool {
        !matches!(self.result, Probed::NothingBefore(offset) if offset < request.end)
    }
}
