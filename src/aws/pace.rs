//! Spaces out the calls whose quota the whole account shares with production.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

#[derive(Clone)]
pub struct Pace {
    next: Arc<Mutex<Instant>>,
    interval: Duration,
}

impl Pace {
    pub fn per_second(calls: u32) -> Self {
        Self { next: Arc::new(Instant::now().into()), interval: Duration::from_secs(1) / calls }
    }

    /// Waits until the next call may be made. Callers are served in the order in which they came.
    pub async fn turn(&self) {
        let mut next = self.next.lock().await;
        tokio::time::sleep_until((*next).into()).await;
        *next = Instant::now() + self.interval;
    }
}
