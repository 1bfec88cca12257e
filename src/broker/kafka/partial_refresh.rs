//! Measures a few groups and topics again, with the metadata of the last full refresh.

use std::collections::BTreeSet;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;

use super::adapter::Kafka;
use super::admin::{Metadata, TopicMetadata};
use super::groups;
use super::offsets::keys_of;
use crate::broker::PartialRefresh;
use crate::model::{Consumer, Name, Poll, RefreshSet, Scope};

#[async_trait]
impl PartialRefresh for Kafka {
    async fn refresh(&self, wanted: &RefreshSet, deadline: Instant) -> Poll {
        let cached = self.cached_metadata.lock().clone();
        let context = cached.context(&self.admin, deadline);
        let rows = wanted
            .rows
            .iter()
            .map(|(group, on)| (group, keys_of(known_topics(context.metadata, on))));
        let rows = rows.filter(|(_, partitions)| !partitions.is_empty()).collect();
        let mut groups = groups::fetch_some(&context, rows, &self.groups).await;
        let topics = known_topics(context.metadata, &wanted.streams);
        let (scope, at) = (Scope::default(), Timestamp::now());
        let measured = self.backlogs(&context, &mut groups, &[], &topics, &scope, at).await;
        let mut poll = self.with_request_count(measured).into_poll();
        // A group's members may be assigned other topics too, which were not measured.
        let was_asked = |row: &Consumer| {
            let asked = wanted.rows.get(&row.name).zip(row.stream.as_ref());
            asked.is_some_and(|(topics, topic)| topics.contains(topic))
        };
        poll.consumers.retain(was_asked);
        Poll { is_partial_refresh: true, ..poll }
    }
}

fn known_topics<'a>(metadata: &'a Metadata, names: &BTreeSet<Name>) -> Vec<&'a TopicMetadata> {
    names.iter().filter_map(|name| metadata.topic(name)).collect()
}
