//! Keeps watching within its budget in bytes. An answer counts towards the server's `maxmemory`
//! until it has been sent, so large ones can make Redis evict other keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::Cmd;

use super::nodes::{Answer, Nodes};
use super::reply;
use crate::broker::ByteBudget;
use crate::model::{Failure, FailureKind, Name};
use crate::net::{OptionalCalls, partway_to};

/// The most bytes that are asked for at once, unless one answer is larger by itself.
pub const BYTES_IN_FLIGHT: u64 = 1 << 20;
const RECHECK_EVERY: Duration = Duration::from_millis(20);

pub struct WatchBudget {
    nodes: Arc<Nodes>,
    bytes: Mutex<ByteBudget>,
    spent: AtomicU64,
    optional: OptionalCalls,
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

pub fn over_budget() -> Failure {
    Failure::other("the budget for bytes read from Redis is spent").then(
        "Give a longer --timeout, list fewer `streams` in the config, or raise \
         watch.age_bytes_per_second.",
    )
}

impl WatchBudget {
    pub fn new(nodes: Arc<Nodes>, bytes_per_second: u64) -> Self {
        Self {
            nodes,
            bytes: Mutex::new(ByteBudget::new(bytes_per_second, Instant::now())),
            spent: AtomicU64::new(0),
            optional: OptionalCalls::default(),
        }
    }

    /// The bytes that have been charged since the connection was opened.
    pub fn spent(&self) -> u64 {
        self.spent.load(Ordering::Relaxed)
    }

    pub fn has_room(&self) -> bool {
        self.bytes.lock().has_room(Instant::now())
    }

    pub async fn wait_for_room(&self, until: Instant) -> Result<(), Failure> {
        while !self.has_room() {
            if Instant::now() >= until {
                return Err(over_budget());
            }
            tokio::time::sleep(RECHECK_EVERY).await;
        }
        Ok(())
    }

    pub fn charge(&self, answers: &[Answer]) {
        let bytes: u64 = answers.iter().flatten().map(reply::size).sum();
        self.spent.fetch_add(bytes, Ordering::Relaxed);
        self.bytes.lock().spend(bytes as i64);
    }

    /// Sends commands that a row can do without. They wait for the budget until `stop`, and for
    /// their answers half of the time that is left. After a timeout, `kind` is paused.
    pub async fn ask_optional(
        &self,
        kind: &'static str,
        commands: Vec<(Name, Cmd)>,
        stop: Instant,
        deadline: Instant,
    ) -> Vec<Answer> {
        let permission = async {
            self.optional.check(kind)?;
            self.wait_for_room(stop).await
        };
        if let Err(failure) = permission.await {
            return vec![Err(failure); commands.len()];
        }
        let deadline = partway_to(deadline, 2);
        let answers = self.nodes.ask_all(commands, deadline).await;
        self.charge(&answers);
        let mut failures = answers.iter().filter_map(|answer| answer.as_ref().err());
        if let Some(failure) = failures.find(|it| it.kind == FailureKind::Unreachable) {
            self.optional.pause_if_timed_out(kind, failure, deadline);
        }
        answers
    }
}
