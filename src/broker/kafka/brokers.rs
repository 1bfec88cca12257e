//! Works out from the metadata what each broker holds, and what is wrong for want of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::admin::{BrokerId, Metadata, PartitionMetadata, TopicMetadata};
use super::cluster_facts::ClusterFacts;
use super::coordinators::{OFFSETS_TOPIC, partition_of};
use crate::model::{BrokerCluster, BrokerNode, BrokerState, Consumer, Name, Reading};
use crate::text::human;

/// What a poll has found beside the metadata.
pub struct Observed<'a> {
    pub facts: ClusterFacts,
    pub silent: BTreeSet<BrokerId>,
    /// A topic's `min.insync.replicas`, if it could be read.
    pub min_in_sync: &'a dyn Fn(&Name) -> Option<usize>,
    pub consumers: &'a [Consumer],
    /// A gap or an ACL may have kept some out of `consumers`.
    pub may_lack_consumers: bool,
}

/// The topics whose minimum of replicas in sync matters now.
pub fn under_replicated(metadata: &Metadata) -> impl Iterator<Item = &TopicMetadata> {
    let lacks_replicas = |it: &PartitionMetadata| it.in_sync.len() < it.replicas.len();
    metadata.topics.iter().filter(move |topic| topic.partitions.iter().any(lacks_replicas))
}

pub fn cluster(metadata: &Metadata, observed: Observed) -> BrokerCluster {
    let Observed { mut facts, silent, min_in_sync, consumers, may_lack_consumers } = observed;
    let mut nodes = Nodes(BTreeMap::new());
    for broker in facts.registration.brokers.iter().chain(&metadata.brokers) {
        let node = nodes.get(broker.id);
        (node.address, node.rack) = (Some(broker.address.clone()), broker.rack.clone());
    }
    let moves = facts.reassignments.value().into_iter().flatten();
    let adding: HashMap<_, _> = moves.map(|it| ((&it.stream, it.partition), &it.adding)).collect();
    for topic in &metadata.topics {
        for partition in &topic.partitions {
            let adding = adding.get(&(&topic.name, partition.id)).map_or(&[][..], |ids| ids);
            nodes.count(partition, adding);
            nodes.blame(metadata, &topic.name, partition, adding, min_in_sync);
        }
    }

    let leaders: usize = nodes.0.values().map(|node| node.leaders).sum();
    let mean = leaders as f64 / metadata.brokers.len() as f64;
    let brokers = nodes.0.into_values().map(|mut node| {
        node.state = match metadata.broker(node.id) {
            None => BrokerState::Down,
            Some(_) if silent.contains(&node.id) => BrokerState::Silent,
            Some(_) => BrokerState::Up,
        };
        let is_down = node.state == BrokerState::Down;
        node.leader_skew = (leaders > 0 && !is_down).then(|| node.leaders as f64 / mean);
        node.directories = match facts.directories.remove(&node.id) {
            _ if is_down => Reading::unknown("the broker is down"),
            directories => directories.unwrap_or_default(),
        };
        note_held_up(&mut node, metadata, consumers, may_lack_consumers);
        Arc::new(node)
    });
    let brokers = brokers.collect();
    BrokerCluster { brokers, controller: facts.controller, reassignments: facts.reassignments }
}

struct Nodes(BTreeMap<BrokerId, BrokerNode>);

impl Nodes {
    fn get(&mut self, id: BrokerId) -> &mut BrokerNode {
        self.0.entry(id).or_insert_with(|| BrokerNode { id, ..BrokerNode::default() })
    }

    fn count(&mut self, partition: &PartitionMetadata, adding: &[BrokerId]) {
        for (index, id) in partition.replicas.iter().enumerate() {
            let is_out_of_sync = partition.leader.is_some() && !partition.in_sync.contains(id);
            let node = self.get(*id);
            node.replicas += 1;
            node.preferred_leaders += usize::from(index == 0);
            node.leaders += usize::from(partition.leader == Some(*id));
            node.under_replicated += usize::from(is_out_of_sync && !adding.contains(id));
        }
    }

    fn blame(
        &mut self,
        metadata: &Metadata,
        topic: &Name,
        partition: &PartitionMetadata,
        adding: &[BrokerId],
        min_in_sync: &dyn Fn(&Name) -> Option<usize>,
    ) {
        let key = || (topic.clone(), partition.id);
        if partition.leader.is_none() {
            let gone = partition.unavailable_replicas(metadata);
            let blamed = if gone.is_empty() { &partition.replicas } else { &gone };
            return blamed.iter().for_each(|id| self.get(*id).offline.push(key()));
        }
        let is_missing = |id: &&BrokerId| !partition.in_sync.contains(id) && !adding.contains(id);
        for id in partition.replicas.iter().filter(is_missing) {
            match min_in_sync(topic) {
                Some(least) if partition.in_sync.len() < least => {
                    self.get(*id).below_min_isr.push(key())
                }
                Some(_) => {}
                None => self.get(*id).may_be_below_min_isr = true,
            }
        }
    }
}

/// A group is held up by a partition of a topic that it reads, or by the one that stores its commits.
fn note_held_up(
    node: &mut BrokerNode,
    metadata: &Metadata,
    consumers: &[Consumer],
    may_lack_consumers: bool,
) {
    let mut harmed = BTreeSet::from_iter(node.offline.iter().chain(&node.below_min_isr).cloned());
    node.blocks_commits = harmed.iter().any(|(topic, _)| **topic == *OFFSETS_TOPIC);
    if node.state == BrokerState::Silent {
        for topic in &metadata.topics {
            let led = topic.partitions.iter().filter(|it| it.leader == Some(node.id));
            harmed.extend(led.map(|partition| (topic.name.clone(), partition.id)));
        }
    }
    if harmed.is_empty() {
        return;
    }
    node.may_hold_up_more = may_lack_consumers;
    let topics = BTreeSet::from_iter(harmed.iter().map(|(topic, _)| topic));
    let cannot_commit = |group: &str| {
        metadata.topic(OFFSETS_TOPIC).is_some_and(|offsets| {
            let own = partition_of(group, offsets.partitions.len());
            harmed.contains(&(offsets.name.clone(), own as i32))
        })
    };
    let held = consumers.iter().filter(|row| {
        row.stream.as_ref().is_some_and(|topic| topics.contains(topic)) || cannot_commit(&row.name)
    });
    // Those that are running come first, since only a few are named.
    let mut names = BTreeMap::new();
    for row in held {
        *names.entry(row.name.clone()).or_insert(true) &= row.has_no_members();
    }
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|(_, is_stopped)| *is_stopped);
    node.held_up = names.into_iter().map(|(name, _)| name).collect();
}

/// The notice for brokers that have left the cluster and should hold replicas.
pub fn absent(metadata: &Metadata) -> Option<String> {
    let mut absent = BTreeSet::new();
    let mut affected = 0_u64;
    for partition in metadata.topics.iter().flat_map(|topic| &topic.partitions) {
        let is_absent = |id: &&BrokerId| metadata.broker(**id).is_none();
        let mut missing = partition.replicas.iter().filter(is_absent).peekable();
        affected += u64::from(missing.peek().is_some());
        absent.extend(missing.copied());
    }
    let partitions = human::counted(affected, "partition");
    (affected > 0).then(|| format!("{} down, with replicas of {partitions}", subject(&absent)))
}

/// "broker 2 is", or "brokers 2 and 3 are".
pub fn subject<'a>(ids: impl IntoIterator<Item = &'a BrokerId>) -> String {
    let ids = BTreeSet::from_iter(ids);
    let (noun, verb) = if ids.len() == 1 { ("broker", "is") } else { ("brokers", "are") };
    format!("{noun} {} {verb}", human::list(ids, 5))
}
