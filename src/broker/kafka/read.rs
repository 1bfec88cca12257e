//! Finds where a topic's records lie, and opens a client of its own for each read.

use std::collections::HashMap;
use std::time::Instant;

use async_trait::async_trait;
use futures::future::OptionFuture;
use jiff::Timestamp;

use super::adapter::Kafka;
use super::admin::{OffsetSpec, PartitionKey};
use super::broker_settings::BrokerSettings;
use super::context::PollContext;
use super::gaps::Gaps;
use super::offsets::{self, ListedOffsets};
use super::read_client::FetchClient;
use super::read_partition::TopicReader;
use super::retry::until_settled;
use super::timeouts::{OPTIONAL_WAIT, REMOTE_FETCH_WAIT_MS};
use crate::broker::{
    Newest, Offsets, PartitionWatermarks, Positions, Read, ReadSettings, StreamReader, Visibility,
    Watermarks, not_found,
};
use crate::model::{Failure, Name, PartitionId, Position, Vocabulary};
use crate::text::time::Window;

impl Kafka {
    async fn list_watermarks(
        &self,
        streams: &[Name],
        window: Window,
        visibility: Visibility,
        deadline: Instant,
    ) -> Result<(Vec<PartitionWatermarks>, Gaps), Failure> {
        let metadata = self.metadata(deadline).await?;
        let topics = Vec::from_iter(streams.iter().filter_map(|name| metadata.topic(name)));
        let partitions = offsets::keys_of(topics.iter().copied());
        if let ([], [name, ..]) = (&partitions[..], streams) {
            let known = metadata.topics.iter().map(|topic| &topic.name);
            return Err(not_found("topic", name, known, "weir streams"));
        }
        let context = PollContext::new(&self.admin, &metadata, deadline);
        let list = |spec| offsets::list(&context, &topics, spec, deadline);
        let at = |time: Option<Timestamp>| OptionFuture::from(time.map(|time| list(by_time(time))));
        let stable = (visibility == Visibility::Committed).then_some(OffsetSpec::StableEnd);
        let details_deadline = deadline.min(Instant::now() + OPTIONAL_WAIT);
        let (starts, highs, stables, window_starts, window_ends, ()) = tokio::join!(
            list(OffsetSpec::Start),
            list(OffsetSpec::End),
            OptionFuture::from(stable.map(list)),
            at(window.from),
            at(window.to),
            self.topic_details.refresh(&context, &topics, details_deadline),
        );
        if streams.iter().any(|name| self.topic_details.is_tiered(name)) {
            BrokerSettings::fetch(&context, &self.admin, &self.broker_settings).await;
        }

        let bounds = |key: &PartitionKey| {
            let offset = |listed: &ListedOffsets| {
                listed
                    .get(key)
                    .cloned()
                    .unwrap_or_else(|| Err("its leader's answer omitted it".into()))
            };
            let or = |listed: &Option<ListedOffsets>, default| {
                listed.as_ref().map_or(Ok(default), offset)
            };
            let (start, high) = (offset(&starts)?, offset(&highs)?);
            let end = or(&stables, high)?.max(start);
            let window_start = or(&window_starts, start)?.clamp(start, end);
            Ok(Watermarks {
                start: Position::counted(start),
                window_start: Position::counted(window_start),
                window_end: Position::counted(or(&window_ends, end)?.clamp(window_start, end)),
                end: Position::counted(end),
                held_back: end < high && stables.is_some(),
            })
        };
        let watermarks = partitions.iter().map(|key| PartitionWatermarks {
            stream: key.0.clone(),
            partition: PartitionId::new(key.1),
            bounds: bounds(key),
        });
        Ok((watermarks.collect(), context.gaps.into_inner()))
    }
}

#[async_trait]
impl Read for Kafka {
    fn words(&self, _stream: &str) -> &'static Vocabulary {
        self.words
    }

    async fn stream_names(&self, deadline: Instant) -> Result<Vec<Name>, Failure> {
        Ok(self.metadata(deadline).await?.topics.into_iter().map(|topic| topic.name).collect())
    }

    async fn watermarks(
        &self,
        streams: &[Name],
        window: Window,
        visibility: Visibility,
        deadline: Instant,
    ) -> Result<Vec<PartitionWatermarks>, Failure> {
        let attempt = || self.list_watermarks(streams, window, visibility, deadline);
        Ok(until_settled(deadline, attempt, |(_, gaps)| gaps).await?.0)
    }

    async fn newest(
        &self,
        watermarks: &[PartitionWatermarks],
        deadline: Instant,
    ) -> HashMap<Name, Newest> {
        self.newest_records(watermarks, deadline).await
    }

    fn positions(&self) -> &dyn Positions {
        &Offsets
    }

    fn has_producer_times(&self) -> bool {
        true
    }

    fn open(&self, stream: &Name, options: ReadSettings) -> Result<Box<dyn StreamReader>, Failure> {
        let broker = self.broker_settings.recall(&()).and_then(Result::ok).unwrap_or_default();
        // A fetch that waits at one partition's end holds up the others of that broker.
        let fetch_wait = if self.topic_details.is_tiered(stream) && !broker.waits_for_remote_reads {
            REMOTE_FETCH_WAIT_MS
        } else if options.following {
            "250"
        } else {
            "5"
        };
        let client = FetchClient::open(stream.clone(), self.settings.clone(), options, fetch_wait)?;
        Ok(Box::new(TopicReader(client.into())))
    }
}

/// Negative times are requests of other kinds. Records carry whole milliseconds.
fn by_time(time: Timestamp) -> OffsetSpec {
    let has_fraction = time.subsec_nanosecond() % 1_000_000 > 0;
    OffsetSpec::Time((time.as_millisecond() + i64::from(has_fraction)).max(0))
}
