//! The first call of every survey: getting an answer from any broker at all.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::ffi::Metadata;
use super::{Kafka, diagnose};
use crate::model::{Failure, FailureKind};

/// A host name may have several addresses, which librdkafka tries in turn.
const REFUSAL_GRACE: Duration = Duration::from_millis(1200);
const FIRST_RETRY: Duration = Duration::from_millis(750);
const FAULT_CHECK: Duration = Duration::from_millis(50);

impl Kafka {
    /// librdkafka picks the broker, and may pick one that hangs. So the question is asked again at
    /// growing intervals while earlier ones stay open, and the first answer wins.
    pub(super) async fn metadata(&self, deadline: Instant) -> Result<Metadata, Failure> {
        let started = Instant::now();
        let mut attempts = FuturesUnordered::new();
        let (mut next_attempt, mut pause) = (started, FIRST_RETRY);
        loop {
            if Instant::now() >= next_attempt {
                let admin = self.admin.clone();
                attempts.push(tokio::task::spawn_blocking(move || admin.metadata(deadline)));
                next_attempt = Instant::now() + pause;
                pause += pause / 2;
            }
            tokio::select! {
                Some(Ok(Ok(metadata))) = attempts.next() => {
                    self.admin.forget_faults();
                    return Ok(metadata);
                }
                () = tokio::time::sleep(FAULT_CHECK) => {}
            }
            let faults = self.admin.faults();
            let failure = diagnose::failure(&faults, &self.settings, started.elapsed());
            let hopeless = faults.all_brokers_down
                && (failure.kind == FailureKind::Denied || started.elapsed() > REFUSAL_GRACE);
            if hopeless || Instant::now() + 2 * FAULT_CHECK >= deadline {
                return Err(failure);
            }
        }
    }
}
