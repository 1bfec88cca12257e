//! The first call of every survey: getting an answer from any broker at all.

use std::iter::once;
use std::slice;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::ffi::{BrokerId, Metadata};
use super::{Kafka, diagnose};
use crate::model::{Failure, FailureKind, Name};

/// A host name may have several addresses, which librdkafka tries in turn.
const REFUSAL_GRACE: Duration = Duration::from_millis(1200);
/// Over a second, since librdkafka compares in whole seconds when it last wrote to each broker.
const FIRST_RETRY: Duration = Duration::from_millis(1100);
const FAULT_CHECK: Duration = Duration::from_millis(50);

impl Kafka {
    /// librdkafka picks the broker, and may pick one that hangs. So the question is asked again at
    /// growing intervals, of each known broker in turn, and the first answer wins.
    pub(super) async fn metadata(&self, deadline: Instant) -> Result<Metadata, Failure> {
        let started = Instant::now();
        let known = self.bearings.lock().metadata.clone();
        let mut attempts = FuturesUnordered::new();
        let (mut next_attempt, mut pause) = (started, FIRST_RETRY);
        let brokers = known.brokers.iter().map(|(id, _)| *id).cycle();
        let mut turns = once(None).chain(brokers.map(Some));
        let topic = known.topics.first().map(|topic| &topic.name);
        loop {
            if Instant::now() >= next_attempt {
                attempts.push(self.ask_for_metadata(turns.next().flatten().zip(topic), deadline));
                next_attempt = Instant::now() + pause;
                pause += pause / 2;
            }
            tokio::select! {
                Some(Some(metadata)) = attempts.next() => {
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

    /// librdkafka asks the broker that it wrote to last, so plain retries would all go to one that
    /// hangs. A small call about one topic first makes the `preferred` broker the last.
    async fn ask_for_metadata(
        &self,
        preferred: Option<(BrokerId, &Name)>,
        deadline: Instant,
    ) -> Option<Metadata> {
        if let Some((broker, topic)) = preferred {
            let answer = self.admin.topic_ids(Some(broker), slice::from_ref(topic), deadline).await;
            if answer.is_err_and(|error| error.is_silence()) {
                return None;
            }
        }
        let admin = self.admin.clone();
        tokio::task::spawn_blocking(move || admin.metadata(deadline)).await.ok()?.ok()
    }
}
