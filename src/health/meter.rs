//! The rate of a counter over the last minute.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;

use super::elapsed;
use crate::model::{Name, Precision, Reading};

pub const WINDOW: Duration = Duration::from_secs(60);

static NEEDS_TWO_SAMPLES: LazyLock<Name> = LazyLock::new(|| "a rate needs a second sample".into());

/// Keeps a sample about every `SPACING_SECONDS`, and always the latest.
#[derive(Default)]
pub struct Meter<const SPACING_SECONDS: u64> {
    /// Milliseconds and counts, which take half the room of timestamps over many partitions.
    samples: VecDeque<(i64, u64)>,
}

impl<const SPACING_SECONDS: u64> Meter<SPACING_SECONDS> {
    /// A counter that goes back starts over.
    pub fn record(&mut self, at: Timestamp, count: u64) {
        let at = at.as_millisecond();
        if self.samples.back().is_some_and(|(last_at, last)| count < *last || at < *last_at) {
            self.samples.clear();
        }
        let mut newest = self.samples.iter().rev();
        if let (Some((last, _)), Some((before, _))) = (newest.next(), newest.next())
            && last - before < SPACING_SECONDS as i64 * 1000
        {
            self.samples.pop_back();
        }
        self.samples.push_back((at, count));
        while self
            .samples
            .get(1)
            .is_some_and(|(second, _)| at - second >= WINDOW.as_millis() as i64)
        {
            self.samples.pop_front();
        }
    }

    pub fn rate(&self) -> Reading<f64> {
        match (self.samples.front(), self.samples.back()) {
            (Some((from, first)), Some((to, last))) if to > from => Reading::Known(
                (last - first) as f64 * 1000.0 / (to - from) as f64,
                Precision::Exact,
            ),
            _ => Reading::Unknown(NEEDS_TWO_SAMPLES.clone()),
        }
    }

    /// How long ago the counter was last seen at or below `count`.
    pub fn since_at_most(&self, count: u64, now: Timestamp) -> Option<Duration> {
        let (at, _) = self.samples.iter().rev().find(|(_, seen)| *seen <= count)?;
        Some(elapsed(Timestamp::from_millisecond(*at).ok()?, now))
    }
}
