//! The columns of one of a stream's partitions or shards.

use std::sync::Arc;

use super::{ColumnDef, Kind, SortKey, Value};
use crate::model::{Partition, PartitionLoad, ShardLoad, StreamReport};
use crate::text::{phrase, shards};

pub struct PartitionRow {
    pub report: Arc<StreamReport>,
    index: usize,
}

impl PartitionRow {
    pub fn all(report: &Arc<StreamReport>) -> impl Iterator<Item = Self> {
        (0..report.loads.len()).map(|index| Self { report: report.clone(), index })
    }

    pub fn partition(&self) -> &Partition {
        &self.report.stream.partitions[self.index]
    }

    pub fn load(&self) -> &PartitionLoad {
        &self.report.loads[self.index]
    }

    /// The part of the hash space that a shard takes, as a bar.
    pub fn hash_bar(&self, width: usize) -> String {
        let lineage = self.partition().lineage.as_deref();
        lineage.map(|lineage| shards::bar(lineage, width)).unwrap_or_default()
    }
}

type Def = ColumnDef<PartitionRow>;

pub const ID: Def = Def::new("id", Kind::Word, |r| Value::Id(r.partition().id.as_str()));
pub const START: Def = Def::figure("start", |r| Value::Position(&r.partition().start));
pub const END: Def = Def::figure("end", |r| Value::Position(&r.partition().end));
pub const RETAINED: Def =
    Def::figure("retained", |r| Value::Amount(&r.load().retained, r.report.stream.words.unit));
pub const WRITTEN: Def =
    Def::figure("written", |r| Value::Rate(&r.load().write_rate, r.report.stream.words.unit));
pub const BYTES: Def =
    Def::figure("bytes", |r| Value::Text(shards::byte_rate(r.partition()))).unsorted();
pub const OF_LIMIT: Def = Def::figure("of limit", |r| Value::Text(shards::load(r.partition())))
    .sorted_by(|r| SortKey::fraction(shards::intake(r.partition()).value().map(ShardLoad::load)));
pub const SKEW: Def = Def::figure("skew", |r| Value::Text(phrase::skew(r.load().skew)))
    .sorted_by(|r| SortKey::fraction(r.load().skew));
pub const NOTE: Def =
    Def::new("note", Kind::Prose(16), |r| Value::Text(phrase::partition_note(r.partition())))
        .unsorted();
