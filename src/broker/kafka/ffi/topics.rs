//! The settings of topics and brokers, and topic ids. rdkafka's own wrapper drops each topic's error, so that a denied topic
//! would look like one without settings.

use std::ffi::{CStr, CString};
use std::time::Instant;

use rdkafka::bindings as sys;

use super::error::{Error, rd_kafka_ConfigResource_error};
use super::handle::Handle;
use super::metadata::BrokerId;
use super::raw::{Owned, c_string, items, text};
use crate::model::Name;

type Settings = Result<Vec<(Name, Name)>, Error>;

fn c_strings(names: &[Name]) -> Result<Vec<CString>, Error> {
    names.iter().map(|name| c_string(name)).collect()
}

impl Handle {
    pub async fn topic_settings(
        &self,
        broker: Option<BrokerId>,
        topics: &[Name],
        keys: &[&CStr],
        deadline: Instant,
    ) -> Result<Vec<(Name, Settings)>, Error> {
        let kind = sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        self.settings(broker, kind, topics, keys, deadline).await
    }

    pub async fn broker_settings(
        &self,
        broker: BrokerId,
        keys: &[&CStr],
        deadline: Instant,
    ) -> Settings {
        let (kind, name) =
            (sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_BROKER, broker.to_string());
        let mut answers = self.settings(Some(broker), kind, &[name.into()], keys, deadline).await?;
        answers.pop().map_or(Ok(vec![]), |(_, settings)| settings)
    }

    async fn settings(
        &self,
        broker: Option<BrokerId>,
        kind: sys::rd_kafka_ResourceType_t,
        names: &[Name],
        keys: &[&CStr],
        deadline: Instant,
    ) -> Result<Vec<(Name, Settings)>, Error> {
        let names = c_strings(names)?;
        // SAFETY: the resources are ours and live for the call, which copies them.
        let answer = self.call(broker, deadline, |call| unsafe {
            let resources = names.iter().filter_map(|name| {
                let resource = sys::rd_kafka_ConfigResource_new(kind, name.as_ptr());
                Owned::new(resource, sys::rd_kafka_ConfigResource_destroy)
            });
            let resources: Vec<_> = resources.collect();
            let mut pointers: Vec<_> = resources.iter().map(Owned::get).collect();
            for resource in &pointers {
                // A describe request sends only the names, and the broker answers only those.
                for key in keys {
                    sys::rd_kafka_ConfigResource_set_config(*resource, key.as_ptr(), c"".as_ptr());
                }
            }
            let (first, count) = (pointers.as_mut_ptr(), pointers.len());
            sys::rd_kafka_DescribeConfigs(call.client, first, count, call.options, call.queue);
        });
        let event = answer.await?;
        // SAFETY: the event is this call's result, and owns everything read from it.
        unsafe {
            let result = sys::rd_kafka_event_DescribeConfigs_result(event.get());
            let resources = items(sys::rd_kafka_DescribeConfigs_result_resources, result);
            let copy = |resource: &*const sys::rd_kafka_ConfigResource_t| {
                let entries = items(sys::rd_kafka_ConfigResource_configs, *resource).iter();
                let entries = entries.map(|entry| {
                    let name = text(sys::rd_kafka_ConfigEntry_name(*entry));
                    (name.into(), text(sys::rd_kafka_ConfigEntry_value(*entry)).into())
                });
                let checked = rd_kafka_ConfigResource_error(*resource).check();
                let topic = text(sys::rd_kafka_ConfigResource_name(*resource));
                (topic.into(), checked.map(|()| entries.collect()))
            };
            Ok(resources.iter().map(copy).collect())
        }
    }

    /// The id of each topic that has one, which takes Kafka 2.8. Never creates a topic.
    pub async fn topic_ids(
        &self,
        broker: Option<BrokerId>,
        topics: &[Name],
        deadline: Instant,
    ) -> Result<Vec<(Name, Name)>, Error> {
        let topics = c_strings(topics)?;
        // SAFETY: the collection is ours and live for the call, which copies it.
        let answer = self.call(broker, deadline, |call| unsafe {
            let mut names: Vec<_> = topics.iter().map(|topic| topic.as_ptr()).collect();
            let names =
                sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            let _owned = Owned::new(names, sys::rd_kafka_TopicCollection_destroy);
            sys::rd_kafka_DescribeTopics(call.client, names, call.options, call.queue);
        });
        let event = answer.await?;
        // SAFETY: the event is this call's result, and owns everything read from it.
        unsafe {
            let result = sys::rd_kafka_event_DescribeTopics_result(event.get());
            let copy = |topic: &*const sys::rd_kafka_TopicDescription_t| {
                Error::check(sys::rd_kafka_TopicDescription_error(*topic)).ok()?;
                let id = sys::rd_kafka_TopicDescription_topic_id(*topic);
                let high = sys::rd_kafka_Uuid_most_significant_bits(id);
                let low = sys::rd_kafka_Uuid_least_significant_bits(id);
                let name = text(sys::rd_kafka_TopicDescription_name(*topic));
                (high | low != 0).then(|| (name.into(), format!("{high:016x}{low:016x}").into()))
            };
            Ok(items(sys::rd_kafka_DescribeTopics_result_topics, result)
                .iter()
                .filter_map(copy)
                .collect())
        }
    }
}
