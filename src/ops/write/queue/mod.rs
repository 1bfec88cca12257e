//! Browses, redrives or drops from a queue, whose messages must be received to be seen.

mod apply;
mod browse;
mod dropping;
mod forwarding;
mod plan;
mod receipt;
mod redrive;
mod running;
pub(super) mod temporary;

pub(super) use self::apply::apply;
pub(super) use self::browse::plan_browse;
pub(super) use self::dropping::plan_drop;
pub(super) use self::plan::find;
pub(super) use self::receipt::temporary_shortfall;
pub(super) use self::redrive::plan_redrive;
