//! Words and figures for people, and back. Shared by verdicts, tables and screens.

mod escape;
pub mod human;
pub mod json;
pub mod phrase;
pub mod shell;
mod suggest;

pub use escape::escape;
pub use suggest::nearest;
