//! What weir does, written once for the console and the command line.

mod connect;
mod session;
mod watch;

use connect::connect;
pub use session::Session;
pub use watch::{Depth, Update, Watcher};

pub use crate::health::Focus;
