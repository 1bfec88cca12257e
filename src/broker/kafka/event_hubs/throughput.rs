//! Measures what flows in and out, and sets it beside what a throughput unit allows.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::config::{EventHubsConfig, Tier};
use crate::broker::{ByteBudget, Offsets, Read, ReadSettings, Visibility};
use crate::model::{Name, PartitionId, Poll, Position, Reading, Record, Scope, Stream, Unit};
use crate::text::human;

const WINDOW: Duration = Duration::from_secs(60);
const SIZE_TTL: Duration = Duration::from_secs(300);
/// How many events are sampled until their size is known.
const FIRST_SAMPLE: u64 = 2;
const MAX_SAMPLE: u64 = 20;
const SAMPLE_BYTES: f64 = 32_768.0;
const SAMPLES_PER_POLL: usize = 4;
const SAMPLED_BYTES_PER_SECOND: u64 = 64 << 10;
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(3);
const NEARLY_SPENT: f64 = 0.8;

struct UnitLimit {
    events: f64,
    bytes: f64,
    words: &'static str,
}

const INGRESS: UnitLimit =
    UnitLimit { events: 1000.0, bytes: 1e6, words: "1 MB/s or 1,000 events/s" };
const EGRESS: UnitLimit =
    UnitLimit { events: 4096.0, bytes: 2e6, words: "2 MB/s or 4,096 events/s" };

/// Positions by hub, consumer and partition. Without a consumer, it is the partition's end.
type Counters = HashMap<(Name, Option<Name>, PartitionId), u64>;

struct Sample {
    at: Timestamp,
    counters: Counters,
    /// Hubs with an end that is unknown.
    unmeasured: HashSet<Name>,
}

struct Rates {
    /// Events a second, by hub and by whether they are read.
    events: HashMap<(Name, bool), f64>,
    /// Hubs with an end that was unknown at either poll.
    unmeasured: HashSet<Name>,
}

pub struct Throughput {
    units: Option<u64>,
    /// Premium and Dedicated are not sold in throughput units.
    has_units: bool,
    samples: Mutex<VecDeque<Sample>>,
    event_sizes: Mutex<HashMap<Name, (Instant, Option<f64>)>>,
    budget: Mutex<ByteBudget>,
}

#[derive(Clone, Copy)]
struct Load {
    events: f64,
    /// Bytes a second, estimated from the size of a few recent events.
    bytes: Option<f64>,
    /// False where the end of a partition was unknown, so that it is a lower bound.
    is_whole: bool,
}

impl Throughput {
    pub fn new(settings: &EventHubsConfig) -> Self {
        Self {
            units: settings.throughput_units,
            has_units: matches!(settings.tier, None | Some(Tier::Standard)),
            samples: Mutex::default(),
            event_sizes: Mutex::default(),
            budget: Mutex::new(ByteBudget::new(SAMPLED_BYTES_PER_SECOND, Instant::now())),
        }
    }

    /// `poll` has every hub. Egress is known only if it also `has_all_consumers`.
    pub async fn annotate(
        &self,
        read: &dyn Read,
        poll: &mut Poll,
        scope: &Scope,
        has_all_consumers: bool,
        deadline: Instant,
    ) {
        let Some(rates) = self.rates(poll) else { return };
        let events = |hub: &Name, is_read: bool| rates.events.get(&(hub.clone(), is_read)).copied();
        let busy = poll.streams.iter().filter(|hub| {
            [false, true].into_iter().any(|is_read| events(&hub.name, is_read) > Some(0.0))
        });
        let mut due: Vec<_> = busy.filter(|hub| self.is_due(&hub.name)).collect();
        // The hub that was asked about comes first, and then those with the most writes.
        due.sort_by_key(|hub| {
            let writes = events(&hub.name, false).unwrap_or_default();
            Reverse((scope.stream.as_ref() == Some(&hub.name), writes as u64))
        });
        let has_room = self.budget.lock().has_room(Instant::now());
        due.truncate(if has_room { SAMPLES_PER_POLL } else { 0 });
        let deadline = deadline.min(Instant::now() + SAMPLE_TIMEOUT);
        let samples = due.into_iter().map(|hub| self.sample_event_size(read, hub, deadline));
        join_all(samples.collect::<Vec<_>>()).await;

        let sizes = self.event_sizes.lock();
        let load = |hub: &Name, is_read| {
            let events = events(hub, is_read).unwrap_or_default();
            let size = sizes.get(hub).and_then(|(_, size)| *size);
            let bytes = if events == 0.0 { Some(0.0) } else { size.map(|size| size * events) };
            Load { events, bytes, is_whole: !rates.unmeasured.contains(hub) }
        };
        let egress = has_all_consumers.then_some(("egress", true, &EGRESS));
        for (title, is_read, per_unit) in [("ingress", false, &INGRESS)].into_iter().chain(egress) {
            let loads: Vec<_> = poll.streams.iter().map(|hub| load(&hub.name, is_read)).collect();
            let total = Load {
                events: loads.iter().map(|load| load.events).sum(),
                bytes: loads.iter().map(|load| load.bytes).sum(),
                is_whole: rates.unmeasured.is_empty(),
            };
            let caveat = if is_read { ", by the consumers that weir sees" } else { "" };
            let of_namespace = self.describe(total, per_unit) + caveat;
            if self.units.is_some_and(|units| total.units(per_unit) >= NEARLY_SPENT * units as f64)
            {
                poll.notices.push(format!("the namespace's {title} is {of_namespace}"));
            }
            for (hub, load) in poll.streams.iter_mut().zip(loads) {
                let hub = Arc::make_mut(hub);
                let own = if load.is_whole || load.events > 0.0 {
                    self.describe(load, per_unit) + caveat
                } else {
                    "unknown: the end of a partition could not be read".to_owned()
                };
                if !is_read && load.events > 0.0 && self.has_units {
                    hub.note = Some(format!("writes take {}", load.share(per_unit)).into());
                }
                hub.settings.push((title.into(), own.into()));
                hub.settings
                    .push((format!("namespace {title}").into(), of_namespace.as_str().into()));
                if self.has_units {
                    hub.settings.push((format!("{title} of a unit").into(), per_unit.words.into()));
                }
            }
        }
    }

    fn describe(&self, load: Load, per_unit: &UnitLimit) -> String {
        let bound = if load.is_whole { "" } else { "at least " };
        let events = format!("{bound}{}", human::rate(load.events, Unit::Messages));
        let bytes = load
            .bytes
            .map_or("size unknown".to_owned(), |it| format!("{bound}~{:.2} MB/s", it / 1e6));
        if !self.has_units {
            return format!("{events}, {bytes}");
        }
        let bought = self.units.map(|units| format!(" of {units}")).unwrap_or_default();
        format!("{events}, {bytes}: {}{bought}", load.share(per_unit))
    }

    /// The rates over about the last minute. `None` at the first poll.
    fn rates(&self, poll: &Poll) -> Option<Rates> {
        let count = |position: &Reading<Position>| position.value()?.count();
        let lacks_an_end =
            |hub: &&Arc<Stream>| hub.partitions.iter().any(|it| it.end.value().is_none());
        let unmeasured = poll.streams.iter().filter(lacks_an_end).map(|hub| hub.name.clone());
        let unmeasured = HashSet::from_iter(unmeasured);
        let mut now = Counters::new();
        for hub in &poll.streams {
            for partition in &hub.partitions {
                let key = (hub.name.clone(), None, partition.id.clone());
                now.extend(count(&partition.end).map(|end| (key, end)));
            }
        }
        for row in &poll.consumers {
            let Some(hub) = &row.stream else { continue };
            for backlog in &row.partitions {
                let key = (hub.clone(), Some(row.name.clone()), backlog.partition.clone());
                now.extend(count(backlog.position()).map(|at| (key, at)));
            }
        }
        let mut samples = self.samples.lock();
        let since = |at: Timestamp| poll.at.duration_since(at).as_secs_f64();
        while samples.get(1).is_some_and(|it| since(it.at) >= WINDOW.as_secs_f64()) {
            samples.pop_front();
        }
        let rates = samples.front().filter(|it| since(it.at) > 0.0).map(|then| {
            let mut events = HashMap::new();
            for (key, count) in &now {
                let moved = then.counters.get(key).map_or(0, |then| count.saturating_sub(*then));
                *events.entry((key.0.clone(), key.1.is_some())).or_default() +=
                    moved as f64 / since(then.at);
            }
            Rates { events, unmeasured: &unmeasured | &then.unmeasured }
        });
        if samples.back().is_none_or(|it| since(it.at) >= WINDOW.as_secs_f64() / 6.0) {
            samples.push_back(Sample { at: poll.at, counters: now, unmeasured });
        }
        rates
    }

    fn is_due(&self, hub: &Name) -> bool {
        self.event_sizes.lock().get(hub).is_none_or(|(at, _)| at.elapsed() >= SIZE_TTL)
    }

    /// Offsets count no bytes, so a hub's newest events are read now and then.
    async fn sample_event_size(&self, read: &dyn Read, hub: &Stream, deadline: Instant) {
        let size = self.event_sizes.lock().get(&hub.name).and_then(|(_, size)| *size);
        let fitting = |size: f64| ((SAMPLE_BYTES / size) as u64).clamp(1, MAX_SAMPLE);
        let sampling = newest(read, hub, size.map_or(FIRST_SAMPLE, fitting));
        let sample = tokio::time::timeout_at(deadline.into(), sampling).await.ok().flatten();
        let records = sample.unwrap_or_default();
        let bytes: usize = records.iter().map(stored_bytes).sum();
        self.budget.lock().spend((bytes as f64).max(SAMPLE_BYTES) as i64);
        let mean = (!records.is_empty()).then(|| bytes as f64 / records.len() as f64);
        self.event_sizes.lock().insert(hub.name.clone(), (Instant::now(), mean));
    }
}

impl Load {
    fn units(self, per_unit: &UnitLimit) -> f64 {
        (self.events / per_unit.events).max(self.bytes.unwrap_or_default() / per_unit.bytes)
    }

    fn share(self, per_unit: &UnitLimit) -> String {
        let bound = if self.is_whole && self.bytes.is_some() { "~" } else { "at least " };
        format!("{bound}{:.1} units", self.units(per_unit))
    }
}

async fn newest(read: &dyn Read, hub: &Stream, events: u64) -> Option<Vec<Record>> {
    let bounds =
        hub.partitions.iter().filter_map(|it| Some((&it.id, it.start.value()?, it.end.value()?)));
    let (id, start, end) =
        bounds.max_by_key(|(_, start, end)| Offsets::of(end).saturating_sub(Offsets::of(start)))?;
    // Many partitions at once make the fetch a small one.
    let options = ReadSettings::brief(Visibility::Everything, 128, SAMPLE_TIMEOUT);
    let from = Offsets::before(end, events, start);
    let mut reader = read.open(&hub.name, options).ok()?.partition(id, &from, Some(end)).ok()?;
    reader.next().await.ok()
}

fn stored_bytes(record: &Record) -> usize {
    let headers =
        record.headers.iter().flat_map(|header| header.value.iter().chain([&header.name]));
    headers.chain(&record.key).chain(&record.value).map(|bytes| bytes.len()).sum()
}
