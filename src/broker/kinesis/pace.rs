//! Keeps weir's reads of a shard to its share of the five a second that production needs too. A read
//! is charged afterwards, by the size of its answer, which `net::Pacer` cannot do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{MutexGuard, OwnedMutexGuard};

use super::config::KinesisConfig;
use crate::net::Backoff;

/// What a shard gives to all its readers together.
const SHARD_BYTES_PER_SECOND: f64 = (2 << 20) as f64;
/// How many records a read asks for until the size of the shard's records is known.
const FIRST_LIMIT: usize = 2;
/// A few records say little of the next, so a read asks for at most this many times the last one's.
const GROWTH: usize = 16;
const LARGEST_LIMIT: usize = 10_000;
/// The size of page that one permit pays for.
pub const PAGE_BYTES: usize = 400 << 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(1500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

type SharedAllowance = Arc<tokio::sync::Mutex<Allowance>>;

/// The read allowance of each shard. All watching and reading on one connection share it.
pub struct ShardLimits {
    shards: Mutex<HashMap<String, SharedAllowance>>,
    interval: Duration,
}

impl ShardLimits {
    pub fn new(reads_per_second: u32) -> Self {
        Self { shards: Mutex::default(), interval: Duration::from_secs(1) / reads_per_second }
    }

    pub async fn acquire(&self, shard: &str) -> RatePermit {
        let allowance = self.allowance_of(shard).lock_owned().await;
        tokio::time::sleep_until(allowance.next_read.into()).await;
        RatePermit { allowance, interval: self.interval }
    }

    fn allowance_of(&self, shard: &str) -> SharedAllowance {
        let mut shards = self.shards.lock();
        if shards.len() == shards.capacity() {
            let is_idle = |it: MutexGuard<Allowance>| it.next_read.elapsed() > FORGOTTEN_AFTER;
            shards.retain(|_, it| Arc::strong_count(it) > 1 || !it.try_lock().is_ok_and(is_idle));
        }
        shards.entry(shard.to_owned()).or_default().clone()
    }
}

struct Allowance {
    next_read: Instant,
    backoff: Backoff,
    /// How many records are likely to fit in a page.
    limit: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        let backoff = Backoff::new(FIRST_BACKOFF, LONGEST_BACKOFF);
        Self { next_read: Instant::now(), backoff, limit: FIRST_LIMIT }
    }
}

/// The right to read one shard once. Nobody else reads it while this lives.
pub struct RatePermit {
    allowance: OwnedMutexGuard<Allowance>,
    interval: Duration,
}

impl RatePermit {
    /// How many records to ask for.
    pub fn limit(&self) -> usize {
        self.allowance.limit
    }

    /// A large answer delays the next permit.
    pub fn charge(mut self, records: usize, bytes: usize) {
        if let Some(fitting) = (PAGE_BYTES * records).checked_div(bytes) {
            let proven = self.allowance.limit.max(records * GROWTH);
            self.allowance.limit = fitting.min(proven).clamp(1, LARGEST_LIMIT);
        }
        let bytes_per_read = SHARD_BYTES_PER_SECOND / f64::from(KinesisConfig::MAX_SHARD_READS);
        self.allowance.backoff.reset();
        self.interval = self.interval.mul_f64((bytes as f64 / bytes_per_read).max(1.0));
    }

    pub fn back_off(mut self) {
        self.interval = self.allowance.backoff.next_pause();
    }
}

/// The shard is charged even if the read was cancelled, since it may have been sent.
impl Drop for RatePermit {
    fn drop(&mut self) {
        self.allowance.next_read = Instant::now() + self.interval;
    }
}
