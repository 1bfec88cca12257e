//! The columns of a consumer's backlog in one partition.

use std::sync::Arc;

use super::{ColumnDef, Kind, Value};
use crate::model::{Backlog, ConsumerReport, PartitionStatus};

pub struct BacklogRow {
    pub report: Arc<ConsumerReport>,
    pub index: usize,
}

impl BacklogRow {
    pub fn all(report: &Arc<ConsumerReport>) -> impl Iterator<Item = Self> {
        (0..report.statuses.len()).map(|index| Self { report: report.clone(), index })
    }

    pub fn backlog(&self) -> &Backlog {
        &self.report.consumer.partitions[self.index]
    }

    pub fn status(&self) -> &PartitionStatus {
        &self.report.statuses[self.index]
    }
}

type Def = ColumnDef<BacklogRow>;

pub const PARTITION: Def =
    Def::new("partition", Kind::Word, |r| Value::Id(r.backlog().partition.as_str()));
pub const AGE: Def = Def::figure("behind", |r| Value::Age(&r.backlog().age));
pub const BACKLOG: Def =
    Def::figure("backlog", |r| Value::Count(r.backlog().size(), r.report.consumer.words.unit));
pub const POSITION: Def = Def::figure("position", |r| Value::Position(r.backlog().position()));
pub const END: Def = Def::figure("end", |r| Value::Position(r.backlog().end()));
pub const READ: Def =
    Def::figure("read", |r| Value::Rate(&r.status().consume_rate, r.report.consumer.words.unit));
