//! Counts dead letters by cause, in memory that does not grow with their number.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::{CauseId, DeadLetter, cause};
use crate::model::{PartitionId, Position, Precision, Reading, Record};
use crate::text::human::{counted, format_reading, grouped};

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
    /// Records that are in no cause's count, since only the largest causes are kept.
    pub ungrouped: u64,
    /// The times of the first and last record, which every histogram runs between.
    pub period: Option<(Timestamp, Timestamp)>,
    /// Some dead letters have the time of the record that failed.
    pub has_original_times: bool,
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
    /// "At least" where its first records came while it was too rare to be kept. Its times, origins
    /// and histogram then leave those out too.
    pub precision: Precision,
    pub first_seen: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    /// Its records' counts in equal parts of the period.
    pub histogram: [u64; HISTOGRAM_BARS],
    /// The first few streams that its records came from.
    pub origins: BTreeSet<String>,
    /// Where one of its records is in the queue, and that record's message.
    pub example: (PartitionId, Position),
    pub example_message: Option<String>,
}

/// When it holds twice the causes that it shows, it drops the smaller half. A cause with more than
/// a thousandth of the records is among those shown, in whatever order they come.
#[derive(Default)]
pub struct Tally {
    causes: HashMap<CauseId, TrackedCause>,
    total: u64,
    period: Option<(Timestamp, Timestamp)>,
    has_original_times: bool,
    dropped: DroppedCauses,
}

struct TrackedCause {
    cause: Cause,
    times: TimeBuckets,
    /// The most records that it can have had before it was last dropped.
    uncounted: u64,
}

impl TrackedCause {
    /// A key that sorts the largest cause first, by the most records that it can have.
    fn rank(&self) -> (Reverse<u64>, CauseId) {
        (Reverse(self.cause.count + self.uncounted), self.cause.id)
    }
}

/// Remembers which causes were dropped, in a Bloom filter. To mistake one for dropped only turns
/// an exact count into "at least".
#[derive(Default)]
struct DroppedCauses {
    bits: Vec<u8>,
    /// No dropped cause had more records.
    largest: u64,
}

impl DroppedCauses {
    const BYTES: usize = 1 << 20;

    fn place(id: CauseId) -> (usize, u8) {
        ((id.0 >> 3) as usize % Self::BYTES, 1 << (id.0 & 7))
    }

    fn add(&mut self, entry: &TrackedCause) {
        let (byte, bit) = Self::place(entry.cause.id);
        self.bits.resize(Self::BYTES, 0);
        self.bits[byte] |= bit;
        self.largest = self.largest.max(entry.cause.count + entry.uncounted);
    }

    fn most_records_of(&self, id: CauseId) -> u64 {
        let (byte, bit) = Self::place(id);
        if self.bits.get(byte).is_some_and(|bits| bits & bit != 0) { self.largest } else { 0 }
    }
}

impl Tally {
    pub fn add(&mut self, record: &Record, letter: Option<&DeadLetter>) {
        self.total += 1;
        let id = CauseId::of(letter);
        if self.causes.len() >= 2 * MAX_CAUSES && !self.causes.contains_key(&id) {
            self.drop_smaller_half();
        }
        let TrackedCause { cause, times, .. } =
            self.causes.entry(id).or_insert_with(|| TrackedCause {
                cause: Cause::first(id, record, letter),
                times: TimeBuckets::default(),
                uncounted: self.dropped.most_records_of(id),
            });
        cause.count += 1;
        if let Some(time) = record.time {
            cause.first_seen = Some(cause.first_seen.map_or(time, |first| first.min(time)));
            cause.last_seen = cause.last_seen.max(Some(time));
            times.add(time.as_millisecond());
            let (first, last) = self.period.unwrap_or((time, time));
            self.period = Some((first.min(time), last.max(time)));
        }
        self.has_original_times |= letter.is_some_and(DeadLetter::has_original_time);
        if let Some(origin) = letter.and_then(|letter| letter.stream.as_deref())
            && cause.origins.len() < MAX_ORIGINS
            && !cause.origins.contains(origin)
        {
            cause.origins.insert(shortened(origin));
        }
    }

    pub fn causes(&self) -> Causes {
        let Self { total, period, has_original_times, .. } = *self;
        let drawn = self.ranked().into_iter().take(MAX_CAUSES).map(|entry| Cause {
            histogram: period.map(|period| entry.times.histogram(period)).unwrap_or_default(),
            precision: if entry.uncounted == 0 { Precision::Exact } else { Precision::AtLeast },
            ..entry.cause.clone()
        });
        let mut causes: Vec<_> = drawn.collect();
        causes.sort_by_key(|cause| (Reverse(cause.count), cause.id));
        let ungrouped = total - causes.iter().map(|cause| cause.count).sum::<u64>();
        Causes { causes, total, ungrouped, period, has_original_times }
    }

    fn ranked(&self) -> Vec<&TrackedCause> {
        let mut entries = Vec::from_iter(self.causes.values());
        entries.sort_unstable_by_key(|entry| entry.rank());
        entries
    }

    fn drop_smaller_half(&mut self) {
        let first_dropped = self.ranked()[MAX_CAUSES].rank();
        for (_, entry) in self.causes.extract_if(|_, entry| entry.rank() >= first_dropped) {
            self.dropped.add(&entry);
        }
    }
}

impl Causes {
    /// What a reader must know of the counts and times.
    pub fn notes(&self) -> Vec<String> {
        let rest = format!(
            "These are the {} largest causes. They exclude {}.",
            grouped(self.causes.len() as u64),
            counted(self.ungrouped, "record")
        );
        let times = "Times are those of the records that failed, not of the failures.";
        let notes = [(self.ungrouped > 0, rest), (self.has_original_times, times.to_owned())];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }
}

impl Cause {
    pub fn format_count(&self) -> String {
        format_reading(&Reading::Known(self.count, self.precision), |count| grouped(*count))
    }

    fn first(id: CauseId, record: &Record, letter: Option<&DeadLetter>) -> Self {
        let message = letter.and_then(|letter| letter.message.as_deref());
        let error = letter.and_then(DeadLetter::kind);
        let pattern = message.map(cause::pattern);
        let summary = match (&error, &pattern) {
            (Some(error), Some(pattern)) => format!("{error}: {pattern}"),
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (None, None) => "nothing says why".to_owned(),
        };
        Self {
            id,
            error,
            pattern,
            summary,
            count: 0,
            precision: Precision::Exact,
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
struct TimeBuckets {
    shift: u32,
    buckets: BTreeMap<i64, u64>,
}

impl TimeBuckets {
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
