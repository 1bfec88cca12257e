//! The keys of a stream's newest records, and where its producers have put them.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::broker::Partitioner;
use crate::model::{Failure, Stream};
use crate::ops::{Client, ReadRequest, Start};

const RECORDS: u64 = 1000;
/// Records from before a reshard, or from a stray producer, must not hide the rule.
const MATCHING_SHARE: f64 = 0.9;

#[derive(Clone, Default)]
pub struct KeySample {
    pub records: usize,
    /// Each key with the index of its newest record's partition, and its number of records.
    pub keys: HashMap<Bytes, (usize, usize)>,
}

impl KeySample {
    pub async fn take(client: &Arc<Client>, stream: &Stream) -> Result<Self, Failure> {
        let newest = ReadRequest { start: Start::Newest, ..ReadRequest::new(stream.name.clone()) };
        let mut scan = client.records(ReadRequest { limit: Some(RECORDS), ..newest });
        let mut sample = Self::default();
        while let Some((records, _)) = scan.next_without_gaps().await? {
            sample.records += records.len();
            for record in records {
                let index = stream.partitions.binary_search_by(|p| p.id.cmp(&record.partition));
                if let (Some(key), Ok(index)) = (record.key, index) {
                    // A copy, since the key may share its memory with a large value.
                    sample.keys.entry(Bytes::copy_from_slice(&key)).or_insert((index, 0)).1 += 1;
                }
            }
        }
        Ok(sample)
    }

    /// The rule that explains where the keys are, and how many of them it explains.
    pub fn rule<'r>(
        &self,
        rules: &'r [Partitioner],
        partitions: usize,
    ) -> Option<(&'r Partitioner, usize)> {
        let explained = |rule: &Partitioner| {
            self.keys.iter().filter(|(key, (at, _))| (rule.place)(key, partitions) == *at).count()
        };
        // The last of equals wins, and the commonest rule comes first.
        let best = rules.iter().rev().map(|rule| (rule, explained(rule))).max_by_key(|(_, n)| *n);
        best.filter(|(_, count)| {
            *count > 0 && *count as f64 >= MATCHING_SHARE * self.keys.len() as f64
        })
    }
}
