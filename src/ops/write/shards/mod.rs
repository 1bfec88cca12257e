//! Changes a layout of shards: to a count, by a split or by a merge.

mod apply;
mod plan;

pub(super) use self::apply::apply;
pub(super) use self::plan::plan;
