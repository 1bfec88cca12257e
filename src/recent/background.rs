//! Makes a call that a round can do without, so that a slow service costs only its own figure.
//!
//! The call runs in a task with a timeout of its own. A round waits a while for the first answer,
//! and after that only for a service that answered in time when it was last asked.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::may_pass;
use crate::model::{Failure, FailureKind};

/// The shortest timeout that a call is given.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The share of a round's remaining time that it waits for a first answer.
const USUAL_SHARE: f64 = 0.4;
/// The longest that a round waits for an answer while it has an earlier one.
const REFRESH_WAIT: Duration = Duration::from_secs(1);
/// A failure that may pass is remembered for no longer than this.
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// An answer that expired longer ago than this does not stand in while the next is fetched.
const STALE_FOR: Duration = Duration::from_secs(60);

pub struct Background<K, V> {
    /// The call's name, for the failure that says that it is slow.
    call: String,
    lifetime: Duration,
    longer_lifetime: fn(&V) -> Duration,
    share: f64,
    slots: Mutex<HashMap<K, Slot<V>>>,
}

#[derive(Clone)]
struct Answer<V> {
    at: Instant,
    outcome: Result<V, Failure>,
}

struct Slot<V> {
    last: Option<Answer<V>>,
    /// The last answer came after the round had stopped waiting for it.
    was_late: bool,
    running: Option<Running<V>>,
}

struct Running<V> {
    answer: watch::Receiver<Option<Answer<V>>>,
    wait_until: Instant,
    _task: AbortOnDropHandle<()>,
}

impl<V: Clone> Slot<V> {
    fn collect(&mut self) {
        let Some(running) = &self.running else { return };
        let Some(answer) = running.answer.borrow().clone() else { return };
        // A call that was not waited for counts as on time if it was quick.
        self.was_late = answer.at > running.wait_until + REFRESH_WAIT / 2;
        (self.last, self.running) = (Some(answer), None);
    }
}

impl<K: Hash + Eq + Clone, V: Clone + Send + Sync + 'static> Background<K, V> {
    pub fn new(call: impl Into<String>, lifetime: Duration) -> Self {
        Self {
            call: call.into(),
            lifetime,
            longer_lifetime: |_| Duration::ZERO,
            share: USUAL_SHARE,
            slots: Mutex::default(),
        }
    }

    /// For answers that are kept longer the more they cost to fetch.
    pub fn kept_for(self, longer_lifetime: fn(&V) -> Duration) -> Self {
        Self { longer_lifetime, ..self }
    }

    /// For a call that matters enough to get more of a round's remaining time.
    pub fn waited_for(self, share: f64) -> Self {
        Self { share, ..self }
    }

    /// The timeout of a call that starts in a round with this deadline.
    pub fn timeout(deadline: Instant) -> Duration {
        deadline.saturating_duration_since(Instant::now()).max(TIMEOUT)
    }

    /// The latest answer. If a new one is due, `ask` is called with its timeout.
    pub async fn get<F>(
        &self,
        key: K,
        deadline: Instant,
        ask: impl FnOnce(Duration) -> F,
    ) -> Result<V, Failure>
    where
        F: Future<Output = Result<V, Failure>> + Send + 'static,
    {
        if let Some((mut answer, wait_until)) = self.start(&key, deadline, ask) {
            let until = wait_until.min(deadline);
            if Instant::now() < until {
                let _ = tokio::time::timeout_at(until.into(), answer.changed()).await;
            }
        }
        self.latest(&key).unwrap_or_else(|| {
            let cause = format!("{} was not answered in time", self.call);
            Err(Failure::new(FailureKind::Unreachable, cause))
        })
    }

    /// The latest answer, without asking or waiting.
    pub fn latest(&self, key: &K) -> Option<Result<V, Failure>> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(key)?;
        slot.collect();
        Some(slot.last.as_ref()?.outcome.clone())
    }

    /// Whether [`Self::get`] would ask now.
    pub fn is_due(&self, key: &K) -> bool {
        self.slots.lock().get_mut(key).is_none_or(|slot| self.needs_call(slot))
    }

    fn needs_call(&self, slot: &mut Slot<V>) -> bool {
        slot.collect();
        slot.running.is_none()
            && slot.last.as_ref().is_none_or(|last| self.expiry(last) <= Instant::now())
    }

    fn expiry(&self, answer: &Answer<V>) -> Instant {
        let lifetime = match &answer.outcome {
            Ok(value) => self.lifetime.max((self.longer_lifetime)(value)),
            Err(failure) if may_pass(failure) => self.lifetime.min(RETRY_AFTER),
            // Each denial is an entry in somebody's audit log.
            Err(_) => self.lifetime.max(RETRY_AFTER),
        };
        answer.at + lifetime
    }

    fn is_usable(&self, answer: &Answer<V>) -> bool {
        Instant::now() < self.expiry(answer) + STALE_FOR
    }

    /// Gives the call that is on its way, if any, and until when to wait for it.
    fn start<F>(
        &self,
        key: &K,
        deadline: Instant,
        ask: impl FnOnce(Duration) -> F,
    ) -> Option<(watch::Receiver<Option<Answer<V>>>, Instant)>
    where
        F: Future<Output = Result<V, Failure>> + Send + 'static,
    {
        let mut slots = self.slots.lock();
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| {
                slot.collect();
                slot.running.is_some() || slot.last.as_ref().is_some_and(|it| self.is_usable(it))
            });
        }
        let empty = Slot { last: None, was_late: false, running: None };
        let slot = slots.entry(key.clone()).or_insert(empty);
        if self.needs_call(slot) {
            slot.last.take_if(|last| !self.is_usable(last));
            let now = Instant::now();
            let left = deadline.saturating_duration_since(now);
            let wait = match &slot.last {
                None => left.mul_f64(self.share),
                Some(_) if slot.was_late => Duration::ZERO,
                Some(_) => left.mul_f64(self.share).min(REFRESH_WAIT),
            };
            let (sender, answer) = watch::channel(None);
            let asking = ask(Self::timeout(deadline));
            let task = tokio::spawn(async move {
                let outcome = asking.await;
                sender.send_replace(Some(Answer { at: Instant::now(), outcome }));
            });
            let _task = AbortOnDropHandle::new(task);
            slot.running = Some(Running { answer, wait_until: now + wait, _task });
        }
        slot.running.as_ref().map(|running| (running.answer.clone(), running.wait_until))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    fn within(millis: u64) -> Instant {
        Instant::now() + Duration::from_millis(millis)
    }

    #[tokio::test]
    async fn a_slow_call_is_named_made_once_waited_for_once_and_its_late_answer_is_used() {
        let calls = Background::new("lambda:List", Duration::from_secs(60));
        let (answer, answered) = oneshot::channel();
        let first = calls.get((), within(50), |_| async { Ok(answered.await.unwrap()) }).await;
        assert_eq!(first.unwrap_err().cause, "lambda:List was not answered in time");

        let again = || calls.get((), within(60_000), |_| async { Ok(0) }).now_or_never();
        assert!(matches!(again(), Some(Err(_))), "it waits again");
        answer.send(7).unwrap();
        tokio::task::yield_now().await;
        assert_eq!(again(), Some(Ok(7)));
    }

    #[tokio::test]
    async fn an_expired_answer_stands_in_while_the_next_is_slow() {
        let calls = Background::new("call", Duration::ZERO);
        assert_eq!(calls.get((), within(60_000), |_| async { Ok(1) }).await, Ok(1));
        assert_eq!(calls.get((), within(60_000), |_| async { Ok(2) }).await, Ok(2));
        assert_eq!(calls.get((), within(50), |_| std::future::pending()).await, Ok(2));
    }
}
