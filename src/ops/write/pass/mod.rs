//! Browses or redrives a queue whose messages must be leased to be seen.

mod apply;
mod plan;

pub(super) use self::apply::apply;
pub(super) use self::plan::{plan_browse, plan_redrive};
