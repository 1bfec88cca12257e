//! Keeps the probes of all shards together within a number of bytes a second.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::broker::{ByteBudget, Costs};

/// What a probe is taken to cost until one has been answered.
const FIRST_COST: i64 = 2 << 20;
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct ProbeBudget {
    /// Probes are served in the order in which they came.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<(ByteBudget, Costs)>,
}

impl ProbeBudget {
    pub fn new(bytes_per_second: u64) -> Self {
        let budget = ByteBudget::new(bytes_per_second, Instant::now());
        Self { queue: Default::default(), state: Mutex::new((budget, Costs::default())) }
    }

    /// Waits until a probe may be made, and gives the number of bytes set aside for it.
    pub async fn reserve(&self) -> i64 {
        let _first_in_queue = self.queue.lock().await;
        loop {
            if let Some(reserved) = self.try_reserve() {
                return reserved;
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    fn try_reserve(&self) -> Option<i64> {
        let (budget, costs) = &mut *self.state.lock();
        let cost = costs.typical().unwrap_or(FIRST_COST);
        budget.has_room(Instant::now()).then(|| {
            budget.spend(cost);
            cost
        })
    }

    /// A probe that brought no record says nothing of the size of records.
    pub fn settle(&self, reserved: i64, bytes: usize) {
        let (budget, costs) = &mut *self.state.lock();
        budget.spend(bytes as i64 - reserved);
        if bytes > 0 {
            costs.add(bytes as i64, 1);
        }
    }
}
