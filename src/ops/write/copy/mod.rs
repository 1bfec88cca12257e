//! Replays and redrives of a log: at least once, in order within a key, to an end fixed beforehand.
//! A drop is a redrive that sends nothing.

mod apply;
mod compaction;
mod contents;
mod dead_letter_scan;
mod describe;
mod dropping;
mod duplicates;
mod from_topic;
mod history;
mod limits;
mod originals;
mod position_set;
mod redrive;
mod replay;
mod resume;
mod route;
mod selector;
mod source;
mod tally;
mod target;
mod trial_read;
mod verify;

pub(super) use self::dropping::{apply_drop, plan_drop, plan_undrop};
pub(super) use self::from_topic::apply;
pub(in crate::ops) use self::history::RedriveHistory;
pub(super) use self::redrive::plan_redrive;
pub(super) use self::replay::plan_replay;
pub(super) use self::resume::plan_resume;
pub use self::target::BY_SOURCE;
