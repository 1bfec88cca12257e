//! The thread that runs probes: one small fetch for each, many partitions at a time.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::source::{FETCH_BYTES, Haul, Mode, Source, drain};
use super::{Finding, Prober, Record, Request, Shared, State};
use crate::broker::kafka::ffi::{Isolation, PartitionFetch, Traffic};
use crate::broker::kafka::settings::Settings;
use crate::broker::{ByteBudget, Costs};
use crate::model::Name;

/// Until a probe has shown how large this cluster's batches are, few run together.
const FIRST_IN_FLIGHT: usize = 4;
const MOST_IN_FLIGHT: usize = 512;
/// How far down the queue to look for a partition that is not busy.
const LOOK_AHEAD: usize = 4096;
/// Past the start of an open transaction, a committed read gets neither records nor an end.
const COMMITTED_PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(15);
/// A client holds a few kilobytes for every partition of each topic that it has read.
const IDLE_KEPT: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(1);

pub fn spawn(prober: &Prober) {
    let worker = Worker {
        running: HashMap::new(),
        sources: HashMap::new(),
        budget: ByteBudget::new(prober.bytes_per_second, Instant::now()),
        costs: Costs::default(),
        unsettled_bytes: 0,
        shared: prober.shared.clone(),
        settings: prober.settings.clone(),
        traffic: prober.traffic.clone(),
    };
    std::thread::spawn(move || worker.run());
}

struct Worker {
    running: HashMap<(Name, i32), Probe>,
    sources: HashMap<Mode, Source>,
    budget: ByteBudget,
    costs: Costs,
    /// Fetched since a probe last ended.
    unsettled_bytes: i64,
    shared: Arc<Shared>,
    settings: Arc<Settings>,
    traffic: Arc<Traffic>,
}

struct Probe {
    request: Request,
    fetch: PartitionFetch,
    mode: Mode,
    in_open_transaction: bool,
    started: Instant,
    reserved: i64,
}

impl Worker {
    fn run(mut self) {
        while let Some(requests) = self.next_requests() {
            for request in requests {
                let waits_long = request.may_be_remote;
                self.start(request, Mode { isolation: Isolation::Committed, waits_long }, false);
            }
            if !self.collect() {
                let waiting_for_budget = self.running.is_empty();
                std::thread::sleep(if waiting_for_budget { 10 * TICK } else { TICK });
            }
        }
    }

    /// Taken from the budget while a probe runs.
    fn reservation(&self) -> i64 {
        self.costs.typical().unwrap_or(FETCH_BYTES)
    }

    /// Those that can start now. Sleeps while there is no work, and gives `None` on closing.
    fn next_requests(&mut self) -> Option<Vec<Request>> {
        let mut state = self.shared.state.lock();
        while !state.closing && state.queue.is_empty() && self.running.is_empty() {
            self.shared.idle.send_replace(true);
            if self.sources.is_empty() {
                self.shared.wake_worker.wait(&mut state);
            } else if self.shared.wake_worker.wait_for(&mut state, IDLE_KEPT).timed_out() {
                self.sources.clear();
            }
        }
        let limit = self.costs.typical().map_or(FIRST_IN_FLIGHT, |_| MOST_IN_FLIGHT);
        let mut chosen = HashMap::new();
        let mut passed_over = VecDeque::new();
        while self.running.len() + chosen.len() < limit
            && passed_over.len() < LOOK_AHEAD
            && self.budget.has_room(Instant::now())
            && let Some(request) = state.queue.pop_front()
        {
            let key = (request.spot.topic.clone(), request.spot.partition);
            if self.running.contains_key(&key) || chosen.contains_key(&key) {
                passed_over.push_back(request);
            } else if state.needs_probe(&request) {
                self.budget.spend(self.reservation());
                chosen.insert(key, request);
            }
        }
        while let Some(request) = passed_over.pop_back() {
            state.queue.push_front(request);
        }
        (!state.closing).then(|| chosen.into_values().collect())
    }

    fn start(&mut self, request: Request, mode: Mode, in_open_transaction: bool) {
        let spot = &request.spot;
        self.sources.retain(|_, source| !source.knows_an_older_topic(spot));
        let source = match self.sources.entry(mode) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => {
                Source::open(&self.settings, &self.traffic, mode).map(|it| entry.insert(it))
            }
        };
        match source.and_then(|source| source.fetch(spot)) {
            Ok(fetch) => {
                let key = (spot.topic.clone(), spot.partition);
                let (started, reserved) = (Instant::now(), self.reservation());
                let probe = Probe { request, fetch, mode, in_open_transaction, started, reserved };
                self.running.insert(key, probe);
            }
            Err(reason) => {
                self.budget.spend(-self.reservation());
                self.shared.state.lock().remember(&request, Finding::Failed(reason.into()))
            }
        }
    }

    /// Settles the probes that have an answer or have run out of time; false if there were none.
    fn collect(&mut self) -> bool {
        let mut settled = 0;
        for (key, probe) in std::mem::take(&mut self.running) {
            let patience = if probe.mode.waits_long { PATIENCE } else { COMMITTED_PATIENCE };
            match drain(&probe.fetch) {
                None if probe.started.elapsed() < patience => _ = self.running.insert(key, probe),
                haul => {
                    self.settle(probe, haul.unwrap_or_default());
                    settled += 1;
                }
            }
        }
        let spent = self.traffic.take_fetched_bytes() as i64;
        self.budget.spend(spent);
        self.unsettled_bytes += spent;
        if settled > 0 {
            self.costs.add(std::mem::take(&mut self.unsettled_bytes), settled);
        }
        if spent > 0 {
            self.put_off_an_overrun();
        }
        settled > 0
    }

    /// Records may be far larger than those before them. Once their bytes have used the budget up,
    /// all probes but the oldest go back in the queue, and the next start small again.
    fn put_off_an_overrun(&mut self) {
        let reserved: i64 = self.running.values().map(|probe| probe.reserved).sum();
        self.budget.spend(-reserved);
        let is_overrun = !self.budget.has_room(Instant::now()) && self.running.len() > 1;
        if is_overrun {
            let mut probes = Vec::from_iter(self.running.drain());
            probes.sort_by_key(|(_, probe)| probe.started);
            let put_off = Vec::from_iter(probes.drain(1..).map(|(_, probe)| probe.request));
            self.running.extend(probes);
            self.costs = Costs::default();
            let mut state = self.shared.state.lock();
            put_off.into_iter().rev().for_each(|request| state.queue.push_front(request));
        }
        self.budget.spend(self.running.values().map(|probe| probe.reserved).sum());
    }

    fn settle(&mut self, probe: Probe, haul: Haul) {
        let Probe { request, fetch, mode, in_open_transaction, reserved, .. } = probe;
        // At once, or the emptied queue would be filled again.
        drop(fetch);
        let reached_end = haul.end.is_some();
        self.budget.spend(-reserved);

        let finding = match haul {
            haul if !haul.records.is_empty() => {
                let state = &mut self.shared.state.lock();
                return remember_records(state, &request, &haul, in_open_transaction);
            }
            Haul { failure: Some(reason), .. } => Finding::Failed(reason),
            Haul { end: Some(end), .. } if end >= request.end => Finding::NothingBefore(end),
            // The silence may be of an open transaction, or of tiered storage that weir was not told of.
            _ if mode.isolation == Isolation::Committed => {
                self.budget.spend(self.reservation());
                let mode = Mode { isolation: Isolation::Uncommitted, waits_long: true };
                return self.start(request, mode, reached_end);
            }
            _ => Finding::Failed("the partition's leader did not answer a fetch".into()),
        };
        let mut state = self.shared.state.lock();
        if matches!(finding, Finding::NothingBefore(_)) {
            state.sparse_topics.insert(request.spot.topic.clone());
        }
        state.remember(&request, finding);
    }
}

/// A fetch brings whole batches, which also answer other groups' requests nearby.
fn remember_records(state: &mut State, request: &Request, haul: &Haul, in_open_transaction: bool) {
    let (spot, records) = (&request.spot, &haul.records);
    if !in_open_transaction && records.last().is_some_and(|(offset, _)| offset + 1 == request.end) {
        state.plain_topics.insert(spot.topic.clone());
    }
    if records.iter().zip(spot.offset..).any(|((offset, _), expected)| *offset != expected) {
        state.sparse_topics.insert(spot.topic.clone());
    }
    let nearby = state.queue.iter().take(LOOK_AHEAD).filter(|other| {
        let other = &other.spot;
        other.partition == spot.partition
            && other.offset >= spot.offset
            && other.topic == spot.topic
    });
    let answered: Vec<_> = nearby.chain([request]).cloned().collect();
    for request in answered {
        let first = records.partition_point(|(offset, _)| *offset < request.spot.offset);
        if let Some((_, time)) = records.get(first) {
            let headers =
                if request.wants_headers { haul.headers[..].into() } else { Box::default() };
            let record = Record {
                time: *time,
                in_open_transaction,
                typical_size: haul.typical_size,
                headers,
            };
            state.remember(&request, Finding::Record(record));
        }
    }
}
