//! Lists the tasks of the queues that matter most, within a share of the project's quota. A queue's
//! statistics do not show a task that is failing, nor tell one that is late from one for later.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::api::Queue;
use super::client::Client;
use super::retries;
use crate::model::{Failure, FailureKind, Name, Reading, TaskList, TaskListing};
use crate::net::partway_to;
use crate::text::human::counted;

/// The project's applications share 600 list requests a minute with weir.
const PER_SECOND: NonZeroU32 = NonZeroU32::new(2).unwrap();
const AT_FIRST: NonZeroU32 = NonZeroU32::new(100).unwrap();
const AT_ONCE: usize = 8;
const TASKS_SAMPLED: usize = 250;
const RELIST_AFTER: Duration = Duration::from_secs(10);
/// Each denial is an entry in somebody's audit log.
const DENIAL_KEPT: Duration = Duration::from_secs(300);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// The weight of a queue that is known to be late or failing.
const TROUBLED: u32 = 8;

type Answer = (Instant, Result<Arc<TaskListing>, Failure>);

pub struct Listings {
    quota: DefaultDirectRateLimiter,
    answers: Mutex<HashMap<Name, Answer>>,
}

pub async fn list(
    client: &Client,
    queue: &Queue,
    limit: usize,
    deadline: Instant,
) -> Result<TaskList, Failure> {
    let (tasks, is_whole) = client.tasks(&queue.id(), limit, deadline).await?;
    let now = Timestamp::now();
    Ok(TaskList::new(
        tasks.iter().map(|task| retries::describe(task, queue, now)).collect(),
        is_whole,
        now,
    ))
}

impl Listings {
    pub fn new() -> Self {
        Self {
            quota: RateLimiter::direct(Quota::per_second(PER_SECOND).allow_burst(AT_FIRST)),
            answers: Mutex::default(),
        }
    }

    pub fn of(&self, queue: &Name) -> Reading<Arc<TaskListing>> {
        match self.answers.lock().get(queue) {
            Some((_, Ok(listing))) => Reading::exact(listing.clone()),
            Some((_, Err(failure))) => {
                Reading::unknown(format!("its tasks could not be listed: {}", failure.cause))
            }
            None => {
                Reading::unknown("its tasks have not been listed yet, to save the project's quota")
            }
        }
    }

    pub fn gap(&self) -> Option<Failure> {
        let answers = self.answers.lock();
        let failures =
            Vec::from_iter(answers.values().filter_map(|(_, answer)| answer.as_ref().err()));
        let about =
            format!("the tasks of {} could not be listed", counted(failures.len(), "queue"));
        failures
            .first()
            .map(|first| Failure { kind: FailureKind::Other, ..(*first).clone() }.about(&about))
    }

    /// `queues` are those that have tasks. One that is overdue or busy is listed more often.
    pub async fn refresh(&self, client: &Client, queues: Vec<&Queue>, deadline: Instant) {
        let deadline = partway_to(deadline, 2);
        let (now, stop_at) = (Timestamp::now(), Instant::now() + LONGEST_WAIT);
        let mut due = vec![];
        {
            let mut answers = self.answers.lock();
            let mut earlier = std::mem::take(&mut *answers);
            for queue in queues {
                let answer = earlier.remove(&queue.id());
                let weight = weight(queue, answer.as_ref(), now);
                let waited =
                    answer.as_ref().map_or(Duration::from_hours(24), |(at, _)| at.elapsed());
                let is_denied =
                    matches!(&answer, Some((_, Err(it))) if it.kind == FailureKind::Denied);
                if waited >= if is_denied { DENIAL_KEPT } else { RELIST_AFTER } {
                    due.push((std::cmp::Reverse(waited * weight), weight == TROUBLED, queue));
                }
                answers.extend(answer.map(|answer| (queue.id(), answer)));
            }
        }
        due.sort_by_key(|(urgency, ..)| *urgency);
        // The two kinds take turns, so that many late queues cannot hide one whose tasks fail.
        let mut counts = [0; 2];
        let turn = |(_, is_troubled, queue): (_, bool, _)| {
            counts[usize::from(is_troubled)] += 1;
            (counts[usize::from(is_troubled)], queue)
        };
        let mut due = Vec::from_iter(due.into_iter().map(turn));
        due.sort_by_key(|(turn, _)| *turn);
        let calls = due.into_iter().map(|(_, queue): (_, &Queue)| async move {
            if Instant::now() < stop_at && self.quota.check().is_ok() {
                let listed = list(client, queue, TASKS_SAMPLED, deadline).await;
                self.answers
                    .lock()
                    .insert(queue.id(), (Instant::now(), listed.map(|it| Arc::new(it.listing))));
            }
        });
        stream::iter(Vec::from_iter(calls)).buffer_unordered(AT_ONCE).collect::<()>().await;
    }
}

fn weight(queue: &Queue, last: Option<&Answer>, now: Timestamp) -> u32 {
    let stats = queue.stats.clone().unwrap_or_default();
    let was_failing =
        matches!(last, Some((_, Ok(it))) if it.causes.iter().any(|it| it.state.is_failing()));
    let is_overdue = stats.oldest_estimated_arrival_time.is_some_and(|at| at + RELIST_AFTER < now);
    if was_failing || is_overdue {
        TROUBLED
    } else if stats.executed_last_minute_count > 0 {
        4
    } else {
        1
    }
}
