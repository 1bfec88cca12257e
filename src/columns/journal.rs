//! The columns of a run in the journal.

use super::{ColumnDef, Kind, Value};
use crate::ops::JournalEntry;

type Def = ColumnDef<JournalEntry>;

pub const RUN: Def = Def::new("run", Kind::Word, |r| Value::Name(&r.id));
pub const WHO: Def = Def::new("who", Kind::Name(10), |r| Value::Name(&r.operator));
pub const CONNECTION: Def =
    Def::new("connection", Kind::Name(10), |r| Value::Name(&r.plan.cluster().connection));
pub const OUTCOME: Def = Def::new("outcome", Kind::Word, |r| Value::Name(r.outcome()));
