//! The commands that write.

mod conduct;
pub mod show;

pub use self::conduct::{browse, conduct};
