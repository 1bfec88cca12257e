//! Writing records of a chosen age, and reading them back.

use std::iter::repeat_n;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::{Cluster, timestamp};
use crate::support::{Background, PATIENCE, unique, wait_until};

impl Cluster {
    pub fn producer(&self) -> BaseProducer {
        self.client_config().set("enable.idempotence", "true").create().unwrap()
    }

    pub fn write(&self, topic: &str, partition: i32, count: usize, age: Duration) {
        self.write_each(topic, partition, "value", repeat_n(age, count));
    }

    /// One record for each of `ages`.
    pub fn write_each(
        &self,
        topic: &str,
        partition: i32,
        value: &str,
        ages: impl IntoIterator<Item = Duration>,
    ) {
        let producer = self.producer();
        let end = self.bounds(topic, partition).1;
        let sent =
            ages.into_iter().map(|age| send(&producer, topic, partition, value, age)).count();
        producer.flush(PATIENCE).unwrap();
        // A flush succeeds even if the broker refused the records.
        assert!(self.bounds(topic, partition).1 >= end + sent as i64, "records were refused");
    }

    /// Writes to partition 0, and leaves the transaction open.
    pub fn write_in_transaction(&self, topic: &str, count: usize, age: Duration) -> BaseProducer {
        let producer: BaseProducer = self
            .client_config()
            .set("transactional.id", unique("writer"))
            .set("transaction.timeout.ms", "600000")
            .create()
            .unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        (0..count).for_each(|_| send(&producer, topic, 0, "value", age));
        producer.flush(PATIENCE).unwrap();
        producer
    }

    /// Writes at this rate to each of the topic's first `partitions`, until dropped.
    pub fn keep_writing(
        &self,
        topic: &str,
        partitions: i32,
        value: &str,
        per_second: f64,
    ) -> Background {
        let (producer, topic, value) = (self.producer(), topic.to_owned(), value.to_owned());
        let mut rounds = 0.0;
        Background::repeat(move |elapsed| {
            while rounds < elapsed.as_secs_f64() * per_second {
                (0..partitions).for_each(|id| send(&producer, &topic, id, &value, Duration::ZERO));
                rounds += 1.0;
            }
            producer.flush(PATIENCE).unwrap();
        })
    }

    /// What a `read_committed` consumer finds in a partition.
    pub fn records(&self, topic: &str, partition: i32) -> Vec<OwnedMessage> {
        // librdkafka wants a group even for `assign`. It is never joined or committed to.
        let consumer: BaseConsumer = self
            .client_config()
            .set("group.id", unique("unused"))
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .create()
            .unwrap();
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        consumer.assign(&start).unwrap();
        let mut records = vec![];
        wait_until("the partition's end", || {
            while let Some(event) = consumer.poll(Duration::from_millis(50)) {
                match event {
                    Err(KafkaError::PartitionEOF(_)) => return true,
                    event => records.push(event.unwrap().detach()),
                }
            }
            false
        });
        records
    }

    /// The offset of the first record in partition 0, which compaction moves past the start.
    pub fn first_record(&self, topic: &str) -> i64 {
        self.records(topic, 0)[0].offset()
    }
}

/// All have one key, so that a compacted topic takes them and keeps only the last.
fn send(producer: &BaseProducer, topic: &str, partition: i32, value: &str, age: Duration) {
    let record = BaseRecord::to(topic).partition(partition).key("key").payload(value);
    producer.send(record.timestamp(timestamp(age))).map_err(|(error, _)| error).unwrap();
}
