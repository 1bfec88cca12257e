//! The few settings of the brokers that bear on watching.

use std::time::{Duration, Instant};

use super::admin::Admin;
use super::context::PollContext;
use super::timeouts::OPTIONAL_WAIT;
use super::topic_details::setting;
use crate::net::TtlCache;

const DEFAULT_COMMIT_RETENTION: Duration = Duration::from_hours(7 * 24);

/// The default value stands for a broker that does not give its settings.
#[derive(Clone, Copy, Default)]
pub struct BrokerSettings {
    commit_retention: Option<Duration>,
    /// Before Kafka 3.8, a read from tiered storage is cut off after the client's fetch wait.
    pub waits_for_remote_reads: bool,
}

impl BrokerSettings {
    /// How long an empty group's commits are kept, and whether that is only Kafka's default.
    pub fn commit_retention(self) -> (Duration, bool) {
        (self.commit_retention.unwrap_or(DEFAULT_COMMIT_RETENTION), self.commit_retention.is_none())
    }

    pub async fn fetch(
        context: &PollContext<'_>,
        admin: &Admin,
        cache: &TtlCache<(), Self>,
    ) -> Self {
        let Some(broker) = context.responsive_broker() else { return Self::default() };
        let ask = async {
            let keys = ["offsets.retention.minutes", "remote.fetch.max.wait.ms"];
            let deadline = context.step_deadline().min(Instant::now() + OPTIONAL_WAIT);
            let answer = admin.broker_settings(broker, &keys, deadline).await;
            let settings = answer.unwrap_or_default();
            let [minutes, remote_wait] = keys.map(|key| setting::<u32>(&settings, key));
            Ok(Self {
                commit_retention: minutes.map(|it| Duration::from_mins(it.into())),
                waits_for_remote_reads: remote_wait.is_some(),
            })
        };
        cache.get((), ask).await.unwrap_or_default()
    }
}
