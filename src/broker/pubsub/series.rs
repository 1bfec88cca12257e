//! Time series as Cloud Monitoring gives them, and the figures that weir makes of them. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

/// A region whose sample of this minute has not come yet still holds what it last held.
const CARRIED_MINUTES: i64 = 5;
const RATE_SPAN: Duration = Duration::from_secs(300);
/// Counts take up to this long to become visible.
const COUNT_DELAY: Duration = Duration::from_secs(240);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Page {
    time_series: Vec<Series>,
    pub next_page_token: String,
    pub execution_errors: Vec<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Series {
    metric: Labelled,
    resource: Labelled,
    points: Vec<Point>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Labelled {
    labels: Labels,
}

type Labels = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Point {
    interval: Interval,
    value: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interval {
    end_time: Timestamp,
}

/// 64-bit integers come as text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Value {
    int64_value: Option<String>,
    double_value: Option<f64>,
    distribution_value: Option<Distribution>,
}

#[derive(Deserialize)]
struct Distribution {
    count: Option<String>,
}

impl Value {
    fn number(&self) -> Option<f64> {
        let count = self.distribution_value.as_ref().map(|all| all.count.as_deref().unwrap_or("0"));
        let whole = self.int64_value.as_deref().or(count).and_then(|text| text.parse().ok());
        whole.or(self.double_value).filter(|number| *number >= 0.0)
    }
}

type Samples = BTreeMap<Timestamp, f64>;

/// One metric, by subscription or topic and then by its other labels, such as the region.
#[derive(Default)]
pub struct Table {
    by_resource: HashMap<String, BTreeMap<Labels, Samples>>,
    newest: Option<Timestamp>,
}

impl Table {
    /// A series may go on from the page before.
    pub fn add(&mut self, page: Page) {
        for Series { metric, mut resource, points } in page.time_series {
            // Pub/Sub itself acknowledges what a filter drops, which is no sign of a subscriber.
            if metric.labels.get("delivery_type").is_some_and(|kind| kind == "filter") {
                continue;
            }
            let id = resource.labels.remove("subscription_id");
            let Some(id) = id.or_else(|| resource.labels.remove("topic_id")) else { continue };
            let samples = self.by_resource.entry(id).or_default().entry(metric.labels).or_default();
            let sample = |point: &Point| Some((point.interval.end_time, point.value.number()?));
            samples.extend(points.iter().filter_map(sample));
            self.newest = self.newest.max(samples.keys().next_back().copied());
        }
    }

    fn series(&self, id: &str) -> impl Iterator<Item = &Samples> + Clone {
        self.by_resource.get(id).into_iter().flat_map(BTreeMap::values)
    }

    /// A value for each minute that has a sample, joined over the regions. Oldest first.
    pub fn gauge(&self, id: &str, join: fn(f64, f64) -> f64) -> Vec<(Timestamp, f64)> {
        let minutes: BTreeSet<_> = self.series(id).flat_map(Samples::keys).map(minute).collect();
        let at_minute = |now: i64| {
            let latest = self.series(id).filter_map(|samples| {
                let (at, value) = samples.iter().rfind(|(at, _)| minute(at) <= now)?;
                (now - minute(at) <= CARRIED_MINUTES).then_some((*at, *value))
            });
            latest.reduce(|a, b| (a.0.max(b.0), join(a.1, b.1)))
        };
        minutes.into_iter().filter_map(at_minute).collect()
    }

    /// The regions that the latest value of [`Self::gauge`] leaves out, each with what it last
    /// held, if that was anything. `past` reaches further back than this table.
    pub fn silent_regions<'a>(&'a self, id: &str, past: Option<&'a Self>) -> Vec<(&'a str, f64)> {
        let Some(regions) = self.by_resource.get(id) else { return vec![] };
        let newest = regions.values().flat_map(Samples::keys).map(minute).max().unwrap_or(0);
        let stopped = regions.iter().filter(|(_, samples)| {
            samples.keys().next_back().is_some_and(|at| newest - minute(at) > CARRIED_MINUTES)
        });
        let earlier = past.and_then(|past| past.by_resource.get(id)).into_iter().flatten();
        let vanished = earlier.filter(|(labels, _)| !regions.contains_key(*labels));
        let held = stopped.chain(vanished).filter_map(|(labels, samples)| {
            Some((labels.get("region")?.as_str(), *samples.values().next_back()?))
        });
        held.filter(|(_, held)| *held > 0.0).collect()
    }

    /// The rate over the last five minutes whose counts are in. A minute without events has no sample.
    pub fn per_second(&self, id: &str, now: Timestamp) -> f64 {
        let end = self.counted_until(now);
        let samples = self.series(id).flatten().filter(|(at, _)| **at > end - RATE_SPAN);
        samples.fold(0.0, |sum, (_, count)| sum + count) / RATE_SPAN.as_secs_f64()
    }

    /// The time up to which all counts are in.
    pub fn counted_until(&self, now: Timestamp) -> Timestamp {
        self.newest.unwrap_or(now).max(now - COUNT_DELAY)
    }

    /// The sum of the counts of each minute that has any, by the minute since 1970.
    pub fn amounts(&self, id: &str) -> BTreeMap<i64, f64> {
        let mut sums = BTreeMap::new();
        self.series(id)
            .flatten()
            .for_each(|(at, count)| *sums.entry(minute(at)).or_default() += count);
        sums
    }

    pub fn has(&self, id: &str) -> bool {
        self.by_resource.contains_key(id)
    }

    pub fn last_above_zero(&self, id: &str) -> Option<Timestamp> {
        self.series(id).flatten().filter(|(_, value)| **value > 0.0).map(|(at, _)| *at).max()
    }
}

fn minute(at: &Timestamp) -> i64 {
    at.as_second().div_euclid(60)
}

/// For how long the same message has been the oldest, going by ages that keep pace with the clock.
pub fn standstill(ages: &[(Timestamp, f64)]) -> Duration {
    const TOLERANCE_SECONDS: f64 = 10.0;
    let published = |(at, age): &(Timestamp, f64)| at.as_second() as f64 - age;
    let Some(last) = ages.last() else { return Duration::ZERO };
    let same = ages.iter().rev().take_while(|sample| {
        sample.1 > 0.0 && (published(sample) - published(last)).abs() <= TOLERANCE_SECONDS
    });
    same.last().map_or(Duration::ZERO, |(first, _)| last.0.duration_since(*first).unsigned_abs())
}
