//! The columns of a broker.

use super::{ColumnDef, Kind, SortKey, Value};
use crate::model::{BrokerNode, Reading};
use crate::text::phrase;

type Def = ColumnDef<BrokerNode>;

pub const ID: Def = Def::figure("broker", |r| Value::Text(r.id.to_string()))
    .sorted_by(|r| SortKey::number(Some(r.id)));
pub const STATE: Def = Def::new("state", Kind::Word, |r| Value::Name(r.state.word()));
pub const ADDRESS: Def =
    Def::new("address", Kind::Name(16), |r| Value::Name(r.address.as_deref().unwrap_or("unknown")));
pub const RACK: Def =
    Def::new("rack", Kind::Name(6), |r| Value::Name(r.rack.as_deref().unwrap_or("-")));
pub const LEADERS: Def = Def::figure("leaders", |r| count(r.leaders));
pub const SKEW: Def = Def::figure("skew", |r| Value::Text(phrase::skew(r.leader_skew)))
    .sorted_by(|r| SortKey::fraction(r.leader_skew));
pub const REPLICAS: Def = Def::figure("replicas", |r| count(r.replicas));
pub const OUT_OF_SYNC: Def = Def::figure("out of sync", |r| count(r.under_replicated));
pub const OFFLINE: Def = Def::figure("offline", |r| count(r.offline.len()));
pub const LOGS: Def = Def::figure("logs", |r| Value::Bytes(r.disk(|it| it.log_bytes)));
pub const DISK_USED: Def = Def::figure("disk", |r| match used_share(r) {
    Some(share) => Value::Text(format!("{:.0}%", (share * 100.0).ceil())),
    None => Value::Bytes(r.disk(|_| None)),
})
.sorted_by(|r| SortKey::fraction(used_share(r)));

fn count(count: usize) -> Value<'static> {
    Value::Number(Reading::exact(count))
}

/// How much of its fullest volume is used.
fn used_share(node: &BrokerNode) -> Option<f64> {
    Some(1.0 - node.fullest_directory()?.free_share()?)
}
