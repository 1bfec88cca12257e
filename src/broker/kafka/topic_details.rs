//! Topic settings and ids, which change rarely and so are asked for rarely.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{OptionFuture, join, join_all};
use parking_lot::Mutex;

use super::ends::Offsets;
use super::ffi::TopicMetadata;
use super::round::Round;
use crate::model::{Name, Reading, Retention};

const KEPT: Duration = Duration::from_secs(60);
const TOPICS_A_CALL: usize = 200;

/// In the order in which they are shown.
const KEY_SETTINGS: &[&CStr] = &[
    c"cleanup.policy",
    c"retention.ms",
    c"retention.bytes",
    c"min.insync.replicas",
    c"message.timestamp.type",
    c"max.message.bytes",
    c"segment.ms",
    c"segment.bytes",
    c"remote.storage.enable",
];
const TIERED: &str = "remote.storage.enable";

pub struct Details {
    pub id: Option<Name>,
    pub settings: Result<Vec<(Name, Name)>, Name>,
}

struct Entry {
    details: Arc<Details>,
    expires: Instant,
    /// The sum of its ends. If that falls, the topic may be a new one under the old name.
    written: u64,
}

#[derive(Default)]
pub struct Cache(Mutex<HashMap<Name, Entry>>);

impl Cache {
    pub fn get(&self, topic: &str) -> Option<Arc<Details>> {
        self.0.lock().get(topic).map(|entry| entry.details.clone())
    }

    pub fn expire(&self, topic: &str) {
        self.0.lock().get_mut(topic).into_iter().for_each(|entry| entry.expires = Instant::now());
    }

    /// Expires the topics whose ends have moved back, and says whether there were any.
    pub fn expire_shrunken(&self, topics: &[&TopicMetadata], ends: &Offsets) -> bool {
        let mut entries = self.0.lock();
        let mut any = false;
        for topic in topics {
            let end = |id| ends.get(&(topic.name.clone(), id))?.as_ref().ok();
            let written: Option<u64> = topic.partitions.iter().map(|part| end(part.id)).sum();
            if let (Some(entry), Some(written)) = (entries.get_mut(&topic.name), written) {
                if written < entry.written {
                    entry.expires = Instant::now();
                    any = true;
                }
                entry.written = written;
            }
        }
        any
    }

    pub async fn refresh(&self, round: &Round<'_>, topics: &[&TopicMetadata], deadline: Instant) {
        let due: Vec<Name> = {
            let mut entries = self.0.lock();
            entries.retain(|name, _| round.metadata.topic(name).is_some());
            let is_due =
                |name: &Name| entries.get(name).is_none_or(|e| e.expires <= Instant::now());
            topics.iter().map(|topic| topic.name.clone()).filter(is_due).collect()
        };
        let calls = due.chunks(TOPICS_A_CALL).map(|chunk| self.fetch(round, chunk, deadline));
        join_all(calls.collect::<Vec<_>>()).await;
    }

    async fn fetch(&self, round: &Round<'_>, topics: &[Name], deadline: Instant) {
        let broker = round.responsive_broker();
        let (settings, ids) = join(
            round.admin.topic_settings(broker, topics, KEY_SETTINGS, deadline),
            OptionFuture::from(
                round.wants_ids.then(|| round.admin.topic_ids(broker, topics, deadline)),
            ),
        )
        .await;
        let mut ids: HashMap<_, _> = ids.into_iter().flatten().flatten().collect();
        let settings = settings.unwrap_or_else(|error| {
            topics.iter().map(|t| (t.clone(), Err(error.clone()))).collect()
        });
        let mut entries = self.0.lock();
        for (topic, settings) in settings {
            // A passing failure keeps what was known, and is tried again in the next round.
            let passing =
                settings.as_ref().is_err_and(|error| !error.is_denial() && !error.is_unsupported());
            if passing && entries.contains_key(&topic) {
                continue;
            }
            let settings = settings.map(in_shown_order).map_err(|error| match error.is_denial() {
                true => "reading the topic's settings needs the DescribeConfigs permission".into(),
                false if error.is_unsupported() => {
                    "the broker does not offer DescribeConfigs".into()
                }
                false => format!("the topic's settings could not be read: {error}").into(),
            });
            let written = entries.get(&topic).map_or(0, |entry| entry.written);
            let details = Arc::new(Details { id: ids.remove(&topic), settings });
            let expires = Instant::now() + if passing { Duration::ZERO } else { KEPT };
            entries.insert(topic, Entry { details, expires, written });
        }
    }
}

fn in_shown_order(settings: Vec<(Name, Name)>) -> Vec<(Name, Name)> {
    let find = |key: &&CStr| settings.iter().find(|(name, _)| name.as_bytes() == key.to_bytes());
    let is_telling = |(name, value): &&(Name, Name)| **name != *TIERED || **value == *"true";
    KEY_SETTINGS.iter().filter_map(find).filter(is_telling).cloned().collect()
}

/// Whether a topic with these settings keeps its older records in remote storage.
pub fn is_tiered(settings: &[(Name, Name)]) -> bool {
    settings.iter().any(|(name, _)| **name == *TIERED)
}

impl Details {
    pub fn is_tiered(&self) -> bool {
        self.settings.as_deref().is_ok_and(is_tiered)
    }

    pub fn retention(&self) -> Reading<Retention> {
        let settings = match &self.settings {
            Ok(settings) => settings,
            Err(reason) => return Reading::Unknown(reason.clone()),
        };
        let get =
            |key: &str| settings.iter().find(|(name, _)| **name == *key).map(|(_, value)| value);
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
