//! Reads an offset-syncs topic: what is new at each poll, and older parts as the byte budget allows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bytes::Buf;
use jiff::Timestamp;

use crate::broker::kafka::adapter::Kafka;
use crate::broker::kafka::admin::TopicMetadata;
use crate::broker::kafka::timeouts::OPTIONAL_WAIT;
use crate::broker::{Read, ReadSettings, StreamReader, Visibility};
use crate::model::{Failure, FailureKind, Name, PartitionId, Position, Record, Series, unix};
use crate::net::TtlCache;

/// The first step backwards, in offsets. A sync takes about 60 bytes.
const FIRST_STEP: u64 = 4000;
/// With more new syncs than this, reading starts again from the end.
const MOST_NEW: u64 = 50_000;
const HISTORY_DETAIL: f64 = 8.0;

/// The latest sync of each partition, by topic.
pub type Syncs = BTreeMap<Name, BTreeMap<i32, Synced>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Synced {
    /// The offset of a record that has been copied.
    pub upstream: u64,
    pub at: Option<Timestamp>,
    /// The next offset to be copied, over time.
    pub past: Series,
}

pub struct SyncLog {
    pub syncs: Arc<Syncs>,
    /// It has been read back to its start, so a partition without a sync has none.
    pub is_whole: bool,
    topic_id: Option<Name>,
    /// The offsets that `syncs` comes from.
    read: Range<u64>,
    step: u64,
    reader: Option<Box<dyn StreamReader>>,
    /// Each denial is a line in the broker's log, so it is not asked again soon.
    denial: TtlCache<(), Failure>,
}

impl Default for SyncLog {
    fn default() -> Self {
        Self {
            syncs: Arc::default(),
            is_whole: false,
            topic_id: None,
            read: 0..0,
            step: FIRST_STEP,
            reader: None,
            denial: TtlCache::for_seconds(600),
        }
    }
}

impl SyncLog {
    /// `kept` is what the topic holds now. It fails only if the newest syncs could not be read.
    pub async fn catch_up(
        &mut self,
        kafka: &Kafka,
        topic: &TopicMetadata,
        kept: Range<u64>,
        deadline: Instant,
    ) -> Result<(), Failure> {
        if let Some(Ok(denial)) = self.denial.recall(&()) {
            return Err(denial);
        }
        let can_go_on = self.topic_id == topic.id
            && (kept.start..=kept.end).contains(&self.read.end)
            && kept.end - self.read.end <= MOST_NEW
            && !self.read.is_empty();
        if !can_go_on {
            let (topic_id, read) = (topic.id.clone(), kept.end..kept.end);
            *self = Self { topic_id, read, reader: self.reader.take(), ..Self::default() };
        }
        self.add(kafka, &topic.name, self.read.end..kept.end, deadline).await?;
        while self.read.start > kept.start
            && (self.read.is_empty() || kafka.prober.budget().lock().has_spare(Instant::now()))
        {
            let from = self.read.start.saturating_sub(self.step).max(kept.start);
            match self.add(kafka, &topic.name, from..self.read.start, deadline).await {
                // The older part of the topic is compacted, and has few records for its offsets.
                Ok(records) if records < FIRST_STEP / 2 => self.step = self.step.saturating_mul(4),
                Ok(_) => {}
                Err(failure) if self.read.is_empty() => return Err(failure),
                Err(_) => break,
            }
        }
        self.is_whole = self.read.start <= kept.start;
        Ok(())
    }

    /// Reads a range that lies just before or after what has been read. Gives its number of records.
    async fn add(
        &mut self,
        kafka: &Kafka,
        topic: &Name,
        range: Range<u64>,
        deadline: Instant,
    ) -> Result<u64, Failure> {
        if range.is_empty() {
            return Ok(0);
        }
        let settings = ReadSettings::brief(Visibility::Everything, 1, OPTIONAL_WAIT / 2);
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(kafka.open(topic, settings)?),
        };
        let [from, to] = [range.start, range.end].map(Position::counted);
        let mut partition = reader.partition(&PartitionId::new(0), &from, Some(&to))?;
        let (mut found, mut count) = (Syncs::new(), 0);
        loop {
            let late = |_| Failure::new(FailureKind::Unreachable, "it was not read in time");
            let next = tokio::time::timeout_at(deadline.into(), partition.next()).await;
            let records = next.map_err(late)?.inspect_err(|failure| {
                if failure.kind == FailureKind::Denied {
                    self.denial.keep((), Ok(failure.clone()));
                }
            })?;
            if records.is_empty() {
                break;
            }
            let length = |it: &Record| {
                [&it.key, &it.value].into_iter().flatten().map(|it| it.len()).sum::<usize>()
            };
            kafka.prober.budget().lock().spend(records.iter().map(length).sum::<usize>() as i64);
            count += records.len() as u64;
            records.iter().for_each(|record| _ = note(&mut found, record));
        }
        merge(Arc::make_mut(&mut self.syncs), found, range.start >= self.read.end);
        self.read = self.read.start.min(range.start)..self.read.end.max(range.end);
        Ok(count)
    }
}

/// The key is a topic and a partition, and the value two offsets, in the types of Kafka's protocol.
/// `None` for a record that is no sync.
fn note(syncs: &mut Syncs, record: &Record) -> Option<()> {
    let (mut key, mut value) = (record.key.as_deref()?, record.value.as_deref()?);
    let length = key.try_get_u16().ok()?;
    let (topic, partition) = key.split_at_checked(length.into())?;
    let (topic, partition) =
        (str::from_utf8(topic).ok()?, i32::from_be_bytes(partition.try_into().ok()?));
    let upstream = u64::try_from(value.try_get_i64().ok()?).ok().filter(|_| value.len() == 8)?;
    let own = syncs.entry(topic.into()).or_default().entry(partition).or_default();
    (own.upstream, own.at) = (upstream, record.time);
    own.past.record_change(unix(record.time?), upstream + 1);
    Some(())
}

fn merge(known: &mut Syncs, found: Syncs, is_newer: bool) {
    for (topic, partitions) in found {
        let known = known.entry(topic).or_default();
        for (id, found) in partitions {
            let own = known.entry(id).or_insert_with(|| found.clone());
            own.past.splice(&found.past);
            own.past.thin(HISTORY_DETAIL);
            if is_newer {
                (own.upstream, own.at) = (found.upstream, found.at);
            }
        }
    }
}
