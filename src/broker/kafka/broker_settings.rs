//! The few settings of the brokers that bear on watching.

use std::time::{Duration, Instant};

use super::round::Round;
use super::{Kafka, OPTIONAL_WAIT};

const DEFAULT_COMMIT_RETENTION: Duration = Duration::from_hours(7 * 24);

/// The default is for a broker that does not tell.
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
}

impl Kafka {
    pub(super) async fn broker_settings(&self, round: &Round<'_>) -> BrokerSettings {
        let Some(broker) = round.responsive_broker() else { return BrokerSettings::default() };
        let ask = async {
            let keys = [c"offsets.retention.minutes", c"remote.fetch.max.wait.ms"];
            let deadline = round.step_deadline().min(Instant::now() + OPTIONAL_WAIT);
            let settings =
                self.admin.broker_settings(broker, &keys, deadline).await.unwrap_or_default();
            let [minutes, remote_wait] = keys.map(|key| {
                let (_, value) =
                    settings.iter().find(|(name, _)| name.as_bytes() == key.to_bytes())?;
                value.parse::<u32>().ok()
            });
            Ok(BrokerSettings {
                commit_retention: minutes.map(|it| Duration::from_mins(it.into())),
                waits_for_remote_reads: remote_wait.is_some(),
            })
        };
        self.broker_settings.get((), ask).await.unwrap_or_default()
    }
}
