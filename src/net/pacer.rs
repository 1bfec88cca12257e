//! Keeps calls or records to a number a second.

use std::num::NonZeroU32;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::Mutex;

/// A rate limiter that serves its callers in the order in which they came.
pub struct Pacer(Mutex<DefaultDirectRateLimiter>);

impl Pacer {
    /// After a rest it lets `burst` through at once, and no more.
    pub fn new(per_second: u32, burst: u32) -> Self {
        let at_least_one = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        let quota = Quota::per_second(at_least_one(per_second)).allow_burst(at_least_one(burst));
        Self(Mutex::new(RateLimiter::direct(quota)))
    }

    /// Waits until `count` more may go, which is at most the burst. Safe to cancel.
    pub async fn wait_for(&self, count: u32) {
        if let Some(count) = NonZeroU32::new(count) {
            let admitted = self.0.lock().await.until_n_ready(count).await;
            debug_assert!(admitted.is_ok(), "{count} is more than the burst");
        }
    }
}
