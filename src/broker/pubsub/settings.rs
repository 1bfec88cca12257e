//! A subscription's settings, with their defaults and what it inherits from its topic.

use std::time::Duration;

use google_cloud_pubsub::model::{Subscription, Topic};

const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);

pub fn duration(value: &Option<google_cloud_wkt::Duration>) -> Option<Duration> {
    let seconds = value.as_ref()?.seconds().try_into().ok().filter(|seconds| *seconds > 0)?;
    Some(Duration::from_secs(seconds))
}

#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub subscription: &'a Subscription,
    /// `None` if it is gone, or was not listed.
    pub topic: Option<&'a Topic>,
}

impl Settings<'_> {
    pub fn topic_retention(&self) -> Option<Duration> {
        let of_topic = self.topic.and_then(|topic| duration(&topic.message_retention_duration));
        of_topic.or(duration(&self.subscription.topic_message_retention_duration))
    }

    /// For how long a message that is not acknowledged is kept.
    pub fn retention(&self) -> Duration {
        let subscription =
            duration(&self.subscription.message_retention_duration).unwrap_or(DEFAULT_RETENTION);
        subscription.max(self.topic_retention().unwrap_or_default())
    }

    /// How far back a seek can reach.
    pub fn acknowledged_retention(&self) -> Option<Duration> {
        self.subscription.retain_acked_messages.then(|| self.retention()).or(self.topic_retention())
    }

    /// For how long it may be idle before it is deleted.
    pub fn lifetime(&self) -> Option<Duration> {
        duration(&self.subscription.expiration_policy.as_ref()?.ttl)
    }

    /// Where Pub/Sub sends the messages by itself. A push URL may hold a token, so only its host
    /// is given.
    pub fn destination(&self) -> Option<String> {
        let push =
            self.subscription.push_config.as_ref().filter(|push| !push.push_endpoint.is_empty());
        let push = push.map(|push| {
            let url = reqwest::Url::parse(&push.push_endpoint).ok();
            format!("push to {}", url.as_ref().and_then(|url| url.host_str()).unwrap_or("a URL"))
        });
        let exports = [
            ("BigQuery", self.subscription.bigquery_config.as_ref().map(|to| &to.table)),
            ("Cloud Storage", self.subscription.cloud_storage_config.as_ref().map(|to| &to.bucket)),
            ("Bigtable", self.subscription.bigtable_config.as_ref().map(|to| &to.table)),
        ];
        let export = |(service, place): (&str, Option<&String>)| {
            place.filter(|place| !place.is_empty()).map(|_| format!("export to {service}"))
        };
        push.or(exports.into_iter().find_map(export))
    }

    /// The path of the dead-letter topic, and the number of attempts before a message goes there.
    pub fn dead_letters(&self) -> Option<(&str, u64)> {
        let policy = self.subscription.dead_letter_policy.as_ref()?;
        // Zero stands for the default.
        let attempts = u64::from(policy.max_delivery_attempts.unsigned_abs()).max(5);
        (!policy.dead_letter_topic.is_empty()).then_some((&policy.dead_letter_topic, attempts))
    }
}
