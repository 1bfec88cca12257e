//! Brokers, topics and partition leaders.

use std::ptr;
use std::time::Instant;

use rdkafka::bindings as sys;

use super::error::{Code, Error, rd_kafka_metadata};
use super::handle::Handle;
use super::raw::{milliseconds_until, slice, text};
use crate::model::Name;

pub type BrokerId = i32;

#[derive(Debug, Default)]
pub struct Metadata {
    /// The live brokers, with their addresses, in id order.
    pub brokers: Vec<(BrokerId, String)>,
    /// The broker that gave this answer.
    pub answered_by: Option<BrokerId>,
    /// In name order.
    pub topics: Vec<TopicMetadata>,
}

#[derive(Debug)]
pub struct TopicMetadata {
    pub name: Name,
    /// In id order.
    pub partitions: Vec<PartitionMetadata>,
}

#[derive(Debug)]
pub struct PartitionMetadata {
    pub id: i32,
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
}

impl Metadata {
    pub fn topic(&self, name: &str) -> Option<&TopicMetadata> {
        let found = self.topics.binary_search_by(|topic| (*topic.name).cmp(name));
        found.ok().map(|index| &self.topics[index])
    }

    /// `broker 2 (host:9092)`
    pub fn describe_broker(&self, id: BrokerId) -> String {
        match self.brokers.iter().find(|(known, _)| *known == id) {
            Some((_, address)) => format!("broker {id} ({address})"),
            None => format!("broker {id}"),
        }
    }
}

impl Handle {
    /// Blocks. Asks for every topic, since asking for one by name is what can create it.
    pub fn metadata(&self, deadline: Instant) -> Result<Metadata, Error> {
        let mut answer = ptr::null();
        let timeout = milliseconds_until(deadline);
        // SAFETY: on success the answer is ours; it is copied and then freed.
        unsafe {
            rd_kafka_metadata(self.client(), 1, ptr::null_mut(), &mut answer, timeout).check()?;
            let metadata = copy(&*answer);
            sys::rd_kafka_metadata_destroy(answer);
            Ok(metadata)
        }
    }
}

/// # Safety
/// `answer` came from librdkafka.
unsafe fn copy(answer: &sys::rd_kafka_metadata) -> Metadata {
    // SAFETY: each array holds as many items as its count says. Topics and partitions hold error
    // codes, so they are read through pointers and never through references.
    unsafe {
        let mut brokers: Vec<_> = slice(answer.brokers, answer.broker_cnt)
            .iter()
            .map(|broker| (broker.id, format!("{}:{}", text(broker.host), broker.port)))
            .collect();
        brokers.sort();
        let mut topics = vec![];
        for index in 0..answer.topic_cnt as usize {
            let topic = answer.topics.add(index);
            let count = (*topic).partition_cnt as usize;
            if count == 0 && Code::read(&raw const (*topic).err) != Code::NONE {
                continue;
            }
            let mut partitions: Vec<_> = (0..count)
                .map(|index| (*topic).partitions.add(index))
                .map(|partition| PartitionMetadata {
                    id: (*partition).id,
                    leader: Some((*partition).leader).filter(|id| *id >= 0),
                    replicas: slice((*partition).replicas, (*partition).replica_cnt).to_vec(),
                    in_sync: slice((*partition).isrs, (*partition).isr_cnt).to_vec(),
                })
                .collect();
            partitions.sort_by_key(|partition| partition.id);
            topics.push(TopicMetadata { name: text((*topic).topic).into(), partitions });
        }
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        let answered_by =
            Some(answer.orig_broker_id).filter(|id| brokers.iter().any(|(known, _)| known == id));
        Metadata { brokers, answered_by, topics }
    }
}
