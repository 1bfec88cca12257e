//! The one gate that every write passes, and the journal behind it.

mod approved;
mod clusters;
mod entry;
mod format;
mod guarded;
mod journal;
mod migration;
mod save;
#[cfg(test)]
mod tests;

pub use self::approved::{Approved, approve, approve_again, step_id};
pub use self::clusters::{KnownClusters, file_name, full_address};
pub use self::entry::{JournalEntry, Stage};
pub use self::guarded::GuardedPlan;
pub use self::journal::{Journal, JournalEntries};
pub use self::save::NewFile;
