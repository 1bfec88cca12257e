//! The thread that runs probes: one small fetch for each, many partitions at a time.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::client::{FETCH_BYTES, FetchMode, FetchOutcome, ProbeClient, drain};
use super::state::{FirstRecord, ProbeState, Probed, Request, Shared};
use crate::broker::Costs;
use crate::broker::kafka::ffi::{Isolation, PartitionFetch};
use crate::model::Name;

/// Until a probe has shown how large this cluster's batches are, few run together.
const FIRST_IN_FLIGHT: usize = 4;
const MAX_IN_FLIGHT: usize = 512;
/// How far down the queue to look for a partition that is not busy.
const LOOK_AHEAD: usize = 4096;
/// Past the start of an open transaction, a committed read gets neither records nor an end.
const COMMITTED_TIMEOUT: Duration = Duration::from_secs(2);
const LONG_TIMEOUT: Duration = Duration::from_secs(15);
/// A client holds a few kilobytes for every partition of each topic that it has read.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(1);

pub fn spawn(shared: Arc<Shared>) {
    let worker = Worker {
        running: HashMap::new(),
        clients: HashMap::new(),
        costs: Costs::default(),
        unsettled_bytes: 0,
        shared,
    };
    std::thread::spawn(move || worker.run());
}

struct Worker {
    running: HashMap<(Name, i32), Probe>,
    clients: HashMap<FetchMode, ProbeClient>,
    costs: Costs,
    /// The bytes fetched since a probe last ended.
    unsettled_bytes: i64,
    shared: Arc<Shared>,
}

struct Probe {
    request: Request,
    fetch: PartitionFetch,
    mode: FetchMode,
    in_open_transaction: bool,
    started: Instant,
    reserved: i64,
}

impl Worker {
    fn run(mut self) {
        while let Some(requests) = self.next_requests() {
            for request in requests {
                let waits_long = request.may_be_remote;
                let mode = FetchMode { isolation: Isolation::Committed, waits_long };
                self.start(request, mode, false);
            }
            if !self.collect() {
                let waiting_for_budget = self.running.is_empty();
                std::thread::sleep(if waiting_for_budget { 10 * TICK } else { TICK });
            }
        }
    }

    /// The bytes that are taken from the budget while a probe runs.
    fn reservation(&self) -> i64 {
        self.costs.typical().unwrap_or(FETCH_BYTES)
    }

    /// The requests that can start now. Sleeps while there is no work, and gives `None` on closing.
    fn next_requests(&mut self) -> Option<Vec<Request>> {
        let mut state = self.shared.state.lock();
        while !state.closing && state.queue.is_empty() && self.running.is_empty() {
            self.shared.idle.send_replace(true);
            if self.clients.is_empty() {
                self.shared.wake_worker.wait(&mut state);
            } else if self.shared.wake_worker.wait_for(&mut state, IDLE_TIMEOUT).timed_out() {
                self.clients.clear();
            }
        }
        let limit = self.costs.typical().map_or(FIRST_IN_FLIGHT, |_| MAX_IN_FLIGHT);
        let mut chosen = HashMap::new();
        let mut passed_over = VecDeque::new();
        while self.running.len() + chosen.len() < limit
            && passed_over.len() < LOOK_AHEAD
            && self.shared.budget.lock().has_room(Instant::now())
            && let Some(request) = state.queue.pop_front()
        {
            let key = (request.target.topic.clone(), request.target.partition);
            if self.running.contains_key(&key) || chosen.contains_key(&key) {
                passed_over.push_back(request);
            } else if state.needs_probe(&request) {
                self.shared.budget.lock().spend(self.reservation());
                chosen.insert(key, request);
            }
        }
        while let Some(request) = passed_over.pop_back() {
            state.queue.push_front(request);
        }
        (!state.closing).then(|| chosen.into_values().collect())
    }

    fn start(&mut self, request: Request, mode: FetchMode, in_open_transaction: bool) {
        let target = &request.target;
        self.clients.retain(|_, client| !client.knows_an_older_topic(target));
        let client = match self.clients.entry(mode) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => {
                ProbeClient::open(&self.shared, mode).map(|it| entry.insert(it))
            }
        };
        match client.and_then(|client| client.fetch(target)) {
            Ok(fetch) => {
                let key = (target.topic.clone(), target.partition);
                let (started, reserved) = (Instant::now(), self.reservation());
                let probe = Probe { request, fetch, mode, in_open_transaction, started, reserved };
                self.running.insert(key, probe);
            }
            Err(reason) => {
                self.shared.budget.lock().spend(-self.reservation());
                self.shared.state.lock().remember(&request, Probed::Failed(reason.into()))
            }
        }
    }

    /// Settles the probes that have an answer or have run out of time; false if there were none.
    fn collect(&mut self) -> bool {
        let mut settled = 0;
        for (key, probe) in std::mem::take(&mut self.running) {
            let timeout = if probe.mode.waits_long { LONG_TIMEOUT } else { COMMITTED_TIMEOUT };
            match drain(&probe.fetch) {
                None if probe.started.elapsed() < timeout => _ = self.running.insert(key, probe),
                outcome => {
                    self.settle(probe, outcome.unwrap_or_default());
                    settled += 1;
                }
            }
        }
        let spent = self.shared.traffic.take_fetched_bytes() as i64;
        self.shared.budget.lock().spend(spent);
        self.unsettled_bytes += spent;
        if settled > 0 {
            self.costs.add(std::mem::take(&mut self.unsettled_bytes), settled);
        }
        if spent > 0 {
            self.requeue_on_overrun();
        }
        settled > 0
    }

    /// Records may be far larger than those before them. Once their bytes have used the budget up,
    /// all probes but the oldest go back in the queue, and the next start small again.
    fn requeue_on_overrun(&mut self) {
        let reserved: i64 = self.running.values().map(|probe| probe.reserved).sum();
        self.shared.budget.lock().spend(-reserved);
        let is_overrun =
            !self.shared.budget.lock().has_room(Instant::now()) && self.running.len() > 1;
        if is_overrun {
            let mut probes = Vec::from_iter(self.running.drain());
            probes.sort_by_key(|(_, probe)| probe.started);
            let requeued = Vec::from_iter(probes.drain(1..).map(|(_, probe)| probe.request));
            self.running.extend(probes);
            self.costs = Costs::default();
            let mut state = self.shared.state.lock();
            requeued.into_iter().rev().for_each(|request| state.queue.push_front(request));
        }
        self.shared.budget.lock().spend(self.running.values().map(|probe| probe.reserved).sum());
    }

    fn settle(&mut self, probe: Probe, outcome: FetchOutcome) {
        let Probe { request, fetch, mode, in_open_transaction, reserved, .. } = probe;
        // At once, or the emptied queue would be filled again.
        drop(fetch);
        let reached_end = outcome.end.is_some();
        self.shared.budget.lock().spend(-reserved);

        let result = match outcome {
            outcome if !outcome.records.is_empty() => {
                let state = &mut self.shared.state.lock();
                return remember_records(state, &request, &outcome, in_open_transaction);
            }
            FetchOutcome { failure: Some(reason), .. } => Probed::Failed(reason),
            FetchOutcome { end: Some(end), .. } if end >= request.end => Probed::NothingBefore(end),
            // The cause may be an open transaction, or tiered storage that weir does not know of.
            _ if mode.isolation == Isolation::Committed => {
                self.shared.budget.lock().spend(self.reservation());
                let mode = FetchMode { isolation: Isolation::Uncommitted, waits_long: true };
                return self.start(request, mode, reached_end);
            }
            _ => Probed::Failed("the partition's leader did not answer a fetch".into()),
        };
        let mut state = self.shared.state.lock();
        if matches!(result, Probed::NothingBefore(_)) {
            state.sparse_topics.insert(request.target.topic.clone());
        }
        state.remember(&request, result);
    }
}

/// A fetch brings whole batches, which also answer other groups' requests nearby.
fn remember_records(
    state: &mut ProbeState,
    request: &Request,
    outcome: &FetchOutcome,
    in_open_transaction: bool,
) {
    let (target, records) = (&request.target, &outcome.records);
    if !in_open_transaction && records.last().is_some_and(|(offset, _)| offset + 1 == request.end) {
        state.plain_topics.insert(target.topic.clone());
    }
    if records.iter().zip(target.offset..).any(|((offset, _), expected)| *offset != expected) {
        state.sparse_topics.insert(target.topic.clone());
    }
    let nearby = state.queue.iter().take(LOOK_AHEAD).filter(|other| {
        let other = &other.target;
        other.partition == target.partition
            && other.offset >= target.offset
            && other.topic == target.topic
    });
    let answered: Vec<_> = nearby.chain([request]).cloned().collect();
    for request in answered {
        let first = records.partition_point(|(offset, _)| *offset < request.target.offset);
        if let Some((_, time)) = records.get(first) {
            let headers =
                if request.wants_headers { outcome.headers[..].into() } else { Box::default() };
            let (time, typical_size) = (*time, outcome.typical_size);
            let record = FirstRecord { time, in_open_transaction, typical_size, headers };
            state.remember(&request, Probed::Record(record));
        }
    }
}
