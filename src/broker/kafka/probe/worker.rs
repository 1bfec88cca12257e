//! The thread that runs probes: one small fetch for each, many partitions at a time.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Finding, Prober, Request, Shared, State};
use crate::broker::kafka::ffi::{Fetched, Handle, Isolation, PartitionFetch, Role, Topic, Traffic};
use crate::broker::kafka::open_handle;
use crate::broker::kafka::settings::Settings;
use crate::broker::{ByteBudget, Costs};
use crate::model::{Clock, Name};

/// librdkafka doubles this for a partition whose batches do not fit.
const FETCH_BYTES: i64 = 8192;
/// Until a probe has shown how large this cluster's batches are, few run together.
const FIRST_IN_FLIGHT: usize = 16;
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
        shared: prober.shared.clone(),
        settings: prober.settings.clone(),
        traffic: prober.traffic.clone(),
    };
    std::thread::spawn(move || worker.run());
}

struct Worker {
    running: HashMap<(Name, i32), Probe>,
    sources: HashMap<Isolation, Source>,
    budget: ByteBudget,
    costs: Costs,
    shared: Arc<Shared>,
    settings: Arc<Settings>,
    traffic: Arc<Traffic>,
}

struct Source {
    handle: Arc<Handle>,
    topics: HashMap<Name, (Option<Name>, Arc<Topic>)>,
}

struct Probe {
    request: Request,
    fetch: PartitionFetch,
    isolation: Isolation,
    in_open_transaction: bool,
    started: Instant,
    reserved: i64,
}

/// What one fetch brought.
#[derive(Default)]
struct Haul {
    records: Vec<(u64, Option<(Timestamp, Clock)>)>,
    end: Option<u64>,
    failure: Option<Name>,
}

impl Worker {
    fn run(mut self) {
        while let Some(requests) = self.next_requests() {
            for request in requests {
                self.start(request, Isolation::Committed, false);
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

    fn start(&mut self, request: Request, isolation: Isolation, in_open_transaction: bool) {
        let spot = &request.spot;
        let fetch = self.topic(&request, isolation).and_then(|topic| {
            PartitionFetch::start(&topic, spot.partition, spot.offset).map_err(|e| e.to_string())
        });
        match fetch {
            Ok(fetch) => {
                let key = (spot.topic.clone(), spot.partition);
                let (started, reserved) = (Instant::now(), self.reservation());
                let probe =
                    Probe { request, fetch, isolation, in_open_transaction, started, reserved };
                self.running.insert(key, probe);
            }
            Err(reason) => {
                self.budget.spend(-self.reservation());
                self.shared.state.lock().remember(&request, Finding::Failed(reason.into()))
            }
        }
    }

    fn topic(&mut self, request: &Request, isolation: Isolation) -> Result<Arc<Topic>, String> {
        let spot = &request.spot;
        let is_older = |(known, _): &(Option<Name>, _)| *known != spot.incarnation;
        // A client goes on asking for a recreated topic by its old id.
        self.sources.retain(|_, source| !source.topics.get(&spot.topic).is_some_and(is_older));
        let source = match self.sources.entry(isolation) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(Source::open(&self.settings, &self.traffic, isolation)?)
            }
        };
        if let Some((_, topic)) = source.topics.get(&spot.topic) {
            return Ok(topic.clone());
        }
        let topic = Topic::open(&source.handle, &spot.topic).map_err(|error| error.to_string())?;
        source.topics.insert(spot.topic.clone(), (spot.incarnation.clone(), topic.clone()));
        Ok(topic)
    }

    /// Settles the probes that have an answer or have run out of time; false if there were none.
    fn collect(&mut self) -> bool {
        let mut settled = 0;
        for (key, probe) in std::mem::take(&mut self.running) {
            let committed = probe.isolation == Isolation::Committed;
            let patience = if committed { COMMITTED_PATIENCE } else { PATIENCE };
            match drain(&probe.fetch) {
                None if probe.started.elapsed() < patience => _ = self.running.insert(key, probe),
                haul => {
                    self.settle(probe, haul.unwrap_or_default());
                    settled += 1;
                }
            }
        }
        if settled > 0 {
            let spent = self.traffic.take_fetched_bytes() as i64;
            self.budget.spend(spent);
            self.costs.add(spent, settled);
        }
        settled > 0
    }

    fn settle(&mut self, probe: Probe, haul: Haul) {
        let Probe { request, fetch, isolation, in_open_transaction, reserved, .. } = probe;
        // At once, or the emptied queue would be filled again.
        drop(fetch);
        let reached_end = haul.end.is_some();
        self.budget.spend(-reserved);

        let finding = match haul {
            Haul { records, .. } if !records.is_empty() => {
                let state = &mut self.shared.state.lock();
                return remember_records(state, &request, &records, in_open_transaction);
            }
            Haul { failure: Some(reason), .. } => Finding::Failed(reason),
            Haul { end: Some(end), .. } if end >= request.end => Finding::NothingBefore(end),
            _ if isolation == Isolation::Committed => {
                self.budget.spend(self.reservation());
                return self.start(request, Isolation::Uncommitted, reached_end);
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

impl Source {
    fn open(
        settings: &Settings,
        traffic: &Arc<Traffic>,
        isolation: Isolation,
    ) -> Result<Self, String> {
        let fetch_bytes = FETCH_BYTES.to_string();
        let level = match isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        let tuning = [
            ("isolation.level", level),
            ("enable.partition.eof", "true"),
            ("max.partition.fetch.bytes", &fetch_bytes),
            ("fetch.min.bytes", "1"),
            ("fetch.wait.max.ms", "10"),
            // One fetch fills the queue, and nothing more is fetched while it is full.
            ("queued.min.messages", "1"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.error.backoff.ms", "100"),
        ];
        let handle = open_handle(Role::Watcher, settings, &tuning, traffic.clone())
            .map_err(|failure| failure.cause)?;
        // One request here saves one for each topic. Without it they are looked up as needed.
        let _ = handle.metadata(Instant::now() + COMMITTED_PATIENCE);
        Ok(Self { handle, topics: HashMap::new() })
    }
}

fn drain(fetch: &PartitionFetch) -> Option<Haul> {
    let mut haul = Haul::default();
    let arrivals = std::iter::repeat_with(|| fetch.arrived()).take_while(|some| !some.is_empty());
    let mut arrived = arrivals.flatten().peekable();
    arrived.peek()?;
    for fetched in arrived {
        match fetched {
            Fetched::Record(record) => haul.records.push((record.offset(), record.time())),
            Fetched::End(offset) => haul.end = Some(offset),
            Fetched::Failed(error) if error.is_denial() => {
                haul.failure = Some("an age needs the Read permission on the topic".into());
            }
            Fetched::Failed(error) => {
                haul.failure = Some(format!("the fetch failed: {error}").into())
            }
        }
    }
    Some(haul)
}

/// A fetch brings whole batches, which also answer other groups' requests nearby.
fn remember_records(
    state: &mut State,
    request: &Request,
    records: &[(u64, Option<(Timestamp, Clock)>)],
    in_open_transaction: bool,
) {
    let spot = &request.spot;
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
            state.remember(&request, Finding::Record { time: *time, in_open_transaction });
        }
    }
}
