//! Moves a consumer.

mod apply;
mod checkpoints;
mod follow_up;
mod plan;
mod positions;
mod skipped;
mod target;

pub(super) use self::apply::apply;
pub use self::follow_up::{FollowUp, follow_up};
pub(super) use self::plan::plan;
pub(super) use self::positions::read_positions;
