//! A limit in bytes a second, for reads whose size is known only afterwards.

use std::time::Instant;

/// Unspent allowance builds up for this long, so that a first screen fills at once.
const BURST_SECONDS: f64 = 4.0;

pub struct ByteBudget {
    per_second: f64,
    /// Negative after an overrun, which is paid off before the next read.
    balance: f64,
    updated: Instant,
}

impl ByteBudget {
    pub fn new(per_second: u64, now: Instant) -> Self {
        let per_second = per_second as f64;
        Self { per_second, balance: per_second * BURST_SECONDS, updated: now }
    }

    pub fn has_room(&mut self, now: Instant) -> bool {
        let earned = now.saturating_duration_since(self.updated).as_secs_f64() * self.per_second;
        self.balance = (self.balance + earned).min(self.per_second * BURST_SECONDS);
        self.updated = now;
        self.balance > 0.0
    }

    /// Whether there is room for a read that can wait. It leaves the last quarter to the others.
    pub fn has_spare(&mut self, now: Instant) -> bool {
        self.has_room(now) && self.balance > self.per_second * BURST_SECONDS / 4.0
    }

    pub fn is_zero(&self) -> bool {
        self.per_second == 0.0
    }

    /// A negative amount gives back what was reserved and not used.
    pub fn spend(&mut self, bytes: i64) {
        self.balance -= bytes as f64;
    }
}

/// What recent probes have cost on average. One answer serves many, so none has a cost of its own.
#[derive(Default)]
pub struct Costs {
    bytes: i64,
    probes: i64,
}

impl Costs {
    const PROBES_KEPT: i64 = 1024;

    pub fn add(&mut self, bytes: i64, probes: i64) {
        let fading = if self.probes > Self::PROBES_KEPT { 2 } else { 1 };
        self.bytes = self.bytes / fading + bytes;
        self.probes = self.probes / fading + probes;
    }

    pub fn typical(&self) -> Option<i64> {
        self.bytes.checked_div(self.probes)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_overrun_is_paid_off_and_idle_time_earns_only_a_burst() {
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        let mut budget = ByteBudget::new(100, start);
        budget.spend(1000);
        assert!(!budget.has_room(after(5)));
        assert!(budget.has_room(after(7)));
        assert!(budget.has_room(after(1000)));
        budget.spend(401);
        assert!(!budget.has_room(after(1000)));
    }
}
