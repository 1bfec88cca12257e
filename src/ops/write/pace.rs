//! The rate limit and the progress of a run that sends records, from a log or from a queue.

use std::time::{Duration, Instant};

use crate::broker::RunContext;
use crate::model::{ClusterRef, Control};
use crate::net::Pacer;

/// Records a second, so that a consumer whose bug is not fixed is not flooded.
pub const PRODUCTION_REDRIVE_RATE: u32 = 100;
/// Records a second, so that the target's brokers and consumers are not flooded.
pub const PRODUCTION_REPLAY_RATE: u32 = 1000;
/// Enough steps that the target sees no bursts.
const STEPS_PER_SECOND: u32 = 5;
const REPORT_EVERY: Duration = Duration::from_millis(100);

/// The user's rate, where zero is no limit, or else the default of production.
pub fn rate_limit(asked: Option<u32>, cluster: &ClusterRef, on_production: u32) -> Option<u32> {
    asked.or(cluster.production.then_some(on_production)).filter(|rate| *rate > 0)
}

pub struct Throttle {
    pacer: Option<Pacer>,
    /// The most records that go at once.
    pub step: usize,
}

impl Throttle {
    pub fn new(per_second: Option<u32>) -> Self {
        let step = per_second.map_or(u32::MAX, |rate| (rate / STEPS_PER_SECOND).max(1));
        Self { pacer: per_second.map(|rate| Pacer::new(rate, step)), step: step as usize }
    }

    /// Waits until `count` records may go, which is at most a step. Safe to cancel.
    pub async fn admit(&self, count: usize) {
        if let Some(pacer) = &self.pacer {
            pacer.wait_for(count as u32).await;
        }
    }
}

/// How far a run has got, counting earlier attempts too.
#[derive(Clone, Copy)]
pub struct Done {
    pub written: Option<u64>,
    pub fraction: Option<f64>,
}

/// Tells the front end how far a run has got, how fast it goes, and how long it will take.
pub struct Meter {
    /// What was done when this attempt began.
    first: Option<Done>,
    /// How long it has run, without pauses.
    active: Duration,
    /// When it last reported, and whether the run was paused then.
    last: Option<(Instant, bool)>,
}

impl Meter {
    pub fn new() -> Self {
        Self { first: None, active: Duration::ZERO, last: None }
    }

    pub fn is_due(&self, run: &RunContext) -> bool {
        let paused = run.control() == Control::Pause;
        self.last
            .is_none_or(|(at, was_paused)| was_paused != paused || at.elapsed() >= REPORT_EVERY)
    }

    pub fn report(&mut self, run: &RunContext, phase: &str, done: Done) {
        let paused = run.control() == Control::Pause;
        if let Some((at, false)) = self.last.replace((Instant::now(), paused)) {
            self.active += at.elapsed();
        }
        let (first, seconds) = (*self.first.get_or_insert(done), self.active.as_secs_f64());
        let is_measured = !paused && seconds >= 1.0;
        let written = done.written.zip(first.written).filter(|_| is_measured);
        let fractions =
            done.fraction.zip(first.fraction).filter(|(now, first)| is_measured && now > first);
        run.progress.send_modify(|progress| {
            progress.phase = if paused { "Paused." } else { phase }.to_owned();
            progress.written = done.written;
            progress.fraction = done.fraction;
            progress.paused = paused;
            progress.per_second = written.map(|(now, first)| (now - first) as f64 / seconds);
            progress.left = fractions.and_then(|(now, first)| {
                Duration::try_from_secs_f64(seconds * (1.0 - now) / (now - first)).ok()
            });
        });
    }
}
