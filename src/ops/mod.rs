//! What weir does, written once for the console and the command line.

mod client;
mod clients;
mod doctor;

mod cluster;
mod dlq;
mod history;
mod keys;
mod notes;
mod pending;
mod read;
mod sample;

mod schedule;
mod select;
mod session;
mod state;
pub mod trace;
mod tunnel;
mod watch;
pub mod write;

pub use client::{Client, TASKS_LISTED};
pub use clients::Clients;

pub use dlq::{DeadLetterQueue, DeadLetterQueues, GROWING_WITHIN};

pub use keys::{HeavyKey, KEYS_SAMPLED, KeyCounts};
pub use pending::{PENDING_LISTED, Pending, PendingRow};
pub use read::{
    Cursor, PartitionRange, ReadRequest, RecordSource, Scan, ScanEnd, ScanEvent, ScanProgress,
    Start,
};

pub use session::{Overrides, Session};
pub use state::StateDirectory;
pub use watch::{Depth, Inquiry, Update, Watcher};

pub use crate::broker::{
    Resource, System, UrlOption, Visibility, connection_from_config, driver, not_found, systems,
};
pub use crate::guard::{GuardedPlan, Journal, JournalEntries, JournalEntry, NewFile, Stage};
pub use crate::health::{CatchUpGoals, Focus, check, incidents, path};
