//! The command line's grammar, in both directions: from flags to an intent, and from a plan back to
//! the flags that apply it. No code below the front ends knows a flag of a write.

mod command;
mod connections;
mod grammar;
mod intent;
mod jobs;
mod kafka_tools;
mod name;
mod pending;
mod positions;
mod read;
mod remedy;
mod shared;
mod snapshots;
mod tasks;
#[cfg(test)]
mod tests;
mod typed_secrets;
mod write;

pub use self::command::{
    BrowseOutput, command, connection_flags, follow_up, override_flag, request_flags,
};
pub use self::grammar::*;
pub use self::intent::WriteRequest;
pub use self::jobs::JobsCommand;
pub use self::kafka_tools::hint as kafka_tool_hint;
pub use self::name::name;
pub use self::pending::*;
pub use self::read::*;
pub use self::remedy::{advice, summary_with_advice, with_advice};
pub use self::shared::*;
pub use self::snapshots::SnapshotsCommand;
pub use self::tasks::TasksCommand;
pub use self::write::*;
