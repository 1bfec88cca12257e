//! How much more a queue can take. One that drops its oldest messages when it is full confirms the
//! new ones all the same, so only measuring keeps a redrive from pushing live messages out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::api::Api;
use super::queue::Queue;
use crate::model::Failure;

/// The management API's figures change every five seconds.
const ASK_EVERY: Duration = Duration::from_secs(1);

/// The part of a limit that a redrive may fill. Other publishers write between a measurement and a
/// send, and after the run, and the rest is theirs.
pub fn fillable(limit: u64) -> u64 {
    limit - limit / 5
}

pub struct Headroom {
    api: Arc<Api>,
    /// The queue, as the management API last described it.
    queue: Queue,
    asked: Instant,
    /// The user has allowed it to be filled to its limit.
    may_fill: bool,
    /// The bytes that it held at the start or when it was last empty, and those sent since.
    counted_bytes: u64,
}

impl Headroom {
    /// There is none for a queue that has no limit, or that refuses what it cannot take.
    pub fn of(queue: &Queue, api: &Arc<Api>, may_fill: bool) -> Option<Self> {
        queue.can_evict().then(|| Self {
            api: api.clone(),
            counted_bytes: queue.message_bytes_ready.unwrap_or(0),
            queue: queue.clone(),
            asked: Instant::now(),
            may_fill,
        })
    }

    fn allowed(&self, limit: &str) -> u64 {
        let most = self.queue.limit(limit);
        most.map_or(u64::MAX, |most| if self.may_fill { most } else { fillable(most) })
    }

    /// How many bodies of these sizes fit, and are now counted as sent. `ready` is a live count.
    pub async fn take(
        &mut self,
        ready: u64,
        sizes: &[u64],
        deadline: Instant,
    ) -> Result<usize, Failure> {
        if self.queue.limit("max-length-bytes").is_some() && self.asked.elapsed() >= ASK_EVERY {
            self.queue = self.queue.describe_again(&self.api, deadline).await?;
            self.asked = Instant::now();
        }
        if ready == 0 {
            self.counted_bytes = 0;
        }
        let used = self.counted_bytes.max(self.estimated_bytes(ready, sizes));
        let mut bytes_left = self.allowed("max-length-bytes").saturating_sub(used);
        let most = self.allowed("max-length").saturating_sub(ready);
        let mut count = 0;
        for size in sizes.iter().take(usize::try_from(most).unwrap_or(usize::MAX)) {
            let Some(left) = bytes_left.checked_sub(*size) else { break };
            bytes_left = left;
            count += 1;
            self.counted_bytes += size;
        }
        Ok(count)
    }

    /// RabbitMQ gives no live count of bytes, so what has come since its last one is estimated at
    /// the mean size of the queue's messages or of the copies, whichever is larger.
    fn estimated_bytes(&self, ready: u64, sizes: &[u64]) -> u64 {
        let count = self.queue.ready().get().unwrap_or(0);
        let bytes = self.queue.message_bytes_ready.unwrap_or(0);
        let own_mean = sizes.iter().sum::<u64>() / sizes.len().max(1) as u64;
        let mean = own_mean.max(bytes / count.max(1));
        if ready == 0 { 0 } else { bytes + ready.saturating_sub(count) * mean }
    }

    /// Whether others have used up even what was left to them.
    pub fn is_overrun(&self, ready: u64) -> bool {
        let is_at = |most: u64| ready >= most && fillable(most) < most;
        !self.may_fill && self.queue.limit("max-length").is_some_and(is_at)
    }
}
