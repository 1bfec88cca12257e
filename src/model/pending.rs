//! Entries that a consumer of a group has been given, and has not acknowledged.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Name, Record};

#[derive(Clone, Debug, Default)]
pub struct PendingQuery {
    pub group: Name,
    /// `None` is every stream that has a group of this name.
    pub stream: Option<Name>,
    /// Only the entries of these consumers, unless it is empty.
    pub owners: Vec<Name>,
    /// Only the entries with these ids, unless it is empty.
    pub only: Vec<String>,
}

/// What is pending in one stream.
#[derive(Clone, Debug)]
pub struct PendingList {
    pub stream: Name,
    /// All of the group's, whether or not they are listed.
    pub total: u64,
    /// Every consumer that the group has ever had, those that hold the most first.
    pub owners: Vec<PendingOwner>,
    /// Oldest first.
    pub entries: Vec<PendingEntry>,
}

#[derive(Clone, Debug)]
pub struct PendingOwner {
    pub name: Name,
    pub pending: u64,
    /// Since it last asked for anything.
    pub idle: Duration,
}

#[derive(Clone, Debug)]
pub struct PendingEntry {
    pub id: String,
    pub owner: Name,
    /// Since it was last delivered or claimed.
    pub idle: Duration,
    pub deliveries: u64,
    /// `None` if it has been trimmed or deleted, or was not asked for.
    pub record: Option<Record>,
}

#[derive(Clone, Debug)]
pub struct PendingIntent {
    pub query: PendingQuery,
    pub change: PendingChange,
}

#[derive(Clone, Debug)]
pub enum PendingChange {
    Claim {
        to: Name,
    },
    Acknowledge,
    /// Takes these changes back.
    Undo(Vec<Handover>),
}

/// One entry's change of owner. `None` is an entry that is not pending. It is stored in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handover {
    pub id: String,
    pub before: Option<Name>,
    pub after: Option<Name>,
    pub deliveries: u64,
    /// Its idle time in milliseconds, before and after.
    pub idle_before: u64,
    pub idle_after: u64,
}
