//! Groups that only have commits, and groups with real members.

use std::sync::Arc;
use std::time::Duration;

use futures::executor::block_on;
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use super::{ATTEMPT, Cluster, offsets, patiently};
use crate::support::{Background, unique, wait_for, wait_until};

/// How a member behaves. By default it is a classic one that holds partitions and reads nothing.
#[derive(Clone, Copy, Default)]
pub struct Membership {
    pub client_id: Option<&'static str>,
    /// KIP-848's protocol.
    pub next_generation: bool,
    /// It reads from the group's position, else from the start, and commits as it goes.
    pub reads: bool,
    /// A partition and an offset that it never gets past.
    pub hangs_at: Option<(i32, i64)>,
}

/// Leaves the group when dropped.
pub struct Member {
    _polling: Background,
    consumer: Arc<BaseConsumer>,
}

impl Member {
    pub fn partitions(&self) -> Vec<i32> {
        self.consumer.assignment().unwrap().elements().iter().map(|each| each.partition()).collect()
    }
}

impl Cluster {
    /// Only a name: a group exists once it has a commit or a member.
    pub fn group(&self, stem: &str) -> String {
        let name = unique(stem);
        self.groups.lock().push(name.clone());
        name
    }

    /// A group without members, with a commit on each of the topic's first partitions.
    pub fn group_at(&self, stem: &str, topic: &str, positions: &[i64]) -> String {
        let group = self.group(stem);
        self.commit(&group, topic, positions);
        group
    }

    pub fn commit(&self, group: &str, topic: &str, positions: &[i64]) {
        self.committer(group, topic, positions)();
    }

    /// Commits these positions each time that it is called, without joining the group.
    pub fn committer(&self, group: &str, topic: &str, positions: &[i64]) -> impl Fn() + use<> {
        let consumer = self.outsider(group);
        let positions = offsets(topic, (0..).zip(positions.iter().copied()));
        // A new cluster has no coordinator at first.
        move || wait_until("the commit", || consumer.commit(&positions, CommitMode::Sync).is_ok())
    }

    /// Commits on partition 0.
    pub fn commit_with_metadata(&self, group: &str, topic: &str, position: i64, metadata: &str) {
        let (consumer, positions) = (self.outsider(group), offsets(topic, [(0, position)]));
        positions.elements()[0].set_metadata(metadata);
        wait_until("the commit", || consumer.commit(&positions, CommitMode::Sync).is_ok());
    }

    /// Of the commit on partition 0.
    pub fn commit_metadata(&self, group: &str, topic: &str) -> String {
        let (consumer, asked) = (self.outsider(group), offsets(topic, [(0, 0)]));
        let found = wait_for("commits", || consumer.committed_offsets(asked.clone(), ATTEMPT).ok());
        found.elements()[0].metadata().to_owned()
    }

    /// The group's commit on each of the topic's first `partitions`.
    pub fn committed(&self, group: &str, topic: &str, partitions: i32) -> Vec<Option<i64>> {
        let consumer = self.outsider(group);
        let asked = offsets(topic, (0..partitions).map(|partition| (partition, 0)));
        let found = wait_for("commits", || consumer.committed_offsets(asked.clone(), ATTEMPT).ok());
        let positions = found.elements().into_iter().map(|each| each.offset().to_raw());
        positions.map(|offset| offset.filter(|offset| *offset >= 0)).collect()
    }

    pub fn delete_group(&self, group: &str) {
        block_on(self.admin.delete_groups(&[group], &patiently())).unwrap().remove(0).unwrap();
    }

    /// Returns once the member has been given a partition.
    pub fn join(&self, group: &str, topic: &str, membership: Membership) -> Member {
        let member = self.subscribe(group, topic, membership);
        wait_until("an assignment", || !member.partitions().is_empty());
        member
    }

    pub fn subscribe(&self, group: &str, topic: &str, membership: Membership) -> Member {
        let mut config = self.client_config();
        config
            .set("group.id", group)
            .set("client.id", membership.client_id.unwrap_or("worker"))
            .set("auto.offset.reset", "earliest")
            .set("enable.auto.offset.store", "false")
            .set("auto.commit.interval.ms", "200");
        if membership.next_generation {
            config.set("group.protocol", "consumer")
        } else {
            config.set("heartbeat.interval.ms", "500")
        };
        let consumer: Arc<BaseConsumer> = Arc::new(config.create().unwrap());
        consumer.subscribe(&[topic]).unwrap();
        let polled = consumer.clone();
        let polling = Background::repeat(move |_| {
            while let Some(Ok(record)) = polled.poll(Duration::ZERO) {
                let hung = membership.hangs_at.is_some_and(|(partition, offset)| {
                    record.partition() == partition && record.offset() >= offset
                });
                if membership.reads && !hung {
                    // It fails if a rebalance has just taken the partition away.
                    let _ = polled.store_offset_from_message(&record);
                }
            }
        });
        Member { _polling: polling, consumer }
    }

    fn outsider(&self, group: &str) -> BaseConsumer {
        let mut config = self.client_config();
        config.set("group.id", group).set("enable.auto.commit", "false").create().unwrap()
    }
}
