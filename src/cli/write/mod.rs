//! The commands that write.

mod conduct;
mod connection;
mod edit;
pub mod show;

pub use self::conduct::{StopSignals, browse, conduct, lease};
pub use self::edit::conduct_copy;
