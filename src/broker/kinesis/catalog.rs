//! Streams and their shards. The calls that describe them are rationed by the account.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::types::{
    self, MetricsName, StreamDescriptionSummary, StreamMode, StreamStatus,
};
use jiff::Timestamp;

use super::STREAM_WORDS;
use super::place::Sequence;
use crate::aws::{self, call};
use crate::broker::not_found;
use crate::model::{
    Failure, FailureKind, Intake, Lineage, Name, Partition, PartitionId, Position, Reading,
    Retention, Stream,
};
use crate::recent::Recent;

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
    consumers: Recent<Name, Arc<[Name]>>,
}

impl Catalog {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            names: Recent::for_seconds(15),
            summaries: Recent::for_seconds(60),
            shards: Recent::for_seconds(10),
            consumers: Recent::for_seconds(60),
        }
    }

    pub async fn names(&self, deadline: Instant) -> Result<Arc<[Name]>, Failure> {
        let ask = async {
            let mut names: Vec<Name> = vec![];
            // Every implementation pages by the last name, and not all by a token.
            loop {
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
        let describe = async {
            let request = self.client.describe_stream_summary().stream_name(&**name);
            let answer = call("kinesis:DescribeStreamSummary", deadline, request.send()).await?;
            let described = answer.stream_description_summary();
            described
                .map(|found| Arc::new(summary(found)))
                .ok_or(Failure::other("it has no summary"))
        };
        // The status comes first, so that a stream said to be active has its final shards.
        let summary = match self.summaries.get(name.clone(), describe).await {
            Err(failure) if failure.kind == FailureKind::NotFound => {
                let names = self.names(deadline).await.unwrap_or_default();
                return Err(not_found("stream", name, names.iter(), "weir streams"));
            }
            summary => summary?,
        };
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

    pub async fn fan_out(
        &self,
        layout: &Layout,
        deadline: Instant,
    ) -> Result<Arc<[Name]>, Failure> {
        if layout.summary.consumer_count == Some(0) {
            return Ok(Arc::new([]));
        }
        let ask = async {
            let request = self.client.list_stream_consumers().stream_arn(&layout.summary.arn);
            let pages = request.into_paginator().send().try_collect();
            let pages = call("kinesis:ListStreamConsumers", deadline, pages).await?;
            let consumers = pages.iter().flat_map(|page| page.consumers());
            Ok(consumers.map(|consumer| consumer.consumer_name().into()).collect())
        };
        self.consumers.get(layout.name.clone(), ask).await
    }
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
        ];
        let partition = |shard: &Shard| Partition {
            id: shard.id.clone(),
            start: Reading::exact(Position::spelled(shard.first.as_str(), None)),
            end: (shard.last.as_ref())
                .map_or(Reading::Absent, |last| Reading::exact(Position::spelled(last, None))),
            details: vec![],
            warning: None,
            lineage: Some(Box::new(Lineage { intake: intake(shard), ..shard.lineage.clone() })),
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
            largest_record: 0,
            is_encrypted: false,
        };
        let shards = parents.iter().enumerate().map(shard).collect();
        Self { name: "stream".into(), summary: Arc::new(summary), shards }
    }
}
