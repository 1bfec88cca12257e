//! Open transactions, as the partitions' leaders and as the coordinators see them.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeTransactionsRequest, ListTransactionsRequest,
};

use super::batch::{PartitionKey, Results, by_topic, in_batches, wire};
use super::client::{Admin, BrokerId};
use super::error::{Error, check};
use crate::model::Name;

const IDS_PER_CALL: usize = 500;
const OPEN_STATES: [&str; 4] = ["Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"];

/// A producer that has a transaction open on a partition.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenProducer {
    pub id: i64,
    pub first_offset: u64,
}

#[derive(Clone, Debug)]
pub struct CoordinatedTransaction {
    pub id: Name,
    pub producer_id: i64,
    pub state: Name,
    pub started: Option<Timestamp>,
    pub timeout: Option<Duration>,
    pub partitions: Vec<PartitionKey>,
}

impl Admin {
    /// For partitions that `leader` leads. It takes Kafka 2.8, and Read on the topics.
    pub async fn open_producers(
        &self,
        leader: BrokerId,
        partitions: &[PartitionKey],
        deadline: Instant,
    ) -> Result<Vec<(PartitionKey, Result<Vec<OpenProducer>, Error>)>, Error> {
        let topics = by_topic(partitions).map(|(name, ids)| {
            TopicRequest::default().with_name(wire(name)).with_partition_indexes(ids)
        });
        let request = DescribeProducersRequest::default().with_topics(topics.collect());
        let topics = self.send(leader, &request, deadline).await?.topics;
        Ok(Vec::from_iter(topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|partition| {
                let open = partition.active_producers.iter().filter_map(|producer| {
                    let first_offset = producer.current_txn_start_offset.try_into().ok()?;
                    Some(OpenProducer { id: producer.producer_id.0, first_offset })
                });
                let key = (topic.name.as_str().into(), partition.partition_index);
                (key, check(partition.error_code).map(|()| open.collect()))
            })
        })))
    }

    /// The open transactions that `broker` coordinates, of these producers or else of all. It takes
    /// Kafka 3.0, and leaves out without a word those that ACLs hide.
    pub async fn open_transactions(
        &self,
        broker: BrokerId,
        producers: &[i64],
        deadline: Instant,
    ) -> Result<Vec<CoordinatedTransaction>, Error> {
        let request = ListTransactionsRequest::default()
            .with_state_filters(OPEN_STATES.map(Into::into).into())
            .with_producer_id_filters(producers.iter().map(|id| (*id).into()).collect());
        let listed = self.send(broker, &request, deadline).await?;
        check(listed.error_code)?;
        let ids =
            Vec::from_iter(listed.transaction_states.into_iter().map(|it| it.transactional_id));
        if ids.is_empty() {
            return Ok(vec![]);
        }
        let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
        let mut open = vec![];
        for it in self.send(broker, &request, deadline).await?.transaction_states {
            check(it.error_code)?;
            // It may have ended since it was listed.
            if !OPEN_STATES.contains(&&*it.transaction_state) {
                continue;
            }
            let partitions = it.topics.iter().flat_map(|topic| {
                topic.partitions.iter().map(|id| (topic.topic.as_str().into(), *id))
            });
            let started = Some(it.transaction_start_time_ms).filter(|time| *time >= 0);
            open.push(CoordinatedTransaction {
                id: it.transactional_id.as_str().into(),
                producer_id: it.producer_id.0,
                state: it.transaction_state.as_str().into(),
                started: started.and_then(|time| Timestamp::from_millisecond(time).ok()),
                timeout: it.transaction_timeout_ms.try_into().ok().map(Duration::from_millis),
                partitions: partitions.collect(),
            });
        }
        Ok(open)
    }

    /// For each id, whether `broker` coordinates it and knows it, or else the error.
    pub async fn find_transactional_ids(
        &self,
        broker: BrokerId,
        ids: &[Name],
        deadline: Instant,
    ) -> Vec<Result<(), Error>> {
        let ask = |ids: &[Name]| {
            let ids = ids.iter().map(|id| wire(id)).collect();
            let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
            async move {
                let states = self.send(broker, &request, deadline).await?.transaction_states;
                Ok(Results::from_iter(
                    states
                        .iter()
                        .map(|it| (it.transactional_id.as_str().into(), check(it.error_code))),
                ))
            }
        };
        in_batches(ids, IDS_PER_CALL, |id| id, ask).await
    }
}
