//! Words for open transactions.

use std::sync::Arc;

use jiff::Timestamp;

use super::human::{self, format_reading};
use crate::model::{Reading, Transaction};

pub const ABORT_RISK: &str = "Aborting discards the transaction's records. A Flink job keeps one open until its next checkpoint and commits it on recovery, so aborting that one loses data: restart the job instead.";

/// A clause on the transaction that holds a consumer back.
pub fn holding(transaction: &Reading<Arc<Transaction>>, now: Timestamp) -> String {
    const HOLDS: &str = "an open transaction holds read_committed consumers here";
    let Some(transaction) = transaction.value() else { return HOLDS.to_owned() };
    let id = transaction.id.value().map(|id| format!("{id}, "));
    let age = transaction.age(now).get().map(|age| format!(", open for {}", human::duration(age)));
    let timeout =
        transaction.timeout.map(|it| format!(", with a timeout of {}", human::setting(it)));
    let doubt = transaction.id.reason().map(|reason| format!("; {reason}"));
    let [id, age, timeout, doubt] = [id, age, timeout, doubt].map(Option::unwrap_or_default);
    format!("{HOLDS} ({id}producer {}{age}{timeout}{doubt})", transaction.producer_id)
}

/// `orders/0 at 1,204 and orders/1`
pub fn partitions(transaction: &Transaction, most: usize) -> String {
    let places = transaction.partitions.iter().map(|it| {
        let first = it.first_offset.map(|offset| format!(" at {}", human::grouped(offset)));
        format!("{}/{}{}", it.stream, it.partition, first.unwrap_or_default())
    });
    human::list(places, most)
}

pub fn id(transaction: &Transaction) -> String {
    format_reading(&transaction.id, ToString::to_string)
}
