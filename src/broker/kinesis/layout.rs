//! A stream's settings and shards, as Kinesis describes them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_kinesis::types::StreamStatus;
use jiff::Timestamp;

use super::place::Sequence;
use super::words::STREAM_WORDS;
use crate::model::{
    Name, Partition, PartitionId, Position, Reading, Retention, ShardLoad, ShardRange, Stream,
};
use crate::text::human::counted;

#[derive(Clone, Debug)]
pub struct Shard {
    pub id: PartitionId,
    pub lineage: ShardRange,
    /// The starting sequence number. No record has it, and all the shard's records come after it.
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
    /// The number of fan-out consumers, which not every implementation gives.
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
    /// The shards in id order, which puts parents before their children.
    pub shards: Arc<[Shard]>,
}

pub type Layouts = BTreeMap<Name, Layout>;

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

    pub fn stream(&self, mut intake: impl FnMut(&Shard) -> Reading<ShardLoad>) -> Stream {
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
            start: Reading::exact(Position::with_text(shard.first.as_str(), None)),
            end: (shard.last.as_ref())
                .map_or(Reading::Absent, |last| Reading::exact(Position::with_text(last, None))),
            details: vec![],
            warning: None,
            lineage: Some(Box::new(ShardRange {
                intake: intake(shard),
                is_keyed: summary.places_by_key,
                ..shard.lineage.clone()
            })),
        };
        Stream {
            unique_id: summary.created.map(|at| at.to_string().into()),
            retention: Reading::exact(Retention {
                time: Some(summary.retention),
                ..Retention::default()
            }),
            note: Some(note.into_iter().flatten().collect::<Vec<_>>().join(", ").into()),
            settings: settings.map(|(name, value)| (name.into(), value.into())).into(),
            partitions: self.shards.iter().map(partition).collect(),
            ..Stream::new(self.name.clone(), &STREAM_WORDS)
        }
    }
}
