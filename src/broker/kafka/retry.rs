//! Measures again while a leader or a coordinator moves, as in a rolling restart.

use std::time::{Duration, Instant};

use super::gaps::Gaps;
use crate::model::Failure;
use crate::net::Backoff;

/// A move takes a fraction of a second. What lasts longer is reported.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// Repeats `attempt`, which starts from new metadata, while it has a gap that a move explains.
pub async fn until_settled<T, F: Future<Output = Result<T, Failure>>>(
    deadline: Instant,
    attempt: impl Fn() -> F,
    gaps: fn(&T) -> &Gaps,
) -> Result<T, Failure> {
    let started = Instant::now();
    let mut latest = attempt().await?;
    // An attempt that is short of time would have more gaps than the one that it replaces.
    let needed = 4 * started.elapsed();
    let wait_until = Instant::now() + LONGEST_WAIT;
    let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_WAIT / 4);
    while gaps(&latest).has_transient() {
        let next = Instant::now() + backoff.next_pause();
        if next > wait_until || next + needed > deadline {
            break;
        }
        tracing::debug!("a leader or a coordinator has moved, so Kafka is asked again");
        tokio::time::sleep_until(next.into()).await;
        latest = attempt().await?;
    }
    Ok(latest)
}
