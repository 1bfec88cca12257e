//! The dead-letter queues of one connection, and how they have grown while watched.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Failure, Name, Precision, Reading};
use crate::ops::{DeadLetterQueue, DeadLetterQueues, GROWING_WITHIN};

/// A queue's counts are estimates, which dip while messages are received and released. So a fall
/// is believed only once it has lasted this long.
const FALL_BELIEVED_AFTER: SignedDuration = SignedDuration::from_secs(90);

#[derive(Default)]
pub struct DeadLetters {
    /// `None` until the first answer.
    pub queues: Option<Vec<Arc<WatchedQueue>>>,
    /// Why the list is not whole, or not fresh.
    pub problem: Option<Failure>,
}

pub struct WatchedQueue {
    pub connection: Name,
    pub queue: DeadLetterQueue,
    /// When the last message came, by the newest record's time or by what weir has seen.
    pub last_arrival: Option<Timestamp>,
    growth: Growth,
}

/// What weir has seen for itself. Some frameworks date a dead letter by the record that failed,
/// so its own time may hide that it is new.
#[derive(Clone, Copy)]
struct Growth {
    watched_since: Timestamp,
    /// The count above which messages are new, and when the queue last had as many.
    level: Option<(u64, Timestamp)>,
    arrived: u64,
    last_arrival: Option<Timestamp>,
}

impl Growth {
    fn update(mut self, queue: &DeadLetterQueue) -> Self {
        let now = queue.counted_at;
        if self.last_arrival.take_if(|at| now.duration_since(*at).as_hours() >= 1).is_some() {
            self.arrived = 0;
        }
        let Some(count) = queue.level else { return self };
        match self.level {
            Some((level, at)) if count < level && now.duration_since(at) < FALL_BELIEVED_AFTER => {
                return self;
            }
            Some((level, _)) if count > level => {
                self.arrived += count - level;
                self.last_arrival = Some(now);
            }
            _ => {}
        }
        Self { level: Some((count, now)), ..self }
    }
}

impl WatchedQueue {
    /// How many came in the last hour, by their own times or by observation.
    pub fn recent(&self) -> Reading<u64> {
        let arrived = self.growth.arrived;
        match &self.queue.new_last_hour {
            known if known.get() >= Some(arrived) || arrived == 0 => known.clone(),
            _ if self.queue.messages.precision() == Some(Precision::AtMost) => {
                Reading::Known(arrived, Precision::Approximate)
            }
            _ => Reading::Known(arrived, Precision::AtLeast),
        }
    }

    /// The messages that nobody has redriven yet.
    pub fn waiting(&self) -> Reading<u64> {
        self.queue.waiting()
    }

    pub fn is_growing(&self) -> bool {
        self.queue.is_growing(self.last_arrival)
    }

    /// It is known to have had no new message for some minutes.
    pub fn is_quiet(&self) -> bool {
        let was_watched = self.growth.watched_since + GROWING_WITHIN <= self.queue.counted_at;
        !self.is_growing() && (was_watched || self.queue.last_arrival.value().is_some())
    }

    pub fn has_recent_letters(&self) -> bool {
        self.recent().get() > Some(0) && self.waiting().get() != Some(0)
    }

    /// Sorts the growing first, the fastest of them first, and the others by their last message.
    pub fn urgency(&self) -> impl Ord + use<> {
        let speed = self.is_growing().then(|| self.recent().get());
        Reverse((speed, self.last_arrival, self.recent().get(), self.waiting().get()))
    }
}

impl DeadLetters {
    pub fn update(&mut self, connection: &Name, answer: Result<DeadLetterQueues, Failure>) {
        let DeadLetterQueues { queues, gaps } = match answer {
            Ok(queues) => queues,
            Err(failure) => return self.problem = Some(failure),
        };
        self.problem = gaps.into_iter().next();
        let before = self.queues.take().unwrap_or_default();
        let before: HashMap<_, _> =
            before.iter().map(|old| (&old.queue.name, old.growth)).collect();
        let watch = |queue: DeadLetterQueue| {
            let unseen = Growth {
                watched_since: queue.counted_at,
                level: None,
                arrived: 0,
                last_arrival: None,
            };
            let growth = before.get(&queue.name).unwrap_or(&unseen).update(&queue);
            let last_arrival = growth.last_arrival.max(queue.last_arrival.get());
            Arc::new(WatchedQueue { connection: connection.clone(), queue, last_arrival, growth })
        };
        self.queues = Some(queues.into_iter().map(watch).collect());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::Shape;

    /// Counts a queue every ten seconds, and gives what is then known of it.
    fn after(levels: &[u64]) -> Arc<WatchedQueue> {
        let mut letters = DeadLetters::default();
        for (level, poll) in levels.iter().zip(0..) {
            let queue = DeadLetterQueue {
                messages: Reading::Known(*level, Precision::Approximate),
                level: Some(*level),
                counted_at: Timestamp::UNIX_EPOCH + Duration::from_secs(10 * poll),
                ..DeadLetterQueue::new("failed".into(), Shape::Queue)
            };
            letters
                .update(&"main".into(), Ok(DeadLetterQueues { queues: vec![queue], gaps: vec![] }));
        }
        letters.queues.unwrap().remove(0)
    }

    #[test]
    fn a_count_that_dips_and_returns_has_not_grown() {
        let queue = after(&[55, 40, 0, 55, 25, 55]);
        assert_eq!((queue.is_growing(), queue.recent().get()), (false, None));
        let queue = after(&[55, 40, 58]);
        assert_eq!((queue.is_growing(), queue.recent().get()), (true, Some(3)));
    }

    #[test]
    fn growth_counts_again_after_a_lasting_fall_and_ends_after_quiet_minutes() {
        let mut levels = [&[55][..], &[0; 10], &[4]].concat();
        assert_eq!((after(&levels).is_growing(), after(&levels).recent().get()), (true, Some(4)));
        levels.extend([4; 31]);
        let queue = after(&levels);
        assert!(queue.is_quiet() && queue.has_recent_letters());
    }
}
