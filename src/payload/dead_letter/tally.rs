//! Counts dead letters by cause, in memory that does not grow with their number.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::{CauseId, DeadLetter, cause};
use crate::model::{PartitionId, Position, Record};

const MAX_CAUSES: usize = 1000;
const MAX_ORIGINS: usize = 8;
const MAX_BUCKETS: usize = 512;
const MAX_EXAMPLE_CHARACTERS: usize = 1000;
const HISTOGRAM_BARS: usize = 24;

/// The causes found so far, the most frequent first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Causes {
    pub causes: Vec<Cause>,
    pub total: u64,
    /// Records whose causes came after the most that are kept apart.
    pub ungrouped: u64,
    /// The times of the first and last record, which every histogram runs between.
    pub period: Option<(Timestamp, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub id: CauseId,
    /// Both this and `pattern` are `None` for records that say nothing of their failure.
    pub error: Option<String>,
    /// The message, with `*` for its ids and numbers.
    pub pattern: Option<String>,
    /// The error and the pattern in one line, or that there is neither.
    pub summary: String,
    pub count: u64,
    pub first_seen: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    /// Counts in equal parts of the period.
    pub histogram: [u64; HISTOGRAM_BARS],
    /// The first few streams that its records came from.
    pub origins: BTreeSet<String>,
    /// Where one of its records is in the queue, and that record's message.
    pub example: (PartitionId, Position),
    pub example_message: Option<String>,
}

#[derive(Default)]
pub struct Tally {
    causes: HashMap<CauseId, (Cause, Timeline)>,
    total: u64,
    ungrouped: u64,
}

impl Tally {
    pub fn add(&mut self, record: &Record, letter: Option<&DeadLetter>) {
        self.total += 1;
        let id = CauseId::of(letter);
        if self.causes.len() >= MAX_CAUSES && !self.causes.contains_key(&id) {
            self.ungrouped += 1;
            return;
        }
        let start = || (Cause::first(id, record, letter), Timeline::default());
        let (cause, timeline) = self.causes.entry(id).or_insert_with(start);
        cause.count += 1;
        if let Some(time) = record.time {
            cause.first_seen = Some(cause.first_seen.map_or(time, |first| first.min(time)));
            cause.last_seen = cause.last_seen.max(Some(time));
            timeline.add(time.as_millisecond());
        }
        if let Some(origin) = letter.and_then(|letter| letter.stream.as_deref())
            && cause.origins.len() < MAX_ORIGINS
            && !cause.origins.contains(origin)
        {
            cause.origins.insert(shortened(origin));
        }
    }

    pub fn causes(&self) -> Causes {
        let all = || self.causes.values().map(|(cause, _)| cause);
        let first = all().filter_map(|cause| cause.first_seen).min();
        let period = first.zip(all().filter_map(|cause| cause.last_seen).max());
        let drawn = self.causes.values().map(|(cause, timeline)| Cause {
            histogram: period.map(|period| timeline.histogram(period)).unwrap_or_default(),
            ..cause.clone()
        });
        let mut causes: Vec<_> = drawn.collect();
        causes.sort_by_key(|cause| (std::cmp::Reverse(cause.count), cause.id));
        Causes { causes, total: self.total, ungrouped: self.ungrouped, period }
    }
}

impl Cause {
    fn first(id: CauseId, record: &Record, letter: Option<&DeadLetter>) -> Self {
        let message = letter.and_then(|letter| letter.message.as_deref());
        let error = letter.and_then(DeadLetter::kind);
        let pattern = message.map(cause::pattern);
        let summary = match (&error, &pattern) {
            (Some(error), Some(pattern)) => format!("{error}: {pattern}"),
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (None, None) => "no header says why".to_owned(),
        };
        Self {
            id,
            error,
            pattern,
            summary,
            count: 0,
            first_seen: None,
            last_seen: None,
            histogram: Default::default(),
            origins: BTreeSet::new(),
            example: (record.partition.clone(), record.position.clone()),
            example_message: message.map(shortened),
        }
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_EXAMPLE_CHARACTERS).collect()
}

/// Counts in buckets of `2^shift` milliseconds, which widen as they grow in number.
#[derive(Default)]
struct Timeline {
    shift: u32,
    buckets: BTreeMap<i64, u64>,
}

impl Timeline {
    fn add(&mut self, millisecond: i64) {
        *self.buckets.entry(millisecond >> self.shift).or_default() += 1;
        while self.buckets.len() > MAX_BUCKETS {
            self.shift += 1;
            for (bucket, count) in std::mem::take(&mut self.buckets) {
                *self.buckets.entry(bucket >> 1).or_default() += count;
            }
        }
    }

    fn histogram(&self, (first, last): (Timestamp, Timestamp)) -> [u64; HISTOGRAM_BARS] {
        let start = first.as_millisecond();
        let length = last.as_millisecond() - start + 1;
        let mut bars = [0; HISTOGRAM_BARS];
        for (bucket, count) in &self.buckets {
            let middle = (bucket << self.shift) + (1 << self.shift) / 2;
            let bar = (middle - start).clamp(0, length - 1) * HISTOGRAM_BARS as i64 / length;
            bars[bar as usize] += count;
        }
        bars
    }
}
