//! The columns of a key in a sample of records.

use super::{ColumnDef, Kind, SortKey, Value};
use crate::ops::HeavyKey;
use crate::text::human::grouped;

type Def = ColumnDef<HeavyKey>;

fn percent(share: f64) -> Value<'static> {
    Value::Text(if share < 0.001 { "<0.1%".to_owned() } else { format!("{:.1}%", share * 100.0) })
}

fn parts_per_million(share: f64) -> SortKey {
    SortKey::Number((share * 1e6) as u128)
}

pub const KEY: Def = Def::new("key", Kind::Name(20), |r| Value::Text(r.key.clone()));
pub const PARTITION: Def = Def::new("partition", Kind::Word, |r| Value::Id(r.partition.as_str()));
pub const RECORDS: Def = Def::figure("records", |r| Value::Text(grouped(r.records)))
    .sorted_by(|r| SortKey::Number(r.records.into()));
pub const SHARE: Def =
    Def::figure("of all", |r| percent(r.share)).sorted_by(|r| parts_per_million(r.share));
pub const PARTITION_SHARE: Def = Def::figure("of its partition", |r| percent(r.partition_share))
    .sorted_by(|r| parts_per_million(r.partition_share));
