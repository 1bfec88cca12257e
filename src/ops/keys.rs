//! The heaviest keys among a stream's newest records.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use openssl::sha::sha256;

use super::{Client, PartitionRange, ReadRequest, ScanEvent, Start};
use crate::model::{Failure, Name, PartitionId};
use crate::payload::Message;
use crate::text::human::{counted, grouped};

/// A key is shown up to this many characters.
const LONGEST_KEY: usize = 120;
/// A sample of large records ends here, however few it has.
const MOST_BYTES: usize = 64 << 20;
pub const KEYS_SAMPLED: u64 = 10_000;

#[derive(Default)]
pub struct KeyCounts {
    pub sampled: u64,
    pub without_key: u64,
    /// What could not be read.
    pub gaps: Vec<Failure>,
    /// By partition and by a digest, since keys may be long and may differ only at their ends.
    keys: HashMap<(PartitionId, [u8; 32]), (String, u64)>,
    partitions: HashMap<PartitionId, u64>,
}

#[derive(Clone)]
pub struct HeavyKey {
    /// Decoded, and safe for a terminal.
    pub key: String,
    pub partition: PartitionId,
    pub records: u64,
    /// Its share of the whole sample, and of its partition's part of that.
    pub share: f64,
    pub partition_share: f64,
}

impl KeyCounts {
    fn add(&mut self, message: &Message) {
        let partition = &message.record.partition;
        self.sampled += 1;
        *self.partitions.entry(partition.clone()).or_default() += 1;
        match &message.record.key {
            Some(key) => {
                let entry = self.keys.entry((partition.clone(), sha256(key)));
                entry.or_insert_with(|| (message.key.preview(LONGEST_KEY), 0)).1 += 1;
            }
            None => self.without_key += 1,
        }
    }

    /// A sentence on what was sampled.
    pub fn describe(&self) -> String {
        let (records, keys) = (counted(self.sampled, "record"), counted(self.keys.len(), "key"));
        match self.without_key {
            _ if self.sampled == 0 => "It has no records.".to_owned(),
            0 => format!("The newest {records}: {keys}."),
            none => format!("The newest {records}: {keys}, and {} without one.", grouped(none)),
        }
    }

    pub fn heaviest(&self) -> Vec<HeavyKey> {
        let mut keys =
            Vec::from_iter(self.keys.iter().map(|((partition, _), (key, records))| HeavyKey {
                key: key.clone(),
                partition: partition.clone(),
                records: *records,
                share: *records as f64 / self.sampled as f64,
                partition_share: *records as f64 / self.partitions[partition] as f64,
            }));
        keys.sort_by(|a, b| {
            (Reverse(a.records), &a.key, &a.partition).cmp(&(
                Reverse(b.records),
                &b.key,
                &b.partition,
            ))
        });
        keys
    }
}

impl FromIterator<Message> for KeyCounts {
    fn from_iter<Messages: IntoIterator<Item = Message>>(messages: Messages) -> Self {
        let mut counts = Self::default();
        messages.into_iter().for_each(|message| counts.add(&message));
        counts
    }
}

impl Client {
    /// The newest are taken by time across partitions, so a busy partition has its share of them.
    pub async fn keys(
        self: &Arc<Self>,
        stream: &Name,
        partitions: &[PartitionId],
        records: u64,
    ) -> Result<KeyCounts, Failure> {
        if self.is_queue(stream).await? {
            return Err(Failure::refused(format!(
                "{stream} is not a log, so its messages cannot be sampled without receiving them"
            )));
        }
        let partitions = partitions.iter().cloned().map(PartitionRange::whole).collect();
        let newest =
            ReadRequest { start: Start::Newest, partitions, ..ReadRequest::new(stream.clone()) };
        let mut scan = self.messages(ReadRequest { limit: Some(records), ..newest });
        let (mut counts, mut bytes) = (KeyCounts::default(), 0);
        while bytes < MOST_BYTES {
            match scan.next().await {
                ScanEvent::Found(messages, _) => {
                    bytes += messages.iter().map(|it| it.record.size()).sum::<usize>();
                    messages.iter().for_each(|message| counts.add(message));
                }
                ScanEvent::Gap(failure) => counts.gaps.push(failure),
                ScanEvent::Notice(_) => {}
                ScanEvent::Ended(ending) => return ending.map(|_| counts),
            }
        }
        Ok(counts)
    }
}
