//! Makes a call that a poll can do without, so that a slow service costs only its own figure.
//!
//! The call runs in a task with a timeout of its own. A poll waits a while for the first answer,
//! and after that only for a service that answered in time when it was last asked.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::cache::is_retryable;
use crate::model::{Failure, FailureKind};

/// The shortest timeout that a call is given.
const MIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The share of a poll's remaining time that it waits for a first answer.
const DEFAULT_SHARE: f64 = 0.4;
/// The longest that a poll waits for an answer while it has an earlier one.
const REFRESH_WAIT: Duration = Duration::from_secs(1);
/// A retryable failure is remembered for no longer than this.
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// An answer that expired longer ago than this does not stand in while the next is fetched.
const STALE_FOR: Duration = Duration::from_secs(60);

/// The latest answer to a call, and the call in flight, for each key.
pub struct Background<K, V> {
    /// The call's name, for the failure that says that it is slow.
    name: String,
    lifetime: Duration,
    longer_lifetime: fn(&V) -> Duration,
    share: f64,
    calls: Mutex<HashMap<K, CallStatus<V>>>,
}

#[derive(Clone)]
struct Answer<V> {
    at: Instant,
    outcome: Result<V, Failure>,
}

struct CallStatus<V> {
    last: Option<Answer<V>>,
    /// The last answer came after the poll had stopped waiting for it.
    was_late: bool,
    in_flight: Option<InFlight<V>>,
}

struct InFlight<V> {
    answer: watch::Receiver<Option<Answer<V>>>,
    wait_until: Instant,
    _task: AbortOnDropHandle<()>,
}

impl<V: Clone> CallStatus<V> {
    fn collect(&mut self) {
        let Some(in_flight) = &self.in_flight else { return };
        let Some(answer) = in_flight.answer.borrow().clone() else { return };
        // A call that was not waited for counts as on time if it was quick.
        self.was_late = answer.at > in_flight.wait_until + REFRESH_WAIT / 2;
        self.last = Some(answer);
        self.in_flight = None;
    }
}

impl<K: Hash + Eq + Clone, V: Clone + Send + Sync + 'static> Background<K, V> {
    pub fn new(name: impl Into<String>, lifetime: Duration) -> Self {
        Self {
            name: name.into(),
            lifetime,
            longer_lifetime: |_| Duration::ZERO,
            share: DEFAULT_SHARE,
            calls: Mutex::default(),
        }
    }

    /// Keeps an answer for as long as `longer_lifetime` says, if that is longer than usual.
    pub fn kept_for(self, longer_lifetime: fn(&V) -> Duration) -> Self {
        Self { longer_lifetime, ..self }
    }

    /// Sets the share of a poll's remaining time that it waits for a first answer.
    pub fn waited_for(self, share: f64) -> Self {
        Self { share, ..self }
    }

    /// The timeout of a call that starts in a poll with this deadline.
    pub fn timeout(deadline: Instant) -> Duration {
        deadline.saturating_duration_since(Instant::now()).max(MIN_TIMEOUT)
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
            let cause = format!("{} was not answered in time", self.name);
            Err(Failure::new(FailureKind::Unreachable, cause))
        })
    }

    /// The latest answer, without asking or waiting.
    pub fn latest(&self, key: &K) -> Option<Result<V, Failure>> {
        let mut calls = self.calls.lock();
        let call = calls.get_mut(key)?;
        call.collect();
        Some(call.last.as_ref()?.outcome.clone())
    }

    /// Whether [`Self::get`] would ask now.
    pub fn is_due(&self, key: &K) -> bool {
        self.calls.lock().get_mut(key).is_none_or(|call| self.needs_call(call))
    }

    fn needs_call(&self, call: &mut CallStatus<V>) -> bool {
        call.collect();
        call.in_flight.is_none()
            && call.last.as_ref().is_none_or(|last| self.expiry(last) <= Instant::now())
    }

    fn expiry(&self, answer: &Answer<V>) -> Instant {
        let lifetime = match &answer.outcome {
            Ok(value) => self.lifetime.max((self.longer_lifetime)(value)),
            Err(failure) if is_retryable(failure) => self.lifetime.min(RETRY_AFTER),
            // Each denial is an entry in somebody's audit log.
            Err(_) => self.lifetime.max(RETRY_AFTER),
        };
        answer.at + lifetime
    }

    fn is_usable(&self, answer: &Answer<V>) -> bool {
        Instant::now() < self.expiry(answer) + STALE_FOR
    }

    /// Gives the call that is in flight, if any, and until when to wait for it.
    fn start<F>(
        &self,
        key: &K,
        deadline: Instant,
        ask: impl FnOnce(Duration) -> F,
    ) -> Option<(watch::Receiver<Option<Answer<V>>>, Instant)>
    where
        F: Future<Output = Result<V, Failure>> + Send + 'static,
    {
        let mut calls = self.calls.lock();
        if calls.len() == calls.capacity() {
            calls.retain(|_, call| {
                call.collect();
                call.in_flight.is_some() || call.last.as_ref().is_some_and(|it| self.is_usable(it))
            });
        }
        let empty = CallStatus { last: None, was_late: false, in_flight: None };
        let call = calls.entry(key.clone()).or_insert(empty);
        if self.needs_call(call) {
            call.last.take_if(|last| !self.is_usable(last));
            let now = Instant::now();
            let left = deadline.saturating_duration_since(now);
            let wait = match &call.last {
                None => left.mul_f64(self.share),
                Some(_) if call.was_late => Duration::ZERO,
                Some(_) => left.mul_f64(self.share).min(REFRESH_WAIT),
            };
            let (sender, answer) = watch::channel(None);
            let asking = ask(Self::timeout(deadline));
            let task = tokio::spawn(async move {
                let outcome = asking.await;
                sender.send_replace(Some(Answer { at: Instant::now(), outcome }));
            });
            let _task = AbortOnDropHandle::new(task);
            call.in_flight = Some(InFlight { answer, wait_until: now + wait, _task });
        }
        call.in_flight.as_ref().map(|in_flight| (in_flight.answer.clone(), in_flight.wait_until))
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
