//! Moves a consumer.

mod apply;
mod follow_up;
mod plan;
mod positions;
mod skipped;
mod undo;

pub(super) use self::apply::apply;
pub use self::follow_up::{FollowUp, follow_up};
pub(super) use self::plan::plan;
pub use self::positions::{parse_positions, read_positions};
pub(super) use self::undo::plan_undo;
use super::shown;
use crate::model::Member;
use crate::text::human;

fn name_members(members: &[Member]) -> String {
    human::list(members.iter().map(|member| format!("{} ({})", member.label, member.host)), 6)
}
