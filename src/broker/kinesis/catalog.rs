//! Streams and their shards. The calls that describe them are rationed by the account.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::types::{
    self, MetricsName, RecordDistributionStrategy, StreamDescriptionSummary, StreamMode,
    StreamStatus,
};
use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::STREAM_WORDS;
use super::place::Sequence;
use crate::aws::{self, CALLS_AT_ONCE, Pace, call};
use crate::broker::not_found;
use crate::model::{
    Failure, FailureKind, Intake, Lineage, Name, Partition, PartitionId, Position, Reading,
    Retention, Stream,
};
use crate::recent::{Background, Recent};
use crate::text::human::counted;

const DESCRIBE: &str = "kinesis:DescribeStreamSummary";
/// The account has 20 such calls a second, and KCL's workers need some of them to start.
const DESCRIBED_PER_SECOND: u32 = 10;
/// The pace once a stream has been described, and nobody is waiting for it.
const REFRESHED_PER_SECOND: u32 = 2;
/// The account has five such calls a second.
const NAME_PAGES_PER_SECOND: u32 = 2;

#[derive(Clone, Debug)]
pub struct Shard {
    pub id: PartitionId,
    pub lineage: Lineage,
    /// No record has it, and all the shard's records come after it.
    pub first: Sequence,
    pub last: Option<String>,
}

pub struct Summary {
    pub arn: String,
    pub status: StreamStatus,
    pub is_on_demand: bool,
    pub retention: Duration,
    pub created: Option<Timestamp>,
    pub has_shard_metrics: bool,
    /// Not every implementation gives it.
    pub consumer_count: Option<i32>,
    /// Consumers of two other kinds, which `consumer_count` leaves out.
    pub queues: u32,
    pub channels: u32,
    /// False where Kinesis spreads the records by itself, whatever their keys.
    pub places_by_key: bool,
    pub largest_record: usize,
    pub is_encrypted: bool,
}

#[derive(Clone)]
pub struct Layout {
    pub name: Name,
    pub summary: Arc<Summary>,
    /// In id order, which puts parents before their children.
    pub shards: Arc<[Shard]>,
}

pub struct Catalog {
    pub client: Client,
    names: Recent<(), Arc<[Name]>>,
    summaries: Recent<Name, Arc<Summary>>,
    shards: Recent<Name, Arc<[Shard]>>,
    /// The summaries of a survey, which may be too many for one round.
    surveyed: Background<Name, Arc<Summary>>,
    naming: Pace,
    describing: Pace,
    refreshing: Pace,
}

impl Catalog {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            names: Recent::for_seconds(15),
            summaries: Recent::for_seconds(60),
            shards: Recent::for_seconds(10),
            surveyed: Background::new(DESCRIBE, Duration::from_secs(60)).waited_for(0.6),
            naming: Pace::per_second(NAME_PAGES_PER_SECOND),
            describing: Pace::per_second(DESCRIBED_PER_SECOND),
            refreshing: Pace::per_second(REFRESHED_PER_SECOND),
        }
    }

    pub async fn names(&self, deadline: Instant) -> Result<Arc<[Name]>, Failure> {
        let ask = async {
            let mut names: Vec<Name> = vec![];
            // Every implementation pages by the last name, and not all by a token.
            loop {
                self.naming.turn().await;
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

    /// From no cache.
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

    /// With the shards from no cache.
    pub async fn relisted(&self, layout: &Layout, deadline: Instant) -> Result<Layout, Failure> {
        self.shards.forget(&layout.name);
        self.with_shards(&layout.name, layout.summary.clone(), deadline).await
    }

    /// One answer for each name. The first names are described first.
    pub async fn layouts(&self, names: &[Name], deadline: Instant) -> Vec<Result<Layout, Failure>> {
        let summaries: Vec<_> = names.iter().map(|name| self.paced(name, deadline)).collect();
        let described: Vec<_> = names.iter().cloned().zip(join_all(summaries).await).collect();
        let layouts = stream::iter(described).map(|(name, summary)| async move {
            self.with_shards(&name, summary?, deadline).await
        });
        layouts.buffered(CALLS_AT_ONCE).collect().await
    }

    async fn paced(&self, name: &Name, deadline: Instant) -> Result<Arc<Summary>, Failure> {
        let known = self.surveyed.latest(name).and_then(Result::ok);
        let refreshing = known.is_some().then(|| self.refreshing.clone());
        let (client, describing, own) =
            (self.client.clone(), self.describing.clone(), name.clone());
        let ask = |timeout| async move {
            if let Some(refreshing) = refreshing {
                refreshing.turn().await;
            }
            describing.turn().await;
            match (describe(&client, &own, Instant::now() + timeout).await, known) {
                // Settings seldom change, and a throttled call must not take the stream's rows away.
                (Err(failure), Some(known)) if failure.kind == FailureKind::Unreachable => {
                    Ok(known)
                }
                (outcome, _) => outcome,
            }
        };
        let outcome = self.surveyed.get(name.clone(), deadline, ask).await;
        outcome.map_err(|failure| {
            if self.surveyed.latest(name).is_some() {
                return failure;
            }
            failure.then(format!(
                "weir describes {DESCRIBED_PER_SECOND} streams a second, to spare the account's \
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
        lineage: Lineage {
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

impl Layout {
    pub fn shard(&self, id: &PartitionId) -> Option<&Shard> {
        let found = self.shards.binary_search_by(|shard| shard.id.cmp(id));
        found.ok().map(|index| &self.shards[index])
    }

    pub fn open_shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().filter(|shard| shard.lineage.open)
    }

    /// No record that is kept is older than this.
    pub fn horizon(&self) -> Timestamp {
        // Kinesis trims lazily, and creation times are in whole seconds.
        let trimmed = Timestamp::now() - self.summary.retention - Duration::from_hours(1);
        trimmed.max(self.summary.created.map_or(trimmed, |at| at - Duration::from_secs(1)))
    }

    /// Its queues and channels in words, if it has any.
    pub fn unmeasured_consumers(&self) -> Option<String> {
        let counts = [(self.summary.queues, "queue"), (self.summary.channels, "channel")];
        let kinds = counts.into_iter().filter(|(count, _)| *count > 0);
        let kinds: Vec<_> = kinds.map(|(count, noun)| counted(count, noun)).collect();
        (!kinds.is_empty()).then(|| kinds.join(" and "))
    }

    pub fn stream(&self, mut intake: impl FnMut(&Shard) -> Reading<Intake>) -> Stream {
        let summary = &self.summary;
        let open = self.open_shards().count();
        let yes_or_no = |flag| if flag { "yes" } else { "no" }.to_owned();
        let settings = [
            ("mode", if summary.is_on_demand { "on-demand" } else { "provisioned" }.to_owned()),
            ("status", summary.status.as_str().to_lowercase()),
            ("open shards", open.to_string()),
            ("closed shards", (self.shards.len() - open).to_string()),
            ("shard metrics", yes_or_no(summary.has_shard_metrics)),
            ("encrypted", yes_or_no(summary.is_encrypted)),
        ];
        let note = [
            Some(settings[0].1.clone()),
            (summary.status != StreamStatus::Active).then(|| settings[1].1.clone()),
            (self.shards.len() > open).then(|| format!("{} closed", self.shards.len() - open)),
            summary
                .consumer_count
                .filter(|count| *count > 0)
                .map(|count| format!("{count} fan-out")),
            self.unmeasured_consumers(),
            (!summary.places_by_key).then(|| "keys ignored".to_owned()),
        ];
        let partition = |shard: &Shard| Partition {
            id: shard.id.clone(),
            start: Reading::exact(Position::spelled(shard.first.as_str(), None)),
            end: (shard.last.as_ref())
                .map_or(Reading::Absent, |last| Reading::exact(Position::spelled(last, None))),
            details: vec![],
            warning: None,
            lineage: Some(Box::new(Lineage {
                intake: intake(shard),
                is_keyed: summary.places_by_key,
                ..shard.lineage.clone()
            })),
        };
        Stream {
            replication: None,
            trimmed_to: None,
            name: self.name.clone(),
            words: &STREAM_WORDS,
            incarnation: summary.created.map(|at| at.to_string().into()),
            internal: false,
            retention: Reading::exact(Retention {
                time: Some(summary.retention),
                ..Retention::default()
            }),
            depth: Reading::Absent,
            write_rate: Reading::Absent,
            note: Some(note.into_iter().flatten().collect::<Vec<_>>().join(", ").into()),
            settings: settings.map(|(name, value)| (name.into(), value.into())).into(),
            partitions: self.shards.iter().map(partition).collect(),
        }
    }
}

#[cfg(test)]
impl Layout {
    /// Shards named by their indexes.
    pub fn of_parents(parents: &[&[usize]]) -> Self {
        let shard = |(index, own): (usize, &&[usize])| Shard {
            id: PartitionId::new(index),
            lineage: Lineage {
                open: !parents.concat().contains(&index),
                parents: own.iter().map(PartitionId::new).collect(),
                hash_start: 0,
                hash_end: u128::MAX,
                is_keyed: true,
                intake: Reading::Absent,
            },
            first: Sequence::parse("0").unwrap(),
            last: None,
        };
        let summary = Summary {
            arn: String::new(),
            status: StreamStatus::Active,
            is_on_demand: false,
            retention: Duration::from_hours(24),
            created: None,
            has_shard_metrics: false,
            consumer_count: None,
            queues: 0,
            channels: 0,
            places_by_key: true,
            largest_record: 0,
            is_encrypted: false,
        };
        let shards = parents.iter().enumerate().map(shard).collect();
        Self { name: "stream".into(), summary: Arc::new(summary), shards }
    }
}
