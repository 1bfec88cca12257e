//! The one path of every write: intent, plan, guard, journal, apply, read back, receipt.
//!
//! Each planner has two steps. `inspect` does all the I/O and reads the clock, and `decide` is pure.

mod consumers;
mod copy;
mod draft;
mod edit;
mod intent;
mod job;
mod pace;
mod planner;
mod planning;
mod preview;
mod queue;
mod reshard;
mod reshard_risks;
mod run;
mod sample;
mod saved;
mod seek;
mod selection;
mod subject;
#[cfg(test)]
mod testing;
mod undecided;
mod undo;

pub use self::copy::BY_SOURCE;
pub(super) use self::copy::RedriveHistory;
pub use self::draft::Draft;
pub use self::edit::{Editing, read_edit};
pub use self::intent::*;
pub use self::pace::{PRODUCTION_REDRIVE_RATE, PRODUCTION_REPLAY_RATE};
pub use self::planning::draft;
pub use self::run::Run;
pub use self::saved::dropped_file;
pub use self::seek::{FollowUp, follow_up};
