//! The dead-letter queues of one connection, and how they have grown while watched.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::{Failure, Name, Precision, Reading};
use crate::ops::{Queue, Queues};

#[derive(Default)]
pub struct DeadLetters {
    /// `None` until the first answer.
    pub queues: Option<Vec<Arc<WatchedQueue>>>,
    /// Why the list is not whole, or not fresh.
    pub problem: Option<Failure>,
}

pub struct WatchedQueue {
    pub connection: Name,
    pub queue: Queue,
    /// Since weir began to watch. Some frameworks date a dead letter by the record that failed,
    /// so its own time may hide that it is new.
    pub arrived: u64,
    pub last_arrival: Option<Timestamp>,
}

impl WatchedQueue {
    /// How many came in the last hour, by their own times or by observation.
    pub fn recent(&self) -> Reading<u64> {
        match &self.queue.new_last_hour {
            known if known.get() >= Some(self.arrived) || self.arrived == 0 => known.clone(),
            _ => Reading::Known(self.arrived, Precision::AtLeast),
        }
    }

    /// Those that nobody has redriven yet.
    pub fn waiting(&self) -> Reading<u64> {
        self.queue.waiting()
    }

    pub fn is_growing(&self) -> bool {
        self.queue.is_growing(&self.recent())
    }
}

impl DeadLetters {
    pub fn update(&mut self, connection: &Name, answer: Result<Queues, Failure>, now: Timestamp) {
        let Queues { queues, gaps } = match answer {
            Ok(queues) => queues,
            Err(failure) => return self.problem = Some(failure),
        };
        self.problem = gaps.into_iter().next();
        let before = self.queues.take().unwrap_or_default();
        let before: HashMap<_, _> = before.iter().map(|old| (&old.queue.name, old)).collect();
        let watch = |queue: Queue| {
            let old = before.get(&queue.name);
            let whole = |queue: &Queue| queue.messages.get().filter(|_| !queue.messages.has_gap());
            let counts = old.and_then(|old| whole(&old.queue)).zip(whole(&queue));
            let grown = counts.map_or(0, |(old, new)| new.saturating_sub(old));
            let last_arrival =
                if grown > 0 { Some(now) } else { old.and_then(|old| old.last_arrival) };
            let last_arrival = last_arrival.filter(|at| now.duration_since(*at).as_hours() < 1);
            let arrived = last_arrival.map_or(0, |_| old.map_or(0, |old| old.arrived) + grown);
            Arc::new(WatchedQueue { connection: connection.clone(), queue, arrived, last_arrival })
        };
        self.queues = Some(queues.into_iter().map(watch).collect());
    }
}
