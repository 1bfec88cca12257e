//! The columns of a replication slot.

use super::{ColumnDef, Kind, SortKey, Value};
use crate::model::{ConsumerReport, Reading, Slot, Unit};
use crate::text::pipeline;

type Def = ColumnDef<ConsumerReport>;

pub const NAME: Def = Def::new("slot", Kind::Name(16), |r| Value::Name(&r.consumer.name));
pub const DATABASE: Def = Def::new("database", Kind::Name(10), |r| {
    of_slot(r, |slot| slot.database().unwrap_or("(physical)").to_owned())
});
pub const RETAINED: Def = Def::figure("retained", |r| {
    Value::Amount(
        r.consumer.role.slot().map_or(&Reading::Absent, |slot| &slot.retained),
        Unit::Bytes,
    )
});
pub const LAG: Def = Def::figure("lag", |r| Value::Amount(&r.bytes, Unit::Bytes));
pub const GROWTH: Def = Def::figure("growth", |r| Value::Text(pipeline::growth(r)))
    .sorted_by(|r| SortKey::fraction(r.slot.as_ref().and_then(|it| it.growth.get())));
pub const WAL: Def = Def::new("WAL", Kind::Word, |r| Value::Name(pipeline::status(r)));
pub const XMIN_AGE: Def = Def::figure("xmin age", |r| of_slot(r, pipeline::xmin_age))
    .sorted_by(|r| SortKey::number(r.consumer.role.slot().and_then(Slot::oldest_xmin_age)));
pub const OWNER: Def = Def::new("owner", Kind::Name(10), |r| of_slot(r, pipeline::owner));
pub const CLIENT: Def = Def::new("client", Kind::Prose(18), |r| {
    of_slot(r, |slot| slot.client.as_ref().map_or("-".into(), pipeline::client))
});

fn of_slot(report: &ConsumerReport, text: fn(&Slot) -> String) -> Value<'static> {
    Value::Text(report.consumer.role.slot().map(text).unwrap_or_default())
}
