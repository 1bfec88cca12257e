//! The columns that the command line and the console share, each defined once.
//! A front end chooses which of them a table has, and adds colour.

pub mod backlog;
pub mod broker;
pub mod consumer;
mod definition;
pub mod journal;
pub mod key;
pub mod partition;
pub mod queue;
pub mod slot;
mod sort_key;
pub mod stream;
pub mod transaction;
mod value;

pub use self::definition::{ColumnDef, Kind};
pub use self::sort_key::SortKey;
pub use self::value::{Notation, Value};
