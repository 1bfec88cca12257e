//! Topic settings, which change rarely and so are fetched once a minute.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::admin::{Admin, TopicMetadata};
use super::context::PollContext;
use crate::model::{Name, Reading, Retention, Scope};

const TTL: Duration = Duration::from_secs(60);

/// The settings that are fetched, in the order in which they are shown.
const KEY_SETTINGS: &[&str] = &[
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "min.insync.replicas",
    "message.timestamp.type",
    "max.message.bytes",
    "segment.ms",
    "segment.bytes",
    "remote.storage.enable",
];
const TIERED: &str = "remote.storage.enable";

pub struct TopicDetails {
    pub id: Option<Name>,
    pub settings: Result<Vec<(Name, Name)>, Name>,
}

struct Cached {
    details: Arc<TopicDetails>,
    expires: Instant,
}

pub struct TopicDetailsCache {
    /// Settings are slow to describe, so they do not share a connection with the offsets.
    pub admin: Admin,
    entries: Mutex<HashMap<Name, Cached>>,
}

impl TopicDetailsCache {
    pub fn new(admin: &Admin) -> Self {
        Self { admin: admin.with_own_connections(), entries: Mutex::default() }
    }

    pub fn min_in_sync(&self, topic: &str) -> Option<usize> {
        setting(self.get(topic)?.settings.as_ref().ok()?, "min.insync.replicas")
    }

    pub fn get(&self, topic: &str) -> Option<Arc<TopicDetails>> {
        self.entries.lock().get(topic).map(|entry| entry.details.clone())
    }

    pub fn is_tiered(&self, topic: &str) -> bool {
        self.get(topic).is_some_and(|details| details.settings.as_deref().is_ok_and(is_tiered))
    }

    /// Expires the topic that `scope` names. A write asks for its topic, and must not go by old
    /// settings.
    pub fn expire(&self, scope: &Scope) {
        let mut entries = self.entries.lock();
        if let Some(entry) = scope.stream.as_ref().and_then(|topic| entries.get_mut(topic)) {
            entry.expires = Instant::now();
        }
    }

    pub async fn refresh(
        &self,
        context: &PollContext<'_>,
        topics: &[&TopicMetadata],
        deadline: Instant,
    ) {
        let due: Vec<Name> = {
            let mut entries = self.entries.lock();
            // A topic with another id is a new one under the old name.
            entries.retain(|name, entry| {
                context.metadata.topic(name).is_some_and(|it| it.id == entry.details.id)
            });
            let is_due =
                |name: &Name| entries.get(name).is_none_or(|e| e.expires <= Instant::now());
            topics.iter().map(|topic| topic.name.clone()).filter(is_due).collect()
        };
        let Some(broker) = context.responsive_broker() else { return };
        let answers = self.admin.topic_settings(broker, &due, KEY_SETTINGS, deadline).await;
        let mut entries = self.entries.lock();
        for (topic, settings) in due.into_iter().zip(answers) {
            // After an error that may not last, the old details stay and the next poll asks again.
            let is_retryable =
                settings.as_ref().is_err_and(|error| !error.is_denial() && !error.is_unsupported());
            if is_retryable && entries.contains_key(&topic) {
                continue;
            }
            let settings = settings.map(in_shown_order).map_err(|error| {
                if error.is_denial() {
                    "reading the topic's settings needs the DescribeConfigs permission".into()
                } else if error.is_unsupported() {
                    "the broker does not offer DescribeConfigs".into()
                } else if error.is_unanswered() {
                    "the broker did not give the topic's settings in time".into()
                } else {
                    format!("the topic's settings could not be read: {error}").into()
                }
            });
            let id = context.metadata.topic(&topic).and_then(|topic| topic.id.clone());
            let details = Arc::new(TopicDetails { id, settings });
            let expires = Instant::now() + if is_retryable { Duration::ZERO } else { TTL };
            entries.insert(topic, Cached { details, expires });
        }
    }
}

fn in_shown_order(settings: Vec<(Name, Name)>) -> Vec<(Name, Name)> {
    let find = |key: &&str| settings.iter().find(|(name, _)| **name == **key);
    let is_shown = |(name, value): &&(Name, Name)| **name != *TIERED || **value == *"true";
    KEY_SETTINGS.iter().filter_map(find).filter(is_shown).cloned().collect()
}

/// Whether a topic with these settings keeps its older records in remote storage.
pub fn is_tiered(settings: &[(Name, Name)]) -> bool {
    settings.iter().any(|(name, _)| **name == *TIERED)
}

impl TopicDetails {
    pub fn retention(&self) -> Reading<Retention> {
        let settings = match &self.settings {
            Ok(settings) => settings,
            Err(reason) => return Reading::Unknown(reason.clone()),
        };
        let get = |key| setting::<String>(settings, key);
        let (Some(policy), Some(_)) = (get("cleanup.policy"), get("retention.ms")) else {
            return Reading::unknown("the broker did not give the topic's retention");
        };
        // -1 is no limit, and without the delete policy neither limit applies.
        let limit = |key| get(key)?.parse::<u64>().ok().filter(|_| policy.contains("delete"));
        Reading::exact(Retention {
            time: limit("retention.ms")
                .filter(|milliseconds| *milliseconds < i64::MAX as u64)
                .map(Duration::from_millis),
            bytes_per_partition: limit("retention.bytes"),
            compacted: policy.contains("compact"),
        })
    }
}

/// The value of one of a topic's or a broker's settings.
pub fn setting<T: FromStr>(settings: &[(Name, Name)], key: &str) -> Option<T> {
    settings.iter().find(|(name, _)| **name == *key)?.1.parse().ok()
}
