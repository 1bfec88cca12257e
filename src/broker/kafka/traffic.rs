//! Counts what clients really exchange with the brokers, librdkafka's own requests included.
//!
//! The budgets for requests and for bytes are charged from these counts.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
pub struct Traffic {
    requests: AtomicU64,
    fetched_bytes: AtomicU64,
    /// How many requests to fetch or produce have been answered.
    transfers: AtomicU64,
}

impl Traffic {
    pub fn count_request(&self) {
        self.requests.fetch_add(1, Ordering::Relaxed);
    }

    pub fn count_fetched(&self, bytes: usize) {
        self.fetched_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }

    pub fn count_transfer(&self) {
        self.transfers.fetch_add(1, Ordering::Relaxed);
    }

    pub fn transfers(&self) -> u64 {
        self.transfers.load(Ordering::Relaxed)
    }

    /// The requests that were sent since this was last called.
    pub fn take_requests(&self) -> u64 {
        self.requests.swap(0, Ordering::Relaxed)
    }

    /// The bytes that were fetched since this was last called, as they came over the wire.
    pub fn take_fetched_bytes(&self) -> u64 {
        self.fetched_bytes.swap(0, Ordering::Relaxed)
    }
}
