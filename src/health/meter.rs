//! Samples over the last minute, and the rate of a counter.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Name, Reading};

pub const WINDOW: Duration = Duration::from_secs(60);

static NEEDS_TWO_SAMPLES: LazyLock<Name> = LazyLock::new(|| "a rate needs a second sample".into());

/// Keeps a sample about every `SPACING_SECONDS`, always the latest, and one from before the window.
pub struct Samples<T, const SPACING_SECONDS: u64> {
    /// Times are milliseconds, which take half the room of timestamps over many partitions.
    samples: VecDeque<(i64, T)>,
}

impl<T, const SPACING_SECONDS: u64> Default for Samples<T, SPACING_SECONDS> {
    fn default() -> Self {
        Self { samples: VecDeque::new() }
    }
}

impl<T, const SPACING_SECONDS: u64> Samples<T, SPACING_SECONDS> {
    /// A clock that goes back starts over.
    pub fn push(&mut self, at: Timestamp, value: T) {
        let at = at.as_millisecond();
        if self.samples.back().is_some_and(|(last, _)| at < *last) {
            self.clear();
        }
        let mut newest = self.samples.iter().rev();
        if let (Some((last, _)), Some((before, _))) = (newest.next(), newest.next())
            && last - before < SPACING_SECONDS as i64 * 1000
        {
            self.samples.pop_back();
        }
        self.samples.push_back((at, value));
        let window_start = at - WINDOW.as_millis() as i64;
        while self.samples.get(1).is_some_and(|(second, _)| *second <= window_start) {
            self.samples.pop_front();
        }
    }

    pub fn clear(&mut self) {
        self.samples.clear();
    }

    /// The oldest and the latest value, and the time between them, which is not zero.
    pub fn span(&self) -> Option<(&T, &T, Duration)> {
        let ((from, first), (to, last)) = (self.samples.front()?, self.samples.back()?);
        (to > from).then(|| (first, last, Duration::from_millis(to.abs_diff(*from))))
    }

    pub fn latest(&self) -> Option<(Timestamp, &T)> {
        let (at, value) = self.samples.back()?;
        Some((Timestamp::from_millisecond(*at).ok()?, value))
    }

    pub fn latest_mut(&mut self) -> Option<(Timestamp, &mut T)> {
        let (at, value) = self.samples.back_mut()?;
        Some((Timestamp::from_millisecond(*at).ok()?, value))
    }
}

#[derive(Default)]
pub struct Meter(Samples<u64, 3>);

impl Meter {
    /// A counter that goes back starts over.
    pub fn record(&mut self, at: Timestamp, count: u64) {
        if self.0.latest().is_some_and(|(_, last)| count < *last) {
            self.0.clear();
        }
        self.0.push(at, count);
    }

    pub fn rate(&self) -> Reading<f64> {
        match self.0.span() {
            Some((first, last, span)) => Reading::exact((last - first) as f64 / span.as_secs_f64()),
            None => Reading::Unknown(NEEDS_TWO_SAMPLES.clone()),
        }
    }

    /// When the counter was last seen at or below `count`.
    pub fn last_at_most(&self, count: u64) -> Option<Timestamp> {
        let (at, _) = self.0.samples.iter().rev().find(|(_, seen)| *seen <= count)?;
        Timestamp::from_millisecond(*at).ok()
    }
}
