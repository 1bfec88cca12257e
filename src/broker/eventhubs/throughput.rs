//! Measures what flows in and out, and sets it beside what a throughput unit allows.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::broker::{ByteBudget, Manner, Offsets, Read, Visibility};
use crate::config::{Azure, Tier};
use crate::model::{Name, PartitionId, Position, Reading, Record, Scope, Stream, Survey, Unit};
use crate::text::human;

const WINDOW: Duration = Duration::from_secs(60);
const SIZE_KEPT: Duration = Duration::from_secs(300);
/// How many events are sampled until their size is known.
const FIRST_SAMPLE: u64 = 2;
const LARGEST_SAMPLE: u64 = 20;
const SAMPLE_BYTES: f64 = 32_768.0;
const SAMPLES_A_ROUND: usize = 4;
const SAMPLED_BYTES_PER_SECOND: u64 = 64 << 10;
const SAMPLE_PATIENCE: Duration = Duration::from_secs(3);
const NEARLY_SPENT: f64 = 0.8;

struct Allowance {
    events: f64,
    bytes: f64,
    words: &'static str,
}

const INGRESS: Allowance =
    Allowance { events: 1000.0, bytes: 1e6, words: "1 MB/s or 1,000 events/s" };
const EGRESS: Allowance =
    Allowance { events: 4096.0, bytes: 2e6, words: "2 MB/s or 4,096 events/s" };

/// By hub, consumer and partition. Without a consumer, it is the partition's end.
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
    /// Hubs with an end that was unknown at either look.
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
struct Flow {
    events: f64,
    /// From the size of a few recent events.
    bytes: Option<f64>,
    /// False where the end of a partition was unknown, so that it is a lower bound.
    is_whole: bool,
}

impl Throughput {
    pub fn new(settings: &Azure) -> Self {
        Self {
            units: settings.throughput_units,
            has_units: matches!(settings.tier, None | Some(Tier::Standard)),
            samples: Mutex::default(),
            event_sizes: Mutex::default(),
            budget: Mutex::new(ByteBudget::new(SAMPLED_BYTES_PER_SECOND, Instant::now())),
        }
    }

    /// `survey` has every hub. Egress is known only if it also `has_all_consumers`.
    pub async fn annotate(
        &self,
        read: &dyn Read,
        survey: &mut Survey,
        scope: &Scope,
        has_all_consumers: bool,
        deadline: Instant,
    ) {
        let Some(rates) = self.rates(survey) else { return };
        let events = |hub: &Name, is_read: bool| rates.events.get(&(hub.clone(), is_read)).copied();
        let busy = survey.streams.iter().filter(|hub| {
            [false, true].into_iter().any(|is_read| events(&hub.name, is_read) > Some(0.0))
        });
        let mut due: Vec<_> = busy.filter(|hub| self.is_due(&hub.name)).collect();
        // The hub that was asked about comes first, and then those with the most writes.
        due.sort_by_key(|hub| {
            let writes = events(&hub.name, false).unwrap_or_default();
            Reverse((scope.stream.as_ref() == Some(&hub.name), writes as u64))
        });
        let has_room = self.budget.lock().has_room(Instant::now());
        due.truncate(if has_room { SAMPLES_A_ROUND } else { 0 });
        let deadline = deadline.min(Instant::now() + SAMPLE_PATIENCE);
        join_all(due.into_iter().map(|hub| self.weigh(read, hub, deadline)).collect::<Vec<_>>())
            .await;

        let sizes = self.event_sizes.lock();
        let flow = |hub: &Name, is_read| {
            let events = events(hub, is_read).unwrap_or_default();
            let size = sizes.get(hub).and_then(|(_, size)| *size);
            let bytes = if events == 0.0 { Some(0.0) } else { size.map(|size| size * events) };
            Flow { events, bytes, is_whole: !rates.unmeasured.contains(hub) }
        };
        let directions = [("ingress", false, &INGRESS), ("egress", true, &EGRESS)];
        for (title, is_read, allowance) in
            directions.into_iter().take(1 + usize::from(has_all_consumers))
        {
            let flows: Vec<_> = survey.streams.iter().map(|hub| flow(&hub.name, is_read)).collect();
            let total = Flow {
                events: flows.iter().map(|flow| flow.events).sum(),
                bytes: flows.iter().map(|flow| flow.bytes).sum(),
                is_whole: rates.unmeasured.is_empty(),
            };
            let caveat = if is_read { ", by the consumers that weir sees" } else { "" };
            let of_namespace = self.describe(total, allowance) + caveat;
            if self.units.is_some_and(|units| total.units(allowance) >= NEARLY_SPENT * units as f64)
            {
                survey.notices.push(format!("the namespace's {title} is {of_namespace}"));
            }
            for (hub, flow) in survey.streams.iter_mut().zip(flows) {
                let hub = Arc::make_mut(hub);
                let own = if flow.is_whole || flow.events > 0.0 {
                    self.describe(flow, allowance) + caveat
                } else {
                    "unknown: the end of a partition could not be read".to_owned()
                };
                if !is_read && flow.events > 0.0 && self.has_units {
                    hub.note = Some(format!("writes take {}", flow.share(allowance)).into());
                }
                let limit = self
                    .has_units
                    .then(|| (format!("{title} of a unit"), allowance.words.to_owned()));
                let lines =
                    [(title.to_owned(), own), (format!("namespace {title}"), of_namespace.clone())];
                hub.settings
                    .extend(lines.into_iter().chain(limit).map(|(a, b)| (a.into(), b.into())));
            }
        }
    }

    fn describe(&self, flow: Flow, allowance: &Allowance) -> String {
        let bound = if flow.is_whole { "" } else { "at least " };
        let events = format!("{bound}{}", human::rate(flow.events, Unit::Messages));
        let bytes = flow
            .bytes
            .map_or("size unknown".to_owned(), |it| format!("{bound}~{:.2} MB/s", it / 1e6));
        match (self.has_units, self.units) {
            (false, _) => format!("{events}, {bytes}"),
            (_, Some(units)) => format!("{events}, {bytes}: {} of {units}", flow.share(allowance)),
            (_, None) => format!("{events}, {bytes}: {}", flow.share(allowance)),
        }
    }

    /// `None` at the first look.
    fn rates(&self, survey: &Survey) -> Option<Rates> {
        let count = |position: &Reading<Position>| position.value()?.count();
        let lacks_an_end =
            |hub: &&Arc<Stream>| hub.partitions.iter().any(|it| it.end.value().is_none());
        let unmeasured = HashSet::from_iter(
            survey.streams.iter().filter(lacks_an_end).map(|hub| hub.name.clone()),
        );
        let mut now = Counters::new();
        for hub in &survey.streams {
            let ends = hub.partitions.iter().filter_map(|it| Some((&it.id, count(&it.end)?)));
            now.extend(ends.map(|(id, end)| ((hub.name.clone(), None, id.clone()), end)));
        }
        for (row, hub) in
            survey.consumers.iter().filter_map(|row| Some((row, row.stream.as_ref()?)))
        {
            let positions =
                row.partitions.iter().filter_map(|it| Some((&it.partition, count(&it.position)?)));
            now.extend(
                positions.map(|(id, at)| ((hub.clone(), Some(row.name.clone()), id.clone()), at)),
            );
        }
        let mut samples = self.samples.lock();
        let since = |at: Timestamp| survey.at.duration_since(at).as_secs_f64();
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
            samples.push_back(Sample { at: survey.at, counters: now, unmeasured });
        }
        rates
    }

    fn is_due(&self, hub: &Name) -> bool {
        self.event_sizes.lock().get(hub).is_none_or(|(at, _)| at.elapsed() >= SIZE_KEPT)
    }

    /// Offsets count no bytes, so a hub's newest events are read now and then.
    async fn weigh(&self, read: &dyn Read, hub: &Stream, deadline: Instant) {
        let size = self.event_sizes.lock().get(&hub.name).and_then(|(_, size)| *size);
        let fitting = |size: f64| ((SAMPLE_BYTES / size) as u64).clamp(1, LARGEST_SAMPLE);
        let sampling = newest(read, hub, size.map_or(FIRST_SAMPLE, fitting));
        let sample = tokio::time::timeout_at(deadline.into(), sampling).await.ok().flatten();
        let records = sample.unwrap_or_default();
        let bytes: usize = records.iter().map(stored_bytes).sum();
        self.budget.lock().spend((bytes as f64).max(SAMPLE_BYTES) as i64);
        let mean = (!records.is_empty()).then(|| bytes as f64 / records.len() as f64);
        self.event_sizes.lock().insert(hub.name.clone(), (Instant::now(), mean));
    }
}

impl Flow {
    fn units(self, allowance: &Allowance) -> f64 {
        (self.events / allowance.events).max(self.bytes.unwrap_or_default() / allowance.bytes)
    }

    fn share(self, allowance: &Allowance) -> String {
        let bound = if self.is_whole && self.bytes.is_some() { "~" } else { "at least " };
        format!("{bound}{:.1} units", self.units(allowance))
    }
}

async fn newest(read: &dyn Read, hub: &Stream, events: u64) -> Option<Vec<Record>> {
    let bounds =
        hub.partitions.iter().filter_map(|it| Some((&it.id, it.start.value()?, it.end.value()?)));
    let (id, start, end) =
        bounds.max_by_key(|(_, start, end)| Offsets::of(end).saturating_sub(Offsets::of(start)))?;
    // Many partitions at once make the fetch a small one.
    let manner = Manner::brief(Visibility::Everything, 128, SAMPLE_PATIENCE);
    let from = Offsets::before(end, events, start);
    let mut reader = read.open(&hub.name, manner).ok()?.partition(id, &from, Some(end)).ok()?;
    reader.next().await.ok()
}

fn stored_bytes(record: &Record) -> usize {
    let headers =
        record.headers.iter().flat_map(|header| header.value.iter().chain([&header.name]));
    headers.chain(&record.key).chain(&record.value).map(|bytes| bytes.len()).sum()
}
