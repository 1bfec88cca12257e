//! What weir does, written once for the console and the command line.

mod connect;
mod dlq;
mod read;
mod save;
mod session;
mod watch;

use connect::connect;
pub use dlq::{Queue, Queues};
pub use read::{Cursor, Ending, Event, PartitionRange, Progress, Reader, Request, Scan, Start};
pub use save::NewFile;
pub use session::Session;
pub use watch::{Depth, Update, Watcher};

pub use crate::broker::Visibility;
pub use crate::health::Focus;
