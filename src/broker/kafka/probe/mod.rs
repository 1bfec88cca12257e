//! Finds the first readable record at or after an offset, in the background and within a budget.

mod source;
mod worker;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::ffi::Traffic;
use super::settings::Settings;
use crate::model::{Clock, Name};

/// A finding that no survey has needed for this long is dropped.
const UNUSED_KEPT: Duration = Duration::from_secs(120);

/// An offset in one incarnation of a topic.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    pub topic: Name,
    pub incarnation: Option<Name>,
    pub partition: i32,
    pub offset: u64,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub spot: Spot,
    /// The partition's end when the request was made.
    pub end: u64,
    /// Compaction may remove the record that is found, so the finding does not last.
    pub compacted: bool,
    /// The record may be in tiered storage.
    pub may_be_remote: bool,
    pub wants_headers: bool,
}

/// The first readable record at or after an offset.
#[derive(Clone, Debug)]
pub struct Record {
    pub time: Option<(Timestamp, Clock)>,
    pub in_open_transaction: bool,
    /// The mean bytes of it and of those that came with it, before compression.
    pub typical_size: u32,
    /// Their names, if they were asked for.
    pub headers: Box<[Name]>,
}

#[derive(Clone, Debug)]
pub enum Finding {
    Record(Record),
    /// There is no readable record before this offset.
    NothingBefore(u64),
    Failed(Name),
}

struct Entry {
    finding: Finding,
    /// After this it is still shown, but probed again.
    fresh_until: Option<Instant>,
    used: Instant,
}

#[derive(Default)]
pub struct State {
    /// Most urgent first. Each survey replaces what the last one left.
    queue: VecDeque<Request>,
    findings: HashMap<Spot, Entry>,
    /// Topics seen to have offsets without records, as transactions leave.
    sparse_topics: HashSet<Name>,
    /// Topics whose last offset has been seen to hold a record, and so no transaction's marker.
    plain_topics: HashSet<Name>,
    worker_started: bool,
    closing: bool,
}

struct Shared {
    state: Mutex<State>,
    wake_worker: Condvar,
    /// Changed only while `state` is locked.
    idle: watch::Sender<bool>,
}

pub struct Prober {
    shared: Arc<Shared>,
    settings: Arc<Settings>,
    traffic: Arc<Traffic>,
    bytes_per_second: u64,
}

impl State {
    pub fn finding(&mut self, request: &Request, now: Instant) -> Option<&Finding> {
        let entry = self.findings.get_mut(&request.spot)?;
        entry.used = now;
        entry.answers(request).then_some(&entry.finding)
    }

    pub fn is_sparse(&self, topic: &str) -> bool {
        self.sparse_topics.contains(topic)
    }

    pub fn is_plain(&self, topic: &str) -> bool {
        self.plain_topics.contains(topic) && !self.is_sparse(topic)
    }

    fn needs_probe(&self, request: &Request) -> bool {
        self.findings.get(&request.spot).is_none_or(|entry| {
            !entry.answers(request)
                || entry.fresh_until.is_some_and(|until| until <= Instant::now())
        })
    }

    fn remember(&mut self, request: &Request, finding: Finding) {
        let lasts = match &finding {
            Finding::Failed(_) | Finding::Record(Record { in_open_transaction: true, .. }) => {
                Some(10)
            }
            Finding::Record(_) if request.compacted => Some(300),
            _ => None,
        };
        let used = Instant::now();
        let fresh_until = lasts.map(|seconds| used + Duration::from_secs(seconds));
        self.findings.insert(request.spot.clone(), Entry { finding, fresh_until, used });
    }
}

impl Entry {
    fn answers(&self, request: &Request) -> bool {
        !matches!(self.finding, Finding::NothingBefore(offset) if offset < request.end)
    }
}

impl Prober {
    pub fn new(settings: Arc<Settings>, traffic: Arc<Traffic>, bytes_per_second: u64) -> Self {
        let idle = watch::Sender::new(true);
        let shared = Shared { state: Mutex::default(), wake_worker: Condvar::new(), idle };
        Self { shared: Arc::new(shared), settings, traffic, bytes_per_second }
    }

    pub fn with_findings(&self, read: impl FnOnce(&mut State)) {
        read(&mut self.shared.state.lock());
    }

    /// Returns when all are probed or the deadline passes. The rest go on in the background, so a
    /// slow read from cold storage is there for a later survey.
    ///
    /// A glance's requests go in front of those that wait; a survey's replace them.
    pub async fn probe(
        &self,
        requests: impl Iterator<Item = Request>,
        is_glance: bool,
        deadline: Instant,
    ) {
        {
            let mut state = self.shared.state.lock();
            let mut queue: VecDeque<_> = requests.filter(|it| state.needs_probe(it)).collect();
            match is_glance {
                true if queue.is_empty() => return,
                true => queue.append(&mut state.queue),
                false => state.findings.retain(|_, entry| entry.used.elapsed() < UNUSED_KEPT),
            }
            state.queue = queue;
            if state.queue.is_empty() {
                return;
            }
            if !state.worker_started {
                state.worker_started = true;
                worker::spawn(self);
            }
            self.shared.idle.send_replace(false);
            self.shared.wake_worker.notify_one();
        }
        let mut idle = self.shared.idle.subscribe();
        let _ = tokio::time::timeout_at(deadline.into(), idle.wait_for(|idle| *idle)).await;
    }
}

impl Drop for Prober {
    fn drop(&mut self) {
        self.shared.state.lock().closing = true;
        self.shared.wake_worker.notify_one();
    }
}
