//! The three brokers that tests may break, one test at a time.

use std::fs::File;
use std::ops::Deref;
use std::process::Command;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;

use super::{ATTEMPT, Cluster, client_config};
use crate::support::{output_of, service_variable, wait_for, wait_until};

const SERVICES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/services");
const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// Mends the brokers when dropped. Node 1 is the only controller, so break 2 or 3.
pub struct Trio {
    cluster: Cluster,
    /// The command that undoes each fault, and its node.
    remedies: Mutex<Vec<(&'static str, i32)>>,
    _turn: File,
}

impl Trio {
    /// Waits until no other test has it, in this process or another.
    pub fn borrow() -> Self {
        let address = service_variable("WEIR_TEST_KAFKA_TRIO");
        let turn = File::create(std::env::temp_dir().join("weir-test-kafka-trio.lock")).unwrap();
        turn.lock().unwrap();
        let trio = Self { cluster: Cluster::at(address), remedies: Mutex::default(), _turn: turn };
        trio.wait_until_whole();
        trio
    }

    pub fn node_address(&self, node: i32) -> &str {
        self.address.split(',').nth(usize::try_from(node - 1).unwrap()).unwrap()
    }

    pub fn kill(&self, node: i32) {
        self.remedies.lock().push(("restart", node));
        services("kill", node);
    }

    pub fn freeze(&self, node: i32) {
        self.remedies.lock().push(("thaw", node));
        services("freeze", node);
    }

    /// Undoes every fault, and waits until all replicas are in sync.
    pub fn mend(&self) {
        let remedies = std::mem::take(&mut *self.remedies.lock());
        remedies.into_iter().for_each(|(remedy, node)| services(remedy, node));
        self.wait_until_whole();
    }

    /// The controller takes some seconds to miss a broker and move its leaderships.
    pub fn wait_until_fenced(&self, node: i32) {
        for other in (1..=3).filter(|other| *other != node) {
            wait_until("the broker to be fenced", || {
                self.view_of(other)
                    .is_some_and(|view| view.brokers().iter().all(|b| b.id() != node))
            });
        }
    }

    /// Like `group_at`, with a name that does not fall to `node` for its coordinator.
    pub fn group_away_from(&self, node: i32, stem: &str, topic: &str, positions: &[i64]) -> String {
        loop {
            let group = self.group_at(stem, topic, positions);
            if self.coordinator(&group) != node {
                return group;
            }
            self.delete_group(&group);
        }
    }

    /// Kafka picks the offsets topic's partition by Java's hash of the name.
    pub fn coordinator(&self, group: &str) -> i32 {
        let hash =
            group.bytes().fold(0_i32, |hash, b| hash.wrapping_mul(31).wrapping_add(b.into()));
        let view = wait_for("metadata", || self.view_of(1));
        let topic = view.topics().iter().find(|topic| topic.name() == OFFSETS_TOPIC).unwrap();
        let id = hash.unsigned_abs() as usize % topic.partitions().len();
        topic.partitions().iter().find(|partition| partition.id() as usize == id).unwrap().leader()
    }

    fn wait_until_whole(&self) {
        let is_whole = |view: Metadata| {
            let mut partitions = view.topics().iter().flat_map(|topic| topic.partitions());
            view.brokers().len() == 3
                && partitions.all(|p| p.leader() > 0 && p.isr().len() == p.replicas().len())
        };
        for node in 1..=3 {
            wait_until("three brokers in sync", || self.view_of(node).is_some_and(is_whole));
        }
    }

    /// A new client has only this broker to ask.
    fn view_of(&self, node: i32) -> Option<Metadata> {
        let client: BaseConsumer = client_config(self.node_address(node)).create().unwrap();
        client.fetch_metadata(None, ATTEMPT).ok()
    }
}

fn services(command: &str, node: i32) {
    output_of(Command::new(SERVICES).args([command, "kafka-trio", &node.to_string()]));
}

impl Deref for Trio {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Trio {
    fn drop(&mut self) {
        self.mend();
    }
}
