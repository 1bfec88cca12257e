//! Sets Kafka up and reads it back through the rdkafka crate's safe API, which weir does not use.

pub mod drafts;
mod groups;
pub mod java;
mod moves;
mod old_api;
mod records;
mod relay;
mod trio;
mod wire;

use std::time::Duration;

use futures::executor::block_on;
use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

#[allow(unused_imports)]
pub use self::{
    groups::{Member, Membership},
    relay::Relay,
    trio::Trio,
};
use super::records::sorted;
use super::weir::Weir;
use super::{PATIENCE, service_variable, unique, wait_for, wait_until};

/// For one try of a call that is tried again.
const ATTEMPT: Duration = Duration::from_secs(5);

/// The Kafka timestamp of this long ago.
pub fn timestamp(age: Duration) -> i64 {
    jiff::Timestamp::now().as_millisecond() - i64::try_from(age.as_millis()).unwrap()
}

/// Deletes the topics and groups that it named when it is dropped.
pub struct Cluster {
    /// Bootstrap servers.
    pub address: String,
    admin: AdminClient<DefaultClientContext>,
    observer: BaseConsumer,
    topics: Mutex<Vec<String>>,
    groups: Mutex<Vec<String>>,
}

impl Cluster {
    /// The single broker, on which other tests are at work too.
    pub fn shared() -> Self {
        Self::at(service_variable("WEIR_TEST_KAFKA"))
    }

    /// The single broker of Kafka 2 or 3.
    pub fn old(major: u8) -> Self {
        Self::at(service_variable(&format!("WEIR_TEST_KAFKA_{major}")))
    }

    fn at(address: String) -> Self {
        let mut config = client_config(&address);
        Self {
            admin: config.create().unwrap(),
            observer: config.set("isolation.level", "read_uncommitted").create().unwrap(),
            address,
            topics: Mutex::default(),
            groups: Mutex::default(),
        }
    }

    pub fn client_config(&self) -> ClientConfig {
        client_config(&self.address)
    }

    pub fn url(&self) -> String {
        format!("kafka://{}", self.address)
    }

    pub fn weir(&self) -> Weir {
        self.weir_with("")
    }

    /// `config` continues the table of the connection, and may go on to others.
    pub fn weir_with(&self, config: &str) -> Weir {
        Weir::connected_to(&self.url(), config)
    }

    /// Creates a topic whose name starts with `stem`, and gives the name.
    pub fn topic(&self, stem: &str, partitions: i32, settings: &[(&str, &str)]) -> String {
        let name = unique(stem);
        self.create_topic(&name, partitions, settings);
        name
    }

    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        self.create(settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value)));
    }

    pub fn replicated_topic(&self, stem: &str, factor: i32, settings: &[(&str, &str)]) -> String {
        let name = unique(stem);
        let topic = NewTopic::new(&name, 1, TopicReplication::Fixed(factor));
        self.create(settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value)));
        name
    }

    /// `replicas` has the brokers of each partition, the leader first.
    pub fn topic_on(&self, stem: &str, replicas: &[&[i32]]) -> String {
        let (name, partitions) = (unique(stem), replicas.len().try_into().unwrap());
        self.create(NewTopic::new(&name, partitions, TopicReplication::Variable(replicas)));
        name
    }

    fn create(&self, topic: NewTopic) {
        self.topics.lock().push(topic.name.to_owned());
        block_on(self.admin.create_topics([&topic], &patiently())).unwrap().remove(0).unwrap();
        wait_until("the new topic", || self.has_topic(topic.name));
        (0..topic.num_partitions).for_each(|partition| _ = self.bounds(topic.name, partition));
    }

    pub fn delete_topic(&self, topic: &str) {
        block_on(self.admin.delete_topics(&[topic], &patiently())).unwrap().remove(0).unwrap();
        wait_until("the topic to go", || !self.has_topic(topic));
    }

    pub fn has_topic(&self, topic: &str) -> bool {
        self.partition_count(topic) > 0
    }

    /// The topics and then the groups whose names contain one of `parts`.
    pub fn names_with(&self, parts: &[&str]) -> [Vec<String>; 2] {
        let metadata = wait_for("metadata", || self.observer.fetch_metadata(None, ATTEMPT).ok());
        let listed = wait_for("groups", || self.observer.fetch_group_list(None, ATTEMPT).ok());
        let topics = Vec::from_iter(metadata.topics().iter().map(|topic| topic.name()));
        let groups = Vec::from_iter(listed.groups().iter().map(|group| group.name()));
        let is_wanted = |name: &&str| parts.iter().any(|part| name.contains(part));
        [topics, groups]
            .map(|names| sorted(names.into_iter().filter(is_wanted).map(Into::into).collect()))
    }

    pub fn partition_count(&self, topic: &str) -> usize {
        let metadata =
            wait_for("metadata", || self.observer.fetch_metadata(Some(topic), ATTEMPT).ok());
        metadata.topics().iter().map(|topic| topic.partitions().len()).sum()
    }

    /// The start and the end, counting records of open transactions.
    pub fn bounds(&self, topic: &str, partition: i32) -> (i64, i64) {
        wait_for("a leader", || {
            let bounds = self.observer.fetch_watermarks(topic, partition, ATTEMPT);
            // The client would go on asking the leader that it last knew.
            bounds.inspect_err(|_| _ = self.observer.fetch_metadata(None, ATTEMPT)).ok()
        })
    }

    pub fn delete_records_before(&self, topic: &str, partition: i32, offset: i64) {
        let before = offsets(topic, [(partition, offset)]);
        block_on(self.admin.delete_records(&before, &patiently())).unwrap();
        wait_until("the start to move", || self.bounds(topic, partition).0 == offset);
    }

    fn clean_up(&self) {
        let [topics, groups] =
            [&self.topics, &self.groups].map(|names| std::mem::take(&mut *names.lock()));
        // Some are gone already, and what cannot be deleted harms no other test.
        if !groups.is_empty() {
            let groups: Vec<_> = groups.iter().map(String::as_str).collect();
            let _ = block_on(self.admin.delete_groups(&groups, &AdminOptions::new()));
        }
        if !topics.is_empty() {
            // A recreated topic is listed twice, which would fail the whole request.
            let topics = Vec::from_iter(std::collections::BTreeSet::from_iter(
                topics.iter().map(String::as_str),
            ));
            let _ = block_on(self.admin.delete_topics(&topics, &AdminOptions::new()));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.clean_up();
    }
}

fn client_config(address: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    // The brokers create topics on demand, so that a weir which asked for one would be caught.
    config.set("bootstrap.servers", address).set("allow.auto.create.topics", "false");
    config
}

fn patiently() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

fn offsets(topic: &str, offsets: impl IntoIterator<Item = (i32, i64)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
    }
    list
}
