//! weir: the terminal console for a stream that has fallen behind.
//!
//! The supported interface is the command line, its JSON and the files it reads and writes.
#![allow(dead_code, unused_imports)]

mod broker;
mod config;
mod model;
mod text;

/// Runs weir on the process's arguments, as the `weir` binary does.
pub fn run() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
