//! The headers that a copy gains, which say where it came from.

pub const SOURCE: &str = "weir-source";
pub const SOURCE_TIME: &str = "weir-source-time";
pub const RUN: &str = "weir-run";
pub const OPERATOR: &str = "weir-operator";
/// Tells the queue from one of the same name on another cluster, or before it was recreated.
pub const SOURCE_ID: &str = "weir-source-id";
pub const ATTEMPT: &str = "weir-redrive-attempt";
/// On a message that a drop has saved: what its broker needs to send it again as it was.
pub const SAVED: &str = "weir-saved";
pub const ALL: [&str; 6] = [SOURCE, SOURCE_TIME, RUN, OPERATOR, SOURCE_ID, ATTEMPT];
