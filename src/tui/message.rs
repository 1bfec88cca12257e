//! What goes into `update`, and what comes out of it.

use std::sync::Arc;

use crossterm::event::{KeyEvent, MouseEvent};
use jiff::Timestamp;

use super::job::{Job, JobEvent, Ticket};
use super::runs::OwnRun;
use super::state::ConnectionState;
use crate::model::{ConsumerReport, Control, Failure, Name, RunProgress};
use crate::ops::write::{Draft, Editing, Intent};
use crate::ops::{DeadLetterQueues, JournalEntries, Update, UrlOption};

pub enum Message {
    Key(KeyEvent),
    Paste(String),
    Mouse(MouseEvent),
    /// The time, each second.
    Tick(Timestamp),
    /// A connection is now being watched.
    Connected(Box<ConnectionState>),
    /// The effect that the screen in front asked for has failed.
    Failed(Failure),
    /// An effect has been carried out, as this sentence says.
    Done(String),
    Edited(Box<EditOutcome>),
    Polled(Update),
    Queues(Name, Result<DeadLetterQueues, Failure>),
    Job(Ticket, JobEvent),
    Started(Box<OwnRun>),
    Progress(String, RunProgress),
    Journal(Result<JournalEntries, Failure>),
}

#[derive(Debug)]
pub enum Effect {
    Connect {
        /// A URL, or a name from the config.
        target: String,
        options: Vec<(UrlOption, String)>,
    },
    Disconnect(Name),
    Refresh,
    /// Runs for as long as a screen holds its ticket.
    Start(Ticket, Box<Job>),
    Execute(Box<Execution>),
    /// Gives the terminal to an editor, for the one record of this plan or for an earlier edit of it.
    Edit(Box<Draft>, Option<Box<Editing>>),
    Control(String, Control),
    Copy(String),
    Mute {
        rows: Vec<Arc<ConsumerReport>>,
        is_muted: bool,
    },
    /// Asks the terminal to report the mouse, or to stop.
    ReportMouse(bool),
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

pub struct EditOutcome {
    pub intent: Result<Intent, Failure>,
    /// An edit that has failed, and can be corrected.
    pub unfinished: Option<Box<Editing>>,
}
