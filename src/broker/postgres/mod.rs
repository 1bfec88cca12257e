//! PostgreSQL: replication slots and outbox tables.
//!
//! Each is a row like any consumer. Its `RowKind` holds what is special to it, and chooses the
//! health rules that apply. The write-ahead log (WAL) is the one stream that all slots read.

mod adapter;
mod change;
mod client;
mod config;
mod doctor;
mod driver;
mod error;
mod history;
mod outbox;
mod owner;
mod parts;
mod passfile;
mod rows;
mod settings;
pub(super) mod slot_action;
mod state;
mod tls;
mod url;
mod zone;

pub use self::driver::PostgresDriver;
