//! Browses or redrives a queue whose messages must be leased to be seen.

mod account;
mod apply;
mod mirror;
mod plan;

pub(super) use self::account::mirror_shortfall;
pub(super) use self::apply::apply;
pub(super) use self::mirror::{leftover_note, quiet_note, state as state_mirror, sweep};
pub(super) use self::plan::{find, plan_browse, plan_redrive};
