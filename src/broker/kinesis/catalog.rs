//! Lists and describes streams and their shards, within the account's quota of calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::types::{
    self, MetricsName, RecordDistributionStrategy, StreamDescriptionSummary, StreamMode,
};
use futures::future::join_all;
use futures::{StreamExt, stream};

use super::layout::{Layout, Shard, Summary};
use super::place::Sequence;
use crate::broker::not_found;
use crate::cloud::aws::{self, CALLS_AT_ONCE, call};
use crate::model::{Failure, FailureKind, Name, PartitionId, Reading, ShardRange};
use crate::net::{Background, Pacer, TtlCache};

const DESCRIBE: &str = "kinesis:DescribeStreamSummary";
/// The account has 20 such calls a second, and KCL's workers need some of them to start.
const DESCRIBED_PER_SECOND: u32 = 10;
/// The pace once a stream has been described, and nobody is waiting for it.
const REFRESHED_PER_SECOND: u32 = 2;
/// The account has five such calls a second.
const NAME_PAGES_PER_SECOND: u32 = 2;

pub struct Catalog {
    pub client: Client,
    names: TtlCache<(), Arc<[Name]>>,
    summaries: TtlCache<Name, Arc<Summary>>,
    shards: TtlCache<Name, Arc<[Shard]>>,
    /// The summaries that polls need, which may be too many to fetch within one poll.
    polled: Background<Name, Arc<Summary>>,
    list_pacer: Pacer,
    describe_pacer: Arc<Pacer>,
    refresh_pacer: Arc<Pacer>,
}

impl Catalog {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            names: TtlCache::for_seconds(15),
            summaries: TtlCache::for_seconds(60),
            shards: TtlCache::for_seconds(10),
            polled: Background::new(DESCRIBE, Duration::from_secs(60)).waited_for(0.6),
            list_pacer: Pacer::new(NAME_PAGES_PER_SECOND, 1),
            describe_pacer: Arc::new(Pacer::new(DESCRIBED_PER_SECOND, 1)),
            refresh_pacer: Arc::new(Pacer::new(REFRESHED_PER_SECOND, 1)),
        }
    }

    pub async fn names(&self, deadline: Instant) -> Result<Arc<[Name]>, Failure> {
        let ask = async {
            let mut names: Vec<Name> = vec![];
            // Every implementation pages by the last name, and not all by a token.
            loop {
                self.list_pacer.wait_for(1).await;
                let after = names.last().map(ToString::to_string);
                let request = self.client.list_streams().set_exclusive_start_stream_name(after);
                let page = call("kinesis:ListStreams", deadline, request.send()).await?;
                names.extend(page.stream_names().iter().map(|name| name.as_str().into()));
                if !page.has_more_streams() || page.stream_names().is_empty() {
                    names.sort();
                    return Ok(names.into());
                }
            }
        };
        self.names.get((), ask).await
    }

    /// The stream's layout, bypassing the caches.
    pub async fn fresh(&self, name: &Name, deadline: Instant) -> Result<Layout, Failure> {
        self.summaries.forget(name);
        self.shards.forget(name);
        self.layout(name, deadline).await
    }

    pub async fn layout(&self, name: &Name, deadline: Instant) -> Result<Layout, Failure> {
        let describe = describe(&self.client, name, deadline);
        // The status comes first, so that a stream said to be active has its final shards.
        let summary = match self.summaries.get(name.clone(), describe).await {
            Err(failure) if failure.kind == FailureKind::NotFound => {
                let names = self.names(deadline).await.unwrap_or_default();
                return Err(not_found("stream", name, names.iter(), "weir streams"));
            }
            summary => summary?,
        };
        self.with_shards(name, summary, deadline).await
    }

    /// The same layout with its shards listed again.
    pub async fn relisted(&self, layout: &Layout, deadline: Instant) -> Result<Layout, Failure> {
        self.shards.forget(&layout.name);
        self.with_shards(&layout.name, layout.summary.clone(), deadline).await
    }

    /// One answer for each name. The first names are described first.
    pub async fn layouts(&self, names: &[Name], deadline: Instant) -> Vec<Result<Layout, Failure>> {
        let summaries: Vec<_> =
            names.iter().map(|name| self.polled_summary(name, deadline)).collect();
        let described: Vec<_> = names.iter().cloned().zip(join_all(summaries).await).collect();
        let layouts = stream::iter(described).map(|(name, summary)| async move {
            self.with_shards(&name, summary?, deadline).await
        });
        layouts.buffered(CALLS_AT_ONCE).collect().await
    }

    async fn polled_summary(
        &self,
        name: &Name,
        deadline: Instant,
    ) -> Result<Arc<Summary>, Failure> {
        let known = self.polled.latest(name).and_then(Result::ok);
        let refresh_pacer = known.is_some().then(|| self.refresh_pacer.clone());
        let pacer = self.describe_pacer.clone();
        let (client, own) = (self.client.clone(), name.clone());
        let ask = |timeout| async move {
            if let Some(refresh_pacer) = refresh_pacer {
                refresh_pacer.wait_for(1).await;
            }
            pacer.wait_for(1).await;
            match (describe(&client, &own, Instant::now() + timeout).await, known) {
                // Settings seldom change, and a throttled call must not take the stream's rows away.
                (Err(failure), Some(known)) if failure.kind == FailureKind::Unreachable => {
                    Ok(known)
                }
                (outcome, _) => outcome,
            }
        };
        let outcome = self.polled.get(name.clone(), deadline, ask).await;
        outcome.map_err(|failure| {
            if self.polled.latest(name).is_some() {
                return failure;
            }
            failure.then(format!(
                "weir describes {DESCRIBED_PER_SECOND} streams a second, to save the account's \
                 quota. Name a stream, or allow more time."
            ))
        })
    }

    async fn with_shards(
        &self,
        name: &Name,
        summary: Arc<Summary>,
        deadline: Instant,
    ) -> Result<Layout, Failure> {
        let shards = self.shards.get(name.clone(), self.list_shards(name, deadline)).await?;
        Ok(Layout { name: name.clone(), summary, shards })
    }

    pub async fn list_shards(
        &self,
        name: &Name,
        deadline: Instant,
    ) -> Result<Arc<[Shard]>, Failure> {
        let (mut shards, mut request) = (vec![], self.client.list_shards().stream_name(&**name));
        loop {
            let page = call("kinesis:ListShards", deadline, request.send()).await?;
            for listed in page.shards() {
                shards.push(shard(listed).ok_or(Failure::other("a shard has no valid range"))?);
            }
            // A token must come without the stream's name.
            let Some(token) = page.next_token else { break };
            request = self.client.list_shards().next_token(token);
        }
        shards.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(shards.into())
    }
}

async fn describe(client: &Client, name: &str, deadline: Instant) -> Result<Arc<Summary>, Failure> {
    let request = client.describe_stream_summary().stream_name(name);
    let answer = call(DESCRIBE, deadline, request.send()).await?;
    let described = answer.stream_description_summary();
    described.map(|found| Arc::new(summary(found))).ok_or(Failure::other("it has no summary"))
}

fn summary(found: &StreamDescriptionSummary) -> Summary {
    let metrics = found.enhanced_monitoring().iter().flat_map(|each| each.shard_level_metrics());
    let has = |wanted| metrics.clone().any(|name| *name == wanted || *name == MetricsName::All);
    let mode = found.stream_mode_details().map(|details| details.stream_mode());
    Summary {
        arn: found.stream_arn().to_owned(),
        status: found.stream_status().clone(),
        is_on_demand: mode == Some(&StreamMode::OnDemand),
        retention: Duration::from_hours(found.retention_period_hours().unsigned_abs().into()),
        created: aws::timestamp(found.stream_creation_timestamp()),
        has_shard_metrics: has(MetricsName::IncomingBytes) && has(MetricsName::IncomingRecords),
        consumer_count: found.consumer_count(),
        queues: found.queue_count().unwrap_or(0).unsigned_abs(),
        channels: found.channel_count().unwrap_or(0).unsigned_abs(),
        places_by_key: found.record_distribution_strategy()
            != Some(&RecordDistributionStrategy::Auto),
        largest_record: found.max_record_size_in_kib().unwrap_or(1024).unsigned_abs() as usize
            * 1024,
        is_encrypted: found.key_id().is_some(),
    }
}

fn shard(listed: &types::Shard) -> Option<Shard> {
    let (hashes, sequences) = (listed.hash_key_range()?, listed.sequence_number_range()?);
    let parents = [listed.parent_shard_id(), listed.adjacent_parent_shard_id()];
    let mut parents: Vec<_> = parents.into_iter().flatten().map(PartitionId::new).collect();
    parents.sort();
    Some(Shard {
        id: PartitionId::new(listed.shard_id()),
        lineage: ShardRange {
            open: sequences.ending_sequence_number().is_none(),
            parents,
            hash_start: hashes.starting_hash_key().parse().ok()?,
            hash_end: hashes.ending_hash_key().parse().ok()?,
            is_keyed: true,
            intake: Reading::Absent,
        },
        first: Sequence::parse(sequences.starting_sequence_number())?,
        last: sequences.ending_sequence_number().map(str::to_owned),
    })
}
