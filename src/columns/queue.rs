//! The columns of a dead-letter queue.

use super::{ColumnDef, Kind, Value};
use crate::model::{Reading, Unit};
use crate::ops::DeadLetterQueue;
use crate::text::human;

type Def = ColumnDef<DeadLetterQueue>;

pub const NAME: Def = Def::new("queue", Kind::Name(20), |r| Value::Name(&r.name));
pub const MESSAGES: Def = Def::figure("messages", |r| Value::Count(&r.messages, Unit::Messages));
pub const REDRIVEN: Def = Def::figure("redriven", |r| Value::Count(&r.redriven, Unit::Messages));
pub const LAST_HOUR: Def =
    Def::figure("last hour", |r| Value::Count(&r.new_last_hour, Unit::Messages));
/// Empty, and so left out, until something has been dropped.
pub const DROPPED: Def = Def::figure("dropped", |r| {
    Value::Count(
        if r.dropped.get() > Some(0) { &r.dropped } else { &Reading::Absent },
        Unit::Messages,
    )
});
pub const IN_FLIGHT: Def = Def::figure("in flight", |r| Value::Count(&r.in_flight, Unit::Messages));
pub const OLDEST: Def = Def::figure("oldest", |r| Value::Age(&r.age));
pub const SOURCES: Def =
    Def::new("failures of", Kind::Prose(14), |r| Value::Text(human::list(&r.sources, 2)))
        .unsorted();
