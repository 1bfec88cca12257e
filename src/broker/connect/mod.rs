//! Kafka Connect, through its REST interface.
//!
//! A connector is a row like any consumer. Its `RowKind` holds its tasks, and chooses the health
//! rules that apply. It also names its slot, topics and group, from which `health` links it to the
//! rows of other connections.

mod adapter;

mod driver;
pub(super) mod pause;
pub(super) mod restart;
mod rows;
pub(super) mod workers;

pub use self::driver::ConnectDriver;
