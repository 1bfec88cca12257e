//! The pauses between the attempts at a call that fails.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Each pause is twice the last, from `first` up to `longest`. Up to as much again is added at
/// random, so that several clients do not come back together.
pub struct Backoff {
    settings: ExponentialBuilder,
    pauses: ExponentialBackoff,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let settings = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(longest)
            .without_max_times()
            .with_jitter();
        Self { settings, pauses: settings.build() }
    }

    pub fn next_pause(&mut self) -> Duration {
        self.pauses.next().unwrap_or_default()
    }

    /// Starts again from the first pause, after a call has worked.
    pub fn reset(&mut self) {
        self.pauses = self.settings.build();
    }
}
