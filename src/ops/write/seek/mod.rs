//! Moves a consumer.

mod apply;
mod checkpoints;
mod commit;
mod counts;
mod follow_up;
mod hooks;
pub(super) mod jobs;
mod plan;
mod positions;
mod returning;
pub(super) mod several;
mod skipped;
mod target;

pub(super) use self::apply::apply;
pub use self::follow_up::{FollowUp, follow_up};
pub(super) use self::plan::{goal, plan};
pub(super) use self::positions::read_positions;
