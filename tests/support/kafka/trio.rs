//! The three brokers that tests may break, one test at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Deref;
use std::process::Command;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;

use super::java::tool_at;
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
        // Its coordinators take a moment to load the offsets topic, also when it is new.
        trio.coordinators();
        trio.wait_until_whole();
        let client: BaseConsumer = client_config(&trio.address).create().unwrap();
        wait_until("the coordinators", || client.fetch_group_list(Some("nobody"), ATTEMPT).is_ok());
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

    /// New clients, for admin calls while a broker is fenced. KRaft names a live broker at random as
    /// the controller, and an older client would wait for the one that it was told of.
    pub fn survivors(&self) -> Cluster {
        Cluster::at(self.node_address(1).to_owned())
    }

    /// Like `group_at`, with a name that falls to a coordinator that `suits`.
    pub fn group_where(
        &self,
        suits: impl Fn(i32) -> bool,
        stem: &str,
        topic: &str,
        positions: &[i64],
    ) -> String {
        let group =
            wait_for("a name", || Some(self.group(stem)).filter(|it| suits(self.coordinator(it))));
        self.commit(&group, topic, positions);
        group
    }

    /// A node that may be broken and coordinates some groups.
    pub fn a_coordinator(&self) -> i32 {
        // Earlier faults may have left node 1 with every leadership.
        let every_partition = ["--election-type", "preferred", "--all-topic-partitions"];
        wait_for("a coordinator", || {
            let found = self.coordinators().into_iter().find(|node| *node != 1);
            found
                .is_none()
                .then(|| tool_at(&self.address, "LeaderElectionCommand", &every_partition));
            found
        })
    }

    /// The leader of each partition of the offsets topic.
    fn coordinators(&self) -> Vec<i32> {
        wait_for("the offsets topic", || {
            let view = self.view_of(1)?;
            let Some(topic) = view.topics().iter().find(|it| it.name() == OFFSETS_TOPIC) else {
                // Asking for a group's commits is what creates it.
                self.committed("nobody", OFFSETS_TOPIC, 1);
                return None;
            };
            let leaders = topic.partitions().iter().map(|it| (it.id(), it.leader()));
            Some(BTreeMap::from_iter(leaders).into_values().collect())
        })
    }

    /// Kafka picks the offsets topic's partition by Java's hash of the name.
    pub fn coordinator(&self, group: &str) -> i32 {
        let hash =
            group.bytes().fold(0_i32, |hash, b| hash.wrapping_mul(31).wrapping_add(b.into()));
        let coordinators = self.coordinators();
        coordinators[hash.unsigned_abs() as usize % coordinators.len()]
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
