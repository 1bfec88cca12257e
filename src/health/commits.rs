//! What one partition's commits show.
//!
//! Between two commits a position is out of date, and the backlog only seems to grow. So rates and
//! trends are taken from the polls at which the position had just moved, or nothing was waiting.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;

use super::clock::elapsed;
use super::meter::Samples;
use crate::model::{Backlog, Name, Position, Precision, Reading};

/// A commit is timed by the poll that saw it, so a rate over fewer polls is only an estimate.
const POLLS_FOR_AN_EXACT_RATE: u32 = 8;

static NEEDS_TWO_COMMITS: LazyLock<Name> = LazyLock::new(|| "a rate needs two commits".into());

/// The figures at one commit. They are narrow, since a cluster has many partitions.
#[derive(Clone, Copy)]
pub struct Commit {
    position: Option<u64>,
    pub size: Option<f32>,
    pub age_seconds: Option<f32>,
}

impl Commit {
    pub fn new(position: u64, size: Option<f64>, age_seconds: Option<f64>) -> Self {
        let [size, age_seconds] = [size, age_seconds].map(|it| Some(it? as f32));
        Self { position: Some(position), size, age_seconds }
    }
}

/// How a backlog has changed from commit to commit, for each second.
pub struct Change {
    pub size: Option<f64>,
    pub age: Option<f64>,
    pub span: Duration,
}

#[derive(Default)]
pub struct Commits(Samples<Commit, 20>);

impl Commits {
    pub fn record(&mut self, backlog: &Backlog, at: Timestamp) {
        let position = backlog.position().value().and_then(Position::count);
        let size = backlog.size().get().filter(|_| !backlog.size().has_gap());
        self.0.push(at, Commit { position, size: size.map(|it| it as f32), age_seconds: None });
    }

    /// Starts from commits that came before weir looked, unless it has seen two of its own.
    pub fn recall(&mut self, past: Vec<(Timestamp, Commit)>) {
        if self.0.span().is_some() {
            return;
        }
        let seen = self.latest();
        self.0.clear();
        let is_earlier = |(at, commit): &(Timestamp, Commit)| {
            seen.is_none_or(|(seen_at, seen)| *at < seen_at && commit.position <= seen.position)
        };
        past.into_iter()
            .filter(is_earlier)
            .chain(seen)
            .for_each(|(at, commit)| self.0.push(at, commit));
    }

    /// An age is measured after the position, and may come several polls later.
    pub fn note_age(&mut self, age: Duration, now: Timestamp) {
        if let Some((at, commit)) = self.0.latest_mut() {
            commit.age_seconds = Some(age.saturating_sub(elapsed(at, now)).as_secs_f32());
        }
    }

    /// Forgets the commits, after the position has jumped over records that were not read.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn latest(&self) -> Option<(Timestamp, Commit)> {
        self.0.latest().map(|(at, commit)| (at, *commit))
    }

    pub fn rate(&self, between_polls: Duration) -> Reading<f64> {
        let rate = self.0.span().and_then(|(first, last, span)| {
            let read = last.position?.checked_sub(first.position?)?;
            let is_exact = read == 0 || span >= between_polls * POLLS_FOR_AN_EXACT_RATE;
            let precision = if is_exact { Precision::Exact } else { Precision::Approximate };
            Some(Reading::Known(read as f64 / span.as_secs_f64(), precision))
        });
        rate.unwrap_or_else(|| Reading::Unknown(NEEDS_TWO_COMMITS.clone()))
    }

    pub fn change(&self) -> Option<Change> {
        let (first, last, span) = self.0.span()?;
        let slope = |of: fn(&Commit) -> Option<f32>| {
            Some(f64::from(of(last)? - of(first)?) / span.as_secs_f64())
        };
        Some(Change { size: slope(|it| it.size), age: slope(|it| it.age_seconds), span })
    }
}
