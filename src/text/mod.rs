//! Words and figures for people, and back. Shared by verdicts, tables and screens.

pub mod broker;
pub mod cut;
mod escape;
pub mod human;
pub mod incident;
pub mod job;
pub mod json;
pub mod low_priority;
pub mod markdown;
pub mod phrase;
pub mod pipeline;
pub mod shards;
pub mod shell;
mod suggest;
pub mod tasks;
pub mod time;
pub mod transaction;

pub use escape::{escape, is_terminal_control};
pub use suggest::nearest;
