//! Calls that a poll can do without. One that times out is paused, so that it does not slow every
//! poll.

use std::time::Instant;

use super::cache::TtlCache;
use crate::model::{Failure, FailureKind};

const PAUSE_SECONDS: u64 = 30;

/// The kinds of call that are paused, each with the failure that paused it.
pub struct OptionalCalls(TtlCache<&'static str, Failure>);

impl Default for OptionalCalls {
    fn default() -> Self {
        Self(TtlCache::for_seconds(PAUSE_SECONDS))
    }
}

impl OptionalCalls {
    /// Makes the call, unless `kind` is paused. `ask` is given half of the time that is left.
    pub async fn call<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        kind: &'static str,
        deadline: Instant,
        ask: impl FnOnce(Instant) -> F,
    ) -> Result<T, Failure> {
        self.check(kind)?;
        let deadline = partway_to(deadline, 2);
        ask(deadline).await.inspect_err(|failure| self.pause_if_timed_out(kind, failure, deadline))
    }

    /// Fails while `kind` is paused.
    pub fn check(&self, kind: &'static str) -> Result<(), Failure> {
        self.0.recall(&kind).and_then(Result::ok).map_or(Ok(()), Err)
    }

    pub fn pause_if_timed_out(&self, kind: &'static str, failure: &Failure, deadline: Instant) {
        if failure.kind == FailureKind::Unreachable && Instant::now() >= deadline {
            tracing::debug!(kind, "pausing an optional call that timed out");
            self.0.keep(kind, Ok(failure.clone()));
        }
    }
}

/// The moment at which one part in `parts` of the time until `deadline` has passed.
pub fn partway_to(deadline: Instant, parts: u32) -> Instant {
    Instant::now() + deadline.saturating_duration_since(Instant::now()) / parts
}
