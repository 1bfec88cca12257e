//! Remembers answers for a while, since clouds ration and bill their calls.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::model::{Failure, FailureKind};

type Answer<V> = (Instant, Result<V, Failure>);

pub struct TtlCache<K, V> {
    lifetime: Duration,
    answers: Mutex<HashMap<K, Answer<V>>>,
}

impl<K: Hash + Eq, V: Clone> TtlCache<K, V> {
    pub fn for_seconds(seconds: u64) -> Self {
        Self { lifetime: Duration::from_secs(seconds), answers: Mutex::default() }
    }

    /// The cached answer, or else that of `ask`. A denial is cached too, since each one is an entry in
    /// somebody's audit log.
    pub async fn get(
        &self,
        key: K,
        ask: impl Future<Output = Result<V, Failure>>,
    ) -> Result<V, Failure> {
        if let Some(answer) = self.recall(&key) {
            return answer;
        }
        let answer = ask.await;
        self.keep(key, answer.clone());
        answer
    }

    pub fn recall(&self, key: &K) -> Option<Result<V, Failure>> {
        let answers = self.answers.lock();
        let (_, answer) = answers.get(key).filter(|(at, _)| at.elapsed() < self.lifetime)?;
        Some(answer.clone())
    }

    pub fn keep(&self, key: K, answer: Result<V, Failure>) {
        let mut answers = self.answers.lock();
        if answers.len() == answers.capacity() {
            answers.retain(|_, (at, _)| at.elapsed() < self.lifetime);
        }
        if !answer.as_ref().is_err_and(is_retryable) {
            answers.insert(key, (Instant::now(), answer));
        }
    }

    pub fn forget(&self, key: &K) {
        self.answers.lock().remove(key);
    }
}

/// Whether asking again soon may give another answer.
pub(super) fn is_retryable(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Unreachable | FailureKind::NotFound)
}
