//! A look at a few groups and topics, without asking for the cluster's metadata again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;

use super::Kafka;
use super::ffi::{BrokerId, Metadata, TopicMetadata};
use super::groups::{self, Partitions};
use super::round::Round;
use crate::broker::Glance;
use crate::model::{Consumer, Name, Scope, Shortlist, Survey};

/// What the last survey learnt.
#[derive(Clone, Default)]
pub struct Bearings {
    pub metadata: Arc<Metadata>,
    /// They are left to the next survey, so that a hung broker does not slow every glance.
    pub silent: BTreeSet<BrokerId>,
}

#[async_trait]
impl Glance for Kafka {
    async fn glance_at(&self, shortlist: &Shortlist, deadline: Instant) -> Survey {
        let Bearings { metadata, silent } = self.bearings.lock().clone();
        let round = Round::new(&self.admin, &metadata, deadline).avoiding(silent);
        let rows = shortlist.rows.iter().map(|(group, on)| (group, partitions(&metadata, on)));
        let rows = rows.filter(|(_, partitions)| !partitions.is_empty()).collect();
        let mut groups = groups::fetch_some(&round, rows, &self.members).await;
        let topics = known_topics(&metadata, &shortlist.streams);
        let mut survey = self
            .backlogs(&round, &mut groups, &topics, &Scope::default(), Timestamp::now())
            .await
            .whole();
        // A group's members may be assigned other topics too, which were not measured.
        let was_asked = |row: &Consumer| {
            let asked = shortlist.rows.get(&row.name).zip(row.stream.as_ref());
            asked.is_some_and(|(topics, topic)| topics.contains(topic))
        };
        survey.consumers.retain(was_asked);
        Survey { is_glance: true, ..survey }
    }
}

fn known_topics<'a>(metadata: &'a Metadata, names: &BTreeSet<Name>) -> Vec<&'a TopicMetadata> {
    names.iter().filter_map(|name| metadata.topic(name)).collect()
}

fn partitions(metadata: &Metadata, topics: &BTreeSet<Name>) -> Partitions {
    let of_topic = |topic: &TopicMetadata| {
        Vec::from_iter(topic.partitions.iter().map(|partition| (topic.name.clone(), partition.id)))
    };
    known_topics(metadata, topics).into_iter().flat_map(of_topic).collect()
}
