//! What goes into `update`, and what comes out of it.

use std::path::PathBuf;

use crossterm::event::KeyEvent;
use jiff::Timestamp;

use super::estate::Link;
use super::job::{Answer, Job, Ticket};
use crate::model::{Failure, Name};
use crate::ops::{Queues, Update};

pub enum Message {
    Key(KeyEvent),
    Paste(String),
    /// The time, each second.
    Tick(Timestamp),
    /// A connection is now being watched.
    Linked(Box<Link>),
    ConnectFailed(Failure),
    Polled(Update),
    Queues(Name, Result<Queues, Failure>),
    Answered(Ticket, Answer),
}

#[derive(Debug)]
pub enum Effect {
    Connect {
        target: String,
        properties_file: Option<PathBuf>,
    },
    Disconnect(Name),
    Refresh,
    /// Runs for as long as a screen holds its ticket.
    Start(Ticket, Box<Job>),
    Copy(String),
    Quit,
}
