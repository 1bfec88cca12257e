//! weir: the terminal console for a stream that has fallen behind.
//!
//! The supported interface is the command line, its JSON and the files it reads and writes.

// What the adapters share stays in when some of them are left out.
#![cfg_attr(not(feature = "all-brokers"), allow(dead_code, unused_imports, unused_variables))]

mod args;
mod broker;
mod cli;
mod cloud;
mod columns;
mod config;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzz;
mod guard;
mod health;
mod log;
mod model;
mod net;
mod ops;
mod payload;
mod process;
mod registry;
mod secrets;
mod text;
mod tui;

/// Runs weir on the process's arguments, as the `weir` binary does, and ends the process.
pub fn run() -> ! {
    process::exit(cli::run() as i32)
}
