//! Recognises the topics whose number of partitions something else relies on.

use std::collections::{BTreeSet, HashSet};

use super::sample::KeySample;
use crate::health::application_of;
use crate::model::{Assessment, Plan, Risk, Stream};
use crate::text::human;

const CONNECT: &str = "Kafka Connect. Its workers refuse to start on a config topic of several partitions, and lose the order of offsets and states whose keys move";
const REGISTRY: &str =
    "a schema registry, which refuses to start unless the topic has one partition";
const CONNECT_KEYS: [&str; 6] = [
    "session-key",
    "task-count-record-",
    "target-state-",
    "status-connector-",
    "status-task-",
    "status-topic-",
];

pub fn check(
    stream: &Stream,
    sample: Option<&KeySample>,
    assessment: &Assessment,
    plan: &mut Plan,
) {
    let name = &stream.name;
    let keys = sample.filter(|_| stream.is_compacted()).into_iter().flat_map(|it| it.keys.keys());
    let keys = keys.filter_map(|key| str::from_utf8(key).ok()).collect::<Vec<_>>();
    if let Some(service) = service_of(name, &keys) {
        plan.risk(Risk::ServiceTopic, format!("{name} holds the state of {service}."));
    }

    let clients: HashSet<&str> = plan.affected.iter().map(|name| &**name).collect();
    let topics = assessment.streams.iter().map(|it| &it.stream.name);
    let applications: BTreeSet<_> =
        topics.filter_map(|topic| application_of(topic, &clients)).collect();
    let harm = if name.ends_with("-changelog") || name.ends_with("-repartition") {
        format!("{name} is an internal topic of a Kafka Streams application, which")
    } else if !applications.is_empty() {
        format!(
            "{name} is read by {}, a Kafka Streams application with topics of its own, which",
            human::list(applications, 3)
        )
    } else {
        return;
    };
    plan.risk(
        Risk::StopsStreamsApplication,
        format!("{harm} will refuse to start until it is reset and has built its state again."),
    );
}

/// By its usual name, or by the keys of a compacted topic.
fn service_of(topic: &str, keys: &[&str]) -> Option<&'static str> {
    let lower = topic.to_ascii_lowercase();
    let words: Vec<_> = lower.split(['-', '_', '.']).collect();
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
    let is_connect_key = |key: &&str| {
        let is_offset = key.starts_with("[\"") && key.contains("\",{") && key.ends_with("}]");
        is_offset || CONNECT_KEYS.iter().any(|start| key.starts_with(start))
    };
    if lower.ends_with("_schemas")
        || lower == "kafkasql-journal"
        || keys.iter().any(|key| key.contains("\"keytype\":"))
    {
        Some(REGISTRY)
    } else if has(&["connect", "mm2"])
        && has(&["config", "configs", "offset", "offsets", "status", "statuses"])
    {
        Some(CONNECT)
    } else {
        keys.iter().any(is_connect_key).then_some(CONNECT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_services_topic_is_known_by_its_name_or_its_keys() {
        for (topic, key, expected) in [
            ("_schemas", "", Some(REGISTRY)),
            ("registry-log", r#"{"keytype":"SCHEMA","subject":"a"}"#, Some(REGISTRY)),
            ("connect-configs", "", Some(CONNECT)),
            ("docker-connect-status", "", Some(CONNECT)),
            ("mm2-offsets.east.internal", "", Some(CONNECT)),
            ("cdc-state", r#"["orders",{"server":"db"}]"#, Some(CONNECT)),
            ("cdc-settings", "session-key", Some(CONNECT)),
            ("order-status", "task-7", None),
            ("connect-events", "", None),
        ] {
            assert_eq!(service_of(topic, &[key]), expected, "{topic}");
        }
    }
}
