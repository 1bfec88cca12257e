//! Remembers answers for a while, since clouds ration and bill their calls.

#[cfg(any(feature = "aws", feature = "azure", feature = "google"))]
mod background;

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[cfg(any(feature = "aws", feature = "azure", feature = "google"))]
pub use self::background::Background;
use crate::model::{Failure, FailureKind};

type Answer<V> = (Instant, Result<V, Failure>);

pub struct Recent<K, V> {
    lifetime: Duration,
    answers: Mutex<HashMap<K, Answer<V>>>,
}

impl<K: Hash + Eq, V: Clone> Recent<K, V> {
    pub fn for_seconds(seconds: u64) -> Self {
        Self { lifetime: Duration::from_secs(seconds), answers: Mutex::default() }
    }

    /// A denial is remembered too, since each one is an entry in somebody's audit log.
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
        if !answer.as_ref().is_err_and(may_pass) {
            answers.insert(key, (Instant::now(), answer));
        }
    }

    pub fn forget(&self, key: &K) {
        self.answers.lock().remove(key);
    }
}

/// Whether asking again soon may give another answer.
fn may_pass(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Unreachable | FailureKind::NotFound)
}
