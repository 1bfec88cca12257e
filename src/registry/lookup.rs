//! What all registries' look-ups share: errors, limits and retries.

use std::collections::HashSet;
use std::time::Duration;

use crate::model::Failure;
use crate::net::{Backoff, FetchError};

/// A scan waits for each request, so a registry gets a shorter timeout than a broker.
pub const MAX_WAIT: Duration = Duration::from_secs(5);
pub const MAX_ANSWER_BYTES: usize = 8 << 20;
const MAX_RETRIES: usize = 3;
const MAX_REFERENCES: usize = 200;

pub type Lookup<T> = Result<T, LookupError>;

pub enum LookupError {
    NotFound,
    /// This schema cannot be used, but others may be.
    Unusable(String),
    /// Any other request would fail too.
    Outage(String),
    /// A throttle or a server error, with the pause that the registry asks for.
    Busy(String, Option<Duration>),
}

impl LookupError {
    pub fn of_fetch(error: FetchError, server: &str) -> Self {
        match error {
            FetchError::TooLarge(_) => Self::Unusable(error.into_failure(server).cause),
            _ => Self::Outage(error.into_failure(server).cause),
        }
    }

    /// The error of a schema whose reference `name` failed with this one.
    pub fn in_reference(self, name: &str) -> Self {
        match self {
            Self::NotFound => Self::Unusable(format!("the registry lacks its reference {name}")),
            other => other,
        }
    }

    pub fn unusable(failure: Failure) -> Self {
        Self::Unusable(failure.cause)
    }
}

/// Asks again, a few times, while the registry is busy.
pub async fn with_retries<T, F: Future<Output = Lookup<T>>>(ask: impl Fn() -> F) -> Lookup<T> {
    let mut backoff = Backoff::new(Duration::from_millis(200), MAX_WAIT);
    for _ in 0..MAX_RETRIES {
        match ask().await {
            Err(LookupError::Busy(reason, asked)) if asked <= Some(MAX_WAIT) => {
                let pause = asked.unwrap_or_else(|| backoff.next_pause());
                tracing::debug!(reason, ?pause, "retrying a schema look-up");
                tokio::time::sleep(pause).await;
            }
            outcome => return outcome,
        }
    }
    ask().await
}

/// The schemas that one schema refers to, directly or not.
#[derive(Default)]
pub struct References {
    seen: HashSet<String>,
    /// The name and text of each, with dependencies first.
    pub found: Vec<(String, String)>,
}

impl References {
    /// Notes a reference, and says whether it has yet to be fetched.
    pub fn visit(&mut self, name: &str) -> Lookup<bool> {
        let is_new = self.seen.insert(name.to_owned());
        if self.seen.len() > MAX_REFERENCES {
            return Err(LookupError::Unusable(format!("it has over {MAX_REFERENCES} references")));
        }
        Ok(is_new)
    }
}
