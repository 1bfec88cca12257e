//! Keeps watching within its budget in bytes. An answer counts towards the server's `maxmemory`
//! until it has been sent, so large ones can make Redis evict other keys.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::Cmd;

use super::nodes::Answer;
use super::{Redis, reply};
use crate::broker::ByteBudget;
use crate::model::{Failure, FailureKind, Name};
use crate::recent::Recent;

/// The most that is asked for at once, unless one answer is larger by itself.
pub const BYTES_IN_FLIGHT: u64 = 1 << 20;
const ROOM_POLL: Duration = Duration::from_millis(20);
const PAUSE_SECONDS: u64 = 30;

pub struct Pacer {
    budget: Mutex<ByteBudget>,
    spent: AtomicU64,
    /// The optional commands that have lately not been answered in time.
    paused: Recent<&'static str, Failure>,
}

/// How many answers of these sizes may be asked for at once. It is at least one.
pub fn fitting(sizes: impl Iterator<Item = u64>) -> usize {
    let mut total = 0;
    let fits = |size: &u64| {
        total += size;
        total <= BYTES_IN_FLIGHT
    };
    sizes.take_while(fits).count().max(1)
}

/// The time at which one part in `parts` of what is left has passed.
pub fn share_of(deadline: Instant, parts: u32) -> Instant {
    Instant::now() + deadline.saturating_duration_since(Instant::now()) / parts
}

pub fn over_budget() -> Failure {
    Failure::other("the budget for bytes read from Redis is spent").then(
        "Give a longer --timeout, list fewer `streams` in the config, or raise \
         watch.age_bytes_per_second.",
    )
}

impl Pacer {
    pub fn new(bytes_per_second: u64) -> Self {
        Self {
            budget: Mutex::new(ByteBudget::new(bytes_per_second, Instant::now())),
            spent: AtomicU64::new(0),
            paused: Recent::for_seconds(PAUSE_SECONDS),
        }
    }

    /// The bytes that have been charged since the connection was opened.
    pub fn spent(&self) -> u64 {
        self.spent.load(Ordering::Relaxed)
    }

    pub fn has_room(&self) -> bool {
        self.budget.lock().has_room(Instant::now())
    }

    pub async fn wait_for_room(&self, until: Instant) -> Result<(), Failure> {
        while !self.has_room() {
            if Instant::now() >= until {
                return Err(over_budget());
            }
            tokio::time::sleep(ROOM_POLL).await;
        }
        Ok(())
    }

    pub fn charge(&self, answers: &[Answer]) {
        let bytes: u64 = answers.iter().flatten().map(reply::size).sum();
        self.spent.fetch_add(bytes, Ordering::Relaxed);
        self.budget.lock().spend(bytes as i64);
    }
}

impl Redis {
    /// For commands that a row can do without. They wait for the budget until `stop`, and for their
    /// answers half of the time that is left. After a timeout, `kind` is not sent for a while.
    pub(super) async fn ask_optional(
        &self,
        kind: &'static str,
        commands: Vec<(Name, Cmd)>,
        stop: Instant,
        deadline: Instant,
    ) -> Vec<Answer> {
        let permission = match self.pacer.paused.recall(&kind) {
            Some(Ok(failure)) => Err(failure),
            _ => self.pacer.wait_for_room(stop).await,
        };
        if let Err(failure) = permission {
            return vec![Err(failure); commands.len()];
        }
        let own_deadline = share_of(deadline, 2);
        let answers = self.nodes.ask_all(commands, own_deadline).await;
        self.pacer.charge(&answers);
        let mut failures = answers.iter().filter_map(|answer| answer.as_ref().err());
        if let Some(failure) = failures.find(|it| it.kind == FailureKind::Unreachable)
            && Instant::now() >= own_deadline
        {
            self.pacer.paused.keep(kind, Ok(failure.clone()));
        }
        answers
    }
}
