//! The columns of an open transaction.

use std::time::Duration;

use super::{ColumnDef, Kind, SortKey, Value};
use crate::model::{Name, OpenTransactions, Reading, Transaction};
use crate::text::{human, transaction};

#[derive(Clone)]
pub struct TransactionRow {
    pub connection: Name,
    pub transaction: Transaction,
    pub age: Reading<Duration>,
}

impl TransactionRow {
    /// The rows of all connections, oldest first. One of unknown age may be the oldest of all.
    pub fn all<'a>(lists: impl IntoIterator<Item = (&'a Name, &'a OpenTransactions)>) -> Vec<Self> {
        let mut rows = Vec::from_iter(lists.into_iter().flat_map(|(connection, list)| {
            let row = |it: &Transaction| Self {
                connection: connection.clone(),
                age: it.age(list.at),
                transaction: it.clone(),
            };
            list.transactions.iter().map(row)
        }));
        rows.sort_by_key(|row| (row.transaction.started.get(), row.transaction.producer_id));
        rows
    }
}

type Def = ColumnDef<TransactionRow>;

pub const CONNECTION: Def = Def::new("connection", Kind::Name(8), |r| Value::Name(&r.connection));
pub const ID: Def =
    Def::new("transaction", Kind::Name(18), |r| Value::Text(transaction::id(&r.transaction)));
pub const PRODUCER: Def =
    Def::figure("producer", |r| Value::Text(r.transaction.producer_id.to_string()))
        .sorted_by(|r| SortKey::number(Some(r.transaction.producer_id)));
pub const STATE: Def = Def::new("state", Kind::Word, |r| {
    Value::Name(r.transaction.state.as_deref().unwrap_or("unknown"))
});
pub const AGE: Def = Def::figure("open for", |r| Value::Age(&r.age));
pub const TIMEOUT: Def = Def::figure("timeout", |r| {
    Value::Text(r.transaction.timeout.map_or("unknown".into(), human::setting))
})
.sorted_by(|r| SortKey::number(r.transaction.timeout.map(|it| it.as_millis() as u64)));
pub const PARTITIONS: Def = Def::new("partitions", Kind::Prose(16), |r| {
    Value::Text(transaction::partitions(&r.transaction, 1))
});
