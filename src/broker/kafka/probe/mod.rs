//! Finds the first readable record at or after an offset, which gives a backlog its age.
//!
//! A background thread makes 8 KiB fetches within a byte budget, and remembers what it found.

mod client;
mod state;
mod worker;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::watch;

use self::state::{ProbeState, Shared};
use super::settings::Settings;
use super::traffic::Traffic;
use crate::broker::ByteBudget;

pub use self::state::{ProbeTarget, Probed, Request};

pub struct Prober {
    shared: Arc<Shared>,
}

impl Prober {
    pub fn new(settings: Arc<Settings>, traffic: Arc<Traffic>, bytes_per_second: u64) -> Self {
        let idle = watch::Sender::new(true);
        let (state, wake_worker) = (Mutex::default(), Condvar::new());
        let budget = Mutex::new(ByteBudget::new(bytes_per_second, Instant::now()));
        let shared = Shared { state, wake_worker, idle, settings, traffic, budget };
        Self { shared: Arc::new(shared) }
    }

    pub fn budget(&self) -> &Mutex<ByteBudget> {
        &self.shared.budget
    }

    pub fn state(&self) -> MutexGuard<'_, ProbeState> {
        self.shared.state.lock()
    }

    /// Returns when all are probed or the deadline passes. The rest go on in the background, so a
    /// slow read from cold storage is there for a later poll.
    ///
    /// A partial refresh's requests go in front of those that wait; a full one's replace them.
    pub async fn probe(
        &self,
        requests: impl Iterator<Item = Request>,
        is_partial_refresh: bool,
        deadline: Instant,
    ) {
        {
            let mut state = self.shared.state.lock();
            let mut queue: VecDeque<_> = requests.filter(|it| state.needs_probe(it)).collect();
            if !is_partial_refresh {
                state.forget_unused();
            } else if queue.is_empty() {
                return;
            } else {
                queue.append(&mut state.queue)
            }
            state.queue = queue;
            if state.queue.is_empty() {
                return;
            }
            if !state.worker_started {
                state.worker_started = true;
                worker::spawn(self.shared.clone());
            }
            self.shared.idle.send_replace(false);
            self.shared.wake_worker.notify_one();
        }
        let mut idle = self.shared.idle.subscribe();
        let _ = tokio::time::timeout_at(deadline.into(), idle.wait_for(|idle| *idle)).await;
    }
}

impl Drop for Prober {
    fn drop(&mut self) {
        self.shared.state.lock().closing = true;
        self.shared.wake_worker.notify_one();
    }
}
