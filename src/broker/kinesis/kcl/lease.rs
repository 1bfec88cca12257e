//! The items of a lease table, as KCL 2 and 3 write them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use aws_sdk_dynamodb::types::AttributeValue;

use crate::broker::kinesis::place::{Place, Sequence, Within};
use crate::model::{Name, PartitionId, Position};

pub type Item = HashMap<String, AttributeValue>;

pub const KEY: &str = "leaseKey";
pub const CHECKPOINT: &str = "checkpoint";
pub const PART: &str = "checkpointSubSequenceNumber";
pub const COUNTER: &str = "leaseCounter";
pub const SWITCHES: &str = "ownerSwitchesSinceCheckpoint";
pub const PARENTS: &str = "parentShardId";
pub const CHILDREN: &str = "childShardIds";
pub const HASHES: [&str; 2] = ["startingHashKey", "endingHashKey"];
pub const STREAM: &str = "streamName";
pub const SHARD: &str = "shardId";
pub const ENTITY: &str = "entityType";
/// What belongs to the worker that held a lease, and goes with a seek.
pub const OWNERSHIP: [&str; 5] = [
    "leaseOwner",
    "checkpointOwner",
    "pendingCheckpoint",
    "pendingCheckpointSubSequenceNumber",
    "pendingCheckpointState",
];
const THROUGHPUT: &str = "throughputKBps";

/// Where a lease has got to. The first three variants are in rising order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checkpoint {
    TrimHorizon,
    /// The last part that is done. KCL delivers what lies beyond, so -1 delivers the record itself.
    After(Sequence, i64),
    ShardEnd,
    /// These two stand for a place that only the worker knows.
    Latest,
    AtTimestamp,
}

impl Checkpoint {
    const NAMED: [(&str, Self); 4] = [
        ("TRIM_HORIZON", Self::TrimHorizon),
        ("SHARD_END", Self::ShardEnd),
        ("LATEST", Self::Latest),
        ("AT_TIMESTAMP", Self::AtTimestamp),
    ];

    /// A name, `SEQUENCE` or `SEQUENCE.PART`.
    pub fn parse(text: &str) -> Option<Self> {
        let (word, part) = text.split_once('.').unwrap_or((text, "0"));
        Self::of(word, part.parse().ok().filter(|part| *part >= -1)?)
    }

    fn of(word: &str, part: i64) -> Option<Self> {
        let named = Self::NAMED.into_iter().find(|(name, _)| *name == word);
        named.map(|(_, named)| named).or_else(|| Some(Self::After(Sequence::parse(word)?, part)))
    }

    /// The checkpoint at which `place` is the next to be read.
    pub fn before(place: &Place) -> Option<Self> {
        let Place::Record(sequence, Within::Before(part)) = place else { return None };
        Some(Self::After(sequence.clone(), i64::try_from(*part).ok()? - 1))
    }

    /// The checkpoint at which the record or part at `place` is done.
    pub fn past(place: &Place) -> Option<Self> {
        let Self::After(sequence, part) = Self::before(place)? else { return None };
        Some(Self::After(sequence, part + 1))
    }

    pub fn unread_from(&self) -> Option<Place> {
        match self {
            Self::TrimHorizon => Some(Place::Start),
            Self::After(sequence, part) => {
                let next = u64::try_from(part.saturating_add(1)).unwrap_or(0);
                Some(Place::Record(sequence.clone(), Within::Before(next)))
            }
            Self::ShardEnd => Some(Place::End),
            Self::Latest | Self::AtTimestamp => None,
        }
    }

    /// The values of its two attributes.
    pub fn stored(&self) -> (&str, i64) {
        match self {
            Self::After(sequence, part) => (sequence.as_str(), *part),
            _ => {
                let named = Self::NAMED.iter().find(|(_, named)| named == self);
                (named.map_or("", |(name, _)| name), 0)
            }
        }
    }

    pub fn position(&self) -> Position {
        Position::with_text(self, None)
    }

    /// Sorts as checkpoints do. The length comes first, since sequence numbers differ in it.
    pub fn rank(&self) -> Option<Name> {
        match self {
            Self::TrimHorizon => Some("0".into()),
            Self::After(sequence, part) => {
                let (digits, next) = (sequence.as_str(), part.saturating_add(1).max(0));
                Some(format!("1{:03}{digits}{next:019}", digits.len()).into())
            }
            Self::ShardEnd => Some("2".into()),
            Self::Latest | Self::AtTimestamp => None,
        }
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stored() {
            (word, 0) => f.write_str(word),
            (word, part) => write!(f, "{word}.{part}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Lease {
    pub key: String,
    pub shard: PartitionId,
    /// `ACCOUNT:STREAM:CREATION`, in a table of several streams.
    pub stream_id: Option<Name>,
    pub checkpoint: Checkpoint,
    pub counter: i64,
    pub owner: Option<Name>,
    pub owner_switches: i64,
    pub hashes: Option<[u128; 2]>,
    pub has_pending_checkpoint: bool,
    pub has_entity_type: bool,
}

pub type Leases<'a> = BTreeMap<&'a PartitionId, &'a Lease>;

#[derive(Debug, Default)]
pub struct Contents {
    pub leases: Vec<Lease>,
    /// How many items are neither leases nor KCL's other entities.
    pub foreign_items: usize,
    /// KCL's adapter for DynamoDB Streams keeps its leases here.
    pub is_of_dynamodb_stream: bool,
    /// The first sign that something other than KCL 2 or 3 writes here.
    pub unsupported: Option<String>,
}

impl Contents {
    pub fn of<'a>(items: impl Iterator<Item = &'a Item>) -> Self {
        let mut contents = Self::default();
        // From 3.5, KCL may keep its leader and its workers' statistics in the same table.
        for item in items.filter(|item| text(item, ENTITY).is_none_or(|kind| kind == "LEASE")) {
            let known = [
                KEY, CHECKPOINT, PART, COUNTER, SWITCHES, PARENTS, CHILDREN, STREAM, SHARD, ENTITY,
            ];
            let known = [&known[..], &HASHES, &OWNERSHIP, &[THROUGHPUT]].concat();
            let key = text(item, KEY).unwrap_or_default();
            let unsupported = match Lease::parse(item) {
                Some(lease) => {
                    contents.leases.push(lease);
                    let unknown = item.keys().filter(|name| !known.contains(&name.as_str())).min();
                    unknown.map(|name| format!("its lease {key} has the unknown attribute {name}"))
                }
                None => {
                    contents.foreign_items += 1;
                    contents.is_of_dynamodb_stream |= is_of_dynamodb_stream(key);
                    Some(format!("its item {key} is not a lease of KCL 2 or 3"))
                }
            };
            contents.unsupported = contents.unsupported.or(unsupported);
        }
        // Leases on Kinesis keep their rows, whatever else is in the table.
        contents.is_of_dynamodb_stream &= contents.leases.is_empty();
        contents
    }
}

/// Such a shard's id has a second part, as in `shardId-00000001700000000000-1a2b3c4d`.
fn is_of_dynamodb_stream(key: &str) -> bool {
    key.rsplit_once("shardId-").is_some_and(|(_, id)| id.contains('-'))
}

fn text<'a>(item: &'a Item, name: &str) -> Option<&'a str> {
    item.get(name)?.as_s().ok().map(String::as_str)
}

fn number(item: &Item, name: &str) -> Option<i64> {
    item.get(name)?.as_n().ok()?.parse().ok()
}

impl Lease {
    fn parse(item: &Item) -> Option<Self> {
        let key = text(item, KEY)?;
        let (stream_id, shard) =
            key.rsplit_once(':').map_or((None, key), |(id, shard)| (Some(id), shard));
        if !shard.starts_with("shardId-")
            || is_of_dynamodb_stream(shard)
            || stream_id.is_some_and(|id| id.split(':').count() != 3)
        {
            return None;
        }
        let part = if item.contains_key(PART) { number(item, PART)? } else { 0 };
        let [start, end] = HASHES.map(|name| text(item, name)?.parse().ok());
        Some(Self {
            key: key.to_owned(),
            shard: PartitionId::new(shard),
            stream_id: stream_id.map(Name::from),
            checkpoint: Checkpoint::of(text(item, CHECKPOINT)?, part)?,
            counter: number(item, COUNTER)?,
            owner: text(item, OWNERSHIP[0]).map(Name::from),
            owner_switches: number(item, SWITCHES).unwrap_or(0),
            hashes: start.zip(end).map(Into::into),
            has_pending_checkpoint: item.contains_key("pendingCheckpoint"),
            has_entity_type: item.contains_key(ENTITY),
        })
    }

    /// The name of its stream, in a table of several.
    pub fn stream(&self) -> Option<&str> {
        self.stream_id.as_ref()?.split(':').nth(1)
    }

    /// The account of its stream, in a table of several.
    pub fn account(&self) -> Option<&str> {
        self.stream_id.as_ref()?.split(':').next()
    }

    pub fn is_finished(&self) -> bool {
        self.checkpoint == Checkpoint::ShardEnd
    }
}

#[cfg(test)]
mod tests {
    use super::Checkpoint;

    #[test]
    fn ranks_rise_as_checkpoints_do() {
        let rank = |text| Checkpoint::parse(text).unwrap().rank();
        let rising = ["TRIM_HORIZON", "9.-1", "9", "9.2", "9.10", "10.-1", "10", "SHARD_END"];
        assert!(rising.map(|text| rank(text).unwrap()).is_sorted_by(|a, b| a < b));
        assert_eq!(rank("LATEST"), None);
    }
}
