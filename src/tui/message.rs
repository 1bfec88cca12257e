//! What goes into `update`, and what comes out of it.

use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::KeyEvent;
use jiff::Timestamp;

use super::estate::Link;
use super::job::{Answer, Job, Ticket};
use super::runs::OwnRun;
use crate::model::{ConsumerReport, Failure, Name};
use crate::ops::write::{Control, Draft, Intent, Pulse};
use crate::ops::{Entries, Queues, Update};

pub enum Message {
    Key(KeyEvent),
    Paste(String),
    /// The time, each second.
    Tick(Timestamp),
    /// A connection is now being watched.
    Linked(Box<Link>),
    /// The effect that the screen in front asked for could not be had.
    Failed(Failure),
    /// An effect has been carried out, as this sentence says.
    Done(String),
    Polled(Update),
    Queues(Name, Result<Queues, Failure>),
    Answered(Ticket, Answer),
    Started(Box<OwnRun>),
    Pulsed(String, Pulse),
    Journal(Result<Entries, Failure>),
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
    Execute(Box<Execution>),
    Steer(String, Control),
    Copy(String),
    Mute {
        rows: Vec<Arc<ConsumerReport>>,
        is_muted: bool,
    },
    /// Gives the terminal to the shell until `fg`.
    Suspend,
    Quit,
}

#[derive(Debug)]
pub struct Execution {
    pub draft: Draft,
    /// The name that was typed to confirm it.
    pub typed: Option<String>,
    pub intent: Intent,
}
