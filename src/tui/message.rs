//! What goes into `update`, and what comes out of it.

use std::path::PathBuf;

use crossterm::event::KeyEvent;
use jiff::Timestamp;

use super::estate::Link;
use crate::model::{Failure, Name};
use crate::ops::Update;

pub enum Message {
    Key(KeyEvent),
    Paste(String),
    /// The time, each second.
    Tick(Timestamp),
    /// A connection is now being watched.
    Linked(Link),
    ConnectFailed(Failure),
    Polled(Update),
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Connect { target: String, properties_file: Option<PathBuf> },
    Disconnect(Name),
    Refresh,
    Copy(String),
    Quit,
}
