//! Reads the few records that may explain a row: those at which it is stuck, a hot partition's
//! newest, or those on either side of the time at which it slowed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::model::{
    ConsumerReport, EventKind, Failure, PartitionId, PastEvent, Position, RecordFindings,
    RecordsWanted, TopKey,
};
use crate::ops::{Client, KeyCounts, PartitionRange, ReadRequest, Start};
use crate::payload::{Message, odd_record};
use crate::text::time::Window;

/// Kafka's consumer takes this many at a time by default, and commits after them.
const UNREAD_RECORDS: u64 = 500;
const KEYS_SAMPLED: u64 = 500;
const SCHEMAS_SAMPLED: u64 = 20;
const BYTES_A_ROW: u64 = 1 << 20;
const AROUND_THE_START: Duration = Duration::from_secs(60);

struct Reader<'a> {
    client: &'a Arc<Client>,
    row: &'a ConsumerReport,
    deadline: Instant,
    bytes: u64,
}

/// What they show, and how many bytes they had.
pub async fn examine(
    client: &Arc<Client>,
    row: &ConsumerReport,
    wanted: &RecordsWanted,
    deadline: Instant,
) -> (RecordFindings, u64) {
    let (mut reader, mut findings) =
        (Reader { client, row, deadline, bytes: 0 }, RecordFindings::default());
    if let Err(failure) = reader.fill(&mut findings, wanted).await {
        findings.problem = Some(failure.cause.into());
        findings.ran_out_of_time = Instant::now() >= deadline;
    }
    (findings, reader.bytes)
}

impl Reader<'_> {
    async fn fill(
        &mut self,
        findings: &mut RecordFindings,
        wanted: &RecordsWanted,
    ) -> Result<(), Failure> {
        if self.client.session.config.watch.age_bytes_per_second < BYTES_A_ROW {
            return Err(Failure::other("age_bytes_per_second is under 1 MiB"));
        }
        let request = ReadRequest::new(self.row.consumer.stream.clone().unwrap_or_default());
        if !wanted.stuck.is_empty() {
            let messages = self.around(&wanted.stuck, request.clone()).await?;
            let odd = wanted.stuck.iter().filter_map(|(partition, position)| {
                let own = Vec::from_iter(
                    messages.iter().filter(|it| it.record.partition == *partition).cloned(),
                );
                let (read, unread) = own.split_at(
                    own.partition_point(|it| it.record.position.count() < position.count()),
                );
                odd_record::find(read, unread)
            });
            findings.odd = odd.min_by_key(|odd| odd.time);
        }
        if let Some(partition) = &wanted.hot {
            let partitions = vec![PartitionRange::whole(partition.clone())];
            let newest = ReadRequest {
                start: Start::Newest,
                partitions,
                limit: Some(KEYS_SAMPLED),
                ..request.clone()
            };
            let counts = KeyCounts::from_iter(self.read(newest).await?);
            let top = counts.heaviest().into_iter().next();
            findings.top_key =
                top.map(|it| TopKey { key: it.key, share: it.share, sampled: counts.sampled });
        }
        if let Some((partition, at)) = &wanted.slowed {
            findings.schema_change = self.schema_change(partition, *at, request).await?;
        }
        Ok(())
    }

    /// What each partition has yet to read, and where positions are offsets, what it read last.
    async fn around(
        &mut self,
        stuck: &[(PartitionId, Position)],
        request: ReadRequest,
    ) -> Result<Vec<Message>, Failure> {
        let backlogs = || self.row.consumer.partitions.iter();
        let size = backlogs().filter_map(|it| it.record_size).max().map_or(1 << 10, u64::from);
        // The records of all partitions should fit in one read, with room for their own overhead.
        let count = (BYTES_A_ROW / 2 / stuck.len() as u64 / size.max(1)).clamp(4, UNREAD_RECORDS);
        let range = |(partition, position): &(PartitionId, Position)| {
            let start = backlogs().find(|it| it.partition == *partition)?.start()?.count()?;
            let offset = position.count()?;
            let [from, to] = [offset.saturating_sub((count / 2).max(3)).max(start), offset + count]
                .map(|it| Some(it.to_string()));
            Some(PartitionRange { from, to, ..PartitionRange::whole(partition.clone()) })
        };
        if let Some(partitions) = stuck.iter().map(range).collect() {
            return self.read(ReadRequest { partitions, ..request }).await;
        }
        let mut messages = vec![];
        for (partition, _) in stuck {
            let (start, partitions) = (
                Start::Consumer(self.row.consumer.name.clone()),
                vec![PartitionRange::whole(partition.clone())],
            );
            messages.extend(
                self.read(ReadRequest { start, partitions, limit: Some(count), ..request.clone() })
                    .await?,
            );
        }
        Ok(messages)
    }

    async fn schema_change(
        &mut self,
        partition: &PartitionId,
        at: Timestamp,
        request: ReadRequest,
    ) -> Result<Option<PastEvent>, Failure> {
        let partitions = vec![PartitionRange::whole(partition.clone())];
        let request = ReadRequest { partitions, limit: Some(SCHEMAS_SAMPLED), ..request };
        let from =
            |time| ReadRequest { window: Window { from: Some(time), to: None }, ..request.clone() };
        let earlier = self.read(from(at - AROUND_THE_START)).await?;
        if earlier.iter().all(|message| message.value.schema.is_none()) {
            return Ok(None);
        }
        let later = self.read(from(at + AROUND_THE_START / 4)).await?;
        Ok(odd_record::schema_change(&earlier, &later).map(|(before, after)| PastEvent {
            at,
            kind: EventKind::Schema,
            text: format!("Its records went from schema {before} to {after} at about this time."),
        }))
    }

    /// Stops early once the row has had its bytes.
    async fn read(&mut self, request: ReadRequest) -> Result<Vec<Message>, Failure> {
        if self.bytes >= BYTES_A_ROW {
            return Ok(vec![]);
        }
        let (mut scan, mut messages) = (self.client.messages(request), vec![]);
        while self.bytes < BYTES_A_ROW {
            let next =
                tokio::time::timeout_at(self.deadline.into(), scan.next_without_gaps()).await;
            let Some((found, _)) = next.map_err(|_| Failure::other("the time ran out"))?? else {
                break;
            };
            let size = found
                .iter()
                .map(|it| it.record.value.as_ref().map_or(0, |value| value.len() as u64))
                .sum::<u64>();
            self.bytes += size;
            messages.extend(found);
        }
        Ok(messages)
    }
}
