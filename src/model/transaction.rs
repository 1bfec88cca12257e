//! Transactions that have written to a log and have not ended.

use std::time::Duration;

use jiff::Timestamp;

use super::{Failure, Name, Reading};

#[derive(Clone, Debug)]
pub struct OpenTransactions {
    pub at: Timestamp,
    pub transactions: Vec<Transaction>,
    /// What could not be asked. While there is one, there may be more transactions.
    pub gaps: Vec<Failure>,
}

#[derive(Clone, Debug)]
pub struct Transaction {
    /// The transactional id, or why it is not known.
    pub id: Reading<Name>,
    pub producer_id: i64,
    /// The coordinator's word for its state.
    pub state: Option<Name>,
    /// Where no coordinator tells, this is about the time of its first record.
    pub started: Reading<Timestamp>,
    /// After this long, its coordinator aborts it.
    pub timeout: Option<Duration>,
    pub partitions: Vec<TransactionPartition>,
    /// The broker's own commands that abort it, quoted for a shell. weir never runs them.
    pub abort_commands: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct TransactionPartition {
    pub stream: Name,
    pub partition: i32,
    /// `None` if it has written nothing there yet, or the leader does not tell.
    pub first_offset: Option<u64>,
}

impl Transaction {
    pub fn age(&self, now: Timestamp) -> Reading<Duration> {
        self.started.map(|started| now.duration_since(*started).try_into().unwrap_or_default())
    }
}
