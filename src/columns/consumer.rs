//! The columns of a consumer on one stream.

use super::{ColumnDef, Kind, SortKey, Value};
use crate::model::ConsumerReport;
use crate::text::phrase;

type Def = ColumnDef<ConsumerReport>;

pub const CONNECTION: Def = Def::new("connection", Kind::Name(8), |r| Value::Name(&r.connection));
pub const NAME: Def = Def::new("consumer", Kind::Name(20), |r| Value::Name(&r.consumer.name));
pub const AGE: Def = Def::figure("behind", |r| Value::Age(&r.age));
pub const BACKLOG: Def = Def::figure("backlog", |r| Value::Count(r.size(), r.consumer.words.unit));
pub const WRITTEN: Def =
    Def::figure("written", |r| Value::Rate(&r.write_rate, r.consumer.words.unit));
pub const READ: Def = Def::figure("read", |r| Value::Rate(&r.consume_rate, r.consumer.words.unit));
pub const MEMBERS: Def =
    Def::figure("members", |r| Value::Number(r.consumer.members.map(|all| all.len())));
pub const OUTLOOK: Def = Def::new("outlook", Kind::Word, |r| Value::Text(phrase::outlook(r)))
    .sorted_by(|r| SortKey::number(r.expiry.map(|expiry| expiry.within.as_secs())));
