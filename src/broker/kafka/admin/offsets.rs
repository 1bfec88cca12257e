//! The starts and ends of partitions, and their offsets at a time.

use std::time::Instant;

use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use super::batch::{PartitionKey, by_topic, wire};
use super::client::{Admin, BrokerId};
use super::error::{Error, check};
use crate::model::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetSpec {
    Start,
    /// The high watermark.
    End,
    /// The start of the first open transaction, or else the high watermark.
    StableEnd,
    /// The first record of this millisecond or later; `u64::MAX` if there is none.
    Time(i64),
    /// The record with the latest time. Before Kafka 3.0 this gives another.
    LatestTime,
}

#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub offset: u64,
    /// The millisecond of the record there, where one was searched for by time.
    pub time: Option<i64>,
}

impl Admin {
    /// One request, for partitions that `leader` leads. Those of a topic must be next to each other.
    pub async fn list_offsets(
        &self,
        leader: BrokerId,
        partitions: &[PartitionKey],
        spec: OffsetSpec,
        deadline: Instant,
    ) -> Result<Vec<(PartitionKey, Result<u64, Error>)>, Error> {
        let found = self.find_offsets(leader, partitions, spec, deadline).await?.into_iter();
        Ok(found.map(|(key, found)| (key, found.map(|it| it.offset))).collect())
    }

    /// The same, with the records' times.
    pub async fn find_offsets(
        &self,
        leader: BrokerId,
        partitions: &[PartitionKey],
        spec: OffsetSpec,
        deadline: Instant,
    ) -> Result<Vec<(PartitionKey, Result<Found, Error>)>, Error> {
        let timestamp = match spec {
            OffsetSpec::Start => -2,
            OffsetSpec::End | OffsetSpec::StableEnd => -1,
            OffsetSpec::Time(millisecond) => millisecond,
            OffsetSpec::LatestTime => -3,
        };
        let partition =
            |id| ListOffsetsPartition::default().with_partition_index(id).with_timestamp(timestamp);
        let topics = by_topic(partitions).map(|(name, ids)| {
            let partitions = ids.into_iter().map(partition).collect();
            ListOffsetsTopic::default().with_name(wire(name)).with_partitions(partitions)
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_isolation_level((spec == OffsetSpec::StableEnd).into())
            .with_topics(topics.collect());
        let mut offsets = Vec::with_capacity(partitions.len());
        for topic in self.send(leader, &request, deadline).await?.topics {
            let name = Name::from(topic.name.as_str());
            offsets.extend(topic.partitions.iter().map(|answer| {
                let offset =
                    check(answer.error_code).and_then(|()| match answer.offset.try_into() {
                        Ok(offset) => Ok(offset),
                        Err(_) if matches!(spec, OffsetSpec::Time(_)) => Ok(u64::MAX),
                        Err(_) => Err(Error::left_out()),
                    });
                let time = Some(answer.timestamp).filter(|time| *time >= 0);
                (
                    (name.clone(), answer.partition_index),
                    offset.map(|offset| Found { offset, time }),
                )
            }));
        }
        Ok(offsets)
    }
}
