//! The columns of a stream.

use super::{ColumnDef, Kind, SortKey, Value};
use crate::model::StreamReport;
use crate::text::phrase;

type Def = ColumnDef<StreamReport>;

pub const NAME: Def = Def::new("stream", Kind::Name(18), |r| Value::Name(&r.stream.name));
pub const PARTITIONS: Def =
    Def::figure("partitions", |r| Value::Text(phrase::partition_count(&r.stream)))
        .sorted_by(|r| SortKey::number(Some(r.stream.open_partitions().count())));
pub const WRITTEN: Def =
    Def::figure("written", |r| Value::Rate(&r.write_rate, r.stream.words.unit));
pub const RETAINED: Def =
    Def::figure("retained", |r| Value::Amount(&r.retained, r.stream.words.unit));
pub const RETENTION: Def =
    Def::new("retention", Kind::Prose(9), |r| Value::Retention(&r.stream.retention));
pub const CONSUMERS: Def = Def::figure("consumers", |r| Value::Number(r.consumer_count()))
    .sorted_by(|r| SortKey::number(Some(r.consumers.len())));
pub const SKEW: Def = Def::figure("skew", |r| Value::Text(phrase::skew(r.skew)))
    .sorted_by(|r| SortKey::fraction(r.skew));
pub const NOTE: Def =
    Def::new("note", Kind::Prose(12), |r| Value::Text(phrase::stream_note(r))).unsorted();
