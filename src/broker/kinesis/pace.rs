//! Keeps weir's reads of a shard to its share of the five a second that production needs too.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::config::Aws;

/// What a shard gives to all its readers together.
const SHARD_BYTES_PER_SECOND: f64 = (2 << 20) as f64;
/// How many records a read asks for until the size of the shard's records is known.
const FIRST_LIMIT: usize = 2;
/// A few records say little of the next, so a read asks for at most this many times the last one's.
const GROWTH: usize = 16;
const LARGEST_LIMIT: usize = 10_000;
/// What one turn at a shard is worth.
pub const PAGE_BYTES: usize = 400 << 10;
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

type Shared = Arc<tokio::sync::Mutex<State>>;

/// For the whole process, since the console watches and reads through separate connections.
static SHARDS: LazyLock<Mutex<HashMap<String, Shared>>> = LazyLock::new(Mutex::default);

struct State {
    next_read: Instant,
    backoff: Duration,
    /// How many records are likely to fit in a page.
    limit: usize,
}

/// The right to read one shard once. Nobody else reads it while this lives.
pub struct Turn {
    state: OwnedMutexGuard<State>,
    interval: Duration,
}

impl Turn {
    pub async fn take(shard: &str, reads_per_second: u32) -> Self {
        let state = state_of(shard).lock_owned().await;
        tokio::time::sleep_until(state.next_read.into()).await;
        Self { state, interval: Duration::from_secs(1) / reads_per_second }
    }

    /// How many records to ask for.
    pub fn limit(&self) -> usize {
        self.state.limit
    }

    /// A large answer uses up the turns that follow.
    pub fn answered(mut self, records: usize, bytes: usize) {
        if let Some(fitting) = (PAGE_BYTES * records).checked_div(bytes) {
            let proven = self.state.limit.max(records * GROWTH);
            self.state.limit = fitting.min(proven).clamp(1, LARGEST_LIMIT);
        }
        let bytes_a_turn = SHARD_BYTES_PER_SECOND / f64::from(Aws::MOST_SHARD_READS);
        self.state.backoff = Duration::ZERO;
        self.interval = self.interval.mul_f64((bytes as f64 / bytes_a_turn).max(1.0));
    }

    pub fn refused(mut self) {
        self.state.backoff =
            (self.state.backoff * 2).clamp(Duration::from_secs(1), LONGEST_BACKOFF);
        self.interval = self.state.backoff.mul_f64(1.5 + fastrand::f64() / 2.0);
    }
}

/// Also when the read was cancelled, since it may have been sent.
impl Drop for Turn {
    fn drop(&mut self) {
        self.state.next_read = Instant::now() + self.interval;
    }
}

fn state_of(shard: &str) -> Shared {
    let mut shards = SHARDS.lock();
    if shards.len() == shards.capacity() {
        let is_idle = |state: &State| state.next_read.elapsed() > FORGOTTEN_AFTER;
        shards.retain(|_, state| {
            Arc::strong_count(state) > 1 || !state.try_lock().is_ok_and(|state| is_idle(&state))
        });
    }
    let fresh = || {
        Arc::new(
            State { next_read: Instant::now(), backoff: Duration::ZERO, limit: FIRST_LIMIT }.into(),
        )
    };
    shards.entry(shard.to_owned()).or_insert_with(fresh).clone()
}
